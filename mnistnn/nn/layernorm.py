"""Layer normalisation (Ba, Kiros and Hinton, 2016): each vector is brought to mean 0 and variance 1 by itself."""

from dataclasses import dataclass

import numpy as np

from mnistnn.nn.batchnorm import EPSILON
from mnistnn.nn.layers import Array, Backward, Layer, Rng, channel_sums, per_channel


@dataclass(eq=False)
class LayerNorm(Layer):
    """Over the features of a vector or of a token, or over the channels at each place of a map.

    Unlike batch normalisation, it does the same in training and afterwards.
    """

    weight: Array  # one for each feature
    bias: Array

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        def mean(values: Array) -> Array:
            return np.asarray(values.mean(axis=1 if x.ndim == 4 else 0, keepdims=True))

        normal = x - mean(x)
        deviation = np.sqrt(mean(normal * normal) + EPSILON)
        normal *= 1 / deviation
        y = normal * per_channel(self.weight, x)
        y += per_channel(self.bias, x)

        def d_input(dy: Array) -> Array:
            # Shifting or stretching all of x changes nothing, so those two parts of the gradient are taken out.
            d_normal = dy * per_channel(self.weight, x)
            dx: Array = d_normal - mean(d_normal)
            dx -= normal * mean(d_normal * normal)
            dx *= 1 / deviation
            return dx

        return y, self.derivatives(dx=d_input, weight=lambda dy: channel_sums(dy * normal), bias=channel_sums)

    def describe(self) -> str:
        return "layer norm"
