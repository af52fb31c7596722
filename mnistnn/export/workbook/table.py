"""The Training sheet's columns. A formula is written once, as a template for every row."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xlsxwriter.utility import xl_col_to_name

from mnistnn.export.workbook.cells import BLUE, WIDE, Block, Workbook, check_formula
from mnistnn.nn.layers import Array

SHEET = "Training"
FIRST_ROW = 6  # of the steps. The row above holds the starting weights


class Group(NamedTuple):
    """Neighbouring columns of one kind."""

    heading: str
    labels: Sequence[str]
    values: Array  # (steps, columns)
    start: Array | None = None  # of weights: their values before the first step


class UpdateTable:
    """Templates say {now} and {before} for row numbers, and {0}, {1}, ... for the rows of the image."""

    def __init__(self, groups: dict[str, Group], image_rows: Sequence[Sequence[int]] | None = None) -> None:
        self.groups = groups
        self.templates = dict[str, list[str]]()
        self.steps = len(next(iter(groups.values())).values)
        self.image_rows = image_rows or [()] * self.steps
        self.left = dict[str, int]()
        self.width = 0
        for key, group in groups.items():
            self.left[key] = self.width
            self.width += len(group.labels)

    def now(self, key: str, first: int = 0, count: int = 1) -> str:
        return self._cells(key, first, count, "{now}")

    def before(self, key: str, first: int = 0, count: int = 1) -> str:
        return self._cells(key, first, count, "{before}")

    def whole(self, key: str) -> str:
        return self.now(key, 0, self.size(key))

    def size(self, key: str) -> int:
        return len(self.groups[key].labels)

    def block(self, key: str) -> Block:
        return Block(SHEET, FIRST_ROW, self.left[key], self.steps, self.size(key))

    def define(self, key: str, templates: Iterable[str]) -> None:
        self.templates[key] = list(templates)
        # No row number has more than seven digits.
        longest = re.sub(r"{\w+}", "1000000", max(self.templates[key], key=len))
        check_formula(longest, "--training", "Train with fewer hidden units, classes or filter cells.")

    def write(self, book: Workbook) -> None:
        note = "One row for each update. It reads the weights of the row above, and ends with new ones."
        sheet = book.add_sheet(SHEET, note)
        book.size_cells(Block(SHEET, 0, 0, 1, self.width), WIDE)
        sheet.set_tab_color(BLUE)
        sheet.freeze_panes(FIRST_ROW - 1, 1)
        book.text(Block(SHEET, FIRST_ROW - 1, 0), "start", "label")
        for number, (key, group) in enumerate(self.groups.items()):
            block = self.block(key)
            for column, label in enumerate(group.labels):
                band = "odd band" if number % 2 else "even band"
                if column:
                    sheet.write_blank(block.top - 3, block.left + column, None, book.styles[band])
                else:
                    book.text(block.part(-3, 0), group.heading, band)
                book.text(block.part(-2, column), label, "label")
            if group.start is not None:
                book.fill(block.part(-1, 0, 1, block.width), group.start, "number")
            style = "number" if group.values.dtype.kind == "f" else "whole"
            book.fill(block, group.values, style, self._formulas(key))

    def _formulas(self, key: str) -> Iterable[str] | None:
        if key not in self.templates:
            return None
        row = "\n".join(self.templates[key])
        return (
            formula
            for above, rows in enumerate(self.image_rows, FIRST_ROW)
            for formula in row.format(*rows, now=above + 1, before=above).split("\n")
        )

    def _cells(self, key: str, first: int, count: int, row: str) -> str:
        ends = dict.fromkeys([first, first + count - 1])
        return ":".join(xl_col_to_name(self.left[key] + end) + row for end in ends)
