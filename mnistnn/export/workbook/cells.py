"""Rectangles of cells, and a workbook that writes arrays and text into them."""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from mnistnn.core.errors import MnistnnError
from mnistnn.export.answers import NO_DATE
from mnistnn.nn.layers import Array

# Light enough for black numbers on top.
RED = "#E8796B"
BLUE = "#5B9BD5"
GREY = "#666666"
# Cell sizes, in pixels.
SQUARE = (22, 22)
SMALL = (26, 22)
WIDE = (64, 20)
WIDER = (110, 20)
# Excel's limits.
_FORMULA_LENGTH = 8192
_NESTING = 64
_TINY: dict[str, Any] = {"font_size": 7, "align": "center", "valign": "vcenter", "shrink": True}
_YELLOW: dict[str, Any] = {"bg_color": "#FFF2CC", "border": 1, "border_color": "#BF9000"}  # for the reader to change
_MATHS: dict[str, Any] = {"font_name": "Cambria", "font_size": 12}
_UNIT: dict[str, Any] = {
    "font_color": GREY,
    "align": "right",
    "valign": "vcenter",
    "num_format": '"j = "0',
    "shrink": True,
}
_INDEX: dict[str, Any] = _UNIT | {"num_format": "General", "bold": True, "bottom": 1, "bottom_color": "#BBBBBB"}
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 15},
    "heading": {"bold": True},
    "topic": {"bold": True, "valign": "top"},
    "even band": {"bold": True, "bg_color": "#DDEBF7"},
    "odd band": {"bold": True, "bg_color": "#EDEDED"},
    "note": {"font_color": GREY},
    "caption": {"font_color": GREY, "font_size": 9},
    "label": {"font_color": GREY, "font_size": 9, "align": "right"},
    "prose": {"text_wrap": True, "valign": "top"},
    "link": {"font_color": "#0563C1", "underline": 1, "valign": "top"},
    "control": _YELLOW | {"align": "left"},
    "result": {"bold": True, "font_size": 13, "align": "left"},
    "share": {"bold": True, "font_size": 13, "align": "left", "num_format": "0%"},
    "plain": {},
    "picture": {"font_name": "Courier New", "font_size": 4, "valign": "vcenter"},
    "name": {"valign": "vcenter"},
    "maths": _MATHS | {"valign": "vcenter"},
    "subscript": _MATHS | {"font_script": 2},
    "superscript": _MATHS | {"font_script": 1},
    "setting": _UNIT | {"font_color": "#000000", "bold": True, "num_format": "0.0####"},
    "remark": {"font_color": GREY, "valign": "vcenter"},
    "index": _INDEX,
    "chosen index": _INDEX | _YELLOW,
    "unit": _UNIT,
    "chosen unit": _UNIT | _YELLOW,
    "exact": {"num_format": "0.00000;-0.00000;0", "valign": "vcenter", "shrink": True},  # only a true zero shows as 0
    "large": {"num_format": "#,##0"},
    "whole": {"num_format": "0"},
    "number": {"num_format": "0.0000", "shrink": True},
    "tiny": _TINY | {"num_format": "0.00"},
    "pixel": _TINY | {"num_format": "0;-0;", "border": 1, "border_color": "#FFFFFF"},
    "typed over": {"font_color": "#C00000", "bold": True, "border": 1, "border_color": "#C00000"},
}
# Text that XlsxWriter would take for an error code or for its own markup.
_MISTAKABLE = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)|<r>.*</r>", re.DOTALL)


class Block(NamedTuple):
    """A rectangle of cells, counted from 0. As text it is its address, such as 'conv1'!B5:F9."""

    sheet: str
    top: int
    left: int
    height: int = 1
    width: int = 1

    def part(self, row: int, column: int, height: int = 1, width: int = 1) -> Block:
        return Block(self.sheet, self.top + row, self.left + column, height, width)

    def cells(self) -> list[Block]:
        return [self.part(row, column) for row in range(self.height) for column in range(self.width)]

    def row(self, index: int) -> Block:
        return self.part(index, 0, 1, self.width)

    def at(self, *place: int) -> str:
        """For formulas on the same sheet: the cell at (row, column), or at one index along a row or column."""
        row, column = place if len(place) == 2 else divmod(place[0], self.width)
        return self.part(row, column)._address("")

    @property
    def corners(self) -> tuple[int, int, int, int]:
        return self.top, self.left, self.top + self.height - 1, self.left + self.width - 1

    @property
    def fixed(self) -> str:
        """The address with $ signs, which stays the same when a formula is copied."""
        return f"{self._quoted_sheet}!{self.local}"

    @property
    def local(self) -> str:
        """The same, for formulas on its own sheet."""
        return self._address("$")

    def __str__(self) -> str:
        return f"{self._quoted_sheet}!{self._address('')}"

    @property
    def _quoted_sheet(self) -> str:
        return self.sheet if self.sheet.isalpha() else f"'{self.sheet}'"

    def _address(self, pin: str) -> str:
        top, left, bottom, right = self.corners
        first = f"{pin}{xl_col_to_name(left)}{pin}{top + 1}"
        if (top, left) == (bottom, right):
            return first
        return f"{first}:{pin}{xl_col_to_name(right)}{pin}{bottom + 1}"


