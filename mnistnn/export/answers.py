"""What `predict` read, as a file for a spreadsheet."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

lazy import xlsxwriter

from mnistnn.core.files import write_bytes, write_whole
from mnistnn.core.tabular import csv_bytes

SUFFIXES = ".csv", ".xlsx"
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,9})(\.\d{1,5})?")


class Cell(NamedTuple):
    text: str
    doubtful: bool = False

    @property
    def marked(self) -> str:
        return self.text + "?" * self.doubtful


def save_answers(rows: Sequence[Sequence[Cell]], path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        _save_workbook(rows, path)
    else:
        write_bytes(path, as_csv(rows))


def as_csv(rows: Sequence[Sequence[Cell]]) -> bytes:
    return csv_bytes([cell.marked for cell in row] for row in rows)


def _save_workbook(rows: Sequence[Sequence[Cell]], path: Path) -> None:
    """Plain numbers can be summed. The rest stays text, so 007 keeps its zeros and 3/4 is no date."""
    with write_whole(path) as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        yellow = book.add_format({"bg_color": "#ffe699"})
        for row, cells in enumerate(rows):
            for column, (text, doubtful) in enumerate(cells):
                if _PLAIN_NUMBER.fullmatch(text):
                    sheet.write_number(row, column, float(text), yellow if doubtful else None)
                elif text:
                    printable = text.encode(errors="backslashreplace").decode()
                    sheet.write_string(row, column, printable, yellow if doubtful else None)
