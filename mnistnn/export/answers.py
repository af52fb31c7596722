"""What `predict` read, as a file for a spreadsheet."""

import io
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

lazy import xlsxwriter

from mnistnn.core.outputs import write_output
from mnistnn.core.tabular import csv_bytes

SUFFIXES = ".csv", ".xlsx"
_SHEET_ROWS = 1_048_576
NO_DATE = datetime(2000, 1, 1)  # so that the same answers give the same file, which need not be kept twice
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,9})(\.\d{1,5})?")


class Cell(NamedTuple):
    text: str
    doubtful: bool = False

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
        yellow = book.add_format({"bg_color": "#ffe699"})
        for start in range(0, max(len(body), 1), room):
            sheet = book.add_worksheet()
            for row, cells in enumerate([*header, *body[start : start + room]]):
                for column, cell in enumerate(cells):
                    _write(sheet, row, column, cell.text, yellow if cell.doubtful else None)
    return content.getvalue()


def _write(sheet: Any, row: int, column: int, text: str, look: object) -> None:
    """Plain numbers can be summed. The rest stays text, so 007 keeps its zeros and 3/4 is no date."""
    if _PLAIN_NUMBER.fullmatch(text):
        sheet.write_number(row, column, float(text), look)
    elif text:
        sheet.write_string(row, column, text.encode(errors="backslashreplace").decode(), look)
