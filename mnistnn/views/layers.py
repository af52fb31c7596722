"""A network's layers, laid out for looking at: what each does, its weights, and its activations on one image."""

import math
from typing import NamedTuple

import numpy as np

from mnistnn.core.wording import counted
from mnistnn.model.model import Model
from mnistnn.nn.batchnorm import BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layernorm import LayerNorm
from mnistnn.nn.layers import Array, Bias, Dense, Scale
from mnistnn.nn.sequential import Residual
from mnistnn.views.pictures import mosaic

MOST_WEIGHT_LAYERS = 16  # in one plot or report
_MOST_TILES = 256
_MOST_CELLS = 4096  # of a vector
_MOST_VALUES = 200_000  # in one heatmap


class Heatmap(NamedTuple):
    """One layer's numbers as one picture."""

    name: str
    caption: str
    values: Array  # (height, width), with nan for gaps


class Activation(NamedTuple):
    """What one layer makes of one image."""

    name: str
    description: str  # such as "5×5 filters, ReLU"
    values: Array  # as `Model.trace` gives them
    in_block: bool = False  # whether the layer is part of a residual block

    @property
    def size(self) -> str:
        if self.values.ndim == 3:
            count, height, width = self.values.shape
            return f"{counted(count, 'map')} of {height}×{width}"
        return " × ".join(f"{length:,}" for length in self.values.shape) + " values"

    def heatmap(self, aspect: float) -> Heatmap:
        if self.values.ndim == 2:
            shown = self.values[:_MOST_TILES, :_MOST_TILES]
            return Heatmap(self.name, self.size + _corner_note(shown, self.values), shown)
        tiles = _that_fit(self.values) if self.values.ndim == 3 else self.values[:_MOST_CELLS, None, None]
        return Heatmap(self.name, self.size + _part_note(tiles, self.values), mosaic(tiles, aspect))


def layer_activations(model: Model, image: Array) -> list[Activation]:
    """Every named layer after the input, except those that only rearrange their values."""
    traced = model.activations(image)
    layers = list(model.network.walk())
    descriptions = [layer.describe() for layer in layers]
    places = {id(layer): place for place, layer in enumerate(layers)}
    in_blocks = set()
    for end, layer in enumerate(layers):
        if isinstance(layer, Residual):
            start = places[id(next(layer.walk()))]
            descriptions[end] = f"{layers[start - 1].name} + {layers[end - 1].name}"
            in_blocks |= {inner.name for inner in layer.walk()}
    by_name: dict[str, list[str]] = {}
    for layer, description in zip(layers, descriptions, strict=True):
        if description:
            by_name.setdefault(layer.name, []).append(description)
    return [Activation(name, ", ".join(words), traced[name], name in in_blocks) for name, words in by_name.items()]


def convolutions(model: Model) -> list[Convolution]:
    return [layer for layer in model.network.walk() if isinstance(layer, Convolution)]


def weight_heatmaps(model: Model) -> list[Heatmap]:
    """One for each layer that has weights."""
    heatmaps = []
    image_shape = model.metadata.image_stats.shape
    reads_pixels = not convolutions(model)
    for layer in model.network.descendants():
        if isinstance(layer, Convolution):
            heatmaps.append(filter_heatmap(layer))
        elif isinstance(layer, BatchNorm | LayerNorm):
            heatmaps.append(_norm_heatmap(layer))
        elif isinstance(layer, Dense):
            as_images = reads_pixels and layer.weight.shape[1] == math.prod(image_shape)
            heatmaps.append(_pixel_heatmap(layer, image_shape) if as_images else _matrix_heatmap(layer))
            reads_pixels = False
        elif not isinstance(layer, Bias | Scale):
            heatmaps += [_any_heatmap(layer.full_name(field), array) for field, array in layer.own_arrays.items()]
    return heatmaps


def _norm_heatmap(layer: BatchNorm | LayerNorm) -> Heatmap:
    shown = np.array([layer.weight[:_MOST_TILES], layer.bias[:_MOST_TILES]])
    caption = f"the scale (above) and shift (below) of {counted(len(layer.bias), 'channel')}"
    return Heatmap(layer.name, caption + _part_note(shown.T, layer.bias), shown)


def _any_heatmap(name: str, array: Array) -> Heatmap:
    """For an array of which only the shape is known, as in a user's own layer."""
    rows = array.reshape(len(array) if array.ndim > 1 else 1, -1).astype(np.float32)
    shown = rows[:_MOST_TILES, :_MOST_TILES]
    return Heatmap(name, f"{'×'.join(map(str, array.shape or (1,)))} numbers{_corner_note(shown, rows)}", shown)


def filter_heatmap(layer: Convolution) -> Heatmap:
    filters, channels, height, width = layer.weight.shape
    caption = f"{counted(filters, 'filter')} of {height}×{width}"
    if channels == 1:
        shown = _that_fit(layer.weight[:, 0])
        return Heatmap(layer.name, caption + _part_note(shown, layer.weight), mosaic(shown, aspect=9))
    by_input = layer.weight.swapaxes(0, 1)
    shown = by_input[:8, : min(64, len(_that_fit(layer.weight[:, :8])))]
    caption += f", a column each, with a row for each of {channels} input maps" + _corner_note(shown, by_input)
    return Heatmap(layer.name, caption, mosaic(shown.reshape(-1, height, width), columns=shown.shape[1]))


def _pixel_heatmap(layer: Dense, image_shape: tuple[int, int]) -> Heatmap:
    shown = _that_fit(layer.weight.reshape(-1, *image_shape))
    caption = f"each of {len(layer.weight):,} units' weights, laid out as the image"
    return Heatmap(layer.name, caption + _part_note(shown, layer.weight), mosaic(shown, aspect=2.2))


def _matrix_heatmap(layer: Dense) -> Heatmap:
    rows = layer.weight[:_MOST_TILES]
    shown = rows[:, : min(1024, _MOST_VALUES // len(rows))]
    caption = "a row for each of {:,} units, a column for each of {:,} inputs".format(*layer.weight.shape)
    return Heatmap(layer.name, caption + _corner_note(shown, layer.weight), shown)


def _that_fit(tiles: Array) -> Array:
    """The first tiles, as many as one heatmap holds."""
    return tiles[: max(1, min(_MOST_TILES, _MOST_VALUES // tiles[0].size))]


def _part_note(shown: Array, whole: Array) -> str:
    return f" (the first {len(shown):,})" if len(shown) < len(whole) else ""


def _corner_note(shown: Array, whole: Array) -> str:
    return "" if shown.shape == whole.shape else " ({:,} rows and {:,} columns shown)".format(*shown.shape)
