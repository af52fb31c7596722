"""A network's insides, laid out for looking at: its weights, and one image's way through its layers."""

import math
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mnistnn.model.model import Model
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array, Dense
from mnistnn.views.pictures import columns_for, mosaic

_MOST_TILES = 256
_MOST_VALUES = 200_000  # in one picture


class Sheet(NamedTuple):
    """One layer's numbers as one picture."""

    name: str
    caption: str
    values: Array  # (height, width), with nan for gaps


class Activation(NamedTuple):
    """What one layer makes of one image."""

    name: str
    kind: str  # such as "5×5 filters, ReLU"
    values: Array  # as `Model.trace` gives them

    @property
    def size(self) -> str:
        if self.values.ndim == 3:
            count, height, width = self.values.shape
            return f"{count} map{'s' * (count > 1)} of {height}×{width}"
        return " × ".join(f"{length:,}" for length in self.values.shape) + " values"

    def sheet(self, aspect: float) -> Sheet:
        if self.values.ndim == 3:
            shown = first_few(self.values)
            return Sheet(self.name, self.size + _part(len(shown), len(self.values)), mosaic(shown, aspect))
        if self.values.ndim == 2:
            shown = self.values[:_MOST_TILES, :_MOST_TILES]
            return Sheet(self.name, self.size + _corner(shown, self.values), shown)
        cells = self.values[:4096]
        grid = np.full((-(-len(cells) // (columns := columns_for(len(cells), aspect))), columns), np.nan)
        grid.flat[: len(cells)] = cells
        return Sheet(self.name, self.size + _part(len(cells), len(self.values)), grid)


def layer_activations(model: Model, image: Array) -> list[Activation]:
    """Every layer after the input, except those that only rearrange their values."""
    traced = model.trace(image)
    return [Activation(name, kind, traced[name]) for name, kind in layer_kinds(model).items()]


def layer_kinds(model: Model) -> dict[str, str]:
    """What each named layer does, in a few words."""
    groups = groupby(model.network.walk(), key=lambda layer: layer.name)
    kinds = {name: ", ".join(filter(None, (layer.describe() for layer in group))) for name, group in groups}
    return {name: kind for name, kind in kinds.items() if kind}


def convolutions(model: Model) -> list[tuple[str, Convolution]]:
    return [(layer.name, layer) for layer in model.network.walk() if isinstance(layer, Convolution)]


def weight_sheets(model: Model, aspect: float) -> list[Sheet]:
    """A picture for each layer that has weights."""
    sheets = []
    for layer in model.network.walk():
        if not isinstance(layer, Convolution | Dense):
            continue
        name, weight = layer.name, layer.weight
        if weight.ndim == 4:
            sheets.append(filter_sheet(name, weight, aspect))
        elif not sheets and weight.shape[1] == math.prod(model.metadata.image_stats.shape):
            shown = first_few(weight.reshape(-1, *model.metadata.image_stats.shape))
            caption = f"each of {len(weight):,} units' weights, laid out as the image"
            sheets.append(Sheet(name, caption + _part(len(shown), len(weight)), mosaic(shown, aspect)))
        else:
            shown = weight[:_MOST_TILES, : _MOST_VALUES // min(len(weight), _MOST_TILES)][:, :1024]
            caption = "a row for each of {:,} units, a column for each of {:,} inputs".format(*weight.shape)
            sheets.append(Sheet(name, caption + _corner(shown, weight), shown))
    return sheets


def filter_sheet(name: str, weight: Array, aspect: float) -> Sheet:
    filters, channels, height, width = weight.shape
    caption = f"{filters} filters of {height}×{width}"
    if channels == 1:
        shown = first_few(weight[:, 0])
        return Sheet(name, caption + _part(len(shown), filters), mosaic(shown, 4 * aspect))
    by_input = weight.swapaxes(0, 1)
    shown = by_input[:8, : min(64, len(first_few(weight[:, :8])))]
    caption += f", a column each, with a row for each of {channels} input maps" + _corner(shown, by_input)
    return Sheet(name, caption, mosaic(shown.reshape(-1, height, width), columns=shown.shape[1]))


def first_few(tiles: Array) -> Array:
    """As many as one picture holds."""
    return tiles[: max(1, min(_MOST_TILES, _MOST_VALUES // tiles[0].size))]


def _part(shown: int, total: int) -> str:
    return f" (the first {shown:,})" if shown < total else ""


def _corner(shown: Array, whole: Array) -> str:
    return "" if shown.shape == whole.shape else " ({:,} rows and {:,} columns shown)".format(*shown.shape)
