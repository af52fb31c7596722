"""Pieces that several plots use."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine

from mnistnn.nn.layers import Array
from mnistnn.views import pictures
from mnistnn.views.context import ViewContext, percent
from mnistnn.views.figure import new_figure

WIDTH = 12.8  # inches; with a height of 7.2 it fills a slide
PAPER, AMOUNT, SIGNED = (
    LinearSegmentedColormap.from_list("", scale) for scale in (pictures.PAPER, pictures.AMOUNT, pictures.SIGNED)
)


def slide(context: ViewContext, title: str, subtitle: str, height: float = 7.2) -> Figure:
    """A figure under a heading. `height` counts the heading as one inch."""
    lines = textwrap.wrap(f"{short_names([context.name], 40)[0]}: {subtitle}", 132)
    heading = 0.75 + 0.22 * len(lines)
    height += heading - 0.97
    figure = new_figure(WIDTH, height)
    figure.text(0.02, 1 - 0.2 / height, title, size=20, weight="bold", va="top")
    figure.text(0.02, 1 - 0.6 / height, "\n".join(lines), color=pictures.MUTED, va="top")
    figure.set_layout_engine(ConstrainedLayoutEngine(rect=(0.013, 0.1 / height, 0.974, 1 - (heading + 0.1) / height)))
    return figure


def short_names(names: Sequence[str], most: int) -> list[str]:
    """Long names cut at the place that keeps most of them apart. Any that still clash are numbered."""
    whole = [" ".join(name.split()) for name in names]
    choices = (
        [name if len(name) <= most else f"{name[:head]}…{name[len(name) + head + 1 - most :]}" for name in whole]
        for head in (most - 1, most // 2, 0)
    )
    cut = max(choices, key=lambda choice: len(set(choice)))
    counts = Counter(cut)
    return [f"{name}[{place}]" if counts[name] > 1 else name for place, name in enumerate(cut)]


def gallery(figure: Figure, count: int, columns: int, title_lines: int = 1) -> list[Axes]:
    """Places for images, row by row, each with room for a title above and a line below.

    Placed by hand: the layout engine takes seconds over so many axes.
    """
    engine = figure.get_layout_engine()
    assert engine is not None
    left, bottom, width, height = engine.get()["rect"]
    figure.set_layout_engine("none")
    rows = -(-count // columns)
    line, cells = 0.27 / figure.get_figheight(), []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + width * (column + 0.05) / columns, bottom + height * (rows - 1 - row) / rows
        cells.append(
            figure.add_axes((x, y + line, 0.9 * width / columns, height / rows - (1.5 + 0.7 * title_lines) * line))
        )
    return cells


def below(axes: Axes, text: str, **style: Any) -> None:
    look: dict[str, Any] = {"ha": "center", "va": "top", "size": 10, "color": pictures.MUTED} | style
    axes.annotate(text, (0.5, 0), (0, -4), xycoords="axes fraction", textcoords="offset points", **look)


def show_pixels(axes: Axes, image: Array) -> None:
    axes.imshow(image, cmap=PAPER, vmin=0, vmax=255)
    axes.set_axis_off()


def show_signed(axes: Axes, values: Array, reach: float | None = None, digits: float = 0) -> AxesImage:
    """Blue below zero and red above. `digits` is the size in which to write each value, if any."""
    reach = reach or pictures.reach(values)
    axes.set_axis_off()
    if digits:
        rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
        axes.hlines(rows, columns[0], columns[-1], "white", lw=1)
        axes.vlines(columns, rows[0], rows[-1], "white", lw=1)
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            colour = "white" if abs(value) > 0.55 * reach else pictures.INK
            text = f"{value:.4g}" if abs(value) >= 100 or value == round(value) else f"{value:.2f}"
            axes.text(column, row, text, ha="center", va="center", size=digits, color=colour)
    return axes.imshow(values, cmap=SIGNED, vmin=-reach, vmax=reach)


def show_shares(axes: Axes, shares: Array, classes: Sequence[str], most: int = 10) -> None:
    """A bar for each of the likeliest classes, in the classes' order."""
    shown = np.sort(np.argsort(-shares, kind="stable")[:most])
    colours = [pictures.BLUE if label == shares.argmax() else "#a9b4c2" for label in shown]
    bars = axes.barh(range(len(shown)), shares[shown], height=0.7, color=colours)
    axes.bar_label(bars, [percent(share) for share in shares[shown]], padding=3, size=10)
    axes.set_yticks(range(len(shown)), np.take(short_names(classes, 12), shown))
    axes.set(xlim=(0, 1.5), xticks=[], ylim=(len(shown) - 0.5, -0.5))
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0, labelcolor=pictures.INK)
