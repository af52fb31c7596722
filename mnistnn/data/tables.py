"""Images as rows of a CSV or TSV file, however a person or a spreadsheet saved it."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from io import IncrementalNewlineDecoder
from itertools import islice

import numpy as np

from mnistnn.core import limits
from mnistnn.core.array_files import File, read_whole
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.core.text import encoding_of
from mnistnn.data.intake import Raw
from mnistnn.data.labels import quoted
from mnistnn.data.table_layout import Layout, find_layout, find_separator, label_columns, number, split_cells
from mnistnn.nn.layers import Array

_MOST_SUMMARY_ROWS = 2
# A whole image in one cell, as in `7,"0 0 12 ..."` or `7,"[0, 0, 12, ...]"`.
_NUMBER = r"[-+]?[\d.]++(?:[eE][-+]?\d++)?"
_PIXEL_LIST = re.compile(
    rf'(?<![^,;\t])(?:"\[?\s*({_NUMBER}(?:[, ]++{_NUMBER}){{24,}}+)\s*]?"|({_NUMBER}(?: {_NUMBER}){{24,}}+))(?![^,;\t])'
)


class TableFile:
    def __init__(self, path: File) -> None:
        self.path = path
        self.lines = _with_lists_spread_out(_read_lines(path))

    @cached_property
    def layout(self) -> Layout:
        try:
            return find_layout(self.lines, self.path)
        except csv.Error as error:
            raise MnistnnError(f"{self.path} is not a table that can be read ({error}). Save it as CSV.") from None

    def read(self) -> Raw:
        path = self.path
        layout = self.layout
        pixels = layout.pixels
        label = layout.label
        rows = {at: text for at, text in self.lines.items() if at >= layout.first_line and text != layout.header}
        table = self._parse(rows)
        line_numbers = list(rows)
        if summaries := _count_summary_rows(table["pixels"]):
            warn(f"{path}: left out line {listing(line_numbers[-summaries:])}, which sums up the rows above.")
            table = table[:-summaries]
        columns = dict(enumerate(table["before"].T)) | dict(enumerate(table["after"].T, pixels.stop))

        def texts(column: int) -> list[str]:
            return [cell.strip(' "') for cell in columns[column]]

        def place(row: int, column: int) -> str:
            return f"{path}, line {line_numbers[row]}, column {column + 1}"

        labels: Array | None = None
        if len(label) > 1:
            labels = np.array([list(map(number, columns[column])) for column in label]).T
        elif label:
            labels = np.array(texts(label[0]), object)
        order = layout.order or range(len(pixels))
        return Raw(
            str(path),
            table["pixels"][:, layout.order] if layout.order else np.ascontiguousarray(table["pixels"]),
            labels,
            places=np.array(line_numbers[: len(table)]),
            ids=None if layout.ids is None else texts(layout.ids),
            pixel_place=lambda row, pixel: place(row, pixels[order[pixel]]),
            label_place=lambda row: place(row, label[0]),
        )

    def _parse(self, rows: dict[int, str]) -> Array:
        """A record for each row: its `pixels`, and as text the cells `before` and `after` them."""
        layout = self.layout
        before = layout.pixels.start
        after = layout.width - layout.pixels.stop

        def load(dtype: type, converters: dict[int | str, Callable[[str], float]] | None = None) -> Array:
            fields = [
                ("before", object, (before,)),
                ("pixels", dtype, (len(layout.pixels),)),
                ("after", object, (after,)),
            ]
            separator = None if layout.separator == " " else layout.separator
            table: Array = np.loadtxt(rows.values(), fields, None, separator, converters, ndmin=1, quotechar='"')
            if len(table) != len(rows):
                raise ValueError("a quote that is never closed joins rows")
            return table

        for dtype in np.uint8, np.float32:  # bytes take half the time
            with suppress(ValueError):
                return load(dtype)
        with suppress(ValueError):  # for decimal commas
            table = load(np.float32, dict.fromkeys(layout.pixels, lru_cache(1 << 16)(number)))
            if not (faulty := np.isnan(table["pixels"]).any(axis=1)).any():
                return table
            rows = dict(islice(rows.items(), int(faulty.argmax()), None))
        raise self._first_fault(rows)

    def _first_fault(self, rows: dict[int, str]) -> MnistnnError:
        layout = self.layout
        for at, text in rows.items():
            where = f"{self.path}, line {at}"
            cells = split_cells(text, layout.separator)
            if text.count('"') % 2:
                return MnistnnError(f"{where} has a quote that is never closed. Mend or remove that line.")
            if len(cells) != layout.width:
                return MnistnnError(
                    f"{where} has {len(cells):,} columns, but the table has {layout.width:,}. Mend or remove that line."
                )
            if any(np.isnan(values := [number(cells[column]) for column in layout.pixels])):
                column = layout.pixels[int(np.isnan(values).argmax())]
                return MnistnnError(f"{where}, column {column + 1}: {quoted(cells[column])} is not a number. Mend it.")
        return MnistnnError(f"{self.path} has cells that are not parted by `{layout.separator}`. Save it as CSV.")


def _count_summary_rows(pixels: Array) -> int:
    """The rows at the end that a spreadsheet's user added: totals or means of all above them."""
    for count in range(_MOST_SUMMARY_ROWS, 0, -1):
        above = pixels[:-count]
        if len(above) > _MOST_SUMMARY_ROWS and all(_sums_up(row, above) for row in pixels[-count:]):
            return count
    return 0


