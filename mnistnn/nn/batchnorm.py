"""Batch normalisation (Ioffe and Szegedy, 2015): each channel is brought to mean 0 and variance 1."""

from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array, Backward, Gradients, Layer, Rng, channel_sums, per_channel

EPSILON = 1e-5


@dataclass(eq=False)
class BatchNorm(Layer):
    """y = (x - mean) / deviation * weight + bias, with one of each for every channel or feature.

    While training, the mean and the variance are the batch's own. A prediction must not depend on
    the images that come with it, so it uses the ones that `RunningStatistics` has collected.
    """

    weight: Array
    bias: Array
    mean: Array
    variance: Array
    constants = ("mean", "variance")

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        training = rng is not None
        count = x.size // len(self.mean)
        mean = channel_sums(x) / count if training else self.mean
        centred = x - per_channel(mean, x)
        variance = _channel_dots(centred, centred) / count if training else self.variance
        deviation = np.sqrt(variance + EPSILON)
        gain = per_channel(self.weight / deviation, x)
        y = centred * gain
        y += per_channel(self.bias, x)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            d_bias = channel_sums(dy)
            d_weight = _channel_dots(dy, centred) / deviation
            gradients = {self.full_name("weight"): d_weight, self.full_name("bias"): d_bias}
            if not training:
                return dy * gain, gradients
            # Each x also moves the batch's mean and variance. That takes out of dy whatever would
            # only shift the channel or stretch it.
            dx = dy - centred * per_channel(d_weight / deviation / count, x)
            dx -= per_channel(d_bias / count, x)
            dx *= gain
            # Sums of 1, x and x². They add up over micro-batches as gradients do, so they travel with them.
            moments = count * np.array([np.ones_like(mean), mean, variance + mean.astype(float) ** 2])
            return dx, gradients | {self.full_name("moments"): moments}

        return y, backward

    def describe(self) -> str:
        return "batch norm"


class RunningStatistics:
    """Keeps a layer's mean and variance at those of the last ten or so batches. It is stepped like an optimizer."""

    FADING = 0.9

    def __init__(self, layer: BatchNorm) -> None:
        self.layer = layer
        self.moments = np.zeros((3, len(layer.mean)))

    def step(self, moments: Array, lr_factor: float = 1.0) -> None:
        self.moments[:] = self.FADING * self.moments + moments
        count, total, squares = self.moments
        self.layer.mean[:] = total / count
        self.layer.variance[:] = np.maximum(squares / count - (total / count) ** 2, 0)


def _channel_dots(a: Array, b: Array) -> Array:
    """`channel_sums(a * b)`, without storing the products."""
    rows = (1, len(a), -1) if a.ndim < 4 else (*a.shape[:2], -1)
    dots: Array = np.vecdot(a.reshape(rows), b.reshape(rows)).sum(axis=0)
    return dots
