"""Writing files whole or not at all. Whether one may be replaced is for `outputs` to say."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from mnistnn.core.errors import MnistnnError, warn


def check_writable(path: Path) -> None:
    with _explained(path), suppress(FileNotFoundError):  # there is no earlier file, or another run has just moved it
        if not stat.S_ISREG(path.stat().st_mode):
            raise MnistnnError(f"{path} is a folder or a device. Give the name of a file to write.")
        os.close(os.open(path, os.O_WRONLY))  # a read-only file is not to be replaced
    check_room(path, 0)


def check_room(path: Path, size: int) -> None:
    """Writes so many bytes beside it, since only that shows a quota or a limit on the size of files."""
    draft = _draft_beside(path.resolve())
    with _explained(path):
        try:
            draft.write_bytes(bytes(size))
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def write_whole(path: Path, *, keep_earlier: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on the disk.

    With `keep_earlier`, a file that is already there moves to a free numbered name.
    """
    check_writable(path)
    target = path if keep_earlier else path.resolve()  # write through a link, as `open` would
    draft = _draft_beside(target)
    with _explained(path):
        try:
            with draft.open("xb") as file:
                with suppress(OSError):  # keep an earlier file's permissions, if there is one
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if keep_earlier:
                while not _take_name(draft, target):
                    _move_aside(target)
            else:
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with write_whole(path) as file:
        file.write(content)


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".mnistnn-{os.urandom(6).hex()}.tmp")


def _take_name(draft: Path, name: Path) -> bool:
    """Gives the draft a name unless it is taken. A link does both at once, so two runs cannot both win."""
    try:
        name.hardlink_to(draft)
    except FileExistsError:
        return False
    except OSError:
        if os.path.lexists(name):
            return False
        draft.replace(name)  # a disk without links, such as a USB stick
    return True


def _move_aside(path: Path) -> None:
    for number in count(1):
        numbered = path.with_name(f"{path.stem}.{number}{path.suffix}")
        try:
            numbered.touch(exist_ok=False)  # reserves the name
            path.replace(numbered)
        except FileExistsError:
            continue
        except FileNotFoundError:  # another run has just moved it
            numbered.unlink()
        else:
            warn(f"Moved the earlier {path} to {numbered}.")
        return


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MnistnnError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it.") from None
    except OSError as error:
        raise MnistnnError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None
