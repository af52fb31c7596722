"""Worker processes that share arrays with this one.

A training step is hundreds of NumPy calls of a few microseconds each. Threads would spend that time
handing Python's interpreter lock back and forth; a process has a lock of its own. Workers are started
afresh on every platform, and unlike `multiprocessing` they never import the user's script.
"""

import io
import math
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mnistnn.core.threads import one_blas_thread
from mnistnn.nn.layers import Array

_ALIGNMENT = 64  # bytes: a cache line
_ASKED, _DONE, _SECONDS = range(3)  # a worker's tally: the tasks asked for and done, and what the last one took
_WATCH = 0.002  # seconds for which a process watches for the other before it sleeps; waking up takes a tenth of that
_MOST_CREDIT = 0.02  # seconds saved that a worker may lose again
_FIRST_REST = 0.02  # seconds; it grows fourfold each time until the worker has earned its full credit
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OPENBLAS", "MKL", "OMP")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}


class SharedMemory:
    """Has no name on the disk, so nothing is left behind however the program ends."""

    def __init__(self, size: int, handle: int | str | None = None) -> None:
        self.size, self._used, self._places = size, 0, dict[int, tuple[Array, int]]()
        if sys.platform == "win32":
            self.handle = handle or f"mnistnn-{os.urandom(8).hex()}"
            self.buffer = mmap.mmap(-1, size, str(self.handle))
        else:
            if handle is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                self._file.write(bytes(size))  # a full disk must show now, not as a crash later
                self._file.flush()
            self.handle = handle or self._file.fileno()
            self.buffer = mmap.mmap(int(self.handle), size)

    @classmethod
    def holding(cls, arrays: list[Array], workers: int = 1) -> "SharedMemory":
        """Large enough for copies of the arrays."""
        return cls(sum(array.nbytes + _ALIGNMENT for array in arrays) + workers * _ALIGNMENT)

    def copy(self, array: Array) -> Array:
        """The same values in the same memory order, but seen by every worker."""
        shared = np.ndarray(array.shape, array.dtype, self.buffer, self._used, np.empty_like(array).strides)
        shared[...] = array
        self._places[id(shared)] = shared, self._used
        self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return shared

    def dumps(self, value: object) -> bytes:
        """A pickle in which shared arrays are only pointed to."""
        places = self._places

        class Pickler(pickle.Pickler):
            def persistent_id(self, array: Any) -> Any:
                return (array.shape, array.dtype, places[id(array)][1], array.strides) if id(array) in places else None

        Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def loads(self, pickled: bytes) -> Any:
        buffer = self.buffer

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: Any) -> Array:
                shape, dtype, offset, strides = place
                return np.ndarray(shape, dtype, buffer, offset, strides)

        return Unpickler(io.BytesIO(pickled)).load()


class Worker:
    """A process that runs `task` each time it is asked. The task takes and leaves all its data in shared memory.

    If other programs keep the cores busy, waiting for it can cost more than it saves. It is then left to rest a while.
    """

    def __init__(self, memory: SharedMemory, task: Callable[[], None]) -> None:
        self._tally = memory.copy(np.array([1.0, 0, 0]))  # starting up is its first task
        self._credit, self._rests_until, self._began = 0.0, 0.0, (time.perf_counter(), time.thread_time())
        self._starting, self._rest = True, _FIRST_REST
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # if the task fails there, the caller does it again and meets the error itself
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pass_fds=[memory.handle] if isinstance(memory.handle, int) else [],
            start_new_session=True,  # Ctrl-C is for the caller; the worker ends when its input does
        )
        self._send(pickle.dumps((memory.size, memory.handle, memory.dumps((self._tally, task)))))

    def is_idle(self) -> bool:
        if self._starting and self._tally[_DONE]:
            self._starting = not self._receive()
        return not self._starting and time.perf_counter() >= self._rests_until

    def start(self) -> None:
        self._began = time.perf_counter(), time.thread_time()
        self._send(b".")
        self._tally[_ASKED] += 1

    def wait(self) -> bool:
        """Whether the task got done. If not, the worker has died."""
        own_work = time.thread_time() - self._began[1]
        _watch(lambda: self._tally[_DONE] == self._tally[_ASKED])
        done, now = self._receive(), time.perf_counter()
        alone = float(own_work + self._tally[_SECONDS])
        self._credit += 0.85 * alone - (now - self._began[0])  # a small gain does not repay what goes unmeasured
        if not done or self._credit < 0:
            self._credit, self._rests_until, self._rest = 0, now + self._rest if done else math.inf, 4 * self._rest
        elif self._credit > _MOST_CREDIT:
            self._credit, self._rest = _MOST_CREDIT, _FIRST_REST
        return done

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()

    def _send(self, message: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `wait` tells of a dead worker
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def _receive(self) -> bool:
        assert self._process.stdout
        return bool(self._process.stdout.read(1))


def serve() -> None:
    """The life of a worker. The pipes keep the two processes in step; the tally only spares them the sleep."""
    size, handle, pickled = pickle.load(sys.stdin.buffer)
    tally, task = SharedMemory(size, handle).loads(pickled)
    with one_blas_thread(), np.errstate(all="ignore"):
        while True:
            os.write(1, b".")
            tally[_DONE] += 1
            _watch(lambda: tally[_ASKED] > tally[_DONE])
            if not sys.stdin.buffer.read(1):
                return
            began = time.thread_time()
            task()
            tally[_SECONDS] = time.thread_time() - began


def _watch(happened: Callable[[], bool]) -> None:
    deadline = time.perf_counter() + _WATCH
    while not happened() and time.perf_counter() < deadline:
        pass
