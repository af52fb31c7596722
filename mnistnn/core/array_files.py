"""Reading arrays from files without trusting the size that their headers claim."""

import math
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from io import BufferedReader, BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple, cast
lazy import lzma
lazy from compression import zstd

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError

# The same interface, and MNIST opens in 0.09 s instead of 0.15. It is not built for every platform.
gzip: Any = import_module("isal.igzip" if find_spec("isal") else "gzip")
inflate: Any = import_module("isal.isal_zlib" if find_spec("isal") else "zlib")

crc32: Callable[[Buffer], int] = inflate.crc32
File = Path | zipfile.Path  # on the disk, or within a zip

GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 20


@contextmanager
def open_unzipped(path: File) -> Iterator[IO[bytes]]:
    """The file's content, unzipped if it is gzip. Its first bytes decide, since names mislead."""
    try:
        with cast(BufferedReader, path.open("rb")) as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    except EOFError, gzip.BadGzipFile, inflate.error, zlib.error:
        raise MnistnnError(f"{path} is a damaged or cut gzip file. Download or copy it again.") from None
    except lzma.LZMAError, zstd.ZstdError:
        raise MnistnnError(f"{path} is damaged within its zip. Download or copy the zip again.") from None
    except (zipfile.BadZipFile, RuntimeError) as error:  # also for a password, or an unknown compression
        raise MnistnnError(f"Cannot read {path}: {error}. Unpack the zip with another program.") from None
    except OSError as error:
        raise MnistnnError(f"Cannot read {path}: {error.strerror or error}.") from None


def read_whole(path: File) -> bytes:
    content = BytesIO()
    with open_unzipped(path) as stream:
        while content.write(stream.read(CHUNK_BYTES)):
            check_size(path, content.tell())
    return content.getvalue()


def describe(start: bytes) -> str | None:
    """What has arrived in place of data, judging by its first bytes."""
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<head", b"<body")):
        return "an HTML page"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    return None if start else "empty"


def check_size(name: object, size: int) -> None:
    if size > limits.UNZIPPED_BYTES:
        most = limits.UNZIPPED_BYTES >> 30
        raise MnistnnError(f"{name} is larger than the limit of {most} GiB unzipped. Use a part of it.")


def read_values(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], name: object) -> NDArray[Any]:
    """The rest of the stream as an array. Memory grows only as real bytes arrive."""
    size = math.prod(shape) * dtype.itemsize
    check_size(name, max(size, *shape, 0))
    chunk = stream.read(min(CHUNK_BYTES, size))
    content = np.empty(size if len(chunk) == CHUNK_BYTES else len(chunk), np.uint8)  # a page costs nothing until used
    filled = 0
    while chunk and filled < len(content):
        content[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
        chunk = stream.read(min(CHUNK_BYTES, size - filled))
    if filled < size or stream.read(1):
        fault = "is cut short" if filled < size else "is longer than its header says"
        raise MnistnnError(f"{name} {fault}: the header promises {size:,} bytes. Download or copy it again.")
    return np.frombuffer(content, dtype).reshape(shape)


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]


def read_npy_header(stream: IO[bytes], name: object) -> NpyHeader:
    try:
        old = npy.read_magic(stream) == (1, 0)
        header = NpyHeader(*(npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream))
    except ValueError, TypeError, SyntaxError, TokenError:  # NumPy has no one error for a damaged header
        raise MnistnnError(f"{name} is damaged or cut short. Use another copy.") from None
    if min(header.shape, default=0) < 0 or not header.dtype.itemsize:
        raise MnistnnError(f"{name} is damaged: no array has its shape and type. Use another copy.")
    return header


def pickled(name: object) -> MnistnnError:
    return MnistnnError(
        f"{name} holds pickled Python objects, not numbers, and those are unsafe to open. Save images as one array "
        "with numpy.stack, after decoding any PNG or JPEG bytes with Pillow, and labels with .astype(str)."
    )


def read_npy(stream: IO[bytes], name: object, most_bytes: int = limits.UNZIPPED_BYTES) -> NDArray[Any]:
    """Never with pickle."""
    shape, by_column, dtype = read_npy_header(stream, name)
    if dtype.hasobject:
        raise pickled(name)
    if most_bytes < math.prod(shape) * dtype.itemsize <= limits.UNZIPPED_BYTES:
        raise MnistnnError(f"{name} has the shape {shape}, too large for its place. Use another copy.")
    values = read_values(stream, shape[::-1] if by_column else shape, dtype, name)
    return values.T if by_column else values


class Npz:
    """An `.npz` file, read one array at a time."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        """With `content`, it is one that lay within the file at `path`."""
        self.path = path
        self._content = content
        with self._open() as archive:
            self.names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def read(self, name: str, most_bytes: int = limits.UNZIPPED_BYTES) -> NDArray[Any]:
        with self._open() as archive, archive.open(f"{name}.npy") as member:
            return read_npy(member, f"{self.path}: `{name}`", most_bytes)

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path if self._content is None else BytesIO(self._content)) as archive:
                yield archive
        except zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError, ValueError, RuntimeError:
            with open_unzipped(self.path) as stream:
                fault = describe(stream.read(64)) or "not an .npz file, or is damaged or cut short"
            raise MnistnnError(f"{self.path} is {fault}. Use another copy.") from None
        except OSError as error:
            raise MnistnnError(f"Cannot read {self.path}: {error.strerror or error}. Check the name.") from None
