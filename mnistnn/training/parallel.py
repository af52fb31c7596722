"""A batch's gradient is the sum of its parts' gradients, so the parts can be computed apart.

The cuts ignore how many threads there are, each part has its own random numbers, and the
gradients are added in order. So neither the threads' number nor their timing changes the result.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mnistnn.core.threads import ThreadPool
from mnistnn.nn.layers import Gradients, Layer
from mnistnn.nn.losses import Loss
from mnistnn.training.loop import Batch, GradientFn, Step

_GRADIENTS_AT_ONCE = 30_000_000  # numbers that may wait to be added


def accumulated(compute_gradients: GradientFn, micro_batch: int) -> GradientFn:
    """One micro-batch after another, so that the values between the layers stay in the cache."""

    def wrapped(network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        first, *rest = split(batch, micro_batch)
        total = compute_gradients(network, loss, first, rng)
        for part in rest:
            total = _add([total, compute_gradients(network, loss, part, rng)])
        return total

    return wrapped


def in_parallel(compute_gradients: GradientFn, part_size: int, weights: int, pool: ThreadPool) -> GradientFn:
    """Parts of at most `part_size` samples, side by side on the pool's threads."""
    at_once = max(2, _GRADIENTS_AT_ONCE // weights)

    def wrapped(network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        parts = split(batch, part_size)
        jobs: list[Callable[[], Step]] = [
            partial(compute_gradients, network, loss, part, part_rng)
            for part, part_rng in zip(parts, rng.spawn(len(parts)), strict=True)
        ]
        steps: list[Step] = []
        for start in range(0, len(jobs), at_once):
            steps = [_add(steps + pool.map(lambda job: job(), jobs[start : start + at_once]))]
        return steps[0]

    return wrapped


def split(batch: Batch, most: int) -> list[Batch]:
    """Into as few equal parts as hold at most `most` samples each."""
    count = len(batch.labels)
    parts = -(-count // most)
    return [batch.take(slice(count * n // parts, count * (n + 1) // parts)) for n in range(parts)]


def _add(steps: Sequence[Step]) -> Step:
    gradients: Gradients = steps[0].gradients
    for step in steps[1:]:
        for name, gradient in step.gradients.items():
            gradients[name] += gradient
    losses, right = np.concatenate([step.losses for step in steps]), np.concatenate([step.right for step in steps])
    return Step(losses, right, gradients)
