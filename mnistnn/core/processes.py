"""Worker processes that share arrays with this one.

A training step is hundreds of NumPy calls of a few microseconds each. Threads would spend that time
handing Python's interpreter lock back and forth; a process has a lock of its own. Workers are started
afresh on every platform, and unlike `multiprocessing` they never import the user's script.
"""

import io
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mnistnn.core.threads import thread_pool
from mnistnn.nn.layers import Array

ALIGNMENT = 64  # bytes: a cache line
_ASKED, _RUNNING, _DONE = range(3)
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

    def copy(self, array: Array) -> Array:
        """The same values in the same memory order, but seen by every worker."""
        shared = np.ndarray(array.shape, array.dtype, self.buffer, self._used, np.empty_like(array).strides)
        shared[...] = array
        self._places[id(shared)] = shared, self._used
        self._used += -(-array.nbytes // ALIGNMENT) * ALIGNMENT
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
    """A process that runs `task` each time it is asked. The task takes and leaves all its data in shared memory."""

    def __init__(self, memory: SharedMemory, task: Callable[[], None]) -> None:
        self._state = memory.copy(np.array([_ASKED]))
        self._busy = True  # with starting up
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # if the task fails there, the caller does it again and meets the error itself
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pass_fds=[memory.handle] if isinstance(memory.handle, int) else [],
            start_new_session=True,  # Ctrl-C is for the caller; the worker ends when its input does
        )
        self._send(pickle.dumps((memory.size, memory.handle, memory.dumps((self._state, task)))))

    def is_idle(self) -> bool:
        if self._busy and self._state[0] == _DONE:
            self.wait()
        return not self._busy

    def start(self) -> None:
        self._state[0], self._busy = _ASKED, True
        self._send(b".")

    def wait(self) -> bool:
        """Whether the task got done. A worker that has died, or has not even woken up yet, is not waited for."""
        assert self._process.stdout
        self._busy = self._state[0] == _ASKED or not self._process.stdout.read(1)
        return not self._busy

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()

    def _send(self, message: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # a dead worker just stays busy
            self._process.stdin.write(message)
            self._process.stdin.flush()


def serve() -> None:
    """The life of a worker."""
    size, handle, pickled = pickle.load(sys.stdin.buffer)
    state, task = SharedMemory(size, handle).loads(pickled)
    with thread_pool(1), np.errstate(all="ignore"):
        while True:
            state[0] = _DONE
            os.write(1, b".")
            if not sys.stdin.buffer.read(1):
                return
            state[0] = _RUNNING
            task()
