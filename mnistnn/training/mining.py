"""Hard-example mining: going backwards costs twice what going forwards does, and easy samples teach little."""

import math

import numpy as np

from mnistnn.nn.layers import Layer, batch_last
from mnistnn.nn.losses import Loss
from mnistnn.training.loop import Batch, GradientFn, Step
from mnistnn.training.parallel import split

# A diet of mistakes alone would make the network unlearn what it has right. So while there are
# many, early on or with hard data, more samples are taken.
_SAMPLES_PER_MISTAKE = 4


def on_hardest(compute_gradients: GradientFn, share: float, at_once: int) -> GradientFn:
    """Tries every sample, `at_once` at a time, and computes the gradients of the `share` with the highest loss."""

    def wrapped(network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        outputs = np.hstack([network(batch_last(part.inputs)) for part in split(batch, at_once)])
        losses, _ = loss.loss_and_grad(outputs, batch.labels)
        right = loss.is_right(outputs, batch.labels)
        count = max(math.ceil(share * len(losses)), _SAMPLES_PER_MISTAKE * int(np.count_nonzero(~right)))
        hardest = batch.take(np.argsort(-losses, kind="stable")[:count])
        return Step(losses, right, compute_gradients(network, loss, hardest, rng).gradients)

    return wrapped
