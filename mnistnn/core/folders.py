"""The files in a folder, as a person would list them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError


def files_under(folder: Path) -> list[Path]:
    """At any depth, in order, without what is hidden and what archivers add."""
    found = list(islice(_walk(folder), limits.DATA_FILES + 1))
    if len(found) > limits.DATA_FILES:
        raise MnistnnError(f"{folder} is past the limit of {limits.DATA_FILES:,} files. Name a folder within it.")
    return found


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(path for path in folder.iterdir() if not is_hidden(path.name)):
        if path.is_dir():
            leads_back = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            if not leads_back:
                yield from _walk(path)
        elif path.is_file() or not path.exists():  # a broken link is reported when it is read; a pipe would hang
            yield path
