"""What a user says that their pictures hold: the tables that `predict -o` wrote, once corrected."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

lazy import openpyxl

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.core.folders import files_under
from mnistnn.data.picture_labels import PictureIndex
from mnistnn.data.table_layout import find_separator
from mnistnn.data.tables import read_text
from mnistnn.handwriting.networks import OTHER, SYMBOLS
from mnistnn.images.picture import has_pages

Rows = list[list[str]]

_TABLES = ".csv", ".tsv", ".xlsx"
_LOOKED_AT = 20  # rows, for the header
_PAGE = re.compile(r"(.*?)(?:, page (\d+))?", re.DOTALL)
_NO_SYMBOLS = re.compile(rf"[^\s{re.escape(SYMBOLS[1:-1])}]+")


class Correction(NamedTuple):
    picture: Path
    page: int  # from 1
    text: str  # in reading order, in the recogniser's symbols


def find_corrections(folder: Path, tables: list[Path]) -> list[Correction]:
    """From the `tables`, or else from those in the folder."""
    if not folder.is_dir():
        raise MnistnnError(f"{folder} is no folder. The reader learns from a folder of pictures with their table.")
    files = files_under(folder)
    pictures = [path for path in files if has_pages(path)]
    tables = tables or [path for path in files if path.suffix.lower() in _TABLES and not path.name.startswith("~$")]
    index = PictureIndex(list[PurePath](pictures))
    found: dict[tuple[Path, int], tuple[Correction, Path]] = {}
    for table in tables:
        for correction in _corrections_in(table, index):
            earlier, its_table = found.setdefault(correction[:2], (correction, table))
            if earlier != correction:
                where = listing(dict.fromkeys([its_table, table]))
                raise MnistnnError(f"{correction.picture} has two texts, in {where}. Name one table with --labels.")
    if not found:
        raise MnistnnError(
            f"{folder} has no table of what its pictures hold. "
            f"Write one with `mnistnn predict {folder} -o {folder / 'answers.csv'}`, and correct it."
        )
    if len(found) > limits.TAUGHT_PICTURES:
        raise MnistnnError(f"{folder} is past the limit of {limits.TAUGHT_PICTURES:,} pictures to learn from.")
    return [correction for correction, _ in found.values()]


def _corrections_in(table: Path, index: PictureIndex) -> Iterator[Correction]:
    rows = _read_rows(table)
    missing = []
    for name, text in _listed(rows) or _sheets(rows, table):
        named = _PAGE.fullmatch(name)
        assert named
        found = index.find(named[1])
        if len(found) > 1:
            found = [picture for picture in found if picture.parent == table.parent] or found
        if len(found) > 1:
            raise MnistnnError(f"{table}: `{name}` could be {listing(found, 3)}. Give its folder too.")
        if found:
            yield Correction(Path(found[0]), int(named[2] or 1), text)
        else:
            missing.append(name)
    if missing:
        warn(f"{table}: left out {listing(missing, 5)}, since no picture is called so.")


def _listed(rows: Rows) -> list[tuple[str, str]]:
    """Each name and its text, if this is a `file,text` table."""
    for number, row in enumerate(rows[:_LOOKED_AT]):
        names = [cell.strip().casefold() for cell in row]
        if "file" in names and "text" in names:
            pairs = ((row[names.index("file")], row[names.index("text")]) for row in rows[number + 1 :])
            return [(name.strip().removeprefix("'"), _as_symbols(text)) for name, text in pairs if name.strip()]
    return []


def _sheets(rows: Rows, table: Path) -> list[tuple[str, str]]:
    """A sheet starts in the row that names its picture. Without such a name, the table has the picture's."""
    sheets: dict[str, list[str]] = {}
    name = str(table.with_suffix(""))
    for row in rows:
        name = next(filter(_names_a_picture, row), name)
        if cells := [_as_symbols(cell) for cell in row if cell.strip() and cell != name]:
            sheets.setdefault(name, []).extend(cells)
    return [(name, " ".join(cells)) for name, cells in sheets.items()]


def _names_a_picture(cell: str) -> bool:
    return has_pages(Path(cell.partition(", page ")[0]))


def _as_symbols(cell: str) -> str:
    """Without the marks that `predict` adds. Letters and unknown signs are all one to the recogniser."""
    text = re.sub(r"(?<=.)\?$", "", cell.strip().removeprefix("'")).replace("·", ".").replace("−", "-")
    return " ".join(_NO_SYMBOLS.sub(OTHER, re.sub(r"(?<=\d)[x*](?=\d)", "×", text)).split())


def _read_rows(table: Path) -> Rows:
    """All of one width."""
    rows = _workbook_rows(table) if table.suffix.lower() == ".xlsx" else _text_rows(table)
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _text_rows(table: Path) -> Rows:
    text = read_text(table)
    separator = find_separator(re.sub(r'"[^"]*"| ', "", text), 2)
    try:
        return list(csv.reader(io.StringIO(text.lstrip("\ufeff"), newline=""), delimiter=separator))
    except csv.Error as error:
        raise MnistnnError(f"{table} is not a table that can be read ({error}). Save it as CSV.") from None


def _workbook_rows(table: Path) -> Rows:
    try:
        book = openpyxl.load_workbook(io.BytesIO(table.read_bytes()), read_only=True, data_only=True)
        rows = [row for sheet in book.worksheets for row in sheet.iter_rows(values_only=True)]
    except Exception as error:  # it has no error of its own for a damaged file
        raise MnistnnError(f"{table} is not a workbook that can be read ({error}). Save it as CSV.") from None
    # A date or a time no longer shows how it was written.
    return [[str(value) if isinstance(value, str | int | float) else "" for value in row] for row in rows]
