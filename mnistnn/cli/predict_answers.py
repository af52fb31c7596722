"""How `predict` words a reading: as lines of text, as JSON, and as the rows of a file."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from mnistnn.cli.predict_files import Input
from mnistnn.export.answers import Cell, as_csv
from mnistnn.handwriting.results import DOUBTFUL, Reading, Symbol
from mnistnn.views.labels import format_confidence

Rows = list[list[Cell]]


def printed(source: Input, reading: Reading, as_json: bool, table: Rows | None) -> Iterator[str]:
    if source.of_pixels:
        for row, digit in enumerate(reading.digits, 1):
            if as_json:
                yield json.dumps(
                    {"file": str(source.path), "row": row} | _fields(digit.label, digit.confidence, [digit])
                )
            else:
                yield f"{source.path}, row {row}: {_answer(digit)}"
    elif as_json:
        fields = {"file": str(source.path)} | _fields(reading.text, reading.confidence, reading.digits)
        cells = [[cell.marked for cell in row] for row in table or []]
        more = {"page": source.page, "turned": reading.turned, "illegible": reading.illegible, "table": cells}
        yield json.dumps(fields | {key: value for key, value in more.items() if value})
    elif table is not None:
        yield from as_csv(table).decode("utf-8-sig").splitlines()
    else:
        yield from _described(source.name, reading)


def table_rows(reading: Reading) -> Rows:
    return [[Cell(cell.text, cell.doubtful) for cell in row] for row in reading.table]


def workbook_rows(source: Input, reading: Reading) -> Rows:
    """With a picture of each doubtful cell, and the file's name to the right of the first row."""
    rows = [
        [
            Cell(cell.text, True, cell.make_picture())
            if cell.doubtful and cell.make_picture
            else Cell(cell.text, cell.doubtful)
            for cell in row
        ]
        for row in reading.table
    ]
    return [[*rows[0], Cell(""), Cell(source.name)], *rows[1:]] if rows else []


def answer_rows(source: Input, reading: Reading, ids: list[str] | None) -> Rows:
    if source.of_pixels:
        pairs = zip_longest(ids or [], [digit.label for digit in reading.digits], fillvalue="")
        return [[Cell(name), Cell(label)] for name, label in pairs]
    confidence = f"{reading.confidence:.4f}" if reading.lines or reading.illegible else ""
    return [[Cell(source.name), Cell(reading.text), Cell(confidence)]]


def header_of(table: bool, of_pixels: bool) -> str:
    if table:
        return ""
    return "ImageId,Label" if of_pixels else "file,text,confidence"


def all_rows(each: list[Rows], table: bool, of_pixels: bool) -> Rows:
    """One file from each input's rows. An empty row parts two sheets, and images without an id are numbered."""
    if table:
        return [row for rows in each for row in [[], *rows]][1:]
    rows = [row for rows in each for row in rows]
    header = list(map(Cell, header_of(table, of_pixels).split(",")))
    if not of_pixels:
        return [header, *rows]
    numbered = [[Cell(name.text or str(number)), label] for number, (name, label) in enumerate(rows, 1)]
    return [header, *numbered]


def _described(name: str, reading: Reading) -> Iterator[str]:
    symbols = reading.symbols
    if not symbols:
        yield f"{name}: {'illegible' if reading.illegible else 'no digit'}"
        return
    first, *others = reading.text.split("\n")
    yield f"{name}: {_answer(symbols[0]) if len(symbols) == 1 else first}"
    yield from (f"{'':{len(name)}}  {line}" for line in others)
    if len(symbols) > 1:
        yield from _doubts(reading)
    if reading.confidence < DOUBTFUL and not any(symbol.doubtful for symbol in symbols):
        yield f"  the text as a whole is doubtful ({reading.confidence:.1%})"


def _doubts(reading: Reading) -> Iterator[str]:
    for row, line in enumerate(reading.lines, 1):
        where = f"line {row}, " if len(reading.lines) > 1 else ""
        symbols = (symbol for number in line for symbol in number.symbols)
        for place, symbol in enumerate(symbols, 1):
            if symbol.doubtful:
                yield f"  {where}symbol {place} is {_answer(symbol)}"


def _answer(symbol: Symbol) -> str:
    second = f" or {symbol.runner_up} ({symbol.runner_up_confidence:.1%})" if symbol.doubtful else ""
    return f"{symbol.label} ({format_confidence(symbol.confidence, 1)}){second}"


def _fields(text: str, confidence: float, digits: list[Symbol]) -> dict[str, Any]:
    each = [
        {
            "label": digit.label,
            "confidence": round(digit.confidence, 4),
            "box": digit.box,
            "runner_up": digit.runner_up,
            "runner_up_confidence": round(digit.runner_up_confidence, 4),
        }
        for digit in digits
    ]
    return {"text": text, "confidence": round(confidence, 4), "digits": each}
