"""Random draws that NumPy lacks, or makes slowly one at a time."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

Rng = np.random.Generator


def pick[Item](items: Sequence[Item], rng: Rng) -> Item:
    return items[int(rng.random() * len(items))]


def pick_by_share[Item](shares: Mapping[Item, float], rng: Rng) -> Item:
    """Each key as often as its share of their sum."""
    ends = list(accumulate(shares.values()))
    return list(shares)[bisect(ends, rng.random() * ends[-1])]


def log_uniform(low: float, high: float, rng: Rng) -> float:
    """As often between 1 and 2 as between 2 and 4."""
    return float(low * (high / low) ** rng.random())
