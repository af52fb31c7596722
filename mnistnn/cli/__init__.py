"""The command line: one thin module for each command, and the only code that prints.

A command imports lazily, so that `--help` and the other commands don't pay for it.
"""

import gc
import io
import os
import signal
import sys
from contextlib import suppress

from mnistnn.cli.stopping import stopping_signals
lazy from mnistnn.cli.group import run


def main() -> None:
    """Sets up the process, and runs the command. Nothing slow is imported until Ctrl-C is taken care of."""
    interrupts: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    try:
        for number in stopping_signals():
            signal.signal(number, interrupt)
        _prepare_process()
        status = run()
    except BaseException:
        if not interrupts:  # the exception's type cannot tell: an interrupted import may raise any
            raise
        with suppress(OSError):  # the terminal may be gone
            sys.stderr.write("Interrupted.\n")
        status = 130
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # only the interpreter's own tidying up is left
    gc.freeze()  # spares the exit a sweep over every imported module
    sys.exit(status)


def _prepare_process() -> None:
    # mnistnn runs its own threads, so BLAS need not start any. Apple's Accelerate can be told only this way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    gc.set_threshold(50_000)  # by default the collector runs again and again during the imports
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by `>&-`
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Japanese file name on a Western console
