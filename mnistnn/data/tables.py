"""Images as rows of a CSV or TSV file, however a person or a spreadsheet saved it."""

import csv
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from io import IncrementalNewlineDecoder
from itertools import islice, zip_longest

import numpy as np
lazy from charset_normalizer import from_bytes

from mnistnn.core import limits
from mnistnn.core.array_files import File, read_whole
from mnistnn.core.errors import MnistnnError
from mnistnn.data.intake import Raw
from mnistnn.data.labels import quoted
from mnistnn.data.table_layout import Layout, find_layout, find_separator, label_columns, number, split_cells
from mnistnn.nn.layers import Array

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp932", "cp1252"]


class TableFile:
    def __init__(self, path: File) -> None:
        self.path = path
        self.lines = _read_lines(path)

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
        ids = layout.ids
        rows = {at: text for at, text in self.lines.items() if at >= layout.first_line and text != layout.header}
        table = self._parse(rows)
        line_numbers = list(rows)
        columns = dict(enumerate(table["before"].T)) | dict(enumerate(table["after"].T, pixels.stop))

        def texts(column: int) -> list[str]:
            return [cell.strip(' "') for cell in columns[column]]

        def place(row: int, column: int) -> str:
            return f"{path}, line {line_numbers[row]}, column {column + 1}"

        labels: Array | None = None
        if len(label) > 1:
            labels = np.array([[number(cell) for cell in columns[column]] for column in label]).T
        elif label:
            labels = np.array(texts(label[0]), object)
        order = layout.order or range(len(pixels))
        return Raw(
            str(path),
            table["pixels"][:, layout.order] if layout.order else np.ascontiguousarray(table["pixels"]),
            labels,
            None if ids is None else texts(ids),
            lambda row, pixel: place(row, pixels[order[pixel]]),
            lambda row: place(row, label[0]),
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


def read_label_table(path: File, count: int) -> Array:
    """Labels for `count` images that another file holds: one column, perhaps beside ids, or one-hot columns."""
    lines = list(_read_lines(path).values()) or [""]
    separator = find_separator(lines[-1], 2)
    if separator == " " and np.isnan(number(lines[-1].split()[0])):
        separator = ","  # names with spaces in them
    rows = [split_cells(line, separator) for line in lines]
    above, rows = ([], [[cell] for cell in rows[0]]) if len(rows) == 1 else (rows[:-count], rows[-count:])
    cells = np.array(list(zip_longest(*rows, fillvalue="")), object).T
    if any(set(row) & set(cells.flat) for row in above if row not in (["0"], ["", "0"])):  # pandas calls its column 0
        raise MnistnnError(f"{path} has more rows than the {count:,} images. Give one label for each image.")
    columns = label_columns([name.casefold() for name in above[-1]] if above else [], cells.tolist())
    if not columns:
        raise MnistnnError(f"{path} has no column of labels. Name one `label`.")
    return cells[:, columns[0]] if len(columns) == 1 else np.vectorize(number)(cells[:, columns])


def _read_lines(path: File) -> dict[int, str]:
    """The lines that hold more than separators, by their numbers in the file."""
    matches = from_bytes(read_whole(path), cp_isolation=_ENCODINGS, threshold=1)
    likely = {match.encoding: str(match) for match in matches if "\0" not in str(match)}
    if not likely:
        raise MnistnnError(f"{path} has bytes that no text has, and is no other kind of data that mnistnn reads.")
    text = likely.get("utf_8") or next(iter(likely.values()))  # text is never valid UTF-8 by chance
    del matches, likely  # each holds a copy of the text
    lines = IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).split("\n", limits.TABLE_LINES)
    if any(lines[limits.TABLE_LINES :]):
        raise MnistnnError(f"{path} is past the limit of {limits.TABLE_LINES:,} lines. Use a part of it.")
    trimmed = (line.lstrip("\ufeff").rstrip(",;|\t \x1a") for line in lines)
    return {at: line for at, line in enumerate(trimmed, 1) if line.lstrip(',;|\t "')}
