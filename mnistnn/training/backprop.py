"""Sets up the training loop as a recipe says."""

from collections.abc import Iterator

import numpy as np

from mnistnn.core.threads import ThreadPool
from mnistnn.data.augmentation import augment
from mnistnn.model.builder import Size
from mnistnn.model.recipe import Augment, Recipe
from mnistnn.nn.layers import Layer
from mnistnn.nn.losses import Loss
from mnistnn.nn.schedules import lr_factor
from mnistnn.training.loop import Batch, GradientFn, Step, compute_gradients, shuffled_batches, train_loop
from mnistnn.training.mining import on_hardest
from mnistnn.training.optimizer import NetworkOptimizer
from mnistnn.training.parallel import accumulated, in_parallel
from mnistnn.training.plan import Plan

_WORTH_TWO_THREADS = 15_000_000  # multiplications in one batch's forward pass


def backprop_steps(plan: Plan, rng: np.random.Generator, pool: ThreadPool) -> Iterator[Step]:
    model, recipe = plan.model, plan.model.metadata.recipe
    network, inputs, labels = plan.task
    batches = (
        Batch(inputs[chosen], labels[chosen], 1 / plan.batch_size)
        for chosen in shuffled_batches(len(labels), plan.batch_size, plan.length, rng)
    )
    return train_loop(
        network,
        model.loss,
        NetworkOptimizer(network, recipe.optimizer, recipe.lr, pool),
        batches,
        lambda seen: lr_factor(seen / plan.length, recipe.schedule.type, recipe.schedule.warmup),
        rng.spawn(1)[0],
        gradient_fn(recipe, model.size, plan.batch_size, pool),
    )


def gradient_fn(recipe: Recipe, size: Size, batch_size: int, pool: ThreadPool) -> GradientFn:
    """`compute_gradients` in its wrappers. Each part of a batch is distorted and mined on its own thread."""
    compute: GradientFn = compute_gradients
    if recipe.hardest < 1:
        # With no `backward` to keep values for, twice as many samples fit in the cache.
        compute = on_hardest(accumulated(compute, size.micro_batch), recipe.hardest, 2 * size.micro_batch)
    if recipe.augment != Augment():
        compute = augmented(compute, recipe.augment)
    parts = -(-batch_size // round(size.micro_batch / recipe.hardest))  # each leaves one micro-batch to go backwards
    if batch_size * size.multiplications >= _WORTH_TWO_THREADS:
        parts += parts % 2  # cores come in even numbers
    return in_parallel(compute, -(-batch_size // parts), size.weights, pool) if parts > 1 else compute


def augmented(compute_gradients: GradientFn, settings: Augment) -> GradientFn:
    def wrapped(network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        return compute_gradients(network, loss, batch._replace(inputs=augment(batch.inputs, settings, rng)), rng)

    return wrapped
