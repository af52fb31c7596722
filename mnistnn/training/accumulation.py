"""A batch's gradient is the sum of its parts' gradients, so the parts can be computed apart."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Layer
from mnistnn.nn.losses import Loss
from mnistnn.training.loop import Batch, GradientFn, Step


@dataclass
class Accumulated:
    """One micro-batch after another, so that the values between the layers stay in the cache."""

    compute_gradients: GradientFn
    micro_batch: int

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        return add_up(self.compute_gradients(network, loss, part, rng) for part in split(batch, self.micro_batch))


def split(batch: Batch, most: int) -> list[Batch]:
    """Into as few equal parts as hold at most `most` samples each."""
    count = len(batch.labels)
    parts = -(-count // most)
    return [batch.take(slice(count * n // parts, count * (n + 1) // parts)) for n in range(parts)]


def add_up(steps: Iterable[Step]) -> Step:
    """In order, into the first step's gradients."""
    rest = iter(steps)
    losses, right, gradients = next(rest)
    for step in rest:
        losses = np.concatenate([losses, step.losses])
        right = np.concatenate([right, step.right])
        for name, gradient in step.gradients.items():
            gradients[name] += gradient
    return Step(losses, right, gradients)
