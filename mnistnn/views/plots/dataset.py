"""A data set as the network will get it: some images of each class, and how many there are."""

import numpy as np
from matplotlib.figure import Figure

from mnistnn.core.wording import counted, file_name
from mnistnn.data.dataset import Dataset
from mnistnn.data.labels import natural_order
from mnistnn.views.context import MOST_CLASSES
from mnistnn.views.labels import short_names
from mnistnn.views.pictures import MUTED, mosaic, thumbnails
from mnistnn.views.plots.common import free_area, grid_cells, titled_figure

_ONE_COLUMN = 16  # more classes than this are set in two columns
_ROW_HEIGHT = 0.5  # inches
_SIDE = 128  # pixels; a row shows no more than that


def classes(dataset: Dataset) -> Figure:
    splits = {"training" if dataset.test else "images": dataset.train} if dataset.read_train else {}
    splits |= {"test": dataset.test} if dataset.test else {}
    names = sorted({name for split in splits.values() for name in split.classes}, key=natural_order)
    shown = names[:MOST_CLASSES]
    members = {kind: split.matched_to(shown) for kind, split in splits.items()}
    columns = 1 if len(shown) <= _ONE_COLUMN else 2
    rows = -(-len(shown) // columns)
    height, width = next(iter(splits.values())).images.shape[1:]
    sizes = " and ".join(counted(len(split), f"{kind} image".removeprefix("images ")) for kind, split in splits.items())
    figure = titled_figure(
        file_name(dataset.source),
        "What the network will get",
        f"{sizes} of {height}×{width}, in {len(names):,} classes. Black is 0 and white is 255."
        + f" Shown: the first {len(shown)} classes." * (len(shown) < len(names)),
        1.1 + _ROW_HEIGHT * (rows + 1),
    )
    per_row = max(1, round((19 if columns == 1 else 6) * height / width))
    cells = grid_cells(free_area(figure), (rows + 1) * columns, columns)
    inch = 1 / figure.get_figwidth()
    for left, bottom, wide, _ in cells[:columns]:
        for place, kind in enumerate(reversed(splits)):
            figure.text(left + wide - (0.2 + 0.8 * place) * inch, bottom, kind, color=MUTED, ha="right", va="bottom")
    for label, name in enumerate(short_names(shown, 12)):
        left, bottom, wide, high = cells[(label % rows + 1) * columns + label // rows]
        places = {kind: np.flatnonzero(split.positions == label) for kind, split in members.items()}
        kind = next((kind for kind in places if len(places[kind])), next(iter(places)))
        # From all over the file, since its start may not be like the rest.
        chosen = places[kind][np.linspace(0, len(places[kind]) - 1, min(per_row, len(places[kind])), dtype=int)]
        axes = figure.add_axes((left + 1.3 * inch, bottom + 0.04 * high, wide - 3 * inch, 0.92 * high), anchor="W")
        if len(chosen):
            axes.imshow(
                mosaic(thumbnails(members[kind].images[chosen], _SIDE), columns=per_row), "gray", vmin=0, vmax=255
            )
        axes.set_axis_off()
        figure.text(left + 1.2 * inch, bottom + high / 2, name, ha="right", va="center")
        for place, found in enumerate(reversed(places.values())):
            x = left + wide - (0.2 + 0.8 * place) * inch
            figure.text(x, bottom + high / 2, f"{len(found):,}", ha="right", va="center")
    return figure
