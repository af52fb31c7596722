"""What the network has learned, number by number."""

import numpy as np
from matplotlib.figure import Figure, FigureBase

from mnistnn.core.errors import MnistnnError
from mnistnn.model.layer_specs import Conv
from mnistnn.model.recipe import load_recipe
from mnistnn.nn.layers import Array
from mnistnn.views.context import ViewContext
from mnistnn.views.inside import Sheet, convolutions, filter_sheet, weight_sheets
from mnistnn.views.pictures import reach
from mnistnn.views.plots.parts import WIDTH, show_signed, slide

_KEY = "red is positive and blue negative."
_MOST_LAYERS = 8
_LARGE_FILTERS = 8  # up to this many are drawn one by one
_LARGE_KERNEL = 7


def weights(context: ViewContext) -> Figure:
    return _sheets_slide(context, "The weights", weight_sheets(context.model, 2.2))


def filters(context: ViewContext) -> Figure:
    layers = convolutions(context.model)
    if not layers:
        raise MnistnnError(f"{context.name} has no convolution, so it has no filters. Try --show weights.")
    first = layers[0][1]
    if len(layers) > 1 or len(first.weight) > _LARGE_FILTERS or max(first.weight.shape[2:]) > _LARGE_KERNEL:
        sheets = [filter_sheet(name, layer.weight, 2.2) for name, layer in layers]
        return _sheets_slide(context, "The filters", sheets)

    own, hand_made = first.weight[:, 0], _line_filters()
    rows = {"learned" if first.trainable else "hand-made": own}
    if first.trainable and own.shape == hand_made.shape:
        rows = {"hand-made": hand_made} | rows
    side = min(2.7, (WIDTH - 1) / len(own))
    title = "Hand-made and learned filters" if len(rows) > 1 else f"The {next(iter(rows))} filters"
    origin = " The hand-made ones are those of the recipe lines." * (len(rows) > 1)
    figure = slide(context, title, _KEY + origin, 1.2 + (side + 0.3) * len(rows))
    grid = figure.subplots(len(rows), len(own), squeeze=False)
    for cells, (kind, kernels) in zip(grid, rows.items(), strict=True):
        for number, (axes, kernel) in enumerate(zip(cells, kernels, strict=True), 1):
            show_signed(axes, kernel, 1.4 * reach(kernels), min(14, 19 * side / max(kernel.shape)))
            axes.set_title(f"{kind} {number}")
    return figure


def _line_filters() -> Array:
    return np.array(next(layer.fixed for layer in load_recipe("lines").layers if isinstance(layer, Conv)))


def _sheets_slide(context: ViewContext, title: str, sheets: list[Sheet]) -> Figure:
    """One layer under the other, each with its own colour scale."""
    shown = sheets[:_MOST_LAYERS]
    part = f" Shown: the first {len(shown)} of {len(sheets)} layers." * (len(shown) < len(sheets))
    heights = [_height(sheet.values, 5.5 if len(shown) <= 2 else 2.2) for sheet in shown]
    figure = slide(context, title, _KEY + part, 1.1 + sum(heights) + 0.45 * len(shown))
    _stack(figure, shown, heights)
    return figure


def _height(values: Array, most: float) -> float:
    """Inches: the full width, unless that makes the cells huge."""
    rows, columns = values.shape
    return float(np.clip(rows * min((WIDTH - 1.5) / columns, 0.4), 0.7, most))


def _stack(figure: FigureBase, sheets: list[Sheet], heights: list[float]) -> None:
    grid = figure.subplots(len(sheets), 2, squeeze=False, height_ratios=heights, width_ratios=(80, 1))
    for (axes, key), sheet in zip(grid, sheets, strict=True):
        rows, columns = sheet.values.shape
        picture = show_signed(axes, sheet.values, digits=9 * (columns <= 26 and rows * columns <= 100))
        axes.set_anchor("W")
        if not np.isnan(sheet.values).any() and columns > 15 * rows:
            axes.set_aspect("auto")
        axes.set_title(f"{sheet.name}: {sheet.caption}", loc="left")
        end = reach(sheet.values)
        figure.colorbar(picture, key, ticks=(-end, 0, end), format="{x:.2g}")
        key.set_frame_on(False)
