"""The training loop: forward, loss, backward, update.

Everything that makes training faster or better wraps `compute_gradients` from a file of its own.
`backprop` puts them together as a recipe says.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mnistnn.nn.layers import Array, Gradients, Layer, Rng, batch_last
from mnistnn.nn.losses import Loss


class Batch(NamedTuple):
    inputs: Array  # a row for each sample
    labels: Array
    weight: float  # of each sample in the gradient: 1 / batch size, so a short last batch counts for less

    def take(self, chosen: Array | slice) -> Batch:
        return Batch(self.inputs[chosen], self.labels[chosen], self.weight)


class Step(NamedTuple):
    losses: Array  # of each sample
    right: Array  # whether each sample was answered rightly
    gradients: Gradients


class SupportsStep(Protocol):
    def step(self, gradients: Gradients, lr_factor: float) -> None: ...


GradientFn = Callable[[Layer, Loss, Batch, np.random.Generator], Step]


def compute_gradients(network: Layer, loss: Loss, batch: Batch, rng: Rng) -> Step:
    outputs, backward = network.forward(batch_last(batch.inputs), rng)
    losses, d_outputs = loss.loss_and_grad(outputs, batch.labels)
    _, gradients = backward(d_outputs * batch.weight, need_dx=False)
    return Step(losses, loss.is_right(outputs, batch.labels), gradients)


def train_loop(
    network: Layer,
    loss: Loss,
    optimizer: SupportsStep,
    batches: Iterable[Batch],
    schedule: Callable[[float], float],  # from the samples seen to the share of the learning rate to use
    rng: np.random.Generator,
    gradient_fn: GradientFn = compute_gradients,
    seen: int = 0,
) -> Iterator[Step]:
    """Yields after every update, so the caller can keep a record, or stop."""
    for batch in batches:  # gradient_fn is compute_gradients, or wraps it
        step = gradient_fn(network, loss, batch, rng)
        optimizer.step(step.gradients, lr_factor=schedule(seen + len(batch.labels) / 2))
        seen += len(batch.labels)
        yield step
