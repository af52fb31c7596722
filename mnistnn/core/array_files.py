"""Reading arrays from files without trusting the size that their headers claim."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, cast

import numpy as np
from isal import igzip, isal_zlib
from numpy.lib import format as npy

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Array

GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 20


@contextmanager
def open_unzipped(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unzipped if it is gzip. Its first bytes decide, since names mislead."""
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(GZIP_MAGIC)
            yield cast(IO[bytes], cast(Any, igzip).IGzipFile(fileobj=file)) if zipped else file
    except (EOFError, BadGzipFile, cast(type[Exception], isal_zlib.error)):
        raise MnistnnError(f"{path} is a damaged or cut gzip file. Download or copy it again.") from None
    except OSError as error:
        raise MnistnnError(f"Cannot read {path}: {error.strerror or error}.") from None


def check_size(name: object, size: int) -> None:
    if size > limits.UNZIPPED_BYTES:
        most = limits.UNZIPPED_BYTES >> 30
        raise MnistnnError(f"{name} is larger than the limit of {most} GiB unzipped. Use a part of it.")


def read_values(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], name: object) -> Array:
    """The rest of the stream as an array. Memory grows only as real bytes arrive."""
    size = math.prod(shape) * dtype.itemsize
    check_size(name, max(size, *shape, 0))
    content = bytearray()
    while len(content) <= size and (chunk := stream.read(CHUNK_BYTES)):
        content += chunk
    if len(content) != size:
        fault = "is cut short" if len(content) < size else "is longer than its header says"
        raise MnistnnError(f"{name} {fault}: the header promises {size:,} bytes. Download or copy it again.")
    return np.frombuffer(content, dtype).reshape(shape)


class Npz:
    """An `.npz` file, read one array at a time and never with pickle."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as archive:
            self.names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def read(self, name: str, most_bytes: int = limits.UNZIPPED_BYTES) -> Array:
        where = f"{self.path}: `{name}`"
        with self._open() as archive, archive.open(f"{name}.npy") as member:
            old = npy.read_magic(member) == (1, 0)
            shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
            if dtype.hasobject:
                raise MnistnnError(f"{where} is pickled, which is unsafe to open. Save plain arrays instead.")
            if most_bytes < math.prod(shape) * dtype.itemsize <= limits.UNZIPPED_BYTES:
                raise MnistnnError(f"{where} has the shape {shape}, too large for its place. Use another copy.")
            values = read_values(member, shape[::-1] if fortran else shape, dtype, where)
            return values.T if fortran else values

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        # zipfile and NumPy have no one error for a damaged file.
        damage = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError)
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (*damage, TypeError):
            raise MnistnnError(
                f"{self.path} is not an .npz file, or is damaged or cut short. Use another copy."
            ) from None
        except OSError as error:
            raise MnistnnError(f"Cannot read {self.path}: {error.strerror or error}. Check the name.") from None
