"""Images as rows of a CSV or TSV file, however a person or a spreadsheet saved it."""

import csv
import io
import math
import struct
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from mnistnn.core import limits
from mnistnn.core.array_files import CHUNK_BYTES, check_size, open_unzipped
from mnistnn.core.errors import MnistnnError
from mnistnn.core.pixels import to_bytes, with_dark_background
from mnistnn.data.dataset import Dataset, Split
from mnistnn.data.table_layout import Layout, NumberedLine, find_layout, number, split_cells
from mnistnn.nn.layers import Array

_SUFFIXES = ".csv", ".tsv", ".tab", ".txt"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp932", "cp1252"]
_LONGEST_LINE = 32 * limits.TABLE_COLUMNS
_HEAD_LINES = 64
_CHUNK_CELLS = 1 << 16
_FLOATS = msgspec.json.Decoder(list[float])


class PixelTable(NamedTuple):
    images: Array
    names: Array | None  # each row's label, as text; None for a table without labels


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def open_table(path: Path) -> Dataset:
    def read() -> Split:
        images, names = read_table(path, need_labels=True)
        return Split.from_names(images, np.asarray(names), path)

    return Dataset(str(path), read)


def read_table(path: Path, *, need_labels: bool = False) -> PixelTable:
    try:
        lines = _lines(path)
        head = list(islice(lines, _HEAD_LINES))
        layout = find_layout(head, path)
        if need_labels and layout.label is None:
            raise MnistnnError(
                f"{path} has pixels but no labels, so there is nothing to learn from or to score against. "
                f"To read it: mnistnn predict {path} -o submission.csv"
            )
        rows = (line for line in chain(head, lines) if line[0] >= layout.first_line and line[1] != layout.header)
        return _read_rows(rows, layout, path)
    except csv.Error as error:
        raise MnistnnError(f"{path} is not a table that can be read ({error}). Save it as CSV.") from None


def _lines(path: Path) -> Iterator[NumberedLine]:
    """The lines that hold more than separators."""
    from charset_normalizer import from_bytes

    sample = _telling_bytes(path)
    found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1).best()
    if found is None or sample.startswith(b"PK") or "\0" in str(found):
        raise MnistnnError(
            f"{path} is not text. Give --data a CSV file, an .npz, or a folder of IDX files or pictures."
        )
    with open_unzipped(path) as stream:
        text, line_number, last_filled = io.TextIOWrapper(stream, found.encoding), 0, 0
        try:
            while line := text.readline(_LONGEST_LINE):
                line_number += 1
                if len(line) == _LONGEST_LINE:
                    raise MnistnnError(
                        f"{path}, line {line_number} is past the limit of {limits.TABLE_COLUMNS:,} columns."
                    )
                if (line := line.lstrip("\ufeff").rstrip(" \t\n\x1a")).strip(',;|\t "'):
                    yield (last_filled := line_number), line
                elif line_number - last_filled > limits.EMPTY_ROWS:
                    raise MnistnnError(f"{path} is past the limit of {limits.EMPTY_ROWS:,} empty rows. Remove them.")
        except UnicodeError:
            raise MnistnnError(f"{path} changes its encoding after line {line_number}. Save it as UTF-8.") from None


def _telling_bytes(path: Path) -> bytes:
    """The first piece that is not plain ASCII, if any is. On the way, checks the unzipped size."""
    check_size(path, path.stat().st_size if path.is_file() else 0)
    sample, size = b"", 0
    with open_unzipped(path) as stream:
        while piece := stream.read(CHUNK_BYTES):
            check_size(path, size := size + len(piece))
            if not sample or (sample.isascii() and not piece.isascii()):
                sample = piece
                while sample[-1] > 127 and len(sample) < CHUNK_BYTES + 1000 and (more := stream.read(2)):
                    sample += more  # don't end within a character
    return sample


