"""MNIST's own format.

An IDX file is two zero bytes, a type code, the number of dimensions, each dimension's size as a
big-endian 32-bit number, and then the values.
"""

import struct
from typing import IO, Any

import numpy as np

from mnistnn.core.array_files import File, describe, open_unzipped, read_values
from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Array

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: File) -> Array:
    with open_unzipped(path) as stream:
        return read_values(stream, *read_idx_header(stream, path), path)


def read_idx_header(stream: IO[bytes], name: object) -> tuple[tuple[int, ...], np.dtype[Any]]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 4:
        found = describe(magic + stream.read(60)) or "some other content"
        raise MnistnnError(f"{name} is {found}, not IDX data. Download it again.")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise MnistnnError(f"{name} is cut short within its header. Download it again.")
    return struct.unpack(f">{magic[3]}I", sizes), np.dtype(_TYPES[magic[2]])