def _sums_up(row: Array, above: Array) -> bool:
    def fits(columns: slice | list[int]) -> bool:
        totals = above[:, columns].sum(axis=0, dtype=float)
        rounding = 0.51 if above[:, columns].max() > 1 else 0.006  # to whole numbers, or to two places
        return any(np.allclose(row[columns], summary, 1e-4, rounding) for summary in (totals, totals / len(above)))

    is_quickly_ruled_out = not row.any() or not fits([int(row.argmax())])
    return not is_quickly_ruled_out and fits(slice(None)) and not (above == row).all(axis=1).any()


def _with_lists_spread_out(lines: dict[int, str]) -> dict[int, str]:
    """A cell that holds a whole image becomes a column for each pixel."""
    last = next(reversed(lines.values()), "")
    found = _PIXEL_LIST.search(last)
    if not found or found.span() == (0, len(last)):
        return lines
    separator = last[found.start() - 1] if found.start() else last[found.end()]
    column = len(next(csv.reader([last[: found.start()] + "x"], delimiter=separator))) - 1

    def spread(found: re.Match[str]) -> str:
        return separator.join((found[1] or found[2]).replace(",", " ").split())

    pixel_names = [f"pixel{index}" for index in range(spread(found).count(separator) + 1)]
    spread_lines = {}
    for at, line in lines.items():
        spread_lines[at], count = _PIXEL_LIST.subn(spread, line, count=1)
        if not count and len(names := split_cells(line, separator)) > max(column, 1):  # a header
            spread_lines[at] = separator.join([*names[:column], *pixel_names, *names[column + 1 :]])
    return spread_lines


def read_cells(path: File) -> dict[int, list[str]]:
    """A narrow table's rows, all of one width, by the numbers of their lines."""
    lines = _read_lines(path) or {1: ""}
    last = next(reversed(lines.values()))
    separator = find_separator(last, 2)
    if separator == " " and np.isnan(number(last.split()[0])) and not re.fullmatch(r"\S+\.\w+ \S+", last):
        separator = ","  # names with spaces in them, unless it is a file's name and its label
    try:
        rows = {at: split_cells(line, separator) for at, line in lines.items()}
    except csv.Error as error:
        raise MnistnnError(f"{path} is not a table that can be read ({error}). Save it as CSV.") from None
    width = max(map(len, rows.values()))
    return {at: row + [""] * (width - len(row)) for at, row in rows.items()}


def read_label_table(path: File, count: int) -> Array:
    """Labels for `count` images that another file holds: one column, perhaps beside ids, or one-hot columns."""
    rows = list(read_cells(path).values())
    if len(rows) == 1:  # all in one line
        rows = [[cell] for cell in rows[0]] or [[""]]
    above = rows[:-count]
    rows = rows[-count:]
    labels = {cell for row in rows for cell in row} - {""}
    if any(labels & set(row) for row in above if row not in (["0"], ["", "0"])):  # pandas calls its column 0
        raise MnistnnError(f"{path} has more rows than the {count:,} images. Give one label for each image.")
    filled = [column for column in range(len(rows[0])) if any(row[column] for row in rows)]
    columns = label_columns([name.casefold() for name in above[-1]] if above else [], rows, filled)
    if not columns:
        raise MnistnnError(f"{path} has no column of labels. Name one `label`.")
    cells = np.array(rows, object)
    return cells[:, columns[0]] if len(columns) == 1 else np.vectorize(number)(cells[:, columns])


def _read_lines(path: File) -> dict[int, str]:
    """The lines that hold more than separators, by their numbers in the file."""
    text = read_text(path)
    lines = IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).split("\n", limits.TABLE_LINES)
    if any(lines[limits.TABLE_LINES :]):
        raise MnistnnError(f"{path} is past the limit of {limits.TABLE_LINES:,} lines. Use a part of it.")
    trimmed = (line.lstrip("\ufeff").rstrip(",;|\t \x1a") for line in lines)
    return {at: line for at, line in enumerate(trimmed, 1) if line.lstrip(',;|\t "')}


def read_text(path: File) -> str:
    content = read_whole(path)
    if encoding := encoding_of(content, western="cp1252"):
        with suppress(UnicodeError):
            return content.decode(encoding)
    raise MnistnnError(
        f"{path} is not text in UTF-8, UTF-16, Shift-JIS or Windows-1252, nor any other data that mnistnn reads. "
        "If it is a table, save it as UTF-8."
    )
