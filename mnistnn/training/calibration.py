"""Makes confidence mean what it says, with one number: the temperature (Guo et al., 2017).

It must be fitted on images that the network has not trained on, because it is too sure of those.
"""

from collections.abc import Callable

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.data.dataset import Split
from mnistnn.model.model import Model, apply_temperature
from mnistnn.model.recipe import Augment
from mnistnn.nn.layers import Array
from mnistnn.training.plan import Plan

_ENOUGH = 150  # unseen images
_FOLDS = 4
_MANY = 10_000  # training images
_UNFAMILIAR = Augment(rotate=8, scale=0.08, shift=0.5)


def calibrate(plan: Plan, train_fold: Callable[[Split], Model | None], threads: int | None) -> float:
    """`train_fold` repeats the run on other images, or returns None if that is not wanted."""
    model = plan.model
    train = plan.distinct
    if unseen := plan.validation or (plan.unused if plan.unused and len(plan.unused) >= _ENOUGH else None):
        unseen = unseen.subsample(10_000)
        return fit_temperature(model.mean_votes(unseen.images, threads), unseen.positions)
    if _FOLDS <= len(train) < _MANY and (answers := _cross_validate(train, train_fold, threads)):
        return fit_temperature(*answers)
    # A network cannot learn this many images by heart, so slightly moved, they stand in for new ones.
    some = train.subsample(1000)
    rng = np.random.default_rng(0)
    parts = np.array_split(some.images, -(-len(some) // 50))  # that fit in the cache
    moved = np.concatenate([np.rint(augment(part, _UNFAMILIAR, rng)).astype(np.uint8) for part in parts])
    return fit_temperature(model.mean_votes(moved, threads), some.positions)


def _cross_validate(
    train: Split, train_fold: Callable[[Split], Model | None], threads: int | None
) -> tuple[Array, Array] | None:
    """Scores and labels of unseen images: the run is repeated for each quarter of them, or fold, without it."""
    # Dealt out class by class, so that every fold has its share of each. Copies stay together.
    _, firsts, copy_of = np.unique(train.hashes, return_index=True, return_inverse=True)
    fold_of = np.argsort(np.argsort(train.positions[firsts], kind="stable"))[copy_of] % _FOLDS
    scores = []
    labels = []
    for fold in range(min(_FOLDS, -(-_ENOUGH * _FOLDS // len(firsts)))):
        aside = train.take(fold_of == fold)
        rest = train.take(fold_of != fold)
        if not (len(aside) and len(rest) and (repeat := train_fold(rest))):
            return None
        scores.append(repeat.mean_votes(aside.images, threads))
        labels.append(aside.positions)
    return np.concatenate(scores), np.concatenate(labels)


def fit_temperature(scores: Array, labels: Array) -> float:
    """The temperature under which the true labels are likeliest."""
    doubt = 1 / (len(labels) + 2)  # Platt's allowance of one error: n right answers in a row don't prove certainty

    def nll(temperature: float) -> float:
        logs = np.log(apply_temperature(scores, temperature).clip(1e-30))
        return float(-(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean())

    coarse = min(np.geomspace(0.05, 20, 11).tolist(), key=nll)
    return float(round(min((coarse * np.geomspace(0.6, 1.65, 11)).tolist(), key=nll), 4))
