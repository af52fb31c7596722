"""One image on its way through every layer, and from the last layer's outputs to the answer."""

import math
import textwrap

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.views.context import ViewContext, likeliest
from mnistnn.views.labels import format_confidence, short_names
from mnistnn.views.layers import Activation, convolutions, layer_activations
from mnistnn.views.pictures import FAINT, INK, MUTED, colour_limit
from mnistnn.views.plots.common import (
    Rect,
    caption_below,
    captioned_axes,
    free_area,
    grid_cells,
    show_pixels,
    show_signed,
    titled_figure,
)

_MOST_ROWS = 8  # up to this many filters are followed one by one
_ONE_ROW = 7  # pictures, at most
_COLUMNS = 5  # where there are more
_MOST_CLASSES = 12
_ANSWER_WIDTH = 0.29  # of the figure
_MOST_FOLLOWED_LAYERS = 5
_BARS_START = 0.8  # in widths of a cell
_BAR_LENGTH = 1.8


def activations(context: ViewContext) -> Figure:
    model = context.model
    number, image, true = context.selected_image()
    layers = layer_activations(model, image)
    answer = model.positions(image[None])[0]
    names = short_names(model.classes, 16)
    filters = _filters_to_follow(model, layers)
    hidden = layers if model.size.votes > 1 and not filters else layers[:-1]
    columns = len(hidden) + 1 if len(hidden) < _ONE_ROW else _COLUMNS
    inches = 1.8 + 1.1 * filters if filters else 1.1 + 2.85 * math.ceil((len(hidden) + 1) / columns)
    blocks = " The layers on grey form a residual block." * any(layer.in_block for layer in layers)
    figure = titled_figure(
        context.name,
        f"Through every layer: {names[true]}, read as {names[answer]}",
        f"image {context.named(number)} of {context.scored_on}. "
        f"Red is positive and blue negative, on each layer's own scale.{blocks}",
        max(7.2, inches),
    )
    left, bottom, width, height = free_area(figure)
    area = (left, bottom, width - _ANSWER_WIDTH - 0.01, height)
    if filters:
        _row_for_each_filter(figure, area, model, image, hidden)
    else:
        start, *cells = grid_cells(area, len(hidden) + 1, columns)
        _show_input(figure, start, image)
        for cell, layer in zip(cells, hidden, strict=True):
            _show_layer(figure, cell, layer)
    _show_answer(figure, (left + width - _ANSWER_WIDTH, bottom, _ANSWER_WIDTH, height), model, image, layers[-1])
    return figure


def _filters_to_follow(model: Model, layers: list[Activation]) -> int:
    """How many, in a network so small that each filter can have a row to itself. Otherwise 0."""
    first = layers[0].values
    is_small = len(convolutions(model)) == 1 and len(layers) <= _MOST_FOLLOWED_LAYERS
    return len(first) if is_small and first.ndim == 3 and 1 < len(first) <= _MOST_ROWS else 0


def _title(layer: Activation) -> str:
    lines = textwrap.wrap(layer.description, 15, break_on_hyphens=False, max_lines=2, placeholder="…")
    return "\n".join([layer.name, *lines, *[""] * (2 - len(lines))])


def _show_input(figure: Figure, cell: Rect, image: Array) -> None:
    axes = captioned_axes(figure, cell, 3)
    show_pixels(axes, image)
    axes.set_title("image\n{}×{}\n".format(*image.shape), size=10)
    axes.set_anchor("N")


def _show_layer(figure: Figure, cell: Rect, layer: Activation) -> None:
    axes = captioned_axes(figure, cell, 3)
    few = layer.values.ndim == 1 and layer.values.size <= 8
    width, height = axes.get_position().size * figure.get_size_inches()
    heatmap = layer.heatmap(0.01 if few else 1.1 * width / height)
    show_signed(axes, heatmap.values, font_size=10 * few)
    if few:
        axes.set_aspect(0.5)
    axes.set_title(_title(layer), size=10)
    axes.set_anchor("N")
    caption_below(axes, heatmap.caption.replace(" (", "\n("), size=9)
    if layer.in_block:
        figure.add_artist(Rectangle(cell[:2], cell[2], 0.98 * cell[3], color=FAINT, lw=0, zorder=-1))


