"""Random draws that NumPy lacks, or makes slowly one at a time."""

from collections.abc import Sequence

import numpy as np

Rng = np.random.Generator


def pick[Item](items: Sequence[Item], rng: Rng) -> Item:
    return items[int(rng.random() * len(items))]


def log_uniform(low: float, high: float, rng: Rng) -> float:
    """As often between 1 and 2 as between 2 and 4."""
    return float(low * (high / low) ** rng.random())
