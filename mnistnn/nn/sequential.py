"""A list of layers is a layer: forwards through it for the output, backwards for the gradients."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from mnistnn.nn.layers import Array, Backward, Bias, Gradients, Layer, ReLU, Rng, Shape, Sigmoid, Tanh
from mnistnn.nn.pooling import MaxPool


@dataclass(eq=False)
class Sequential(Layer):
    layers: list[Layer]

    def __post_init__(self) -> None:
        names = Counter(name for layer in self.layers for name in layer.arrays)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"Two layers own an array named {twice[0]}. Give each its own name.")
        self._order = _pool_early(self.layers)
        self._first_trainable = next((i for i, layer in enumerate(self._order) if layer.parameters), len(self._order))

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        backward_fns = []
        for layer in self._order:
            x, backward_fn = layer.forward(x, rng)
            backward_fns.append(backward_fn)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            """Back-propagation: each layer's dx is the dy of the layer before it."""
            first = 0 if need_dx else self._first_trainable
            gradients: Gradients = {}
            for i in reversed(range(first, len(backward_fns))):
                dy, layer_gradients = backward_fns[i](dy, need_dx or i > first)
                gradients |= layer_gradients
            return dy, gradients

        return x, backward

    def __call__(self, x: Array) -> Array:
        """The output alone. With no `backward` to keep them for, each layer's values are freed at once."""
        for layer in self._order:
            x = layer(x)
        return x

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: array for layer in self.layers for name, array in layer.arrays.items()}

    @property
    def parameters(self) -> dict[str, Array]:
        return {name: array for layer in self.layers for name, array in layer.parameters.items()}

    def output_shape(self, shape: Shape) -> Shape:
        for layer in self.layers:
            shape = layer.output_shape(shape)
        return shape

    def walk(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield from layer.walk()

    def trace(self, x: Array) -> Iterator[tuple[Layer, Array]]:
        for layer in self.layers:
            *_, (_, x) = traced = list(layer.trace(x))
            yield from traced


@dataclass(eq=False)
class Residual(Layer):
    """y = x + branch(x), so the branch need only learn a correction (He et al., 2016)."""

    branch: Sequential

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        correction, branch_backward = self.branch.forward(x, rng)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            # However flat the branch is, dy reaches x whole by the short cut.
            dx, gradients = branch_backward(dy)
            return dy + dx, gradients

        return x + correction, backward

    @property
    def arrays(self) -> dict[str, Array]:
        return self.branch.arrays

    @property
    def parameters(self) -> dict[str, Array]:
        return self.branch.parameters

    def describe(self) -> str:
        return "plus the block's input"

    def walk(self) -> Iterator[Layer]:
        yield from self.branch.walk()
        yield self

    def trace(self, x: Array) -> Iterator[tuple[Layer, Array]]:
        *_, (_, correction) = traced = list(self.branch.trace(x))
        yield from traced
        yield self, x + correction


def _pool_early(layers: list[Layer]) -> list[Layer]:
    """Moves each MaxPool ahead of the bias and activation that it follows.

    Neither changes which value of a window is largest, so the result is the same, and after a
    2×2 pool they have a quarter of the values to work on.
    """
    order: list[Layer] = []
    for layer in layers:
        place = len(order)
        if isinstance(layer, MaxPool):
            while place and isinstance(order[place - 1], Bias | ReLU | Sigmoid | Tanh):
                place -= 1
        order.insert(place, layer)
    return order
