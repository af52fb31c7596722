"""Sets up the training loop as a recipe says."""

from collections.abc import Generator
from functools import partial

import numpy as np

from mnistnn.model.recipe import Augment
from mnistnn.nn.schedules import lr_factor
from mnistnn.parallel.processes import Team
from mnistnn.training.accumulation import Accumulated
from mnistnn.training.distortion import Augmented
from mnistnn.training.loop import Batch, GradientFn, Step, compute_gradients, shuffled_batches, train_loop
from mnistnn.training.mining import OnHardest
from mnistnn.training.optimizer import NetworkOptimizer
from mnistnn.training.parallel import InParallel
from mnistnn.training.plan import Plan

_WORTH_TWO_PARTS = 15e6  # of `Size.work`, in one batch
_WORTH_A_PROCESS = 5e9  # likewise, in a whole run
_WORKERS_WEIGHTS = 200e6  # each worker holds a gradient or two, so a huge network gets fewer


def backprop_steps(plan: Plan, rng: np.random.Generator, team: Team) -> Generator[Step]:
    recipe = plan.model.metadata.recipe
    size = plan.model.size
    loss = plan.model.loss
    network, inputs, labels = plan.task

    def batch(chosen: np.ndarray) -> Batch:
        return Batch(inputs.take(chosen, axis=0), labels[chosen], 1 / plan.batch_size)

    def schedule(seen: float) -> float:
        return lr_factor(seen / plan.length, recipe.schedule.type, recipe.schedule.warmup)

    compute: GradientFn = compute_gradients
    if recipe.hardest < 1:
        compute = OnHardest(Accumulated(compute, size.micro_batch), recipe.hardest, size.micro_batch)
    if recipe.augment != Augment():
        compute = Augmented(compute, recipe.augment)

    parts = _count_parts(plan)
    parallel = InParallel(compute, -(-plan.batch_size // parts))
    workers = count_workers(plan, team, most=min(parts - 1, int(_WORKERS_WEIGHTS / size.weights)))
    make_optimizer = partial(NetworkOptimizer.of, network, recipe.optimizer, recipe.lr)
    batches = map(batch, shuffled_batches(len(labels), plan.batch_size, plan.length, rng))
    with parallel.with_workers(team, workers, network, loss, batch(np.arange(1)), make_optimizer) as optimizer:
        compute = parallel if parts > 1 else compute
        yield from train_loop(network, loss, optimizer, batches, schedule, rng.spawn(1)[0], compute)


def count_workers(plan: Plan, team: Team, most: int) -> int:
    return min(team.cores - 1, most) if plan.length * plan.model.size.work >= _WORTH_A_PROCESS else 0


def _count_parts(plan: Plan) -> int:
    """Of each batch. A part is distorted and mined by itself, and leaves one micro-batch to go backwards."""
    size = plan.model.size
    parts = -(-plan.batch_size // round(size.micro_batch / plan.model.metadata.recipe.hardest))
    worth_sharing = plan.batch_size * size.work >= _WORTH_TWO_PARTS
    return min(parts + parts % 2 * worth_sharing, plan.batch_size)  # cores come in even numbers
