"""How good a score is, and whether two scores really differ."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtr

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
    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    tosses = only_first + only_second
    heads = np.arange(1, min(only_first, only_second) + 1)
    log_ways = np.concatenate([[0], np.cumsum(np.log((tosses - heads + 1) / heads))])
    return PairedTest(only_first, only_second, min(1.0, 2 * float(np.exp(log_ways - tosses * math.log(2)).sum())))


def seeds_test(first_right: Array, second_right: Array) -> float:
    """The p-value for two settings being equal, given (seeds, images) of right and wrong for each.

    The gap must pass Student's t-test over the seeds, and pass it again with one more source of luck: which
    images were held out. That second test alone is too bold, as its many images hide how little few seeds tell.
    """
    seeds, images = first_right.shape
    differences = first_right.mean(axis=0) - second_right.mean(axis=0)
    by_seed = (first_right.mean(axis=1).var(ddof=1) + second_right.mean(axis=1).var(ddof=1)) / seeds
    by_image = differences.var() / images
    freedom = 2 * (seeds - 1)

    def p_value(variance: float, freedom: float) -> float:
        gap = abs(differences.mean())
        return float(2 * stdtr(freedom, -gap / math.sqrt(variance)) if variance else gap == 0)

    if not by_image:
        return p_value(by_seed, freedom)
    joint_freedom = (by_seed + by_image) ** 2 / (by_seed**2 / freedom + by_image**2 / images)  # Satterthwaite
    return max(p_value(by_seed, freedom), p_value(by_seed + by_image, joint_freedom))
