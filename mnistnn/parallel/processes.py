"""Worker processes that share arrays with this one.

A training step is hundreds of NumPy calls of a few microseconds each. Threads would spend that time
handing Python's interpreter lock back and forth; a process has a lock of its own. Workers are started
afresh on every platform, and unlike `multiprocessing` they never import the user's script.
"""

import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Array
from mnistnn.parallel.shared_memory import SharedMemory
from mnistnn.parallel.threads import core_count, one_blas_thread

_ASKED, _DONE, _SECONDS = range(3)  # a worker's tally: the tasks asked for and done, and what the last one took
_NEW_TALLY = np.array([1.0, 0, 0])  # starting up is its first task
_WATCH = 0.002  # seconds for which a process watches for the other before it sleeps; waking up takes a tenth of that
_MOST_CREDIT = 0.02  # seconds saved that a worker may lose again
_FIRST_REST = 0.02  # seconds; it grows fourfold each time until the worker has earned its full credit
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OPENBLAS", "MKL", "OMP")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}


class Team:
    """The workers of one run, and their memory. With no room, or no leave to start a process, it has none."""

    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or core_count()
        self._workers = list[Worker]()

    @cached_property
    def memory(self) -> SharedMemory:
        return SharedMemory()

    def warm_up(self, module: str) -> None:
        """Starts the first worker now, so that it has imported `module` by the time that it is hired."""
        with suppress(OSError):
            if self.cores > 1:
                self._workers.append(Worker(self.memory, module))

    def hire(self, count: int, room_for: Iterable[Array]) -> list[Worker]:
        """Once. Copy the arrays to `memory` next, and then `assign` each worker its tasks."""
        with suppress(OSError):
            while len(self._workers) < count:
                self._workers.append(Worker(self.memory))
            if count:
                self.memory.reserve([*room_for, *[_NEW_TALLY] * count])
                return list(self._workers)
        self.close()
        return []

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()
        if "memory" in vars(self):
            self.memory.close()


class Worker:
    """A process that runs one of its tasks each time it is asked. They take and leave all their data in shared memory.

    If other programs keep the cores busy, waiting for it can cost more than it saves. It is then left to rest a while.
    """

    def __init__(self, memory: SharedMemory, module: str = __name__) -> None:
        self._memory = memory
        self._starting = True
        self._rest = _FIRST_REST
        self._credit = 0.0
        self._rests_until = 0.0
        self._began = (time.perf_counter(), time.thread_time())
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {module}, {__name__}; {__name__}.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # if the task fails there, the caller does it again and meets the error itself
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pass_fds=[memory.handle] if isinstance(memory.handle, int) else [],
            start_new_session=True,  # Ctrl-C is for the caller; the worker ends when its input does
        )

    def assign(self, *tasks: Callable[[], None]) -> None:
        memory = self._memory
        self._tally = memory.copy(_NEW_TALLY)
        self._send(pickle.dumps((memory.handle, len(memory.bytes), memory.dumps((self._tally, tasks)))))

    def is_idle(self) -> bool:
        if self._starting and self._tally[_DONE]:
            self._starting = not self._receive()
        return not self._starting and time.perf_counter() >= self._rests_until

    def is_gaining(self) -> bool:
        """Whether it has saved time of late. A short task is no way to find out, since it may have to wake up."""
        return self._credit > 0

    def start(self, task: int = 0) -> None:
        self._began = time.perf_counter(), time.thread_time()
        self._send(bytes([task]))
        self._tally[_ASKED] += 1

    def wait(self) -> bool:
        """Whether the task got done. If not, the worker has died."""
        own_work = time.thread_time() - self._began[1]
        _watch(lambda: self._tally[_DONE] == self._tally[_ASKED])
        done = self._receive()
        now = time.perf_counter()
        alone = float(own_work + self._tally[_SECONDS])
        self._credit += 0.85 * alone - (now - self._began[0])  # a small gain does not repay what goes unmeasured
        if not done or self._credit < 0:
            self._credit = 0
            self._rests_until = now + self._rest if done else math.inf
            self._rest = 4 * self._rest
        elif self._credit > _MOST_CREDIT:
            self._credit = _MOST_CREDIT
            self._rest = _FIRST_REST
        return done

    def wait_for_weights(self) -> None:
        """For a task that changes them, and so cannot be done again."""
        if not self.wait():
            raise MnistnnError("A worker process was killed, so nothing was saved. Try again, or with --threads 1.")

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
    with one_blas_thread(), np.errstate(all="ignore"):
        handle, size, pickled = pickle.load(sys.stdin.buffer)
        (memory := SharedMemory(handle)).open(size)
        tally, tasks = memory.loads(pickled)
        while True:
            os.write(1, b".")
            tally[_DONE] += 1
            _watch(lambda: tally[_ASKED] > tally[_DONE])
            if not (asked := sys.stdin.buffer.read(1)):
                return
            began = time.thread_time()
            tasks[asked[0]]()
            tally[_SECONDS] = time.thread_time() - began


def _watch(happened: Callable[[], bool]) -> None:
    deadline = time.perf_counter() + _WATCH
    while not happened() and time.perf_counter() < deadline:
        pass
