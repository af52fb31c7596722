"""Works out from some of a table's lines which cells are pixels and which is the label."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.data.labels import is_one_hot, natural_order
from mnistnn.images.shapes import square_side
from mnistnn.nn.layers import Array

_Columns = tuple[range, range, int | None]  # the pixels, the label and the ids, as in `Layout`

_SEPARATORS = "\t;|, "  # the comma late, since it may be a decimal comma
LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category", "fine_label", "ラベル", "正解"}
_ID_NAMES = {"", "id", "imageid", "image_id", "index", "row", "no", "unnamed: 0", "file", "filename"}
_FEWEST_CELLS = 4  # a line with fewer is a title
_FEWEST_UNNAMED = 25  # pixels; fewer columns are more likely measurements, unless a header says otherwise
_LOOKED_AT = 48  # lines at the top, and as many again from all over, since tables are often sorted by class


@dataclass(frozen=True)
class Layout:
    separator: str
    first_line: int  # of the data
    header: str  # empty if there is none
    width: int  # the number of columns
    pixels: range  # their columns
    label: range  # its column, several if it is one-hot, or none
    ids: int | None  # the column of row numbers or file names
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
        return float(cell.replace(",", ".").strip(' "'))
    except ValueError:
        return math.nan


def find_separator(line: str, cells: int = _FEWEST_CELLS) -> str:
    return next((each for each in _SEPARATORS if line.count(each) >= cells - 1), ",")


def find_layout(lines: dict[int, str], path: object) -> Layout:
    """`lines` are the table's, by their numbers."""
    texts = list(lines.values())
    longest = max(texts, key=len, default="")
    separator = find_separator(longest)
    if longest.count(separator) >= limits.TABLE_COLUMNS:
        raise MnistnnError(f"{path} has more than the limit of {limits.TABLE_COLUMNS:,} columns. Use smaller images.")
    start = _first_row(texts, separator, path)

    chosen = texts[start:_LOOKED_AT] + texts[_LOOKED_AT :: 1 + len(texts) // _LOOKED_AT]
    rows = [split_cells(text, separator) for text in chosen]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    header = _header(texts[:start], separator, width)
    rows = [row for row, text in zip(rows, chosen, strict=True) if text != header and len(row) == width]
    names = _names(split_cells(header, separator), rows, width, path)

    pixels, label, ids = _by_names(names, rows, path) or _unnamed(names, rows, width, path)
    order = _order(names[pixels.start : pixels.stop])
    return Layout(separator, list(lines)[start], header, width, pixels, label, ids, order)


def _first_row(texts: list[str], separator: str, path: object) -> int:
    for index, text in enumerate(texts[:_LOOKED_AT]):
        if _is_data(split_cells(text, separator)):
            return index
    raise MnistnnError(f"{path} has no rows of pixel values. A table needs one image in each row.")


def _header(above: list[str], separator: str, width: int) -> str:
    """The line above the data with the most different names. Any others are titles or units."""
    variety = {text: len(set(split_cells(text, separator))) for text in above}
    return max((text for text in variety if variety[text] > width / 2), key=variety.__getitem__, default="")


def _names(header: list[str], rows: list[list[str]], width: int, path: object) -> list[str]:
    names = [name.lstrip("# ").casefold() for name in header]
    if len(names) == width - 1 and not square_side(len(names) - 2) and _counts_up([row[0] for row in rows[:16]]):
        names.insert(0, "")  # R leaves its column of row numbers without a name
    if len(names) not in (0, width):
        raise MnistnnError(f"{path} has {len(names):,} columns in its header, but {width:,} in its rows. Mend that.")
    return names


def _patterns(names: list[str]) -> list[str]:
    return [re.sub(r"\d+", "0", name) for name in names]


def _order(pixel_names: list[str]) -> list[int] | None:
    """Of the pixel columns, if they were sorted as text: pixel1, pixel10, pixel100, ..."""
    order = sorted(range(len(pixel_names)), key=lambda index: natural_order(pixel_names[index]))
    return order if len(set(_patterns(pixel_names))) == 1 and order != sorted(order) else None


def _unnamed(names: list[str], rows: list[list[str]], width: int, path: object) -> _Columns:
    """Without numbered names to mark the pixels, only a wide table is taken for images."""
    too_narrow = width < _FEWEST_UNNAMED
    names_differ = len(set(_patterns(names))) > width / 2 and max(map(len, names)) > 3  # not just A, B, ... AA
    if too_narrow or names_differ:
        called = f" ({listing(names, 6)})" if names else ""
        raise MnistnnError(
            f"{path} has {width:,} columns{called}, which don't look like the pixels of an image. If they are, give "
            "them a header such as label,pixel0,pixel1,... For other measurements, use mnistnn.Classifier in Python."
        )
    return _by_values(rows, width, path)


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


def _are_ids(rows: list[list[str]], column: int) -> bool:
    """Row numbers, or any other cells that never repeat, in more rows than one of each digit would fill."""
    cells = [row[column] for row in rows]
    return len(set(cells)) == len(cells) > 10 and (len(cells) > _LOOKED_AT or _counts_up(cells))


def _holds_ids(names: list[str], rows: list[list[str]], column: int) -> bool:
    return (column < len(names) and names[column] in _ID_NAMES) or _are_ids(rows, column)


def label_columns(names: list[str], rows: list[list[str]], among: Sequence[int] | None = None) -> list[int]:
    """Those that are named as labels, or else all that hold no ids."""
    among = range(len(rows[0])) if among is None else among
    named = [index for index in among if index < len(names) and names[index] in LABEL_NAMES]
    return named or [index for index in among if not _holds_ids(names, rows, index)]


def _by_names(names: list[str], rows: list[list[str]], path: object) -> _Columns | None:
    """Pixel columns have names of one pattern: pixel0, pixel1, ... or 1x1, 1x2, ..."""
    if not (pixels := _pixel_columns(names)):
        return None
    others = [index for index in range(len(names)) if index not in pixels]
    labels = label_columns(names, rows, others)
    ids = [index for index in others if index not in labels and _holds_ids(names, rows, index)]
    label = range(labels[0], labels[-1] + 1) if labels else range(0)
    if len(labels) > 1 and not is_one_hot(_numbers(rows, label)):
        found = listing(names[index] for index in labels)
        raise MnistnnError(f"{path} has several columns that could be the label ({found}). Name just one `label`.")
    return pixels, label, ids[-1] if ids else None


def _pixel_columns(names: list[str]) -> range | None:
    patterns = _patterns(names)
    for commonest, count in Counter(patterns).most_common(1):
        first = patterns.index(commonest)
        if square_side(count) and patterns[first : first + count] == [commonest] * count:
            return range(first, first + count)
    return None


def _by_values(rows: list[list[str]], width: int, path: object) -> _Columns:
    first = min((next((index for index, cell in enumerate(row) if cell), 0) for row in rows), default=0)
    ids = None
    if _starts_with_ids(rows, first, width - first):
        ids = first
        first += 1
    count = width - first
    if square_side(count):
        return range(first, width), range(0), ids
    if square_side(count - 1):
        size = 1
        comes_first = _label_comes_first(rows, first, path)
    else:
        size, comes_first = _one_hot_end(rows, first, width, path)
    if comes_first:
        return range(first + size, width), range(first, first + size), ids
    return range(first, width - size), range(width - size, width), ids


def _starts_with_ids(rows: list[list[str]], first: int, count: int) -> bool:
    if square_side(count - 1):
        return _are_ids(rows, first)
    if square_side(count - 2) and len(rows) > 1:  # a label too, so this column has nothing else to be
        return _are_ids(rows, first) or _counts_up([row[first] for row in rows[:16]])
    return False


def _one_hot_end(rows: list[list[str]], first: int, width: int, path: object) -> tuple[int, bool]:
    """How many columns the label has, and whether they come first."""
    count = width - first
    for size in range(2, count // 2):
        if rows and square_side(count - size):
            if is_one_hot(_numbers(rows, range(width - size, width))):
                return size, False
            if is_one_hot(_numbers(rows, range(first, first + size))):
                return size, True
    raise MnistnnError(
        f"{path} has {count:,} columns. A row should hold a square grey image, such as 784 pixels "
        "for 28x28, and may have a label before or after it. Save other images as an .npz."
    )


def _label_comes_first(rows: list[list[str]], first: int, path: object) -> bool:
    ends = _numbers(rows, (first, -1))
    neighbours = _numbers(rows, (first + 1, -2))
    text_first, text_last = np.isnan(ends).mean(axis=0) > 0.5
    if text_first != text_last:
        return bool(text_first)
    # A corner pixel is nearly always like its neighbour, and a label is not.
    gaps = np.nan_to_num(np.abs(ends - neighbours), nan=1)
    for at_first, at_last in (gaps > 0).mean(axis=0), np.median(gaps, axis=0):  # on a plain ground, and in photos
        if at_first >= 2 * at_last:  # also when every label is 0, like the pixel beside it
            return True
        if at_last >= 2 * at_first:
            return False
    raise MnistnnError(
        f"{path}: the label could be in the first column or the last. Add a header row: label,pixel0,pixel1,..."
    )


def _numbers(rows: list[list[str]], columns: Sequence[int]) -> Array:
    return np.array([[number(row[column]) for column in columns] for row in rows]).reshape(-1, len(columns))
