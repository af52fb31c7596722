"""Arrays that several processes see at once."""

import io
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mnistnn.nn.layers import Array

_ALIGNMENT = 64  # bytes: a cache line


class SharedMemory:
    """Has no name on the disk, so nothing is left behind however the program ends.

    Its `handle` comes before its size, so that a process can be started before its task is known.
    """

    def __init__(self, handle: int | str | None = None) -> None:
        self._file = None if handle or sys.platform == "win32" else tempfile.TemporaryFile()  # noqa: SIM115
        self.handle = handle or (self._file.fileno() if self._file else f"mnistnn-{os.urandom(8).hex()}")
        self.bytes = np.empty(0, np.uint8)
        self._used = 0

    def reserve(self, arrays: Iterable[Array]) -> None:
        """Makes room, once, for copies of the arrays."""
        size = sum(array.nbytes + _ALIGNMENT for array in arrays)
        if self._file:
            self._file.write(bytes(size))  # a full disk must show now, not as a crash later
            self._file.flush()
        self.open(size)

    def open(self, size: int) -> None:
        if sys.platform == "win32":
            mapped = mmap.mmap(-1, size, str(self.handle))
        else:
            mapped = mmap.mmap(int(self.handle), size)
        self.bytes = np.frombuffer(mapped, np.uint8)

    def close(self) -> None:
        """Its arrays stay usable."""
        if self._file:
            self._file.close()

    def copy(self, array: Array) -> Array:
        """The same values in the same memory order, but seen by every process."""
        shared = np.ndarray(array.shape, array.dtype, self.bytes, self._used, np.empty_like(array).strides)
        shared[...] = array
        self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return shared

    def holds(self, value: object) -> bool:
        return isinstance(value, np.ndarray) and np.may_share_memory(value, self.bytes)

    @contextmanager
    def hosting(self, owners: Iterable[object]) -> Iterator[None]:
        """Meanwhile, every array that is a field of one of the owners lies here."""
        fields = [(owner, *field) for owner in owners for field in vars(owner).items()]
        arrays = [field for field in fields if isinstance(field[2], np.ndarray) and not self.holds(field[2])]
        for owner, key, array in arrays:
            setattr(owner, key, self.copy(array))
        try:
            yield
        finally:
            for owner, key, array in arrays:
                array[...] = getattr(owner, key)
                setattr(owner, key, array)

    def dumps(self, value: object) -> bytes:
        """A pickle in which shared arrays are only pointed to."""
        holds = self.holds
        start = self.bytes.ctypes.data

        class Pickler(pickle.Pickler):
            def persistent_id(self, array: Any) -> Any:
                return (array.shape, array.dtype, array.ctypes.data - start, array.strides) if holds(array) else None

        Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def loads(self, pickled: bytes) -> Any:
        buffer = self.bytes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: Any) -> Array:
                shape, dtype, offset, strides = place
                return np.ndarray(shape, dtype, buffer, offset, strides)

        return Unpickler(io.BytesIO(pickled)).load()
