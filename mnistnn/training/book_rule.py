"""Feeds a data set to the textbook's rule in `nn.book`: in file order, one update for each image."""

from collections.abc import Iterator

import numpy as np

from mnistnn.data.dataset import Split
from mnistnn.model import Model
from mnistnn.nn import book
from mnistnn.nn.layers import Array
from mnistnn.threads import Team
from mnistnn.training.backprop import Step

_CHUNK_PIXELS = 4096 * 784  # turned into floats at a time


class BookRule:
    def __init__(self, model: Model, split: Split) -> None:
        self.model, self.samples, self.labels = model, split.images, split.labels
        self.length = model.info.recipe.epochs * len(split)

    def steps(self, team: Team) -> Iterator[Step]:
        recipe, arrays = self.model.info.recipe, self.model.network.arrays
        # In the book's notation the biases are the last columns of W and V.
        W, V = (np.column_stack([arrays[f"dense{n}.weight"], arrays[f"dense{n}.bias"]]) for n in (1, 2))
        W = np.asfortranarray(W)  # the faster order for both of its products
        pixels = self.samples.reshape(len(self.samples), -1)
        size = max(book.BLOCK, _CHUNK_PIXELS // pixels.shape[1])
        buffer = np.ones((min(size, len(pixels)), W.shape[1]), W.dtype)
        scale, offset = W.dtype.type(recipe.input.scale), np.append(arrays["input.offset"], 0).astype(W.dtype)
        overlaps: dict[int, list[tuple[Array, Array]]] = {}

        def fill(rows: tuple[Array, Array]) -> None:
            source, inputs = rows
            np.multiply(source, scale, out=inputs[:, :-1])
            inputs += offset

        for epoch in range(recipe.epochs):
            for start in range(0, len(pixels), size):
                labels = self.labels[start : start + size]
                inputs = buffer[: len(labels)]
                halves = zip(np.array_split(pixels[start : start + size], 2), np.array_split(inputs, 2), strict=True)
                team.share(fill, list(halves))
                targets = np.full((len(labels), len(V)), 0.01, W.dtype)
                targets[np.arange(len(labels)), labels] = 0.99
                found = overlaps.get(start) or book.find_overlaps(inputs, team)
                if epoch + 1 < recipe.epochs:
                    overlaps[start] = found

                errors = book.learn(W, V, inputs, targets, recipe.lr, found, team)
                for n, matrix in ((1, W), (2, V)):
                    arrays[f"dense{n}.weight"][...], arrays[f"dense{n}.bias"][...] = (
                        matrix[:, :-1],
                        matrix[:, -1],
                    )
                yield (errors * errors).sum(axis=1) / 2, (targets - errors).argmax(axis=1) == labels

    def all_right(self) -> bool:
        return bool((self.model.labels(self.samples) == self.labels).all())
