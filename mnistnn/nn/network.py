"""A network is a list of layers: forwards for the answer, backwards for the gradients."""

from collections.abc import Iterator

import numpy as np

from mnistnn.nn.layers import Array, Backward, Bias, Layer, Noise, ReLU, Scale, Sigmoid, Tanh, WeightedLayer
from mnistnn.nn.pooling import MaxPool

# Layers that belong together share a name: "conv1" may be a Convolution, its Bias and a ReLU.
NamedLayer = tuple[str, Layer]


class Network:
    def __init__(self, layers: list[NamedLayer]) -> None:
        self.layers = layers
        self._order = _pool_early(layers)
        weighted = {_key(name, layer): layer for name, layer in layers if isinstance(layer, WeightedLayer)}
        self.arrays = {key: layer.weight for key, layer in weighted.items()}
        self.learned = {key: layer.weight for key, layer in weighted.items() if layer.learned}

    def outputs(self, x: Array) -> Array:
        """The last layer's output, with nothing kept for a way back."""
        for _, layer in self._order:
            x = layer.forward(x)[0]
        return x

    def trace(self, x: Array) -> Iterator[tuple[str, Layer, Array]]:
        """Every layer with its output, in the order in which they were listed."""
        for name, layer in self.layers:
            x = layer.forward(x)[0]
            yield name, layer, x

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, list[Backward]]:
        """The last layer's output, and each layer's way back."""
        ways_back = []
        for _, layer in self._order:
            x, way_back = layer.forward(x, noise)
            ways_back.append(way_back)
        return x, ways_back

    def gradients(self, ways_back: list[Backward], dy: Array) -> dict[str, Array]:
        """Back-propagation: from the loss's gradient at the output to that of each learned array."""
        gradients = {}
        for (name, layer), way_back in zip(reversed(self._order), reversed(ways_back), strict=True):
            if way_back.to_weight and _key(name, layer) in self.learned:
                gradients[_key(name, layer)] = way_back.to_weight(dy)
                if len(gradients) == len(self.learned):
                    break  # nothing before this layer learns
            dy = way_back.to_input(dy)
        return gradients


def input_gradient(ways_back: list[Backward], dy: Array) -> Array:
    """Back-propagation all the way to the pixels."""
    for way_back in reversed(ways_back):
        dy = way_back.to_input(dy)
    return dy


def batch_last(samples: Array) -> Array:
    """Images (batch, height, width) or vectors (batch, features), as the layers take them."""
    return samples.T if samples.ndim == 2 else samples[np.newaxis].transpose(2, 0, 3, 1)


def _key(name: str, layer: Layer) -> str:
    role = "bias" if isinstance(layer, Bias) else "offset" if isinstance(layer, Scale) else "weight"
    return f"{name}.{role}"


def _pool_early(layers: list[NamedLayer]) -> list[NamedLayer]:
    """Moves each MaxPool ahead of the bias and activation that it follows.

    Neither changes which value of a window is largest, so the result is the same, and after a
    2×2 pool they have a quarter of the values to work on.
    """
    order: list[NamedLayer] = []
    for name, layer in layers:
        place = len(order)
        if isinstance(layer, MaxPool):
            while place and isinstance(order[place - 1][1], Bias | ReLU | Sigmoid | Tanh):
                place -= 1
        order.insert(place, (name, layer))
    return order
