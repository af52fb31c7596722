"""Spreading work over the cores.

NumPy lets go of Python's interpreter lock inside large operations, so threads do run side by side.
The BLAS library is held to one thread meanwhile: its threads and ours would fight for the cores,
and its results could depend on their number.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, ParamSpec, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team(Executor):
    """The calling thread and `size - 1` helpers. A team of one does everything on the spot."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.helpers = ThreadPoolExecutor(max(size - 1, 1), initializer=lambda: np.seterr(all="ignore"))

    def submit(
        self, task: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        if self.size > 1:
            return self.helpers.submit(task, *args, **kwargs)
        done: Future[Result] = Future()
        done.set_result(task(*args, **kwargs))
        return done

    def share(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in the items' order. Whoever is free takes the next item."""
        results: list[Any] = [None] * len(items)
        waiting = iter(range(len(items)))

        def work() -> None:
            for index in waiting:
                results[index] = task(items[index])

        helping = [self.helpers.submit(work) for _ in range(min(self.size, len(items)) - 1)]
        try:
            work()
        finally:
            list(waiting)  # after an error or Ctrl-C, leave the helpers nothing more to start
        for helper in helping:
            if not helper.cancel():  # one that has not woken up yet is not worth waiting for
                helper.result()
        return results


@contextmanager
def team(size: int | None = None) -> Iterator[Team]:
    """A team of `size` threads, by default one for each core."""
    members = Team(size or core_count())
    with _prepare_process().limit(limits=1, user_api="blas"), members.helpers:
        yield members


@cache
def _prepare_process() -> Any:
    # glibc hands large freed arrays back to the system, and must fault their pages in again at the
    # next step. Once it has seen one this large freed, it keeps them: twice the speed, or more.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()
