"""Pictures' labels from a table of file names (`--labels`), or from the names themselves (`--label-pattern`)."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath

from mnistnn.core.data_choice import Labelling
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.names import split_of
from mnistnn.data.table_layout import label_columns
from mnistnn.data.tables import read_cells
from mnistnn.images.picture import is_picture

_LOOKED_AT = 1000  # rows, to find the columns
_FIRST_WORD = r"^([^_. -]+)"
_LAST_WORD = r"([^_. -]+)[.]\w+$"


def find_labels(labelling: Labelling, pictures: list[PurePath]) -> dict[PurePath, str]:
    if labelling.pattern and labelling.tables:
        raise MnistnnError("Give either --labels or --label-pattern, not both.")
    if labelling.pattern:
        return _by_pattern(labelling.pattern, pictures)
    index = PictureIndex(pictures)
    labels: dict[PurePath, str] = {}
    for table in labelling.tables:
        _add_table(Path(table), index, labels)
    return labels


def refuse_list_of_pictures(table: Path) -> None:
    """For a table that was given as the data, but only names it."""
    rows: list[list[str]] = []
    with suppress(MnistnnError):
        rows = list(read_cells(table).values())
    if rows and any(is_picture(Path(cell)) for cell in rows[-1]):
        raise MnistnnError(
            f"{table} lists picture files, and holds no pixels. "
            f"Give their folder: --data {table.parent} --labels {table}"
        )


def pattern_advice(pictures: list[PurePath]) -> str:
    """Offers a pattern for the first or the last word of the names, if that repeats as labels do."""
    for pattern in _FIRST_WORD, _LAST_WORD:
        words = [found[1] for name in pictures if (found := re.search(pattern, name.name))]
        if len(words) == len(pictures) and 1 < len(set(words)) <= len(words) / 2:
            return f'--label-pattern "{pattern}", which finds {listing(sorted(set(words)), 4)}'
    return "--label-pattern with a regular expression that has brackets around it"


def _by_pattern(pattern: str, pictures: list[PurePath]) -> dict[PurePath, str]:
    """A pattern with a / in it is sought in each picture's path, and any other in its name."""
    try:
        compiled = re.compile(pattern)
    except (re.PatternError, OverflowError, RecursionError) as error:
        raise MnistnnError(f"--label-pattern {pattern} is no regular expression: {error}.") from None
    if not compiled.groups:
        raise MnistnnError(f'--label-pattern {pattern} needs brackets around the label, as in "^(\\d+)_".')
    texts = {name: name.as_posix() if "/" in pattern else name.name for name in pictures}
    labels = {name: found[1] for name, text in texts.items() if (found := compiled.search(text)) and found[1]}
    if not labels:
        raise MnistnnError(f"--label-pattern {pattern} fits no picture, such as {texts[pictures[0]]}.")
    return labels


class PictureIndex:
    """Finds pictures by the end of their path, in any letter case, with or without their suffix."""

    def __init__(self, pictures: list[PurePath]) -> None:
        self._by_end: defaultdict[tuple[str, ...], list[PurePath]] = defaultdict(list)
        for name in pictures:
            for spelling in name, name.with_suffix(""):
                parts = _parts(spelling.as_posix())
                for start in range(len(parts)):
                    self._by_end[parts[start:]].append(name)

    def find(self, cell: str) -> list[PurePath]:
        parts = _parts(cell)
        return next((found for start in range(len(parts)) if (found := self._by_end.get(parts[start:]))), [])


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path.replace("\\", "/").casefold()).parts


def _add_table(table: Path, index: PictureIndex, labels: dict[PurePath, str]) -> None:
    lines = read_cells(table)
    file_column, label_column, first_line = _columns(table, lines, index)
    missing = []
    for line, row in lines.items():
        if line < first_line:
            continue
        if not (found := index.find(row[file_column])):
            missing.append(row[file_column])
            continue
        picture = _the_one_meant(found, table, f"{table}, line {line}: `{row[file_column]}`")
        if row[label_column] and labels.setdefault(picture, row[label_column]) != row[label_column]:
            raise MnistnnError(f"{table}, line {line}: {picture} has the label {labels[picture]} already. Remove one.")
    if missing:
        warn(f"{table}: left out {len(missing):,} rows whose pictures are not there: {listing(missing, 5)}.")


def _columns(table: Path, lines: dict[int, list[str]], index: PictureIndex) -> tuple[int, int, int]:
    """Those of the file names and of the labels, and the first line below any header."""
    rows = list(lines.values())[:_LOOKED_AT]
    file_column = _file_column(table, rows, index)
    start = next(number for number, row in enumerate(rows) if index.find(row[file_column]))
    # Above the first picture that is there may stand a title, a header, and pictures that are not there.
    headers = [n for n in range(start) if rows[n][file_column] and not is_picture(Path(rows[n][file_column]))]
    names = [name.casefold() for name in rows[headers[-1]]] if headers else []
    first_row = headers[-1] + 1 if headers else 0
    return file_column, _label_column(table, names, rows[start:], file_column), list(lines)[first_row]


def _file_column(table: Path, rows: list[list[str]], index: PictureIndex) -> int:
    """The one that names most pictures. Row numbers may fit 12.png by chance, so names with a suffix come first."""
    named = [set(filter(index.find, column)) for column in zip(*rows, strict=True)]
    if not any(named):
        raise MnistnnError(f"{table} names none of the pictures. It needs a column of their file names.")
    merits = [(any(is_picture(Path(cell)) for cell in cells), len(cells)) for cells in named]
    return merits.index(max(merits))


def _label_column(table: Path, names: list[str], rows: list[list[str]], file_column: int) -> int:
    others = [n for n, cells in enumerate(zip(*rows, strict=True)) if n != file_column and any(cells)]
    columns = others if len(others) == 1 else label_columns(names, rows, others)
    if len(columns) != 1:
        which = "several columns that could be the labels" if columns else "no column of labels"
        raise MnistnnError(f"{table} has {which}. Name one `label`.")
    return columns[0]


def _the_one_meant(found: list[PurePath], table: Path, where: str) -> PurePath:
    """Where train/1.png and test/1.png both fit, train.csv means the first."""
    if len(found) > 1 and (split := split_of(table.name)):
        found = [name for name in found if split_of(name.parent) == split] or found
    if len(found) > 1:
        raise MnistnnError(f"{where} could be {listing(found, 3)}. Give its folder too.")
    return found[0]
