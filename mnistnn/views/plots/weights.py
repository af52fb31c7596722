"""What the network has learned, number by number."""

import numpy as np
from matplotlib.figure import Figure, FigureBase

from mnistnn.core.errors import MnistnnError
from mnistnn.model.layer_specs import Conv
from mnistnn.model.recipe import load_recipe
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array
from mnistnn.views.context import ViewContext
from mnistnn.views.layers import MOST_WEIGHT_LAYERS, Heatmap, convolutions, filter_heatmap, weight_heatmaps
from mnistnn.views.pictures import colour_limit
from mnistnn.views.plots.common import WIDTH, show_signed, titled_figure

_KEY = "red is positive and blue negative."
_LARGE_FILTERS = 8  # up to this many are drawn one by one
_LARGE_KERNEL = 7


def weights(context: ViewContext) -> Figure:
    return _heatmap_figure(context, "The weights", weight_heatmaps(context.model))


def filters(context: ViewContext) -> Figure:
    layers = convolutions(context.model)
    if not layers:
        raise MnistnnError(f"{context.name} has no convolution, so it has no filters. Try --show weights.")
    first = layers[0]
    if len(layers) > 1 or len(first.weight) > _LARGE_FILTERS or max(first.weight.shape[2:]) > _LARGE_KERNEL:
        return _heatmap_figure(context, "The filters", [filter_heatmap(layer) for layer in layers])
    return _large_filters(context, first)


def _large_filters(context: ViewContext, first: Convolution) -> Figure:
    own = first.weight[:, 0]
    hand_made = _line_filters()
    rows = {"learned" if first.trainable else "hand-made": own}
    if first.trainable and own.shape == hand_made.shape:
        rows = {"hand-made": hand_made} | rows
    side = min(2.7, (WIDTH - 1) / len(own))
    title = "Hand-made and learned filters" if len(rows) > 1 else f"The {next(iter(rows))} filters"
    origin = " The hand-made ones are those of the recipe lines." * (len(rows) > 1)
    figure = titled_figure(context.name, title, _KEY + origin, 1.2 + (side + 0.3) * len(rows))
    grid = figure.subplots(len(rows), len(own), squeeze=False)
    for cells, (kind, kernels) in zip(grid, rows.items(), strict=True):
        for number, (axes, kernel) in enumerate(zip(cells, kernels, strict=True), 1):
            show_signed(axes, kernel, 1.4 * colour_limit(kernels), min(14, 19 * side / max(kernel.shape)))
            axes.set_title(f"{kind} {number}")
    return figure


def _line_filters() -> Array:
    return np.array(next(layer.fixed for layer in load_recipe("lines").layers if isinstance(layer, Conv)))


def _heatmap_figure(context: ViewContext, title: str, heatmaps: list[Heatmap]) -> Figure:
    """One layer under the other, each with its own colour scale."""
    shown = heatmaps[:MOST_WEIGHT_LAYERS]
    part = f" Shown: the first {len(shown)} of {len(heatmaps)} layers." * (len(shown) < len(heatmaps))
    heights = [_height(heatmap.values, 5.5 if len(shown) <= 2 else 2.2) for heatmap in shown]
    figure = titled_figure(context.name, title, _KEY + part, 1.1 + sum(heights) + 0.45 * len(shown))
    _stack(figure, shown, heights)
    return figure


def _height(values: Array, most: float) -> float:
    """Inches: the full width, unless that makes the cells huge."""
    rows, columns = values.shape
    return float(np.clip(rows * min((WIDTH - 1.5) / columns, 0.4), 0.5, most))


def _stack(figure: FigureBase, heatmaps: list[Heatmap], heights: list[float]) -> None:
    grid = figure.subplots(len(heatmaps), 2, squeeze=False, height_ratios=heights, width_ratios=(80, 1))
    for (axes, key), heatmap in zip(grid, heatmaps, strict=True):
        rows, columns = heatmap.values.shape
        picture = show_signed(axes, heatmap.values, font_size=9 * (columns <= 26 and rows * columns <= 100))
        axes.set_anchor("W")
        if not np.isnan(heatmap.values).any() and columns > 15 * rows:
            axes.set_aspect("auto")
        axes.set_title(f"{heatmap.name}: {heatmap.caption}", loc="left")
        end = colour_limit(heatmap.values)
        figure.colorbar(picture, key, ticks=(-end, 0, end), format="{x:.2g}")
        key.set_frame_on(False)
