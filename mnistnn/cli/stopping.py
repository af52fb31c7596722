"""The signals that ask a command to stop: Ctrl-C, a closed terminal, a shutdown, a batch system's time limit."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGXCPU", "SIGUSR1", "SIGUSR2"


def stopping_signals() -> list[int]:
    """Those that this system has. One that is being ignored, as SIGHUP is under `nohup`, stays so."""
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    return [signal.SIGINT, *(number for number in numbers if signal.getsignal(number) != signal.SIG_IGN)]


@contextmanager
def catching_signals() -> Iterator[list[int]]:
    """Notes them instead of raising, so that no update is left half done."""
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda received, _: caught.append(received)) for number in stopping_signals()
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
