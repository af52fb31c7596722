"""One worker process: `Worker` is our end of it, and `serve` is what it runs.

Requests and results travel in two buffers of shared memory. The pipes only ring a bell: one byte says that the
buffer has been written. Unlike `multiprocessing`, a worker never imports the user's script.
"""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np

from mnistnn.parallel.shared_memory import Buffer, SharedMemory
from mnistnn.parallel.threads import one_blas_thread

_BELL = b"."
_READY = b"\0mnistnn worker ready\0"  # comes after anything that Python's start-up may have printed
_SPIN_SECONDS = 0.002  # waking from sleep takes as long as a short task, so a process first waits awake
_NAP_SECONDS = 0.0001
_ONE_THREAD = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


class Worker:
    def __init__(self, memory: SharedMemory, module: str = __name__) -> None:
        """Starts the process, which imports `module` while it waits for its tasks."""
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {module}, {__name__}; {__name__}.serve()"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a task that fails there is repeated here, and then shows its error
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pass_fds=[memory.handle] if isinstance(memory.handle, int) else [],
        )
        assert self.process.stdin and self.process.stdout  # noqa: PT018
        self._to_worker = self.process.stdin.fileno()
        self._from_worker = self.process.stdout.fileno()
        os.set_blocking(self._from_worker, False)
        self._memory = memory
        self._start_up_output = b""
        self._stopped = False

    def assign(self, tasks: Buffer, requests: Buffer, results: Buffer) -> None:
        self._requests = requests
        self._results = results
        places = [tasks.place, requests.place, results.place]
        self._send(pickle.dumps((self._memory.handle, len(self._memory.bytes), places)))

    def is_ready(self) -> bool:
        if self._stopped:
            return False
        if not self._start_up_output.endswith(_READY):
            self._start_up_output += _read(self._from_worker) or b""
        return self._start_up_output.endswith(_READY)

    def begin(self, task: int, arguments: tuple[object, ...]) -> None:
        self._requests.write((task, arguments))
        self._send(_BELL)

    def result(self, patience: float) -> object:
        """Raises ChildProcessError if the worker has died, or has not answered in about `patience` seconds."""
        answer = _read_soon(self._from_worker)
        naps_left = patience / _NAP_SECONDS  # counted, not timed: a computer that was suspended has lost no patience
        while answer is None and naps_left > 0:
            time.sleep(_NAP_SECONDS)
            naps_left -= 1
            answer = _read(self._from_worker)
        if answer != _BELL:
            self.stop()
            raise ChildProcessError
        return self._results.read()

    def stop(self) -> None:
        self._stopped = True
        with self.process:  # waits until it is gone, and so can no longer write to shared memory
            self.process.kill()

    def _send(self, message: bytes) -> None:
        with suppress(OSError):  # it has died, as `result` will find
            os.write(self._to_worker, message)


def serve() -> None:
    """The life of a worker. It ends when the other end of its input closes, however that happens."""
    from_parent = sys.stdin.fileno()
    to_parent = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # from here on, nothing that is printed can pass for the bell

    handle, size, places = pickle.load(sys.stdin.buffer)
    memory = SharedMemory(handle)
    memory.open(size)
    tasks_buffer, requests, results = (Buffer(memory, *place) for place in places)
    tasks = tasks_buffer.read()

    os.set_blocking(from_parent, False)
    with one_blas_thread, np.errstate(all="ignore"):
        os.write(to_parent, _READY)
        while _read_soon(from_parent) or _sleep_until_read(from_parent):
            task, arguments = requests.read()
            results.write(tasks[task](*arguments))
            os.write(to_parent, _BELL)


def _read(pipe: int) -> bytes | None:
    """None if nothing has come yet, and no bytes if the other end has closed."""
    try:
        return os.read(pipe, 4096)
    except BlockingIOError:
        return None


def _read_soon(pipe: int) -> bytes | None:
    deadline = time.perf_counter() + _SPIN_SECONDS
    while (message := _read(pipe)) is None and time.perf_counter() < deadline:
        pass
    return message


def _sleep_until_read(pipe: int) -> bytes:
    os.set_blocking(pipe, True)
    message = os.read(pipe, 1)
    os.set_blocking(pipe, False)
    return message
