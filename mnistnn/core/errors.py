"""What mnistnn tells its user when something is wrong, or worth knowing."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
lazy from difflib import get_close_matches


class MnistnnError(Exception):
    """A problem that the user can mend. The message names the file or option, the cause and the remedy."""


class MnistnnWarning(UserWarning):
    """The result is right, but the user should know how it came about."""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the first use of a library that is imported lazily, because users need not have it."""
    try:
        yield
    except ImportError:
        raise MnistnnError(
            f'{purpose} needs the `{extra}` extra. In a clone of mnistnn, run: pip install ".[{extra}]"'
        ) from None


def warn(message: str) -> None:
    warnings.warn(message, MnistnnWarning, stacklevel=2)


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?', or nothing if no known word is close."""
    return "".join(f" Did you mean `{match}`?" for match in get_close_matches(word.lower(), list(known), 1))
