"""Counts and paths as they are said to people."""

from collections.abc import Sequence
from pathlib import PureWindowsPath


def counted(count: float, noun: str) -> str:
    """Such as "1 epoch", "2.5 epochs" or "60,000 images"."""
    number = f"{count:,.2f}".rstrip("0").rstrip(".")
    return f"{number} {noun}{'s' * (number != '1')}"


def either(words: Sequence[str]) -> str:
    """Such as "a, b or c"."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def file_name(path: object) -> str:
    """Without its folders, whichever system wrote them."""
    return PureWindowsPath(str(path)).name
