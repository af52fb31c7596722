"""Feeds a data set to the textbook's rule in `nn.book`: one update for each image."""

import math
from collections.abc import Generator
from contextlib import ExitStack

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.model.recipe import Augment
from mnistnn.model.textbook import read_matrices, write_matrices
from mnistnn.nn import book
from mnistnn.nn.layers import Array
from mnistnn.parallel.pool import Pool
from mnistnn.parallel.shared_memory import room_for_fields
from mnistnn.parallel.threads import ThreadPool, thread_pool
from mnistnn.training.backprop import count_workers
from mnistnn.training.book_pipeline import FirstLayer, learn
from mnistnn.training.loop import Step
from mnistnn.training.plan import Plan
from mnistnn.training.state import RuleState

_CHUNK_PIXELS = 4096 * 784  # learnt between two looks at the weights
_DISTORTED_AT_ONCE = 256  # images, by one thread


def book_steps(plan: Plan, rng: np.random.Generator, pool: Pool, state: RuleState) -> Generator[Step]:
    """Yields after each chunk of images."""
    recipe = plan.model.metadata.recipe
    network = plan.model.network
    images = np.asarray(plan.train.images)
    order = _order(plan, rng)
    noise_seed = int(rng.spawn(1)[0].integers(2**62))  # each chunk has its own numbers, so a run can be resumed at any
    chunk_size = max(1, _CHUNK_PIXELS // images[0].size // book.BLOCK) * book.BLOCK
    is_distorted = recipe.augment != Augment()

    W, V = read_matrices(network)
    pixel_type = W.dtype if is_distorted else images.dtype
    first = FirstLayer(W, recipe.input.scale, network.arrays["input.offset"], min(chunk_size, len(images)), pixel_type)
    overlaps: dict[int, Array] = {}  # of each chunk, kept for the next epoch

    with thread_pool(pool.cores) as threads, ExitStack() as stack:
        if memory := pool.start(count_workers(plan, pool, most=1), room_for_fields([first]), message_bytes=0):
            stack.enter_context(memory.hosting([first]))
            pool.assign([first.advance])
        starts = [*range(0, len(images), chunk_size)] * plan.epochs
        for start in starts[state.steps :]:
            chosen = order[start : start + chunk_size]
            pixels = images[chosen]
            if is_distorted:
                pixels = _distorted(pixels, recipe.augment, [noise_seed, state.steps], threads)
            labels = plan.train.positions[chosen]
            targets = book.targets(labels, len(V), W.dtype)
            errors = learn(first, V, pixels.reshape(len(chosen), -1), targets, recipe.lr, pool, overlaps.get(start))
            if plan.epochs > 1 and not is_distorted and start not in overlaps:
                overlaps[start] = first.overlaps.copy()
            write_matrices(network, first.W, V)
            answers = (targets - errors).argmax(axis=1)
            yield Step((errors * errors).sum(axis=1) / 2, answers == labels, {})


def _order(plan: Plan, rng: np.random.Generator) -> Array:
    """Each update favours its own image, so a file that is sorted by class would teach only its last class.

    MNIST is well mixed, and keeps the order in which the book takes it.
    """
    data = plan.model.metadata.recipe.data
    is_mixed = data.source == "mnist" and not (data.per_class or data.drawn)
    return np.arange(len(plan.train)) if is_mixed else rng.permutation(len(plan.train))


def _distorted(images: Array, settings: Augment, seed: list[int], threads: ThreadPool) -> Array:
    pieces = np.array_split(images, math.ceil(len(images) / _DISTORTED_AT_ONCE))
    generators = np.random.default_rng(seed).spawn(len(pieces))
    return np.concatenate(threads.map(lambda n: augment(pieces[n], settings, generators[n]), range(len(pieces))))
