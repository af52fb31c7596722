"""Sets up the training loop as a recipe says."""

import math
from collections.abc import Generator
from functools import partial
from itertools import islice

import numpy as np

from mnistnn.model.recipe import Augment
from mnistnn.nn.descent import shuffled_batches
from mnistnn.nn.schedules import lr_factor
from mnistnn.parallel.pool import Pool
from mnistnn.training.accumulation import Accumulated
from mnistnn.training.distortion import Augmented
from mnistnn.training.loop import Batch, GradientFn, Step, compute_gradients, train_loop
from mnistnn.training.mining import OnHardest
from mnistnn.training.optimizer import recipe_optimizer
from mnistnn.training.parallel import InShards, ShardTask, sharing_work
from mnistnn.training.plan import Plan
from mnistnn.training.state import RuleState
from mnistnn.training.subnormals import flush_subnormals

_WORTH_TWO_SHARDS = 15e6  # of `Size.work`, in one batch
_WORTH_A_PROCESS = 5e9  # likewise, in a whole run
_WORKERS_WEIGHTS = 200e6  # each worker holds a gradient or two, so a huge network gets fewer


def backprop_steps(plan: Plan, rng: np.random.Generator, pool: Pool, state: RuleState) -> Generator[Step]:
    recipe = plan.model.metadata.recipe
    size = plan.model.size
    loss = plan.model.loss
    network, inputs, labels = plan.task

    def batch(chosen: np.ndarray) -> Batch:
        return Batch(inputs.take(chosen, axis=0), labels[chosen], 1 / plan.batch_size)

    def schedule(seen: float) -> float:
        return lr_factor(seen / plan.length, recipe.schedule.type, recipe.schedule.warmup)

    gradient_fn: GradientFn = compute_gradients
    if recipe.hardest < 1:
        gradient_fn = OnHardest(Accumulated(gradient_fn, size.micro_batch), recipe.hardest, size.micro_batch)
    if recipe.augment != Augment():
        gradient_fn = Augmented(gradient_fn, recipe.augment)

    shards = _count_shards(plan)
    shard_size = math.ceil(plan.batch_size / shards)
    task = ShardTask(gradient_fn, network, loss)
    if shards > 1:
        gradient_fn = InShards(task, shard_size, pool)

    workers = count_workers(plan, pool, most=min(shards - 1, int(_WORKERS_WEIGHTS / size.weights)))
    make_optimizer = partial(recipe_optimizer, network, recipe.optimizer, recipe.lr, plan.model.own.optimizer)
    largest_shard = batch(np.zeros(shard_size, int))
    batches = shuffled_batches(len(labels), plan.batch_size, plan.length, rng)
    seen = sum(map(len, islice(batches, state.steps)))  # a resumed run passes over those that it has had
    noise = rng.spawn(1)[0]
    with sharing_work(pool, workers, task, make_optimizer, largest_shard) as optimizer:
        state.attach(optimizer.parts, noise)
        for step in train_loop(network, loss, optimizer, map(batch, batches), schedule, noise, gradient_fn, seen):
            flush_subnormals(optimizer.parts, state.steps)
            yield step


def count_workers(plan: Plan, pool: Pool, most: int) -> int:
    """None for a user's own classes: a worker would have to import their script, and so run it again."""
    if plan.model.own:
        return 0
    return min(pool.cores - 1, most) if plan.length * plan.model.size.work >= _WORTH_A_PROCESS else 0


def _count_shards(plan: Plan) -> int:
    """Of each batch. A shard is distorted and mined by itself, and leaves one micro-batch to go backwards."""
    size = plan.model.size
    most_samples = round(size.micro_batch / plan.model.metadata.recipe.hardest)
    shards = math.ceil(plan.batch_size / most_samples)
    if shards % 2 and plan.batch_size * size.work >= _WORTH_TWO_SHARDS:
        shards += 1  # cores come in even numbers
    return min(shards, plan.batch_size)
