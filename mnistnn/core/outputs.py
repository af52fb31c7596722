"""The one rule for every file that a command writes: nothing of the user's is lost.

What is already at the output's name is
- replaced, if it is mnistnn's own weights, picture, report or ONNX file;
- moved to a numbered name, if it could be an earlier output that the user has worked on, such as a table;
- otherwise left alone, and the command refuses.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path
lazy import zipfile

from mnistnn.core.errors import MnistnnError
from mnistnn.core.files import check_writable, write_whole

MAKER = "mnistnn"  # named within each picture that we write
_LOOKED_AT = 4096  # bytes, at each end of a file
_OUR_MARKS = {
    ".png": rb"Software\0mnistnn",
    ".svg": rb"<dc:title>mnistnn</dc:title>",
    ".pdf": rb"/Creator \(mnistnn\)",
    ".html": rb"mnistnn report</title>",
    ".htm": rb"mnistnn report</title>",
    ".onnx": rb"\A\x08.\x12\x07mnistnn",
}
_PLOTS = ".png", ".svg", ".pdf"


class _Fate(Enum):
    REPLACE = 1
    MOVE = 2
    REFUSE = 3


def check_output(
    path: Path, inputs: Iterable[str | Path] = (), header: str | None = None, *, keep_earlier: bool = False
) -> None:
    """Fails now, before any long work. `header` is how the first line starts, if the output is a CSV file."""
    check_writable(path)
    if not path.exists():
        return
    if any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise MnistnnError(f"{path} is also an input of this command. Write to another name.")
    if not keep_earlier and _fate(path, header) is _Fate.REFUSE:
        raise _refusal(path)


def write_output(path: Path, content: bytes, header: str | None = None, *, keep_earlier: bool = False) -> None:
    """With `keep_earlier`, for a name that the user did not choose, whatever is there moves."""
    check_writable(path)
    fate = _fate(path, header)
    if fate is _Fate.REFUSE and not keep_earlier:
        raise _refusal(path)
    with write_whole(path, keep_earlier=keep_earlier or (fate is _Fate.MOVE and not holds(path, content))) as file:
        file.write(content)


def is_replaceable(path: Path) -> bool:
    return _fate(path, None) is _Fate.REPLACE


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _fate(path: Path, header: str | None) -> _Fate:
    try:
        ends = _ends_of(path)
    except FileNotFoundError:
        return _Fate.REPLACE
    suffix = path.suffix.lower()
    if not ends or (suffix in _OUR_MARKS and re.search(_OUR_MARKS[suffix], ends, re.DOTALL)):
        return _Fate.REPLACE
    with suppress(zipfile.BadZipFile, ValueError, RuntimeError), zipfile.ZipFile(path) as archive:
        if "mnistnn.npy" in archive.namelist():
            return _Fate.REPLACE
        return _Fate.MOVE if suffix == ".xlsx" else _Fate.REFUSE
    if suffix == ".csv" and header is not None:
        # A spreadsheet may have saved it with other separators and quotes.
        words = re.sub(rb"[\W_]+", b"", ends.partition(b"\n")[0])
        return _Fate.MOVE if words.startswith(re.sub(r"[\W_]+", "", header).encode()) else _Fate.REFUSE
    could_be_ours = suffix == ".npz" or (suffix in _PLOTS and b"atplotlib" in ends)  # damaged, or from before 0.3
    return _Fate.MOVE if could_be_ours else _Fate.REFUSE


def _ends_of(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_LOOKED_AT)
        file.seek(max(path.stat().st_size - _LOOKED_AT, len(start)))
        return start + file.read()


def _refusal(path: Path) -> MnistnnError:
    return MnistnnError(f"{path} exists and is no earlier output of this kind, so it would be lost. Give a new name.")
