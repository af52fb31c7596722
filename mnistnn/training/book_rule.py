"""Feeds a data set to the textbook's rule in `nn.book`: one update for each image."""

from collections.abc import Generator

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.model.recipe import Augment
from mnistnn.model.textbook import read_matrices, write_matrices
from mnistnn.nn.book import BLOCK
from mnistnn.nn.layers import Array
from mnistnn.parallel.processes import Team
from mnistnn.parallel.threads import thread_pool
from mnistnn.training.backprop import count_workers
from mnistnn.training.book_pipeline import FirstLayer, learn
from mnistnn.training.loop import Step
from mnistnn.training.plan import Plan

_CHUNK_PIXELS = 4096 * 784  # learnt between two looks at the weights
_PIECE = 256  # images that a thread distorts at a time


def book_steps(plan: Plan, rng: np.random.Generator, team: Team) -> Generator[Step]:
    recipe = plan.model.metadata.recipe
    network = plan.model.network
    images = plan.train.images
    W, V = read_matrices(network)
    size = max(1, _CHUNK_PIXELS // images[0].size // BLOCK) * BLOCK
    distorted = recipe.augment != Augment()
    room = np.empty((min(size, len(images)), images[0].size), W.dtype if distorted else images.dtype)
    first = FirstLayer.of(W, recipe.input.scale, network.arrays["input.offset"], room)
    overlaps: dict[int, list[Array]] = {}

    def pixels_of(chosen: Array) -> Array:
        if not distorted:
            return images[chosen].reshape(len(chosen), -1)
        pieces = np.array_split(chosen, -(-len(chosen) // _PIECE))
        jobs = list(zip(pieces, rng.spawn(len(pieces)), strict=True))
        done = pool.map(lambda job: augment(images[job[0]], recipe.augment, job[1]), jobs)
        return np.concatenate(done).reshape(len(chosen), -1)

    # Each update favours its own image, so a file that is sorted by class would teach only its last
    # class. MNIST is well mixed, and keeps the order in which the book takes it.
    mixed = recipe.data.source == "mnist" and not (recipe.data.per_class or recipe.data.drawn)
    order = np.arange(len(images)) if mixed else rng.permutation(len(images))
    if worker := next(iter(team.hire(count_workers(plan, team, most=1), first.arrays)), None):
        first = FirstLayer(first.scale, *map(team.memory.copy, first.arrays))
        worker.assign(first.catch_up)
    with thread_pool(team.cores) as pool:
        for epoch in range(plan.epochs):
            for start in range(0, len(images), size):
                chosen = order[start : start + size]
                labels = plan.train.positions[chosen]
                targets = np.full((len(labels), len(V)), 0.01, W.dtype)
                targets[np.arange(len(labels)), labels] = 0.99
                known = overlaps.pop(start, [])
                errors = learn(first, V, pixels_of(chosen), targets, recipe.lr, known, worker)
                if not distorted and epoch + 1 < plan.epochs:
                    overlaps[start] = known
                write_matrices(network, first.W, V)
                yield Step((errors * errors).sum(axis=1) / 2, (targets - errors).argmax(axis=1) == labels, {})
