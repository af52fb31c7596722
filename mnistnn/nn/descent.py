"""Gradient descent on a whole network: an optimizer for each of its arrays, and the batches to learn from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.nn.batchnorm import BatchNorm, RunningStatistics
from mnistnn.nn.layers import Array, Gradients, Layer
from mnistnn.nn.optimizers import Optimizer

EVERYTHING = slice(None)


class Part(NamedTuple):
    """Some rows of one array, and what updates them."""

    name: str
    rows: slice
    optimizer: Optimizer | RunningStatistics

    @property
    def size(self) -> int:
        return self.optimizer.weight.size if isinstance(self.optimizer, Optimizer) else self.optimizer.moments.size


@dataclass
class NetworkOptimizer:
    parts: list[Part]

    def step(self, gradients: Gradients, lr_factor: float = 1.0) -> None:
        for name, rows, optimizer in self.parts:
            if name not in gradients:
                raise no_derivative(name)
            gradient = gradients[name]
            optimizer.step(gradient if rows == EVERYTHING else gradient[rows], lr_factor)


def optimizer_for(network: Layer, kind: Callable[..., Optimizer], lr: float, **settings: Any) -> NetworkOptimizer:
    """Such as `optimizer_for(network, AdamW, lr=0.001)`. Call its `step(gradients)` for each batch."""
    parts = [Part(name, EVERYTHING, kind(array, lr, **settings)) for name, array in network.parameters.items()]
    return NetworkOptimizer(parts + statistics_parts(network))


def statistics_parts(network: Layer) -> list[Part]:
    """They keep the running statistics of each batch normalisation that learns."""
    learning = network.parameters
    norms = {id(layer): layer for layer in network.descendants() if isinstance(layer, BatchNorm)}
    return [
        Part(layer.full_name("moments"), EVERYTHING, RunningStatistics(layer))
        for layer in norms.values()
        if layer.full_name("weight") in learning
    ]


def no_derivative(name: str) -> MnistnnError:
    field = name.rpartition(".")[2]
    return MnistnnError(
        f"`backward` gives no derivative for {name}. Give one, as in self.derivatives(dx=..., {field}=...). "
        f'If the array is not to be trained, put constants = ("{field}",) in its class.'
    )


def shuffled_batches(count: int, batch_size: int, length: int, rng: np.random.Generator) -> Iterator[Array]:
    """Which of `count` samples make up each batch: shuffled afresh for every epoch, until `length` have been seen."""
    for seen in range(0, length, count):
        order = rng.permutation(count)[: length - seen]
        for start in range(0, len(order), batch_size):
            yield order[start : start + batch_size]
