"""The simple layers, each with its derivative beside it.

`forward` returns the output together with the way back. Whatever the way back needs lives in a
closure, not on the layer, so any number of threads can use one layer at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Noise: TypeAlias = "np.random.Generator | None"  # a generator while training, None while answering


class Backward(NamedTuple):
    """From dy, the loss's gradient at a layer's output, to its gradient at the input and weight."""

    to_input: Callable[[Array], Array]
    to_weight: Callable[[Array], Array] | None = None


class Layer:
    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        raise NotImplementedError


@dataclass(eq=False)
class WeightedLayer(Layer):
    """A layer that owns one array. Training leaves it alone unless it is `learned`."""

    weight: Array
    learned: bool = True


@dataclass(eq=False)
class Scale(WeightedLayer):
    """Pixels of 0 to 255 become small numbers: pixel * factor + offset.

    `weight` holds the offset of each pixel, (height, width).
    """

    factor: float = 1.0

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        y = x.astype(self.weight.dtype)
        y *= self.factor
        y += self.weight[:, None, :, None]
        return y, Backward(lambda dy: dy * self.factor)


class Dense(WeightedLayer):
    """Every output is a weighted sum of every input. `weight` is (outputs, inputs)."""

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        return self.weight @ x, Backward(lambda dy: self.weight.T @ dy, lambda dy: dy @ x.T)


class Bias(WeightedLayer):
    """Adds one number to each feature of a vector, or to each channel of a map."""

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        if x.ndim == 2:
            return x + self.weight[:, None], Backward(lambda dy: dy, lambda dy: dy.sum(axis=1))
        # One whole row of the map, (channels, width, batch): NumPy is fastest on long runs.
        row = self.weight.repeat(x[0, 0].size).reshape(x.shape[1:])
        return x + row, Backward(lambda dy: dy, lambda dy: dy.sum(axis=0).sum(axis=(1, 2)))


class ReLU(Layer):
    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        y = np.maximum(x, np.zeros(x.shape[1:], x.dtype))  # against a plain 0, NumPy takes three times as long
        return y, Backward(lambda dy: dy * (y > 0))


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    y: Array = (1 + np.tanh(x / 2)) / 2
    return y


class Sigmoid(Layer):
    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        y = sigmoid(x)
        return y, Backward(lambda dy: dy * y * (1 - y))


class Tanh(Layer):
    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        y = np.tanh(x)
        return y, Backward(lambda dy: dy * (1 - y * y))


@dataclass(eq=False)
class Dropout(Layer):
    """While training, silences a random share of the values and raises the rest to make up for it."""

    rate: float

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        if noise is None:
            return x, Backward(lambda dy: dy)
        # Four 16-bit random numbers from each raw 64, since drawing them is most of the work.
        draws = noise.bit_generator.random_raw(x.size // 4 + 1).view(np.uint16)[: x.size].reshape(x.shape)
        gain = (draws >= int(self.rate * 2**16)).astype(x.dtype)
        gain *= 1 / (1 - self.rate)
        return x * gain, Backward(lambda dy: dy * gain)


class Flatten(Layer):
    """Maps become one vector: channel after channel, each read row by row."""

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        height, channels, width, batch = x.shape

        def to_input(dy: Array) -> Array:
            return np.ascontiguousarray(dy.reshape(channels, height, width, batch).swapaxes(0, 1))

        return x.swapaxes(0, 1).reshape(-1, batch), Backward(to_input)


class SeparateMaps(Layer):
    """Each map becomes a sample of its own, so that one image casts several votes.

    The result is (height * width, batch * channels), with an image's maps side by side.
    """

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        height, channels, width, batch = x.shape

        def to_input(dy: Array) -> Array:
            return dy.reshape(height, width, batch, channels).transpose(0, 3, 1, 2)

        return x.transpose(0, 2, 3, 1).reshape(height * width, -1), Backward(to_input)
