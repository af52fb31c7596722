"""Which images the model gets right, and what it says about the others."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from mnistnn.core.errors import MnistnnError
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.views.context import ViewContext
from mnistnn.views.figure import LEFT_TO_RIGHT
from mnistnn.views.labels import end_of, format_confidence, short_names
from mnistnn.views.pictures import BLUE, FAINT, GREEN, INK, MUTED, RED, mosaic
from mnistnn.views.plots.common import (
    AMOUNT,
    WIDTH,
    caption_below,
    gallery,
    show_pixels,
    show_signed,
    titled_figure,
)

_OUTLINED = 20_000  # more marks than this are too small for outlines
_NUMBERED = 26  # and more classes than this leave no room for the counts
_VOTES_AT_ONCE = 1024


def marks(context: ViewContext) -> Figure:
    result = context.evaluation
    widths = (10, 20, 50, 100, 200, 500, 1000, 2000)
    columns = next((width for width in widths if width**2 >= 2 * result.total), widths[-1])
    rows = -(-result.total // columns)
    figure = titled_figure(
        context.name,
        f"{result.correct:,} of {result.total:,} right ({result.performance:.2%})",
        f"a mark for each of {context.scored_on}. □ right, ■ wrong.",
        1.5 + (WIDTH - 1.2) * rows / columns,
    )
    grid = mosaic(~result.right[:, None, None], columns=columns)
    axes = figure.subplots()
    outlined = result.total <= _OUTLINED
    colours = ListedColormap(["white" if outlined else FAINT, RED])
    axes.imshow(grid, cmap=colours, vmin=0, vmax=1)
    if outlined:
        # A wide grey line with a white one on top, between all cells, leaves each an outline.
        cell = (WIDTH - 1.2) * 72 / columns  # points
        heights = np.isfinite(grid).sum(axis=0)[np.maximum(np.arange(-1, columns), 0)]
        lengths = np.isfinite(grid).sum(axis=1)[np.maximum(np.arange(-1, rows), 0)]
        for colour, thickness in (("#b4bdc9", 0.4), ("white", 0.2)):
            axes.vlines(np.arange(columns + 1) - 0.5, -0.5, heights - 0.5, colour, lw=cell * thickness)
            axes.hlines(np.arange(rows + 1) - 0.5, -0.5, lengths - 0.5, colour, lw=cell * thickness)
    numbered = range(0, rows, 1 if rows <= 10 else 5 * math.ceil(rows / 50))
    axes.set_yticks(numbered, [f"{row * columns:,}" for row in numbered])
    axes.set_xticks(range(0, columns, columns // 10), [f"+{n}" for n in range(0, columns, columns // 10)])
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), frame_on=False)
    return figure


def mistakes(context: ViewContext) -> Figure:
    result = context.evaluation
    worst = context.worst_mistakes(40)
    wrong = result.total - result.correct
    if not worst:
        return titled_figure(context.name, "No mistakes", f"every answer is right on {context.scored_on}.", 1.3)
    some = f"The {len(worst)} most confident of {wrong:,}" if wrong > len(worst) else f"{wrong}"
    names = short_names(context.model.classes, 13)
    lines = 1 if max(map(len, names)) <= 3 else 2
    places = [context.place(mistake.number) for mistake in worst]
    has_places = any(places)
    figure = titled_figure(
        context.name,
        f"{some} mistake{'s' * (wrong > 1)}",
        f"{context.scored_on}. Above: true class → answer. Below: image number and confidence.",
        1.1 + (1.4 + 0.2 * lines + 0.2 * has_places) * -(-len(worst) // 10),
    )
    for axes, mistake, place in zip(gallery(figure, len(worst), 10, lines, 1 + has_places), worst, places, strict=True):
        show_pixels(axes, context.eval_set.split.images[mistake.number])
        title = _arrow(names[mistake.true], names[mistake.answer], " " if lines == 1 else "\n")
        axes.set_title(title, size=14 if lines == 1 else 9.5, pad=4)
        caption_below(axes, f"#{mistake.number}  {format_confidence(mistake.confidence)}")
        if place:
            caption_below(axes, f"\n{end_of(place, 20)}", size=7.5, linespacing=1.8)
    return figure


def _arrow(true: str, answer: str, space: str = " ") -> str:
    """In this order, even between Hebrew or Arabic names."""
    mark = "" if (true + answer).isascii() else LEFT_TO_RIGHT
    return f"{mark}{true}{mark}{space}{mark}→ {answer}"


def confusion(context: ViewContext) -> Figure:
    shown, counts = context.confusion()
    classes = context.eval_set.split.classes
    part = f" Shown: the {len(shown)} most confused of {len(classes):,} classes." * (len(shown) < len(classes))
    few = len(shown) <= _NUMBERED
    figure = titled_figure(
        context.name,
        "What is taken for what",
        f"{context.evaluation.performance:.2%} right on {context.scored_on}.{part}",
        7.2 if few else 10,
    )
    matrix, side = figure.subplots(1, 2, width_ratios=(3 if few else 5, 1.5))
    # The right answers get a colour of their own: on one scale with them, the mistakes would vanish.
    diagonal = np.eye(len(shown), dtype=bool)
    wrong = np.where(diagonal, 0, counts)
    colours = AMOUNT(wrong / max(wrong.max(), 4))
    colours[diagonal] = (0.8, 0.87, 0.95, 1)
    matrix.imshow(colours)
    if few:
        size = min(14, 480 / len(shown) / max(3, len(str(counts.max()))))
        for row, column in np.argwhere(counts):
            colour = "white" if colours[row, column, 1] < 0.45 else INK
            matrix.text(column, row, counts[row, column], ha="center", va="center", size=size, color=colour)
    names = np.take(short_names(classes, 14), shown).tolist()
    matrix.set_xticks(range(len(shown)), names, rotation=0 if max(map(len, names)) <= 1 + few else 90)
    matrix.set_yticks(range(len(shown)), names)
    matrix.tick_params(length=0, labelsize=min(13, 500 / len(shown)), labelcolor=INK)
    matrix.set(xlabel="answer", ylabel="true class", frame_on=False)
    _commonest(side, wrong, names, 10 if few else 20)
    return figure


def _commonest(axes: Axes, wrong: Array, names: list[str], most: int) -> None:
    cells = np.argsort(-wrong, axis=None, kind="stable")[: min(most, np.count_nonzero(wrong))]
    pairs = [_arrow(names[cell // len(names)], names[cell % len(names)]) for cell in cells]
    axes.bar_label(axes.barh(range(len(cells)), wrong.flat[cells], height=0.65, color=RED), padding=4)
    axes.set_yticks(range(len(cells)), pairs)
    axes.set(ylim=(most - 0.5, -0.5), xticks=[], xmargin=0.2, frame_on=False)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9 if max(map(len, names)) > 6 else 12)
    axes.set_title("Commonest mistakes" if len(cells) else "No mistakes", loc="left")


def votes(context: ViewContext) -> Figure:
    model = context.model
    voters = context.model.size.votes
    if voters == 1:
        raise MnistnnError(
            f"{context.name} casts one vote per image. Only a recipe with separate-maps, such as `lines`, "
            "has a vote for each map. Try --show activations."
        )
    split = context.eval_set.split
    first = context.selected_image()[0]
    right = np.zeros(voters)
    for start in range(0, len(split), _VOTES_AT_ONCE):
        chunk = split.take(slice(start, start + _VOTES_AT_ONCE))
        right += (model.votes(chunk.images).argmax(axis=2) == chunk.positions[:, None]).sum(axis=0)

    rows = min(voters, 8)
    shown = split.take(slice(first, first + 9))
    part = f" Shown: the first {rows} of {voters} maps." * (rows < voters)
    figure = titled_figure(
        context.name,
        "Each map votes, and their mean decides",
        f"{right.mean() / len(split):.1%} right per map and {context.evaluation.performance:.1%} per image, "
        f"on {context.scored_on}. Wrong votes are red.{part}",
        1.2 + 1.25 * (rows + 1),
    )
    names = short_names(split.classes, 7)
    cells = figure.subplots(rows + 1, 10, width_ratios=(1.2, *[1] * 9))
    for axes in cells.flat:
        axes.set_axis_off()
    accuracies = [*(right[:rows] / len(split)), context.evaluation.performance]
    for row, accuracy in enumerate(accuracies):
        name = f"map {row + 1}" if row < rows else "mean"
        cells[row, 0].text(0, 0.5, name, weight="bold", va="bottom", color=BLUE if row == rows else INK)
        cells[row, 0].text(0, 0.45, f"{accuracy:.1%} right", va="top", color=MUTED, size=11)
    for index, (image, label) in enumerate(zip(shown.images, shown.positions, strict=True)):
        cells[0, index + 1].set_title(f"#{first + index}: {names[label]}")
        _show_votes(cells[:, index + 1], model, image, label, names)
    return figure


def _show_votes(column: Array, model: Model, image: Array, label: int, names: list[str]) -> None:
    """One image's maps, and then the image itself, each above its vote."""
    rows = len(column) - 1
    cast = model.votes(image[None])[0]
    maps = [values for values in model.activations(image).values() if values.ndim == 3][-1]
    for axes, values in zip(column, maps[:rows], strict=False):
        show_signed(axes, values, float(np.abs(maps).max()))
    show_pixels(column[-1], image)
    for axes, vote in zip(column, [*cast[:rows], cast.mean(axis=0)], strict=True):
        text = f"{names[vote.argmax()]} ({format_confidence(vote.max())})"
        caption_below(axes, text, size=min(11, 125 / len(text)), color=GREEN if vote.argmax() == label else RED)
