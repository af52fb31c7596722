"""A batch's gradient is the sum of its shards' gradients, so the shards can be computed separately."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Layer
from mnistnn.nn.losses import Loss
from mnistnn.training.loop import Batch, GradientFn, Step


@dataclass
class Accumulated:
    """One micro-batch after another, so that the values between the layers stay in the cache."""

    gradient_fn: GradientFn
    micro_batch: int

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        return add_up(self.gradient_fn(network, loss, shard, rng) for shard in split(batch, self.micro_batch))


def split(batch: Batch, most: int) -> list[Batch]:
    """Into as few equal shards as hold at most `most` samples each."""
    count = len(batch.labels)
    shards = -(-count // most)
    return [batch.take(slice(count * n // shards, count * (n + 1) // shards)) for n in range(shards)]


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
