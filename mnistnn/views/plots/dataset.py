"""A data set as the network will get it: some images of each class, and how many there are."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mnistnn.core.wording import counted, file_name
from mnistnn.data.dataset import Dataset, Split
from mnistnn.data.labels import natural_order
from mnistnn.views.context import MOST_CLASSES
from mnistnn.views.labels import short_names
from mnistnn.views.pictures import MUTED, mosaic, thumbnails
from mnistnn.views.plots.common import Rect, free_area, grid_cells, titled_figure

_ONE_COLUMN = 16  # more classes than this are set in two columns
_IMAGES_IN_A_ROW = {1: 19, 2: 6}  # by the number of columns
_ROW_HEIGHT = 0.5  # inches
_SIDE = 128  # pixels; a row shows no more than that


def classes(dataset: Dataset) -> Figure:
    splits = _splits(dataset)
    names = sorted({name for split in splits.values() for name in split.classes}, key=natural_order)
    shown = names[:MOST_CLASSES]
    columns = 1 if len(shown) <= _ONE_COLUMN else 2
    rows = math.ceil(len(shown) / columns)
    height, width = next(iter(splits.values())).images.shape[1:]
    sizes = " and ".join(counted(len(split), f"{kind} image".removeprefix("images ")) for kind, split in splits.items())
    figure = titled_figure(
        file_name(dataset.source),
        "What the network will get",
        f"{sizes} of {height}×{width}, in {len(names):,} classes. Black is 0 and white is 255."
        + f" Shown: the first {len(shown)} classes." * (len(shown) < len(names)),
        1.1 + _ROW_HEIGHT * (rows + 1),
    )
    per_row = max(1, round(_IMAGES_IN_A_ROW[columns] * height / width))
    cells = grid_cells(free_area(figure), (rows + 1) * columns, columns)
    for left, bottom, wide, _ in cells[:columns]:
        _write_at_the_right(figure, left + wide, bottom, list(splits), color=MUTED, va="bottom")
    members = [split.matched_to(shown) for split in splits.values()]
    for label, name in enumerate(short_names(shown, 12)):
        cell = cells[(label % rows + 1) * columns + label // rows]
        _show_class(figure, cell, name, members, label, per_row)
    return figure


def _splits(dataset: Dataset) -> dict[str, Split]:
    if not dataset.test:
        return {"images": dataset.train}
    return {"training": dataset.train, "test": dataset.test} if dataset.read_train else {"test": dataset.test}


def _show_class(figure: Figure, cell: Rect, name: str, splits: list[Split], label: int, most: int) -> None:
    """Its images come from the first split that has any."""
    left, bottom, wide, high = cell
    inch = 1 / figure.get_figwidth()
    places = [np.flatnonzero(split.positions == label) for split in splits]
    axes = figure.add_axes((left + 1.3 * inch, bottom + 0.04 * high, wide - 3 * inch, 0.92 * high), anchor="W")
    axes.set_axis_off()
    for split, found in zip(splits, places, strict=True):
        if len(found):
            # From all over the file, since its start may not be like the rest.
            chosen = found[np.linspace(0, len(found) - 1, min(most, len(found)), dtype=int)]
            axes.imshow(mosaic(thumbnails(split.images[chosen], _SIDE), columns=most), "gray", vmin=0, vmax=255)
            break
    figure.text(left + 1.2 * inch, bottom + high / 2, name, ha="right", va="center")
    _write_at_the_right(figure, left + wide, bottom + high / 2, [f"{len(found):,}" for found in places], va="center")


def _write_at_the_right(figure: Figure, right: float, y: float, texts: list[str], **style: Any) -> None:
    inch = 1 / figure.get_figwidth()
    for place, text in enumerate(reversed(texts)):
        figure.text(right - (0.2 + 0.8 * place) * inch, y, text, ha="right", **style)
