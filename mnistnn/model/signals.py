"""How large the values are that go forwards through each layer, and the gradients that come back."""

from typing import NamedTuple

import numpy as np

from mnistnn.model.model import Model
from mnistnn.nn.layers import Array, batch_last


class Signal(NamedTuple):
    layer: str
    activation: float  # the standard deviation of its outputs from image to image
    gradient: float  # the length of its weights' gradient


def measure_signals(model: Model, images: Array, labels: Array) -> list[Signal]:
    """For each layer that has a matrix of weights, as in one step of training on these images."""
    network = model.network
    x = batch_last(np.asarray(images))
    with np.errstate(all="ignore"):
        outputs, backward = network.forward(x, np.random.default_rng(0))
        _, dy = model.loss.loss_and_grad(outputs, labels.repeat(model.size.votes))
        _, gradients = backward(dy / dy.shape[1], need_dx=False)
        traced = network.trace(x, np.random.default_rng(0))
        # What differs between images is all that a layer can hand on about them.
        deviations = {layer.name: float(np.sqrt(y.var(axis=-1, dtype=float).mean())) for layer, y in traced}
        squares: dict[str, float] = {}
        for name, array in network.parameters.items():
            if array.ndim > 1:
                layer = name.partition(".")[0]
                squares[layer] = squares.get(layer, 0) + float(np.square(gradients[name], dtype=float).sum())
    return [Signal(layer, deviations[layer], square**0.5) for layer, square in squares.items()]
