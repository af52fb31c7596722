"""Follows an image's shape through a recipe's layers, so that each is made to fit the one before."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.nn.fresh import Init, deviation_of
from mnistnn.nn.layers import Array, Layer, Rng, Shape
from mnistnn.nn.sequential import Sequential


@dataclass
class Size:
    weights: int = 0
    values: int = 0  # that one image needs on its way through
    multiplications: int = 0  # likewise
    votes: int = 1  # the samples that one image becomes

    @property
    def work(self) -> int:
        """Of one image's forward pass, in multiplications. Storing a value takes about as long as ten."""
        return self.multiplications + 10 * self.values

    @property
    def micro_batch(self) -> int:
        """How many images go through the network at once.

        Fewer keep the values between layers in the cache and leave more to share among the cores.
        More divide the cost of each NumPy call, and of reading the weights, among more images. The
        number depends on the network alone, so the result is the same for any number of threads.
        """
        products = max(self.multiplications, 1)
        wanted = max(25_000_000 / products, 400 * self.weights / products, 64 if products < 8_000_000 else 32)
        return max(1, min(2 ** round(math.log2(wanted)), 256, limits.ACTIVATIONS // 2 // self.values))


class Buildable(Protocol):
    @property
    def kind(self) -> str: ...

    def build(self, builder: Builder) -> None: ...


class Builder:
    """Without a random generator the weights are zeros, to be filled from a file."""

    def __init__(
        self,
        origin: str,
        shape: Shape,
        classes: int,
        init: Init,
        rng: Rng,
        dtype: type[np.floating],
        own: Sequence[Layer] = (),
    ) -> None:
        self.own = own
        self.shape = shape
        self.classes = classes
        self.init = init
        self.rng = rng
        self.dtype = dtype
        self.size = Size()
        self.layers: list[Layer] = []  # of the list that is being built
        self._place = [f"{origin}:"]  # for messages
        self._numbers: Counter[str] = Counter()

    def sequence(self, specs: Sequence[Buildable], first: Layer | None = None) -> Sequential:
        outer = self.layers
        self.layers = [first] if first else []
        for number, spec in enumerate(specs, 1):
            self._place.append(f"layer {number} ({spec.kind})")
            spec.build(self)
            self._place.pop()
        inner = self.layers
        self.layers = outer
        return Sequential(inner)

    def add(self, layer: Layer, kind: str, shape: Shape | None = None) -> None:
        """Adds a layer under a new name, such as conv2. `shape` is that of its output, if it cannot tell."""
        self._numbers[kind] += 1
        self._append(layer, f"{kind}{self._numbers[kind]}", shape)

    def attach(self, layer: Layer) -> None:
        """Adds a layer under the name of the one before it, if there is one."""
        if self.layers:
            self._append(layer, self.layers[-1].name)
        else:
            self.add(layer, type(layer).__name__.lower())

    def _append(self, layer: Layer, name: str, shape: Shape | None = None) -> None:
        layer.name = name
        self.shape = shape or layer.output_shape(self.shape)
        self.count(values=math.prod(self.shape) * self.size.votes)
        self.layers.append(layer)

    def draw(self, shape: Shape, fan_in: int) -> Array:
        """Fresh weights, for units that have `fan_in` inputs each. One axis means biases."""
        self.count(weights=math.prod(shape))
        if self.rng is None or (len(shape) == 1 and self.init not in ("book", "uniform")):
            return np.zeros(shape, self.dtype)
        # Drawn in float32 whatever the dtype, so that a float64 replay starts from the same weights.
        if self.init == "uniform":
            return self.rng.random(shape, np.float32).astype(self.dtype)
        deviation = deviation_of("centred" if self.init == "book" else self.init, fan_in)
        return np.asarray(self.rng.standard_normal(shape, np.float32) * deviation, self.dtype)

    @property
    def has_tokens(self) -> bool:
        return len(self.shape) == 2

    def maps(self) -> Shape:
        """(channels, height, width) of what the next layer gets."""
        if self.has_tokens:
            raise self.misfit("needs maps, but gets tokens. Put it before `patches`")
        if len(self.shape) == 1:
            raise self.misfit("needs maps, but gets a flat vector. Put it before the dense layers")
        return self.shape

    def count(self, weights: int = 0, values: int = 0, multiplications: int = 0) -> None:
        self.size.weights += weights
        self.size.values += values
        self.size.multiplications += multiplications
        if self.size.weights > limits.WEIGHTS:
            raise self.misfit(f"takes the model past the limit of {limits.WEIGHTS:,} weights. Make it smaller")
        if self.size.values > limits.ACTIVATIONS:
            raise self.misfit(f"goes past the limit of {limits.ACTIVATIONS:,} values per image. Make it smaller")

    def misfit(self, problem: str) -> MnistnnError:
        return MnistnnError(f"{' '.join(self._place)} {problem}.")
