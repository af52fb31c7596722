"""The simple layers, each with its derivatives beside it.

`forward` returns the output y and a function `backward`. Given dy, the loss's gradient at y, that
function returns the gradient at the input x and at each of the layer's parameters. It is a closure
that remembers x, so the layer itself stores nothing, and many threads can use it at once.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]  # of one sample: (features,), (features, tokens) or (channels, height, width)
Gradients = dict[str, Array]  # by the parameters' names, such as "dense1.weight"
type Rng = np.random.Generator | None  # a generator while training, None while predicting


class Backward(Protocol):
    def __call__(self, dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]: ...


_unnamed_layers = itertools.count(1)


@dataclass(eq=False, kw_only=True)
class Layer:
    """Write `forward`. Every field that is an array of floats is trained, and so are those of any layers within."""

    name: str = ""  # layers that belong together share one: "conv1" may be a Convolution, its Bias and a ReLU
    trainable: bool = True
    constants: ClassVar[tuple[str, ...]] = ()  # array fields that are saved, but not trained

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        raise NotImplementedError(f"{type(self).__name__} needs a method `forward(self, x, rng=None)`.")

    def __call__(self, x: Array) -> Array:
        return self.forward(x)[0]

    def derivatives(self, dx: Callable[[Array], Array], **parameters: Callable[[Array], Array]) -> Backward:
        """Makes `backward` from one function of dy for the input, and one for each parameter."""
        wanted = parameters if self.trainable else {}

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            gradients = {self.full_name(field): derivative(dy) for field, derivative in wanted.items()}
            return dx(dy) if need_dx else np.empty(0), gradients

        return backward

    def full_name(self, field: str) -> str:
        """What one of its arrays is called in a whole network, such as "dense1.weight"."""
        return f"{self.name or self.default_name}.{field}"

    @cached_property
    def default_name(self) -> str:
        return f"{type(self).__name__.lower()}_{next(_unnamed_layers)}"

    @property
    def own_arrays(self) -> dict[str, Array]:
        return {field: value for field, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def children(self) -> dict[str, Layer]:
        """The layers in its fields, alone or in lists."""
        found = {}
        for field, value in vars(self).items():
            if isinstance(value, Layer):
                found[field] = value
            elif isinstance(value, list | tuple):
                found |= {f"{field}.{n}": item for n, item in enumerate(value) if isinstance(item, Layer)}
        return found

    def descendants(self) -> Iterator[Layer]:
        """This layer, and all within it at any depth."""
        yield self
        for child in self.children.values():
            yield from child.descendants()

    @property
    def arrays(self) -> dict[str, Array]:
        """What a weights file stores."""
        return {
            layer.full_name(field): array for layer in self.descendants() for field, array in layer.own_arrays.items()
        }

    @property
    def parameters(self) -> dict[str, Array]:
        """The arrays that gradient descent changes."""
        if not self.trainable:
            return {}
        learnt = {
            self.full_name(field): array
            for field, array in self.own_arrays.items()
            if array.dtype.kind == "f" and field not in self.constants
        }
        for child in self.children.values():
            learnt |= child.parameters
        return learnt

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def describe(self) -> str:
        """A few words for captions; none for a layer that is not worth a mention."""
        return type(self).__name__.lower()

    def walk(self) -> Iterator[Layer]:
        """The steps that a picture of this layer shows, in the order in which they finish."""
        yield self

    def trace(self, x: Array, rng: Rng = None) -> Iterator[tuple[Layer, Array]]:
        """The same steps, each with its output."""
        yield self, self.forward(x, rng)[0]


@dataclass(eq=False)
class Dense(Layer):
    """Every output is a weighted sum of every input."""

    weight: Array  # (outputs, inputs)

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = self.weight @ x
        return y, self.derivatives(dx=lambda dy: self.weight.T @ dy, weight=lambda dy: dy @ x.T)

    def output_shape(self, shape: Shape) -> Shape:
        return (len(self.weight),)


@dataclass(eq=False)
class Bias(Layer):
    """Adds one number to each feature of a vector, or to each channel of a map."""

    bias: Array

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = x + per_channel(self.bias, x)
        return y, self.derivatives(dx=lambda dy: dy, bias=channel_sums)

    def describe(self) -> str:
        return ""


class ReLU(Layer):
    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = np.maximum(x, np.zeros(x.shape[1:], x.dtype))  # NumPy takes twice as long with a plain 0
        return y, self.derivatives(dx=lambda dy: dy * (y > 0))

    def describe(self) -> str:
        return "ReLU"


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), in a form that cannot overflow: (tanh(x / 2) + 1) / 2."""
    y: Array = np.tanh(0.5 * x)
    y *= 0.5
    y += 0.5
    return y


