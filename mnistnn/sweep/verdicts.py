"""A sweep's scores for each setting, and which of their differences are more than luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array
from mnistnn.scoring.metrics import SIGNIFICANCE, seeds_test


@dataclass(frozen=True)
class Row:
    setting: dict[str, Any]
    recipe: Recipe
    right: list[Array | None]  # for each seed, which validation images were right
    seconds: float  # for one run

    @property
    def name(self) -> str:
        return " ".join(f"{key}={spell(value)}" for key, value in self.setting.items())

    @property
    def scores(self) -> list[float | None]:
        return [None if right is None else float(right.mean()) for right in self.right]

    @property
    def finished(self) -> list[float]:
        return [score for score in self.scores if score is not None]

    @property
    def mean(self) -> float | None:
        """None if any seed diverged: the lucky ones alone would flatter the setting."""
        return float(np.mean(self.finished)) if len(self.finished) == len(self.right) else None

    @property
    def std(self) -> float | None:
        """The standard deviation over seeds."""
        return float(np.std(self.finished, ddof=1)) if self.mean is not None and len(self.right) > 1 else None


def winner(rows: Sequence[Row]) -> Row | None:
    return max((row for row in rows if row.mean is not None), key=lambda row: row.mean or 0, default=None)


def verdicts(rows: Sequence[Row]) -> list[str]:
    """For each row: best, worse, noise (not told apart from the best), unknown (one seed), or diverged."""
    best = winner(rows)
    # The best is chosen afterwards, so any pair could have been the one compared. All share the risk (Bonferroni).
    pairs = math.comb(sum(row.mean is not None for row in rows), 2)

    def judge(row: Row) -> str:
        if best is None or row.mean is None:
            return "diverged"
        if row is best:
            return "best"
        if len(row.right) == 1:
            return "unknown"
        return "worse" if seeds_test(np.array(best.right), np.array(row.right)) < SIGNIFICANCE / pairs else "noise"

    return [judge(row) for row in rows]


def spell(value: Any) -> str:
    """A setting's value as it is typed."""
    if isinstance(value, list):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
