"""How good a score is, and whether two scores really differ."""

import math
from typing import NamedTuple

import numpy as np

from mnistnn.nn.layers import Array

SIGNIFICANCE = 0.05


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """The 95% interval of an accuracy. Unlike ±2σ, it stays sound near 100% and for few images."""
    z = 1.959964
    centre = (correct + z * z / 2) / (total + z * z)
    half = z * math.sqrt(correct * (total - correct) / total + z * z / 4) / (total + z * z)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def confusion_matrix(labels: Array, answers: Array, classes: int) -> Array:
    """Counts, with a row for each true class and a column for each answer."""
    return np.bincount(labels.astype(np.intp) * classes + answers, minlength=classes**2).reshape(classes, -1)


class PairedTest(NamedTuple):
    only_first: int  # images that only the first model gets right
    only_second: int
    p: float


def paired_test(first_right: Array, second_right: Array) -> PairedTest:
    """McNemar's exact test. Between equal models, a coin would decide who wins each disagreement."""
    only_first, only_second = (
        int((first_right & ~second_right).sum()),
        int((second_right & ~first_right).sum()),
    )
    tosses = only_first + only_second
    heads = np.arange(1, min(only_first, only_second) + 1)
    log_ways = np.concatenate([[0], np.cumsum(np.log((tosses - heads + 1) / heads))])
    return PairedTest(only_first, only_second, min(1.0, 2 * float(np.exp(log_ways - tosses * math.log(2)).sum())))


def seeds_test(first_right: Array, second_right: Array) -> float:
    """The p-value for two settings being equal, given (seeds, images) of right and wrong for each.

    It is Welch's t-test over the seeds, with one more source of luck: which images were held out.
    """
    from scipy.special import stdtr

    by_seed = [right.mean(axis=1).var(ddof=1) / len(right) for right in (first_right, second_right)]
    differences = first_right.mean(axis=0) - second_right.mean(axis=0)
    by_image = differences.var() / len(differences)
    variance = sum(by_seed) + by_image
    if variance == 0:
        return float(not differences.any())
    parts = by_seed[0] ** 2 / (len(first_right) - 1) + by_seed[1] ** 2 / (len(second_right) - 1)
    freedom = variance**2 / (parts + by_image**2 / len(differences))
    return float(2 * stdtr(freedom, -abs(differences.mean()) / math.sqrt(variance)))
