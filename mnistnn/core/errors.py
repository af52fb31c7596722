"""What mnistnn tells its user when something is wrong, or worth knowing."""

import warnings
from collections.abc import Iterable


class MnistnnError(Exception):
    """A problem that the user can mend. The message names the file or option, the cause and the remedy."""


class MnistnnWarning(UserWarning):
    """The result is right, but the user should know how it came about."""


def warn(message: str) -> None:
    warnings.warn(message, MnistnnWarning, stacklevel=2)


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?', or nothing if no known word is close."""
    from difflib import get_close_matches

    return "".join(f" Did you mean `{match}`?" for match in get_close_matches(word.lower(), list(known), 1))
