"""Feeds a data set to the textbook's rule in `nn.book`: one update for each image."""

from collections.abc import Generator

import numpy as np

from mnistnn.core.threads import ThreadPool
from mnistnn.data.augmentation import augment
from mnistnn.model.recipe import Augment
from mnistnn.model.textbook import read_matrices, write_matrices
from mnistnn.nn import book
from mnistnn.nn.layers import Array
from mnistnn.training.loop import Step
from mnistnn.training.plan import Plan

_CHUNK_PIXELS = 4096 * 784  # turned into floats at a time
_PIECE = 256  # images that a thread prepares at a time


def book_steps(plan: Plan, rng: np.random.Generator, pool: ThreadPool) -> Generator[Step, None, None]:
    recipe, network, images = plan.model.metadata.recipe, plan.model.network, plan.train.images
    W, V = read_matrices(network)
    scale, offset = W.dtype.type(recipe.input.scale), np.append(network.arrays["input.offset"], 0).astype(W.dtype)
    size = max(1, _CHUNK_PIXELS // images[0].size // book.BLOCK) * book.BLOCK
    buffer = np.ones((min(size, len(images)), W.shape[1]), W.dtype)  # the last column stays the constant
    same_every_epoch = recipe.augment == Augment()
    overlaps: dict[int, list[tuple[Array, Array]]] = {}

    def fill(job: tuple[Array, Array, np.random.Generator]) -> None:
        chosen, inputs, piece_rng = job
        np.multiply(
            augment(images[chosen], recipe.augment, piece_rng).reshape(len(chosen), -1), scale, out=inputs[:, :-1]
        )
        inputs += offset

    # Each update favours its own image, so a file that is sorted by class would teach only its last
    # class. MNIST is well mixed, and keeps the order in which the book takes it.
    mixed = recipe.data.source == "mnist" and not (recipe.data.per_class or recipe.data.drawn)
    order = np.arange(len(images)) if mixed else rng.permutation(len(images))
    for epoch in range(plan.epochs):
        for start in range(0, len(images), size):
            chosen = order[start : start + size]
            labels = plan.train.positions[chosen]
            inputs, pieces = buffer[: len(labels)], -(-len(labels) // _PIECE)
            jobs = zip(np.array_split(chosen, pieces), np.array_split(inputs, pieces), rng.spawn(pieces), strict=True)
            pool.map(fill, list(jobs))
            targets = np.full((len(labels), len(V)), 0.01, W.dtype)
            targets[np.arange(len(labels)), labels] = 0.99
            found = overlaps.get(start) or book.find_overlaps(inputs, pool)
            if same_every_epoch and epoch + 1 < plan.epochs:
                overlaps[start] = found

            errors = book.learn(W, V, inputs, targets, recipe.lr, found, pool)
            write_matrices(network, W, V)
            yield Step((errors * errors).sum(axis=1) / 2, (targets - errors).argmax(axis=1) == labels, {})
