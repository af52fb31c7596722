"""A sheet that prints as one page, written from top to bottom: a name, its mathematics, then numbers."""

import re
from collections.abc import Callable

import numpy as np

from mnistnn.export.workbook.cells import RED, Block, Workbook
from mnistnn.nn.layers import Array

COLUMNS = 10  # of numbers, that the page has room for
_LEFT = 3  # the columns before them: name, mathematics, and a matrix's row labels
_A4 = 9
_INK = "██"
_PAPER = "░░"
_PICTURE_ROW = 4.5  # points


class PrintedSheet:
    def __init__(self, book: Workbook, name: str, note: str) -> None:
        self.book = book
        self.name = name
        self.row = 3
        self.sheet = book.add_sheet(name, note)
        self.sheet.set_tab_color(RED)
        for column, pixels in enumerate([135, 235, 45]):
            self.sheet.set_column_pixels(column, column, pixels)
        self.sheet.set_column_pixels(_LEFT, _LEFT + 100, 62)
        self.sheet.set_paper(_A4)
        self.sheet.set_portrait()
        self.sheet.set_margins(0.35, 0.35, 0.4, 0.4)
        self.sheet.fit_to_pages(1, 1)

    def finish(self) -> None:
        self.sheet.print_area(0, 0, self.row - 1, _LEFT + COLUMNS - 1)

    def picture(self, name: str, source: Block, values: Array) -> None:
        """A live copy of an image on another sheet, in letters: the columns here are too wide to be pixels."""
        ink = f"(MIN({source.fixed})+MAX({source.fixed}))/2"
        inked = values.reshape(source.height, source.width) > (values.min() + values.max()) / 2
        threshold = self.setting(name, "", "Inputs above this are drawn black.")
        self.book.formula(threshold, ink, float(values.min() + values.max()) / 2, "exact")
        for row in range(source.height):
            cells = source.row(row).cells()
            formula = "&".join(f'IF({cell}>{threshold.local},"{_INK}","{_PAPER}")' for cell in cells)
            shown = "".join(_INK if on else _PAPER for on in inked[row])
            self.book.formula(Block(self.name, self.row, _LEFT), formula, shown, "picture")
            self.sheet.set_row(self.row, _PICTURE_ROW)
            self.row += 1

    def heading(self, text: str) -> None:
        self.sheet.set_row(self.row, 9)
        self.sheet.write_row(self.row + 1, 0, [None] * (_LEFT + COLUMNS), self.book.styles["odd band"])
        self.book.text(Block(self.name, self.row + 1, 0), text, "odd band")
        self.row += 2

    def place(self, name: str, maths: str, height: int = 1, width: int = 1) -> Block:
        """Room for numbers. In `maths`, _{...} is a subscript and ^{...} a superscript."""
        self.book.text(Block(self.name, self.row, 0), name, "name")
        fragments: list[object] = []
        for mark, script, plain in re.findall(r"([_^]){(.*?)}|([^_^]+)", maths):
            fragments += [self.book.styles[{"_": "subscript", "^": "superscript", "": "maths"}[mark]], script or plain]
        if len(fragments) > 2:
            self.sheet.write_rich_string(self.row, 1, *fragments, self.book.styles["maths"])
        elif maths:
            self.book.text(Block(self.name, self.row, 1), maths, "maths")
        for row in range(self.row, self.row + height):
            self.sheet.set_row(row, 20)
        self.row += height
        return Block(self.name, self.row - height, _LEFT, height, width)

    def setting(self, name: str, maths: str, remark: str) -> Block:
        cell = self.place(name, maths)
        self.book.text(cell.part(0, 1), f"  {remark}", "remark")
        return cell

    def vector(
        self, name: str, maths: str, values: Array, formula: Callable[[int], str], style: str = "exact"
    ) -> Block:
        block = self.place(name, maths, 1, len(values))
        self.book.fill(block, values, style, map(formula, range(len(values))))
        if style == "exact":
            large = {"type": "cell", "criteria": "not between", "minimum": -100, "maximum": 100}
            self.sheet.conditional_format(*block.corners, large | {"format": self.book.styles["large"]})
        return block

    def matrix(self, name: str, maths: str, values: Array, formula: Callable[[int, int], str]) -> Block:
        block = self.place(name, maths, *values.shape)
        self.book.fill(block, values, "exact", (formula(*place) for place in np.ndindex(values.shape)))
        self.book.shade(block)
        self.sheet.set_row(self.row, 7)
        self.row += 1
        return block
