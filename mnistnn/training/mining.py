"""Hard-example mining: going backwards costs twice what going forwards does, and easy samples teach little."""

import math
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Layer, batch_last
from mnistnn.nn.losses import Loss
from mnistnn.training.accumulation import split
from mnistnn.training.loop import Batch, GradientFn, Step

# A diet of mistakes alone would make the network unlearn what it has right. So while there are
# many, early on or with hard data, more samples are taken.
_SAMPLES_PER_MISTAKE = 4


@dataclass
class OnHardest:
    """Tries every sample, and computes the gradients only of the `share` with the highest loss."""

    gradient_fn: GradientFn
    share: float
    at_once: int  # samples that are tried together

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        outputs = np.hstack([network(batch_last(part.inputs)) for part in split(batch, self.at_once)])
        losses, _ = loss.loss_and_grad(outputs, batch.labels)
        right = loss.is_right(outputs, batch.labels)
        count = max(math.ceil(self.share * len(losses)), _SAMPLES_PER_MISTAKE * int(np.count_nonzero(~right)))
        hardest = batch.take(np.argsort(-losses, kind="stable")[:count])
        return Step(losses, right, self.gradient_fn(network, loss, hardest, rng).gradients)
