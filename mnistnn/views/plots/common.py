"""Pieces that several plots use."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine

from mnistnn.nn.layers import Array
from mnistnn.views import pictures
from mnistnn.views.figure import new_figure
from mnistnn.views.labels import short_names

WIDTH = 12.8  # inches; with a height of 7.2 it fills a slide
PAPER, AMOUNT, SIGNED = (
    LinearSegmentedColormap.from_list("", scale) for scale in (pictures.PAPER, pictures.AMOUNT, pictures.SIGNED)
)

Rect = tuple[float, float, float, float]  # left, bottom, width and height, as fractions of the figure


def titled_figure(name: str, title: str, subtitle: str, height: float = 7.2) -> Figure:
    """A figure under a heading. `name` says whose it is, and `height` counts the heading as one inch."""
    lines = textwrap.wrap(f"{short_names([name], 40)[0]}: {subtitle}", 132)
    heading = 0.75 + 0.22 * len(lines)
    height += heading - 0.97
    figure = new_figure(WIDTH, height)
    figure.text(0.02, 1 - 0.2 / height, title, size=20, weight="bold", va="top")
    figure.text(0.02, 1 - 0.6 / height, "\n".join(lines), color=pictures.MUTED, va="top")
    figure.set_layout_engine(ConstrainedLayoutEngine(rect=(0.013, 0.1 / height, 0.974, 1 - (heading + 0.1) / height)))
    return figure


def free_area(figure: Figure) -> Rect:
    """The room under the heading, for axes placed by hand: the layout engine takes seconds over many."""
    engine = figure.get_layout_engine()
    assert engine is not None
    figure.set_layout_engine("none")
    area: Rect = engine.get()["rect"]
    return area


def grid_cells(area: Rect, count: int, columns: int) -> list[Rect]:
    """Equal parts of the area, row by row."""
    left, bottom, width, height = area
    rows = -(-count // columns)
    wide = width / columns
    high = height / rows
    return [
        (left + wide * (n % columns), bottom + height - high * (n // columns + 1), wide, high) for n in range(count)
    ]


def captioned_axes(figure: Figure, cell: Rect, title_lines: int = 1, caption_lines: int = 1) -> Axes:
    """Axes for a picture, with room in the cell for a title above and a caption below."""
    left, bottom, width, height = cell
    line = 0.27 / figure.get_figheight()
    below = (0.3 + 0.7 * caption_lines) * line
    above = (0.5 + 0.7 * title_lines) * line
    return figure.add_axes((left + 0.05 * width, bottom + below, 0.9 * width, height - below - above))


def gallery(figure: Figure, count: int, columns: int, title_lines: int = 1, caption_lines: int = 1) -> list[Axes]:
    cells = grid_cells(free_area(figure), count, columns)
    return [captioned_axes(figure, cell, title_lines, caption_lines) for cell in cells]


def caption_below(axes: Axes, text: str, **style: Any) -> None:
    look: dict[str, Any] = {"ha": "center", "va": "top", "size": 10, "color": pictures.MUTED} | style
    axes.annotate(text, (0.5, 0), (0, -4), xycoords="axes fraction", textcoords="offset points", **look)


def show_pixels(axes: Axes, image: Array) -> None:
    axes.imshow(image, cmap=PAPER, vmin=0, vmax=255)
    axes.set_axis_off()


def show_signed(axes: Axes, values: Array, limit: float | None = None, font_size: float = 0) -> AxesImage:
    """Blue below zero and red above. With a `font_size`, each value is written in its cell."""
    limit = limit or pictures.colour_limit(values)
    axes.set_axis_off()
    if font_size:
        rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
        axes.hlines(rows, columns[0], columns[-1], "white", lw=1)
        axes.vlines(columns, rows[0], rows[-1], "white", lw=1)
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            colour = "white" if abs(value) > 0.55 * limit else pictures.INK
            text = f"{value:.4g}" if abs(value) >= 100 or value == round(value) else f"{value:.2f}"
            axes.text(int(column), int(row), text, ha="center", va="center", size=font_size, color=colour)
    return axes.imshow(values, cmap=SIGNED, vmin=-limit, vmax=limit)