class Sigmoid(Layer):
    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = sigmoid(x)
        return y, self.derivatives(dx=lambda dy: dy * y * (1 - y))


class Tanh(Layer):
    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = np.tanh(x)
        return y, self.derivatives(dx=lambda dy: dy * (1 - y * y))


class GELU(Layer):
    """A smooth ReLU (Hendrycks and Gimpel, 2016): x times a gate that opens as x grows. This is their tanh form."""

    STEEPNESS = math.sqrt(2 / math.pi)
    BEND = 0.044715

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        # The gate is (tanh(STEEPNESS * (x + BEND * x³)) + 1) / 2. Worked out in place, it stays in the cache.
        gate = x * x
        gate *= self.STEEPNESS * self.BEND
        gate += self.STEEPNESS
        gate *= x
        np.tanh(gate, out=gate)
        gate += 1
        gate *= 0.5
        y = x * gate

        def d_input(dy: Array) -> Array:
            inner_slope = 2 * self.STEEPNESS + 6 * self.STEEPNESS * self.BEND * x * x
            dx: Array = dy * (gate + y * (1 - gate) * inner_slope)
            return dx

        return y, self.derivatives(dx=d_input)

    def describe(self) -> str:
        return "GELU"


@dataclass(eq=False)
class Dropout(Layer):
    """While training, silences a random share of the values and raises the rest to make up for it."""

    rate: float

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        if rng is None:
            return x, self.derivatives(dx=lambda dy: dy)
        kept = rng.random(x.shape, np.float32) >= self.rate
        mask = kept.astype(x.dtype) / (1 - self.rate)
        return x * mask, self.derivatives(dx=lambda dy: dy * mask)

    def describe(self) -> str:
        return ""


@dataclass(eq=False)
class Scale(Layer):
    """Pixels of 0 to 255 become small numbers: pixel * factor + offset."""

    factor: float
    offset: Array  # (height, width)

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = x.astype(self.offset.dtype)
        y *= self.factor
        y += self.offset[:, None, :, None]
        return y, self.derivatives(dx=lambda dy: dy * self.factor)

    def describe(self) -> str:
        return ""


class Flatten(Layer):
    """Maps become one vector: channel after channel, each read row by row."""

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        if x.ndim < 4:  # tokens, or a vector already
            return x.reshape(-1, x.shape[-1]), self.derivatives(dx=lambda dy: dy.reshape(x.shape))
        height, channels, width, batch = x.shape
        y = x.swapaxes(0, 1).reshape(-1, batch)
        return y, self.derivatives(dx=lambda dy: dy.reshape(channels, height, width, batch).swapaxes(0, 1).copy())

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def describe(self) -> str:
        return ""


class SeparateMaps(Layer):
    """Each map becomes a sample of its own, so that one image casts several votes."""

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        height, channels, width, batch = x.shape
        y = x.transpose(0, 2, 3, 1).reshape(height * width, batch * channels)  # an image's maps side by side
        return y, self.derivatives(dx=lambda dy: dy.reshape(height, width, batch, channels).transpose(0, 3, 1, 2))

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape[1:]),)

    def describe(self) -> str:
        return ""


def batch_last(samples: Array) -> Array:
    """Images (batch, height, width) or vectors (batch, features), as the layers take them."""
    return samples.T if samples.ndim == 2 else samples[np.newaxis].transpose(2, 0, 3, 1)


def batch_shape(shape: Shape, batch: int) -> tuple[int, ...]:
    """That of the array in which layers get `batch` samples of this shape."""
    if len(shape) == 3:
        channels, height, width = shape
        return height, channels, width, batch
    return *shape, batch


def sample_shape(x: Array) -> Shape:
    """The other way round."""
    return (x.shape[1], x.shape[0], x.shape[2]) if x.ndim == 4 else x.shape[:-1]


def per_channel(values: Array, x: Array) -> Array:
    """One value for each feature of vectors or tokens x, or each channel of maps x, shaped to broadcast against x."""
    return values[:, None] if x.ndim == 2 else values[:, None, None]


def channel_sums(x: Array) -> Array:
    """The sum of each feature of vectors or tokens x, or each channel of maps x."""
    by_channel = x.sum(axis=0) if x.ndim == 4 else x
    sums: Array = by_channel.reshape(len(by_channel), -1).sum(axis=1)
    return sums
