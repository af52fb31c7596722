"""Names and numbers as they are shown to people."""

from collections import Counter
from collections.abc import Sequence


def format_confidence(probability: float, decimals: int = 0) -> str:
    """As a percentage. Rounding never makes it look certain, or impossible."""
    step = 10.0 ** -(decimals + 2)
    if probability >= 1 - step / 2:
        return f">{1 - step:.{decimals}%}"
    return f"<{step:.{decimals}%}" if probability <= step / 2 else f"{probability:.{decimals}%}"


def class_list(classes: Sequence[str]) -> str:
    rest = f" and {len(classes) - 12:,} more" * (len(classes) > 12)
    return ", ".join(short_names(classes, 20)[:12]) + rest


def short_names(names: Sequence[str], most: int) -> list[str]:
    """Long names cut at the place that keeps most of them apart. Any that still clash are numbered."""
    whole = [" ".join(name.split()) for name in names]
    choices = (
        [name if len(name) <= most else f"{name[:head]}…{name[len(name) + head + 1 - most :]}" for name in whole]
        for head in (most - 1, most // 2, 0)
    )
    cut = max(choices, key=lambda choice: len(set(choice)))
    counts = Counter(cut)
    return [f"{name}[{place}]" if counts[name] > 1 else name for place, name in enumerate(cut)]


def end_of(path: str, most: int) -> str:
    """A long path is best known by its end."""
    return path if len(path) <= most else f"…{path[1 - most :]}"
