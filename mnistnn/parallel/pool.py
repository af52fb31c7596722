"""Worker processes that take tasks off our hands.

A training step is hundreds of NumPy calls of a few microseconds each. Threads would spend that time handing
Python's interpreter lock back and forth, but a process has a lock of its own.

A worker is only a shortcut. If none is ready, or one dies or hangs, we do the task ourselves. So every task must be
repeatable: run again after it was cut off, it gives the same result. Then nothing depends on the number of cores.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

from mnistnn.parallel.shared_memory import Buffer, SharedMemory
from mnistnn.parallel.threads import core_count
from mnistnn.parallel.worker import Worker

type Task = Callable[..., Any]

_FIRST_PAUSE = 0.02  # seconds
_BACK_OFF_FACTOR = 4
_HEAD_START = 0.004  # seconds that a worker may lose at first, and after a pause: it has to wake up
_MOST_SAVED = 0.02  # seconds: so much of what a worker has saved, it may lose again before we back off
_LEAST_PATIENCE = 1.0  # seconds
_PATIENCE_FACTOR = 20  # a worker that takes this many times as long as our own share of the work has hung


class BackOff:
    """When other programs keep the cores busy, waiting for a worker costs more than it saves."""

    def __init__(self) -> None:
        self.saved = _HEAD_START
        self.pause = _FIRST_PAUSE
        self.paused_until = 0.0

    def record(self, worked: float, waited: float, now: float) -> None:
        """The worker's share is about as large as ours, so it saves the time that we worked, less our wait."""
        self.saved = min(self.saved + worked - waited, _MOST_SAVED)
        if self.saved < 0:
            self.saved = _HEAD_START
            self.paused_until = now + self.pause
            self.pause *= _BACK_OFF_FACTOR
        elif self.saved == _MOST_SAVED:
            self.pause = _FIRST_PAUSE


class Pool:
    """Use it in this order: `start`, put arrays in `memory`, `assign`, and then `submit` any number of times."""

    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or core_count()
        self.workers: list[Worker] = []
        self.memory: SharedMemory | None = None
        self._tasks: Sequence[Task] = ()
        self._busy: set[Worker] = set()
        self._back_off = BackOff()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def warm_up(self, module: str) -> None:
        """Starts the first worker early, so that it has imported `module` by the time that it is needed."""
        with suppress(OSError):
            if self.cores > 1:
                self.memory = SharedMemory()
                self.workers.append(Worker(self.memory, module))

    def start(self, count: int, shared_bytes: int, message_bytes: int) -> SharedMemory | None:
        """Starts `count` workers, and returns their memory, with `shared_bytes` free in it.

        `message_bytes` is the most that the arrays in a task's arguments, or in its result, will take up.
        With no room, or no leave to start a process, there are no workers and no memory.
        """
        self._buffer_size = Buffer.size_for(message_bytes)
        with suppress(OSError):
            if count:
                self.memory = self.memory or SharedMemory()
                while len(self.workers) < count:
                    self.workers.append(Worker(self.memory))
                self.memory.create(shared_bytes + Buffer.size_for(0) + 2 * count * self._buffer_size)
                return self.memory
        self.close()
        return None

    def assign(self, tasks: Sequence[Task]) -> None:
        """Sends the workers their tasks. Every array that those hold must lie in `memory`."""
        self._tasks = tasks
        tasks_buffer = self._new_buffer(Buffer.size_for(0))
        tasks_buffer.write(tasks)
        for worker in self.workers:
            worker.assign(tasks_buffer, self._new_buffer(self._buffer_size), self._new_buffer(self._buffer_size))

    def submit[Result](self, task: Callable[..., Result], *arguments: object) -> Callable[[], Result]:
        """Begins the task on a worker, if one is free. Do other work, then call what this returns for the result."""
        began = time.perf_counter()
        free = (worker for worker in self.workers if worker not in self._busy and worker.is_ready())
        worker = next(free, None) if began >= self._back_off.paused_until else None
        if worker is None:
            return partial(task, *arguments)
        worker.begin(self._tasks.index(task), arguments)
        self._busy.add(worker)
        used_before = time.thread_time()

        def result() -> Any:
            self._busy.remove(worker)
            # By the processor's time, not the clock's: a worker that runs on our own core saves us nothing.
            worked = time.thread_time() - used_before
            try:
                answer = worker.result(patience=max(_LEAST_PATIENCE, _PATIENCE_FACTOR * worked))
            except ChildProcessError:
                return task(*arguments)
            now = time.perf_counter()
            self._back_off.record(worked, waited=now - began - worked, now=now)
            return answer

        return result

    def close(self) -> None:
        while self.workers:
            self.workers.pop().stop()
        if self.memory:
            self.memory.close()

    def _new_buffer(self, size: int) -> Buffer:
        assert self.memory
        return Buffer(self.memory, self.memory.allocate(size), size)