def tiles(first: Block, count: int, across: int, gap: int = 1) -> list[Block]:
    """Blocks like `first`, set out as words on a page. A row above each is left for its caption."""
    height = first.height
    width = first.width
    places = (divmod(index, max(1, across)) for index in range(count))
    return [first.part(row * (height + 1), column * (width + gap), height, width) for row, column in places]


def around(blocks: Sequence[Block]) -> Block:
    """The smallest rectangle that holds the tiles."""
    first = blocks[0]
    height = blocks[-1].top - first.top
    width = max(block.left for block in blocks) - first.left
    return first.part(0, 0, height + first.height, width + first.width)


def check_formula(formula: str, what: str, remedy: str) -> None:
    depths = accumulate(1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", formula))
    if len(formula) > _FORMULA_LENGTH or max(depths, default=0) > _NESTING:
        raise MnistnnError(
            f"{what} needs a formula past Excel's limits of {_FORMULA_LENGTH:,} characters and "
            f"{_NESTING} nested functions. {remedy}"
        )


class Workbook:
    """An `.xlsx` file in the making. Text that goes through it never becomes a formula or a link."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        self.xlsx = xlsxwriter.Workbook(self._file, {"in_memory": True})
        self.xlsx.set_properties({"created": NO_DATE})
        self.styles = {name: self.xlsx.add_format(style) for name, style in _STYLES.items()}
        self.sheets: dict[str, Any] = {}
        self.contents: dict[str, str] = {}  # what each sheet shows

    def add_sheet(self, name: str, note: str) -> Any:
        """A sheet that starts with its name and `note`."""
        sheet = self.sheets[name] = self.xlsx.add_worksheet(name)
        self.contents[name] = note
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.set_row(0, 24)
        self.text(Block(name, 0, 0), name, "title")
        self.text(Block(name, 1, 0), note, "note")
        return sheet

    def size_cells(self, block: Block, size: tuple[int, int]) -> None:
        """Sizes every row of the sheet, and its columns as far as the block's last."""
        sheet = self.sheets[block.sheet]
        sheet.set_column_pixels(0, block.left + block.width - 1, size[0])
        sheet.set_default_row(size[1] * 0.75)  # in points

    def text(self, cell: Block, text: str, style: str | None = None) -> None:
        self.sheets[cell.sheet].write_string(cell.top, cell.left, _plain(text), self.styles.get(style or ""))

    def formula(self, cell: Block, formula: str, value: float | str, style: str = "number") -> None:
        """`value` is what a viewer shows until it recalculates."""
        value = _plain(value) if isinstance(value, str) else value
        self.sheets[cell.sheet].write_formula(cell.top, cell.left, formula, self.styles[style], value)

    def fill(self, block: Block, values: Array, style: str, formulas: Iterable[str] | None = None) -> None:
        """Writes numbers row by row; with `formulas`, those, with the numbers as their results."""
        sheet = self.sheets[block.sheet]
        look = self.styles[style]
        top, left, bottom, right = block.corners
        places = ((row, column) for row in range(top, bottom + 1) for column in range(left, right + 1))
        numbers = zip(places, values.ravel().tolist(), strict=True)
        if formulas is None:
            for (row, column), number in numbers:
                sheet.write_number(row, column, number, look)
        else:
            for ((row, column), number), formula in zip(numbers, formulas, strict=True):
                sheet.write_formula(row, column, formula, look, number)

    def control(self, cell: Block, name: str, value: float) -> None:
        """A named number for the reader to change."""
        sheet = self.sheets[cell.sheet]
        sheet.write_number(cell.top, cell.left, value, self.styles["control"])
        sheet.data_validation(*cell.corners, {"validate": "decimal", "criteria": ">=", "value": 0})
        self.name(name, cell)

    def choice(self, cell: Block, name: str, count: int) -> None:
        """A named whole number for the reader to change. It starts as 1."""
        self.fill(cell, np.ones(1), "chosen index")
        self.allow_whole_numbers(cell, count)
        self.name(name, cell)

    def allow_whole_numbers(self, block: Block, most: int) -> None:
        rule = {"validate": "integer", "criteria": "between", "minimum": 1, "maximum": most}
        self.sheets[block.sheet].data_validation(*block.corners, rule | {"error_message": f"Type 1 to {most:,}."})

    def name(self, name: str, block: Block) -> None:
        self.xlsx.define_name(name, f"={block.fixed}")

    def shade(self, block: Block) -> None:
        """Colours cells by value: white at zero, red above it and blue below, as in the plots."""
        largest = f"MAX(MAX({block.local}),-MIN({block.local}),1E-9)"
        scale: dict[str, Any] = {"type": "3_color_scale", "mid_type": "num", "mid_value": 0, "mid_color": "#FFFFFF"}
        scale |= {"min_type": "formula", "min_value": f"=-{largest}", "min_color": BLUE}
        scale |= {"max_type": "formula", "max_value": f"={largest}", "max_color": RED}
        self.sheets[block.sheet].conditional_format(*block.corners, scale)

    def finish(self) -> bytes:
        self.xlsx.close()
        return self._file.getvalue()


def _plain(text: str) -> str:
    text = text.encode(errors="replace").decode()  # a file name may hold bytes that are no characters
    return text + "\N{ZERO WIDTH SPACE}" if _MISTAKABLE.fullmatch(text) else text
