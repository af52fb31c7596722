"""What `predict` read, as a file for a spreadsheet."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

lazy import xlsxwriter
lazy from PIL import Image

from mnistnn.core.outputs import write_output
from mnistnn.core.tabular import csv_bytes

SUFFIXES = ".csv", ".xlsx"
_SHEET_ROWS = 1_048_576
NO_DATE = datetime(2000, 1, 1)  # so that the same answers give the same file, which need not be kept twice
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,9}|(?=\.))(\.\d{1,5})?")

# Pixels, in a worksheet.
_COLUMN = 64, 200  # the least and the most width
_PICTURE = 36  # high, at most
_TEXT = 22
_PADDING = 2


class Cell(NamedTuple):
    text: str
    doubtful: bool = False
    picture: Image.Image | None = None  # of its writing

    @property
    def marked(self) -> str:
        return self.text + "?" * self.doubtful


def save_answers(rows: Sequence[Sequence[Cell]], path: Path, header: str) -> None:
    """`header` is the first row, if that names the columns, and otherwise empty."""
    is_workbook = path.suffix.lower() == ".xlsx"
    write_output(path, _as_workbook(rows, bool(header)) if is_workbook else as_csv(rows), header)


def as_csv(rows: Sequence[Sequence[Cell]]) -> bytes:
    return csv_bytes([cell.marked for cell in row] for row in rows)


def _as_workbook(rows: Sequence[Sequence[Cell]], has_header: bool) -> bytes:
    """Rows that one sheet cannot hold go on in the next."""
    header = rows[: int(has_header)]
    body = rows[len(header) :]
    room = _SHEET_ROWS - len(header)
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": NO_DATE})
        look = cache(partial(_look, book))
        for start in range(0, max(len(body), 1), room):
            sheet = book.add_worksheet()
            part = [*header, *body[start : start + room]]
            for row, cells in enumerate(part):
                for column, cell in enumerate(cells):
                    _write(sheet, row, column, cell, look)
            _add_pictures(sheet, part)
    return content.getvalue()


def _look(book: Any, doubtful: bool, decimals: int = 0) -> Any:
    marking = {"bg_color": "#ffe699", "align": "left"} if doubtful else {}
    return book.add_format(marking | ({"num_format": f"0.{'0' * decimals}"} if decimals else {}))


def _write(sheet: Any, row: int, column: int, cell: Cell, look: Callable[..., Any]) -> None:
    """Plain numbers can be summed. The rest stays text, so 007 keeps its zeros and 3/4 is no date."""
    if _PLAIN_NUMBER.fullmatch(cell.text):
        decimals = len(cell.text.partition(".")[2]) if cell.text.endswith("0") else 0  # or 3.50 would show as 3.5
        sheet.write_number(row, column, float(cell.text), look(cell.doubtful, decimals))
    elif text := cell.text or cell.marked:
        sheet.write_string(row, column, text.encode(errors="backslashreplace").decode(), look(cell.doubtful))


def _add_pictures(sheet: Any, rows: Sequence[Sequence[Cell]]) -> None:
    """Each stands in its cell, above the text."""
    widths: defaultdict[int, float] = defaultdict(lambda: _COLUMN[0])
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if not cell.picture:
                continue
            cell.picture.save(file := io.BytesIO(), "PNG")
            scale = min(_PICTURE / cell.picture.height, _COLUMN[1] / cell.picture.width)
            widths[column] = max(widths[column], scale * cell.picture.width + 2 * _PADDING)
            sheet.set_row_pixels(row, _PICTURE + _TEXT)
            size = {"x_scale": scale, "y_scale": scale, "x_offset": _PADDING, "y_offset": _PADDING}
            sheet.insert_image(row, column, "", size | {"image_data": file, "description": "The writing in this cell"})
    for column, width in widths.items():
        sheet.set_column_pixels(column, column, math.ceil(width))
