"""Works out from a table's first lines which cells are pixels and which is the label."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.data.dataset import natural_order

NumberedLine = tuple[int, str]  # its number in the file, and its text

_SEPARATORS = "\t;|, "  # the comma late, since it may be a decimal comma
_LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category", "ラベル", "正解"}
_ID_NAMES = {"", "id", "imageid", "image_id", "index", "row", "no", "unnamed: 0", "file", "filename"}
_FEWEST_CELLS = 4  # a line with fewer is a title


@dataclass(frozen=True)
class Layout:
    separator: str
    first_line: int  # of the data
    header: str | None
    width: int  # the number of columns
    pixels: range  # their columns
    label: int | None  # its column
    order: list[int] | None  # of the pixel columns, if their names show them to be out of order


def split_cells(line: str, separator: str) -> list[str]:
    """The cells of a line, without the empty ones at its end."""
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def number(cell: str) -> float:
    """The cell's value, with a decimal point or a decimal comma; nan if it has none."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def find_layout(head: list[NumberedLine], path: Path) -> Layout:
    longest = max((text for _, text in head), key=len, default="")
    separator = next((each for each in _SEPARATORS if longest.count(each) >= _FEWEST_CELLS - 1), ",")
    if longest.count(separator) >= limits.TABLE_COLUMNS:
        raise MnistnnError(f"{path} has more than the limit of {limits.TABLE_COLUMNS:,} columns. Use smaller images.")
    rows = [split_cells(text, separator) for _, text in head]
    start = next((index for index, cells in enumerate(rows) if _is_data(cells)), None)
    if start is None:
        raise MnistnnError(f"{path} has no rows of pixel values. A table needs one image in each row.")
    data = [cells for cells in rows[start:] if _is_data(cells)]
    width = Counter(map(len, data)).most_common(1)[0][0]
    # The header is the last line above the data that is about as wide. Any others are titles.
    above = [index for index in range(start) if sum(map(bool, rows[index])) > width / 2]
    names = [name.lstrip("# ").casefold() for name in rows[above[-1]]] if above else []
    if len(names) == width - 1 and not _is_square(len(names) - 2) and _counts_up([cells[0] for cells in data]):
        names.insert(0, "")  # R leaves its column of row numbers without a name
    width = len(names) or width

    pixels, label = _by_names(names, path) or _by_values([row for row in data if len(row) == width], width, path)
    order = None
    if len({re.sub(r"\d+", "0", name) for name in names[pixels.start : pixels.stop]}) == 1:
        order = sorted(range(len(pixels)), key=lambda index: natural_order(names[pixels[index]]))
    order = None if order == list(range(len(pixels))) else order
    return Layout(separator, head[start][0], head[above[-1]][1] if above else None, width, pixels, label, order)


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    numbers = sum(not math.isnan(number(cell)) for cell in filled)
    # pandas heads its columns 0, 1, 2, ...
    return (
        len(filled) >= _FEWEST_CELLS
        and numbers > len(filled) / 2
        and not (len(filled) > 9 and _counts_up(filled[2:-1]))
    )


def _counts_up(cells: list[str]) -> bool:
    return bool((np.diff([number(cell) for cell in cells]) == 1).all())


def _is_square(count: int) -> bool:
    return count > 1 and math.isqrt(count) ** 2 == count


def _by_names(names: list[str], path: Path) -> tuple[range, int | None] | None:
    """Pixel columns have names of one pattern: pixel0, pixel1, ... or 1x1, 1x2, ..."""
    patterns = [re.sub(r"\d+", "0", name) for name in names]
    common = Counter(patterns).most_common(1)
    columns = [index for index, pattern in enumerate(patterns) if pattern == common[0][0]]
    if not _is_square(len(columns)) or columns[-1] - columns[0] + 1 != len(columns):
        return None
    pixels = range(columns[0], columns[-1] + 1)
    others = [index for index, name in enumerate(names) if index not in pixels and name not in _ID_NAMES]
    labels = [index for index in others if names[index] in _LABEL_NAMES] or others
    if len(labels) > 1:
        found = listing(names[index] for index in labels)
        raise MnistnnError(f"{path} has several columns that could be the label ({found}). Name just one `label`.")
    return pixels, labels[0] if labels else None


def _by_values(rows: list[list[str]], width: int, path: Path) -> tuple[range, int | None]:
    first = min((next(index for index, cell in enumerate(row) if cell) for row in rows), default=0)
    if _is_square(width - first - 2) and len(rows) > 1 and _counts_up([row[first] for row in rows]):
        first += 1  # row numbers
    if _is_square(width - first):
        return range(first, width), None
    if not rows or not _is_square(width - first - 1):
        raise MnistnnError(
            f"{path} has {width - first:,} columns. A row should hold a square image, such as 784 pixels "
            "for 28x28, and may have a label before or after it."
        )
    label_first, label_last = (range(first + 1, width), first), (range(first, width - 1), width - 1)
    ends = np.array([[number(row[index]) for index in (first, first + 1, -2, -1)] for row in rows])
    # A corner pixel is nearly always like its neighbour. A label is not, and may not be a number at all.
    unlike_first, unlike_last = (ends[:, 0] != ends[:, 1]).mean(), (ends[:, 3] != ends[:, 2]).mean()
    text_first, text_last = np.isnan(ends[:, [0, 3]]).mean(axis=0) > 0.5
    if text_first != text_last:
        return label_first if text_first else label_last
    if unlike_first >= 2 * unlike_last:  # also when every label is 0, like the pixel beside it
        return label_first
    if unlike_last >= 2 * unlike_first:
        return label_last
    raise MnistnnError(
        f"{path}: the label could be in the first column or the last. Add a header row: label,pixel0,pixel1,..."
    )
