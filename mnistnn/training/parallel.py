"""A training step on several cores: first the shards of the batch side by side, then the shares of the update.

The shards ignore how many cores there are, each has its own random numbers, and their gradients are added in
order. So it changes nothing who computes a shard.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched

import numpy as np

from mnistnn.nn.descent import NetworkOptimizer
from mnistnn.nn.layers import Layer
from mnistnn.nn.losses import Loss
from mnistnn.parallel.pool import Pool
from mnistnn.parallel.shared_memory import room_for, room_for_fields
from mnistnn.training.accumulation import add_up, split
from mnistnn.training.loop import Batch, GradientFn, Step
from mnistnn.training.shared_update import SharedOptimizer


@dataclass(eq=False)
class ShardTask:
    """What a worker gets once, so that each request need only hold a shard and its seed."""

    gradient_fn: GradientFn
    network: Layer
    loss: Loss

    def __call__(self, shard: Batch, seed: int) -> Step:
        return self.gradient_fn(self.network, self.loss, shard, np.random.default_rng(seed))


@dataclass
class InShards:
    task: ShardTask
    shard_size: int
    pool: Pool

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        shards = split(batch, self.shard_size)
        seeds = rng.integers(2**62, size=len(shards)).tolist()
        return add_up(self._steps(shards, seeds))

    def _steps(self, shards: list[Batch], seeds: list[int]) -> Iterator[Step]:
        jobs = zip(shards, seeds, strict=True)
        for ours, *theirs in batched(jobs, 1 + len(self.pool.workers), strict=False):
            results = [self.pool.submit(self.task, *job) for job in theirs]
            yield self.task(*ours)
            for result in results:
                yield result()


@contextmanager
def sharing_work(
    pool: Pool, workers: int, task: ShardTask, make_optimizer: Callable[[], NetworkOptimizer], largest_shard: Batch
) -> Iterator[NetworkOptimizer | SharedOptimizer]:
    """Starts the workers, and meanwhile keeps the network in their memory. Gives the optimizer to train with."""
    layers = list(task.network.descendants())
    memory = None
    if workers:
        optimizer = SharedOptimizer(make_optimizer(), workers, pool)
        memory = pool.start(
            workers, room_for_fields([*layers, *optimizer.owners]), _largest_message(task, largest_shard)
        )
    if memory is None:
        pool.close()
        yield make_optimizer()
        return
    with memory.hosting(layers):
        optimizer = SharedOptimizer(make_optimizer(), workers, pool)  # again: it holds views of the weights
        with memory.hosting(optimizer.owners):
            pool.assign([task, *optimizer.theirs])
            yield optimizer


def _largest_message(task: ShardTask, shard: Batch) -> int:
    """A request holds a shard or some of the gradients, and a result holds what this trial gives."""
    losses, right, gradients = task(shard, seed=0)
    return room_for([shard.inputs, shard.labels, losses, right, *gradients.values()])
