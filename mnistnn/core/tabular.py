"""Rows of cells as text for a terminal, HTML for a notebook, or CSV for a spreadsheet."""

import csv
import html
import io
import re
from collections.abc import Iterable, Iterator, Sequence


def text_table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> Iterator[str]:
    """Columns are set to the right, except those in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        yield "  ".join(cells).rstrip()


def html_table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    lines = [
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
    ]
    return f"<p>{html.escape(caption)}</p><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """A file that a spreadsheet opens with its text intact, and in which no text runs as a formula."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [_inert("" if cell is None else str(cell)) for cell in row]
        # Some spreadsheets also part cells at these, which would let a formula start in mid-cell.
        (quoted if re.search(r"[;\t\r]", "".join(cells)) else plain).writerow(cells)
    # Excel reads UTF-8 only behind a byte-order mark. Plain ASCII needs none, and other programs prefer none.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "backslashreplace")


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if re.match(r"\s*[=+@-]|[\t\r]", cell) and not re.fullmatch(r"[+-]\d+([.,]\d+)?", cell) else cell