def _read_rows(rows: Iterator[NumberedLine], layout: Layout, path: Path) -> PixelTable:
    count = len(layout.pixels)
    pixels, full_ink = bytearray(), 0
    names: list[str] = []
    while chunk := list(islice(rows, max(1, _CHUNK_CELLS // count))):
        try:
            labels, texts = zip(*(_take_apart(text, layout) for _, text in chunk), strict=True)
            values = _numbers(texts, count)
        except (ValueError, IndexError, OverflowError, struct.error, msgspec.DecodeError):
            # Cell by cell, to name the fault or to read a rare spelling such as .5
            labels, numbers = zip(*(_read_cells(line, layout, path) for line in chunk), strict=True)
            values = np.array(numbers, np.float32)
        names += labels
        peaks = values.max(axis=1)
        if not full_ink and peaks.any():  # most rows decide, so that one bad cell cannot
            full_ink = 1 if (peaks[peaks != 0] <= 1).mean() > 0.5 else 255
        _check_range(values, peaks, full_ink or 255, chunk, layout, path)
        pixels += to_bytes(values if layout.order is None else values[:, layout.order], full_ink or 255).tobytes()

    side = math.isqrt(count)
    images = with_dark_background(np.frombuffer(pixels, np.uint8).reshape(-1, side, side), path)
    return PixelTable(images, None if layout.label is None else np.array(names))


def _numbers(texts: tuple[str, ...], count: int) -> Array:
    """(texts, count), from texts of `count` numbers with commas between them."""
    if (whole := _short_whole_numbers(texts, count)) is not None:
        return whole
    pack = struct.Struct(f"{count}f").pack  # JSON's reader is the fastest at hand for fractions
    return np.frombuffer(b"".join(pack(*_FLOATS.decode(f"[{text}]")) for text in texts), np.float32).reshape(-1, count)


def _short_whole_numbers(texts: tuple[str, ...], count: int) -> Array | None:
    """Reads all cells at once if each is one to three digits, as in nearly every table of pixels."""
    if "." in texts[0]:
        return None
    characters = np.frombuffer(("\n\n\n" + "\n".join(texts) + "\n").encode(), np.uint8)
    is_digit = characters - ord("0") < 10
    digits = (characters - ord("0")) * is_digit
    # As seen from each character: the one before it, and the two before that.
    units, tens, hundreds = digits[2:-1], digits[1:-2], digits[:-3] * is_digit[1:-2]
    ends = np.flatnonzero(~is_digit[3:])
    regular = (
        len(ends) == len(texts) * count == np.count_nonzero(characters == ord(",")) + len(texts)
        and (characters[3:][ends[count - 1 :: count]] == ord("\n")).all()
        and (is_digit[3:] | is_digit[2:-1]).all()  # no empty cell
        and not (is_digit[3:] & is_digit[2:-1] & is_digit[1:-2] & is_digit[:-3]).any()  # none of four digits
    )
    return (hundreds.astype(np.uint16) * 100 + (tens * 10 + units)).take(ends).reshape(-1, count) if regular else None


def _take_apart(line: str, layout: Layout) -> tuple[str, str]:
    """A line's label, and its pixels as one comma-separated text. Splitting them all would be slow."""
    separator, pixels = layout.separator, layout.pixels
    if '"' in line or separator == " ":
        cells = split_cells(line, separator)
        before, after = cells[: pixels.start], cells[pixels.stop :]
        text, separator = "\t".join(cells[pixels.start : pixels.stop]), "\t"
    else:
        *before, text = line.rstrip(separator).split(separator, pixels.start)
        text, *after = text.rsplit(separator, layout.width - pixels.stop)
    if separator != ",":
        text = text.replace(",", ".").replace(separator, ",")
    if layout.label is None:
        name = ""
    elif not (
        name := (before[layout.label] if layout.label < pixels.start else after[layout.label - pixels.stop]).strip()
    ):
        raise ValueError("no label")
    if len(before) + len(pixels) + len(after) != layout.width or len(name) > limits.LABEL_LENGTH:
        raise ValueError("not the layout's cells")
    return name, text


def _read_cells(line: NumberedLine, layout: Layout, path: Path) -> tuple[str, list[float]]:
    line_number, text = line
    cells = split_cells(text, layout.separator)
    found = len(cells)
    cells += [""] * (layout.width - found)
    if found > layout.width or found < layout.pixels.stop - 1:
        raise MnistnnError(
            f"{path}, line {line_number} has {found:,} columns, but the table has {layout.width:,}. "
            "Mend or remove that line."
        )
    if layout.label is not None and not 0 < len(cells[layout.label]) <= limits.LABEL_LENGTH:
        raise _bad_cell(path, line_number, layout.label, cells[layout.label], "a label")
    numbers = [number(cells[column]) for column in layout.pixels]
    for column, value in zip(layout.pixels, numbers, strict=True):
        if not abs(value) < 1e30:
            raise _bad_cell(path, line_number, column, cells[column], "a number")
    return "" if layout.label is None else cells[layout.label], numbers


def _check_range(
    values: Array, peaks: Array, full_ink: int, chunk: list[NumberedLine], layout: Layout, path: Path
) -> None:
    too_faint = (peaks > 0) & (peaks <= 1) & (full_ink == 255)
    if too_faint.any():
        too_faint &= (values % 1).any(axis=1)  # a row of 0 to 1 among rows of 0 to 255
    for row in np.flatnonzero((peaks > full_ink * 1.001) | (values.min(axis=1) < 0) | too_faint)[:1]:
        bad = values[row] % 1 > 0 if too_faint[row] else (values[row] < 0) | (values[row] > full_ink * 1.001)
        index = int(bad.argmax())
        wanted = f"a pixel on the table's scale of 0 to {full_ink}"
        raise _bad_cell(path, chunk[row][0], layout.pixels[index], f"{values[row, index]:g}", wanted)


def _bad_cell(path: Path, line_number: int, column: int, cell: str, wanted: str) -> MnistnnError:
    found = f"`{cell[:20]}`" if cell else "an empty cell"
    return MnistnnError(f"{path}, line {line_number}, column {column + 1}: {found} is not {wanted}. Mend that cell.")
