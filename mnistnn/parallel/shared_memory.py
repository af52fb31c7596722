"""Arrays that several processes see at once, and messages that carry them."""

import io
import math
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from mnistnn.nn.layers import Array

_CACHE_LINE = 64  # bytes; every array starts at one
_PICKLE_BYTES = 1 << 18  # room for all of a message but its arrays

type Pointer = tuple[tuple[int, ...], str, int, tuple[int, ...]]  # shape, dtype, first byte, strides


def aligned(size: int) -> int:
    return math.ceil(size / _CACHE_LINE) * _CACHE_LINE


def room_for(arrays: Iterable[Array]) -> int:
    """The bytes that copies of the arrays take up."""
    return sum(aligned(array.nbytes) for array in arrays)


def room_for_fields(owners: Iterable[object]) -> int:
    """The bytes that `SharedMemory.hosting` needs."""
    return room_for(array for _, _, array in array_fields(owners))


class SharedMemory:
    """A block of bytes that has no name on the disk, so nothing is left behind however the program ends.

    Another process opens it by its `handle`. That exists before the size is known, so workers can start early.
    """

    def __init__(self, handle: int | str | None = None) -> None:
        self._file = None
        if handle is None and sys.platform != "win32":
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
            handle = self._file.fileno()
        self.handle = handle or f"mnistnn-{os.urandom(8).hex()}"  # on Windows, shared memory is found by its name
        self.bytes = np.empty(0, np.uint8)
        self._used = 0

    def create(self, size: int) -> None:
        if self._file:
            self._file.write(bytes(size))  # a full disk must show now, as an OSError, and not later as a crash
            self._file.flush()
        self.open(size)

    def open(self, size: int) -> None:
        if sys.platform == "win32":
            mapped = mmap.mmap(-1, size, str(self.handle))
        else:
            mapped = mmap.mmap(int(self.handle), size)
        self.bytes = np.frombuffer(mapped, np.uint8)
        self.address = self.bytes.ctypes.data

    def close(self) -> None:
        """Its arrays stay usable."""
        if self._file:
            with suppress(OSError):  # closing tries once more to write what a full disk refused
                self._file.close()

    def allocate(self, size: int) -> int:
        """Sets some bytes aside, and returns where they start."""
        start = self._used
        self._used += aligned(size)
        return start

    def copy(self, array: Array, start: int) -> Array:
        """The same values in the same memory order, but here."""
        strides = np.empty_like(array).strides
        shared = np.ndarray(array.shape, array.dtype, self.bytes, start, strides)
        shared[...] = array
        return shared

    def holds(self, array: Array) -> bool:
        return np.may_share_memory(array, self.bytes)

    @contextmanager
    def hosting(self, owners: Iterable[object]) -> Iterator[None]:
        """Meanwhile, every array that is a field of one of the owners lies here."""
        fields = [(owner, name, array) for owner, name, array in array_fields(owners) if not self.holds(array)]
        for owner, name, array in fields:
            setattr(owner, name, self.copy(array, self.allocate(array.nbytes)))
        try:
            yield
        finally:
            for owner, name, array in fields:
                array[...] = getattr(owner, name)
                setattr(owner, name, array)


def array_fields(owners: Iterable[object]) -> Iterator[tuple[object, str, Array]]:
    for owner in owners:
        for name, value in vars(owner).items():
            if isinstance(value, np.ndarray):
                yield owner, name, value


class Buffer:
    """Room in shared memory for one message: its length, its pickle, and the arrays that the pickle points to."""

    def __init__(self, memory: SharedMemory, start: int, size: int) -> None:
        self.place = (start, size)
        self._memory = memory
        self._length = np.ndarray((), np.int64, memory.bytes, start)
        self._pickle = memory.bytes.data[start + _CACHE_LINE : start + _PICKLE_BYTES]
        self._first_array = start + _PICKLE_BYTES
        self._next_array = self._first_array
        self._end = start + size

    @staticmethod
    def size_for(array_bytes: int) -> int:
        return _PICKLE_BYTES + aligned(array_bytes)

    def write(self, message: object) -> None:
        self._next_array = self._first_array
        file = io.BytesIO()
        _Pickler(file, self._point_to).dump(message)
        self._pickle[: file.tell()] = file.getbuffer()
        self._length[...] = file.tell()

    def read(self) -> Any:
        """The message. Its arrays are not copied, so they last only until the next one is written."""
        return _Unpickler(io.BytesIO(self._pickle[: self._length]), self._memory).load()

    def _point_to(self, array: Array) -> Pointer:
        """An array that is not in shared memory yet is copied there."""
        if self._memory.holds(array):
            start = array.ctypes.data - self._memory.address
        else:
            start = self._next_array
            self._next_array += aligned(array.nbytes)
            assert self._next_array <= self._end, "the message is larger than was announced"
            array = self._memory.copy(array, start)
        return array.shape, array.dtype.str, start, array.strides


class _Pickler(pickle.Pickler):
    """Stores a pointer in place of each array."""

    def __init__(self, file: io.BytesIO, point_to: Callable[[Array], Pointer]) -> None:
        super().__init__(file)
        self._point_to = point_to

    def reducer_override(self, value: object) -> Any:
        return (np.ndarray, self._point_to(value)) if isinstance(value, np.ndarray) else NotImplemented


class _Unpickler(pickle.Unpickler):
    """Makes each array from its pointer."""

    def __init__(self, file: io.BytesIO, memory: SharedMemory) -> None:
        super().__init__(file)
        self._bytes = memory.bytes

    def find_class(self, module: str, name: str) -> Any:
        return self._follow if name == "ndarray" else super().find_class(module, name)

    def _follow(self, shape: tuple[int, ...], dtype: str, start: int, strides: tuple[int, ...]) -> Array:
        return np.ndarray(shape, dtype, self._bytes, start, strides)
