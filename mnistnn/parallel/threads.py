"""Spreading work over the cores.

NumPy lets go of Python's interpreter lock inside large operations, so threads do run side by side.
The BLAS library is held to one thread meanwhile: its threads and ours would fight for the cores,
and its results could depend on their number.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ThreadPool:
    """The calling thread and `size - 1` helpers. A pool of one does everything on the spot."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.helpers = ThreadPoolExecutor(max(size - 1, 1), initializer=lambda: np.seterr(all="ignore"))

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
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
    with one_blas_thread(), pool.helpers:
        yield pool


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _prepare_process().limit(limits=1, user_api="blas"):
        yield


@cache
def _prepare_process() -> Any:
    # glibc hands large freed arrays back to the system, and must fault their pages in again at the
    # next step. Once it has seen one this large freed, it keeps them: twice the speed, or more.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()
