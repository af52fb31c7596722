"""Makes confidence mean what it says, with one number: the temperature (Guo et al., 2017)."""

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.model.model import apply_temperature
from mnistnn.model.recipe import Augment
from mnistnn.training.plan import Plan

# A network is too sure of images that it has trained on. Slightly moved, they stand in for new ones.
_UNFAMILIAR = Augment(rotate=8, scale=0.08, shift=0.5)


def fit_temperature(plan: Plan, threads: int | None) -> float:
    """The temperature under which the true labels are likeliest, on the validation images if any."""
    split = plan.validation.subsample(10_000) if plan.validation else plan.train.subsample(1000)
    images = split.images
    if not plan.validation:
        images = np.rint(augment(images, _UNFAMILIAR, np.random.default_rng(0))).astype(np.uint8)
    scores = plan.model.scores(images, threads)
    # Platt's allowance of one error: n right answers in a row don't prove certainty.
    doubt = 1 / (len(split) + 2)

    def nll(temperature: float) -> float:
        logs = np.log(apply_temperature(scores, temperature).clip(1e-30))
        return float(-(1 - doubt) * logs[np.arange(len(split)), split.labels].mean() - doubt * logs.mean())

    coarse = min(np.geomspace(0.05, 20, 11).tolist(), key=nll)
    return float(round(min((coarse * np.geomspace(0.6, 1.65, 11)).tolist(), key=nll), 4))
