"""Gives each parameter of a network the optimizer that a recipe asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnistnn.model import recipe
from mnistnn.nn.batchnorm import BatchNorm, RunningStatistics
from mnistnn.nn.layers import Array, Gradients
from mnistnn.nn.optimizers import SGD, AdamW, Muon, Optimizer
from mnistnn.nn.sequential import Sequential

_BAND = 80_000  # weights that are updated at a time, so that they stay in the cache


class _Part(NamedTuple):
    """Some rows of one array, and what updates them."""

    name: str
    rows: slice
    optimizer: Optimizer | RunningStatistics
    microseconds: float  # that a step takes: a rough guess, for sharing out the work

    @property
    def state(self) -> list[Array]:
        return [value for key, value in vars(self.optimizer).items() if key != "weight" and np.ndim(value)]


@dataclass
class NetworkOptimizer:
    parts: list[_Part]

    @classmethod
    def of(cls, network: Sequential, settings: recipe.Optimizer, lr: float) -> "NetworkOptimizer":
        head, parts = output_layers(network).parameters, list[_Part]()
        for name, array in network.parameters.items():
            parts += _parts(name, array, settings, lr, hidden=name not in head)
        for layer in network.walk():
            if isinstance(layer, BatchNorm):
                parts.append(_Part(f"{layer.name}.moments", slice(None), RunningStatistics(layer), 10))
        return cls(parts)

    @property
    def microseconds(self) -> float:
        return sum(part.microseconds for part in self.parts)

    def step(self, gradients: Gradients, lr_factor: float) -> None:
        for name, rows, optimizer, _ in self.parts:
            optimizer.step(gradients[name][rows], lr_factor)

    def divided(self, count: int) -> list["NetworkOptimizer"]:
        """Into shares that take about equally long."""
        shares = [NetworkOptimizer([]) for _ in range(count)]
        for part in sorted(self.parts, key=lambda part: -part.microseconds):
            min(shares, key=lambda share: share.microseconds).parts.append(part)
        return shares

    def go_on_after(self, updates: int) -> None:
        """Another process may have made some of them. All else that an optimizer remembers is in arrays."""
        for part in self.parts:
            if isinstance(part.optimizer, AdamW):
                part.optimizer.t = updates


def output_layers(network: Sequential) -> Sequential:
    """The layers that have a unit for each class: the last weight matrix, and all that follows it."""
    has_matrix = [any(array.ndim > 1 for array in layer.parameters.values()) for layer in network.layers]
    return Sequential(network.layers[max((i for i, found in enumerate(has_matrix) if found), default=0) :])


def _parts(name: str, array: Array, settings: recipe.Optimizer, lr: float, hidden: bool) -> Iterator[_Part]:
    momentum, decay = settings.momentum, settings.decay if array.ndim > 1 else 0.0
    if settings.type == "muon" and hidden and array.ndim > 1:
        yield _Part(name, slice(None), Muon(array, lr, momentum, decay), 70 + array.size / 125)
        return
    # SGD and AdamW treat each weight by itself, so a large array can be done in bands of rows.
    bands = -(-array.size // _BAND)
    height = -(-len(array) // bands)
    for rows in (slice(top, top + height) for top in range(0, len(array), height)):
        optimizer: Optimizer
        if settings.type == "sgd":
            optimizer = SGD(array[rows], lr, momentum, decay)
        else:
            adam_lr = settings.adam_lr if settings.type == "muon" else lr
            optimizer = AdamW(array[rows], adam_lr, momentum, decay, settings.beta2)
        yield _Part(name, rows, optimizer, 15 + array[rows].size / 500)