def _row_for_each_filter(figure: Figure, area: Rect, model: Model, image: Array, hidden: list[Activation]) -> None:
    """For as long as a filter's map stays apart from the others."""
    kernels = convolutions(model)[0].weight[:, 0]
    voting = model.size.votes > 1
    names = short_names(model.classes, 10)
    layers = [Activation("filters", "{}×{}".format(*kernels.shape[1:]), kernels), *hidden]
    if voting:
        layers.append(Activation("votes", "one for each map", model.votes(image[None])[0]))
    start, *cells = grid_cells(area, len(layers) + 1, len(layers) + 1)
    _show_input(figure, start, image)
    for cell, layer in zip(cells, layers, strict=True):
        if layer.values.ndim == 1:
            _show_layer(figure, cell, layer)
            continue
        left, bottom, width, height = cell
        title = 0.7 / figure.get_figheight()
        rows = grid_cells((left + 0.05 * width, bottom, 0.9 * width, height - title), len(kernels), 1)
        figure.text(left + width / 2, bottom + height - 0.88 * title, _title(layer), size=10, ha="center")
        for (x, y, wide, high), values in zip(rows, layer.values, strict=True):
            shown = values if values.ndim == 2 else layer._replace(values=values).heatmap(9).values
            axes = figure.add_axes((x, y + 0.08 * high, wide, 0.92 * high))
            show_signed(axes, shown, 1.2 * colour_limit(layer.values), 9 * (max(shown.shape) <= 3))
            if voting and layer is layers[-1]:
                caption_below(axes, f"{names[values.argmax()]} ({format_confidence(values.max())})", color=INK)


def _show_answer(figure: Figure, area: Rect, model: Model, image: Array, last: Activation) -> None:
    """A row for each class: its output, and its softmax if the network has one."""
    scores = model.mean_votes(image[None])[0]
    shown = likeliest(scores, _MOST_CLASSES)
    softmax = model.has_softmax and model.size.votes == 1
    left, bottom, width, height = area
    inch = 1 / figure.get_figheight()
    top = bottom + height - 0.7 * inch
    rows = inch * min(0.45 * len(shown), 3.7)
    axes = figure.add_axes((left, top - rows, width, rows))
    # One column of cells at x = 0. All else is written around it, in the same units.
    show_signed(axes, (last.values if softmax else scores)[shown, None], font_size=10)
    axes.set(aspect="auto", xlim=(-2, 3.6))
    lengths = _BAR_LENGTH * scores.clip(0, 1)
    axes.barh(range(len(shown)), lengths[shown], 0.6, _BARS_START, color=MUTED)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    names = short_names(model.classes, 10)
    for row, label in enumerate(shown):
        look = {"va": "center_baseline", "size": 10, "weight": "bold" if label == scores.argmax() else "normal"}
        axes.text(-0.65, row, names[label], look, ha="right")
        if softmax:
            axes.text(_BARS_START + lengths[label] + 0.08, row, format_confidence(scores[label]), look)
    output = "mean\nvote" if model.size.votes > 1 else f"{last.name}\noutput"
    for x, heading in {0: output, _BARS_START + 0.7: "softmax" * softmax}.items():
        axes.annotate(heading, (x, -0.5), (0, 6), textcoords="offset points", ha="center", size=10)
    told = "The softmax turns the outputs into shares that add up to 100%. " * softmax + "The largest is the answer."
    told += f" Shown: the {len(shown)} likeliest of {len(scores):,} classes." * (len(shown) < len(scores))
    figure.text(left + 0.015, top - rows - 0.15 * inch, textwrap.fill(told, 43), size=9.5, color=INK, va="top")
