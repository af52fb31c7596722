"""The first sheet, which tells a newcomer what to look at and what to try."""

from collections.abc import Sequence
from typing import Any

from mnistnn.export.workbook.cells import Block, Workbook

_CHARACTERS_PER_LINE = 92  # a cautious guess: no spreadsheet sizes a row for wrapped text reliably


class StartSheet:
    """Two columns, written from top to bottom."""

    def __init__(self, book: Workbook, summary: str) -> None:
        self.book = book
        self.row = 2
        self.sheet = book.add_sheet("Start", summary)
        self.sheet.set_column_pixels(0, 0, 150)
        self.sheet.set_column_pixels(1, 1, 100)
        self.sheet.set_column_pixels(2, 2, 540)

    def heading(self, text: str) -> None:
        self.book.text(Block("Start", self.row + 1, 0), text, "title")
        self.sheet.set_row(self.row + 1, 22)
        self.row += 2

    def cell(self, label: str, remark: str) -> Block:
        """A labelled place for a number."""
        place = Block("Start", self.row, 1)
        self.book.text(place.part(0, -1), label, "heading")
        self.book.text(place.part(0, 1), f"  {remark}", "note")
        self.sheet.set_row(self.row, 19)
        self.row += 1
        return place

    def training_controls(self, rate: float, scale: float) -> None:
        self.book.control(self.cell("Learning rate", "The size of each step downhill."), "LearningRate", rate)
        self.book.control(self.cell("Input scale", "Multiplies every pixel."), "InputScale", scale)

    def chart(self, chart: Any) -> None:
        chart.set_size({"width": 755, "height": 275})
        self.sheet.insert_chart(self.row, 0, chart, {"y_offset": 12, "description": "The learning curve"})
        self.row += 14

    def section(self, heading: str, paragraphs: Sequence[tuple[str, str]]) -> None:
        self.heading(heading)
        for label, text in paragraphs:
            self.book.text(Block("Start", self.row, 0), label, "topic")
            self._prose(text)

    def list_sheets(self) -> None:
        self.heading("The sheets")
        for name, note in list(self.book.contents.items())[1:]:
            self.sheet.write_url(self.row, 0, f"internal:'{name}'!A1", self.book.styles["link"], name)
            self._prose(note)

    def _prose(self, text: str) -> None:
        place = Block("Start", self.row, 1, 1, 2)
        self.sheet.merge_range(*place.corners, "", self.book.styles["prose"])
        self.book.text(place, text, "prose")
        self.sheet.set_row(self.row, 15 * -(-len(text) // _CHARACTERS_PER_LINE) + 3)
        self.row += 1
