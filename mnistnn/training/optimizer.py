"""Gives each parameter of a network the optimizer that a recipe asks for."""

import math
from collections.abc import Iterator

from mnistnn.model import recipe
from mnistnn.nn.descent import EVERYTHING, NetworkOptimizer, Part, statistics_parts
from mnistnn.nn.layers import Array
from mnistnn.nn.optimizers import SGD, AdamW, Muon, Optimizer
from mnistnn.nn.sequential import Sequential

_BAND = 40_000  # weights that are updated at a time, so that they stay in the cache


def recipe_optimizer(
    network: Sequential, settings: recipe.Optimizer, lr: float, own: type[Optimizer] | None = None
) -> NetworkOptimizer:
    """A user's `own` class takes the place of the recipe's type."""
    head = output_layers(network).parameters
    parts = []
    for name, array in network.parameters.items():
        decay = settings.decay if array.ndim > 1 else 0.0
        if own:
            parts.append(Part(name, EVERYTHING, own(array, lr, settings.momentum, decay)))
        elif settings.type == "muon" and array.ndim > 1 and name not in head and not name.endswith(".positions"):
            parts.append(Part(name, EVERYTHING, Muon(array, lr, settings.momentum, decay)))
        else:
            parts += _in_bands(name, array, settings, lr, decay)
    return NetworkOptimizer(parts + statistics_parts(network))


def output_layers(network: Sequential) -> Sequential:
    """The layers that have a unit for each class: the last weight matrix, and all that follows it."""
    has_matrix = [any(array.ndim > 1 for array in layer.parameters.values()) for layer in network.layers]
    return Sequential(network.layers[max((i for i, found in enumerate(has_matrix) if found), default=0) :])


def _in_bands(name: str, array: Array, settings: recipe.Optimizer, lr: float, decay: float) -> Iterator[Part]:
    """SGD and AdamW treat each weight by itself, so a large array can be done in bands of rows."""
    bands = [EVERYTHING]
    if array.size > _BAND:
        height = math.ceil(len(array) / math.ceil(array.size / _BAND))
        bands = [slice(top, top + height) for top in range(0, len(array), height)]
    for rows in bands:
        band = array if rows == EVERYTHING else array[rows]
        if settings.type == "sgd":
            yield Part(name, rows, SGD(band, lr, settings.momentum, decay))
        else:
            adam_lr = settings.adam_lr if settings.type == "muon" else lr
            yield Part(name, rows, AdamW(band, adam_lr, settings.momentum, decay, settings.beta2))
