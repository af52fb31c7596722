"""Runs independent jobs in other processes, on this machine or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import joblib
lazy import distributed

from mnistnn.core.errors import MnistnnError, needing_extra
from mnistnn.parallel.threads import core_count, one_blas_thread

_AHEAD = 16  # results that may wait to be used
_job: Callable[[Any], Any]  # in a worker of `prefetched`


def run_locally[Result](
    job: Callable[[Any, Any], Result], shared: object, items: Sequence[object], processes: int, remedy: str
) -> Generator[Result]:
    """Yields `job(shared, item)` for each item, as they finish."""
    config = {"inner_max_num_threads": 1, "initializer": _serve_parent, "initargs": (_pipe_from_parent()[0],)}
    # Ctrl-C reaches every process of the terminal, and only this one should answer it. Workers inherit that.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        # With `max_nbytes`, arrays would travel through temporary files, for which there may be no room.
        with joblib.parallel_config("loky", n_jobs=processes, max_nbytes=None, **config):
            parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
            results = parallel(joblib.delayed(job)(shared, item) for item in items)
    finally:
        signal.signal(signal.SIGINT, handler)
    warnings.filterwarnings("ignore", ".*adjusting the input task iterator")  # joblib's remark on stopping early
    try:
        yield from results
    except BrokenExecutor:
        raise MnistnnError(f"A worker process was killed, perhaps for lack of memory. {remedy}") from None


def prefetched[Item, Result](job: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """Yields `job(item)` in order, while half of the cores work on the next few. `job` is sent only once."""
    start = _pipe_from_parent()[0], job
    with ProcessPoolExecutor(max(core_count() // 2, 1), initializer=_take_job, initargs=start) as executor:
        yield from executor.map(_do_job, items, buffersize=_AHEAD)


def _take_job(pipe: Any, job: Callable[[Any], Any]) -> None:
    global _job
    _job = job
    _serve_parent(pipe)


def _do_job(item: object) -> Any:
    with one_blas_thread:
        return _job(item)


def run_on_dask[Result](
    job: Callable[[Any, Any], Result], shared: object, items: Sequence[object], address: str
) -> Generator[Result]:
    """Likewise, on the workers of the scheduler at `address`."""
    with needing_extra("dask", "--dask"):
        dask: Any = distributed  # which has few annotations
    logging.disable(logging.ERROR)  # Dask would log a traceback for each lost connection
    try:
        with dask.Client(address, timeout=10) as client:
            client.wait_for_workers(1, timeout=30)
            (sent,) = client.scatter([shared], broadcast=True, hash=False)
            for future in dask.as_completed([client.submit(job, sent, item, pure=False) for item in items]):
                yield future.result()
    except CancelledError, dask.KilledWorker:
        raise MnistnnError(
            f"--dask {address}: a worker or the scheduler was lost. Finished runs are kept: repeat the command."
        ) from None
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise MnistnnError(f"--dask {address}: {cause}. Check that the scheduler and its workers run.") from None


@cache
def _pipe_from_parent() -> tuple[Any, Any]:
    """Nothing is ever sent. The system closes the sending end when this process ends, however it does."""
    return multiprocessing.Pipe(duplex=False)


def _serve_parent(pipe: Any) -> None:
    """Starts a worker, which leaves Ctrl-C to its parent and does not outlive it."""

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, it is not inherited
    threading.Thread(target=exit_with_parent, daemon=True).start()
