"""Spreading work over the cores.

NumPy lets go of Python's interpreter lock inside large operations, so threads do run side by side.
The BLAS library is held to one thread meanwhile: its threads and ours would fight for the cores,
and its results could depend on their number.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

# Where Linux states a container's CPU quota and its period, in version 2 of control groups and in version 1.
CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def core_count() -> int:
    """The cores that this process may use. `joblib.cpu_count` knows that too, but takes 50 ms to import."""
    cores = os.process_cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError):
            quota, period = " ".join((CGROUP / name).read_text() for name in names).split()
            if quota.isdecimal():  # otherwise "max" or "-1"
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


class ThreadPool:
    """The calling thread and `size - 1` helpers. A pool of one does everything on the spot."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.helpers = ThreadPoolExecutor(max(size - 1, 1), initializer=lambda: np.seterr(all="ignore"))

    def map[Item, Result](self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in the items' order. Whoever is free takes the next item."""
        results: list[Any] = [None] * len(items)
        waiting = deque(range(len(items)))  # unlike an iterator, safe to share without the interpreter lock

        def work() -> None:
            while True:
                try:
                    index = waiting.popleft()
                except IndexError:
                    return
                results[index] = task(items[index])

        helping = [self.helpers.submit(work) for _ in range(min(self.size, len(items)) - 1)]
        try:
            work()
        finally:
            waiting.clear()  # after an error or Ctrl-C, leave the helpers nothing more to start
        for helper in helping:
            if not helper.cancel():  # one that has not woken up yet is not worth waiting for
                helper.result()
        return results


@contextmanager
def thread_pool(size: int | None = None) -> Iterator[ThreadPool]:
    """A pool of `size` threads, by default one for each core."""
    pool = ThreadPool(size or core_count())
    with one_blas_thread, pool.helpers:
        yield pool


class _OneBlasThread:
    """The limit holds for the whole process. So the first thread to enter sets it, and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock, _from_any_thread():
            if not self._users:
                self._limit = _prepare_process().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock, _from_any_thread():
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


@contextmanager
def _from_any_thread() -> Iterator[None]:
    """threadpoolctl ignores every thread but the first that set a limit, and ours may be lifted by another."""
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread(force=True)


one_blas_thread = _OneBlasThread()


@cache
def _prepare_process() -> Any:
    # glibc hands large freed arrays back to the system, and must fault their pages in again at the
    # next step. Once it has seen one this large freed, it keeps them: twice the speed, or more.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()
