"""A list of layers is a layer: forwards through it for the output, backwards for the gradients."""

from collections.abc import Iterator
from dataclasses import dataclass

from mnistnn.nn.layers import Array, Backward, Bias, Gradients, Layer, ReLU, Rng, Shape, Sigmoid, Tanh
from mnistnn.nn.pooling import MaxPool


@dataclass(eq=False)
class Sequential(Layer):
    layers: list[Layer]

    def __post_init__(self) -> None:
        _check_names(self)

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        layers = _pool_early(self.layers)
        backward_fns = []
        for layer in layers:
            x, backward_fn = layer.forward(x, rng)
            backward_fns.append(backward_fn)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            """Back-propagation: each layer's dx is the dy of the layer before it."""
            first = 0 if need_dx else _first_that_learns(layers)
            gradients: Gradients = {}
            for i in reversed(range(first, len(layers))):
                dy, layer_gradients = backward_fns[i](dy, need_dx or i > first)
                for key, gradient in layer_gradients.items():
                    gradients[key] = gradients[key] + gradient if key in gradients else gradient  # a layer used twice
            return dy, gradients

        return x, backward

    def __call__(self, x: Array) -> Array:
        """The output alone. With no `backward` to keep them for, each layer's values are freed at once."""
        if not self._is_plain:
            return super().__call__(x)
        for layer in _pool_early(self.layers):
            x = layer(x)
        return x

    @property
    def _is_plain(self) -> bool:
        """Not so for a subclass with a `forward` of its own, which must not be passed over."""
        return type(self).forward is Sequential.forward

    def output_shape(self, shape: Shape) -> Shape:
        for layer in self.layers:
            shape = layer.output_shape(shape)
        return shape

    def walk(self) -> Iterator[Layer]:
        if not self._is_plain:
            yield self
            return
        for layer in self.layers:
            yield from layer.walk()

    def trace(self, x: Array, rng: Rng = None) -> Iterator[tuple[Layer, Array]]:
        if not self._is_plain:
            yield from super().trace(x, rng)
            return
        for layer in self.layers:
            steps = list(layer.trace(x, rng))
            yield from steps
            _, x = steps[-1]


@dataclass(eq=False)
class Residual(Layer):
    """y = x + branch(x), so the branch need only learn a correction (He et al., 2016)."""

    branch: Layer

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        correction, branch_backward = self.branch.forward(x, rng)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            # However flat the branch is, dy reaches x whole by the short cut.
            dx, gradients = branch_backward(dy)
            return dy + dx, gradients

        return x + correction, backward

    def describe(self) -> str:
        return "plus the block's input"

    def walk(self) -> Iterator[Layer]:
        yield from self.branch.walk()
        yield self

    def trace(self, x: Array, rng: Rng = None) -> Iterator[tuple[Layer, Array]]:
        yield from self.branch.trace(x, rng)
        yield from super().trace(x, rng)


def _check_names(network: Layer) -> None:
    """Two arrays cannot share a name. A copy of a layer without a name gets a default name of its own."""
    owners: dict[str, Layer] = {}
    for layer in network.descendants():
        for field in layer.own_arrays:
            if owners.setdefault(layer.full_name(field), layer) is layer:
                continue
            if layer.name:
                raise ValueError(
                    f"Two layers own an array named {layer.full_name(field)}. Give each its own name, or none."
                )
            del layer.default_name
            owners[layer.full_name(field)] = layer


def _first_that_learns(layers: list[Layer]) -> int:
    """Nothing before it needs a gradient."""
    return next((i for i, layer in enumerate(layers) if layer.parameters), len(layers))


def _pool_early(layers: list[Layer]) -> list[Layer]:
    """Moves each MaxPool ahead of the bias and activation that it follows.

    Neither changes which value of a window is largest, so the result is the same, and after a 2×2 pool they have
    a quarter of the values to work on. That holds for these very classes, not for what a subclass may do.
    """
    order: list[Layer] = []
    for layer in layers:
        place = len(order)
        if type(layer) is MaxPool:
            while place and type(order[place - 1]) in (Bias, ReLU, Sigmoid, Tanh):
                place -= 1
        order.insert(place, layer)
    return order
