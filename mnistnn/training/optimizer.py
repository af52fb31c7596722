"""Gives each parameter of a network the optimizer that a recipe asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mnistnn.model import recipe
from mnistnn.nn.batchnorm import BatchNorm, RunningStatistics
from mnistnn.nn.layers import Array, Gradients
from mnistnn.nn.optimizers import SGD, AdamW, Muon, Optimizer
from mnistnn.nn.sequential import Sequential

_BAND = 40_000  # weights that are updated at a time, so that they stay in the cache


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

    @classmethod
    def of(cls, network: Sequential, settings: recipe.Optimizer, lr: float) -> NetworkOptimizer:
        head = output_layers(network).parameters
        parts = list[Part]()
        for name, array in network.parameters.items():
            parts += _parts(name, array, settings, lr, hidden=name not in head)
        for layer in network.walk():
            if isinstance(layer, BatchNorm):
                parts.append(Part(f"{layer.name}.moments", slice(None), RunningStatistics(layer)))
        return cls(parts)

    def step(self, gradients: Gradients, lr_factor: float) -> None:
        for name, rows, optimizer in self.parts:
            optimizer.step(gradients[name][rows], lr_factor)


def output_layers(network: Sequential) -> Sequential:
    """The layers that have a unit for each class: the last weight matrix, and all that follows it."""
    has_matrix = [any(array.ndim > 1 for array in layer.parameters.values()) for layer in network.layers]
    return Sequential(network.layers[max((i for i, found in enumerate(has_matrix) if found), default=0) :])


def _parts(name: str, array: Array, settings: recipe.Optimizer, lr: float, hidden: bool) -> Iterator[Part]:
    momentum = settings.momentum
    decay = settings.decay if array.ndim > 1 else 0.0
    if settings.type == "muon" and hidden and array.ndim > 1:
        yield Part(name, slice(None), Muon(array, lr, momentum, decay))
        return
    # SGD and AdamW treat each weight by itself, so a large array can be done in bands of rows.
    bands = -(-array.size // _BAND)
    height = -(-len(array) // bands)
    for rows in (slice(top, top + height) for top in range(0, len(array), height)):
        if settings.type == "sgd":
            yield Part(name, rows, SGD(array[rows], lr, momentum, decay))
        else:
            adam_lr = settings.adam_lr if settings.type == "muon" else lr
            yield Part(name, rows, AdamW(array[rows], adam_lr, momentum, decay, settings.beta2))
