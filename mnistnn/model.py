"""A trained network, together with all that is needed to use it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from mnistnn import limits
from mnistnn.architecture import Architecture
from mnistnn.data.pixels import as_images
from mnistnn.errors import MnistnnError
from mnistnn.nn.layers import Array
from mnistnn.nn.losses import CrossEntropy, SquaredError
from mnistnn.nn.network import batch_last
from mnistnn.recipe import Recipe
from mnistnn.style import Style
from mnistnn.threads import team


class Point(msgspec.Struct, frozen=True, omit_defaults=True):
    """One point of the learning curves. Loss and accuracy are running means since the point before."""

    samples: int
    epoch: float
    loss: float
    accuracy: float
    validation: float | None = None  # the accuracy on held-out images


class Info(msgspec.Struct, frozen=True, kw_only=True):
    """Everything about a model except its arrays."""

    recipe: Recipe
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=2, max_length=limits.CLASSES)]
    source: str
    style: Style
    seed: Annotated[int, msgspec.Meta(ge=0)] | None = None
    history: tuple[Point, ...] = ()
    temperature: Annotated[float, msgspec.Meta(ge=1e-3, le=1e3)] = 1.0
    trained_on: tuple[int, ...] = ()  # the fingerprint of each training split that these weights have seen


class Model:
    def __init__(
        self, info: Info, rng: "np.random.Generator | None" = None, dtype: type[np.floating] = np.float32
    ) -> None:
        """An untrained model. Use `train` or `load_model` to get a trained one."""
        self.info = info
        self.architecture = Architecture(info.recipe, info.style.shape, len(info.classes), rng, dtype)
        self.network = self.architecture.network
        kind = info.recipe.loss
        book = info.recipe.optimizer.type == "book"
        self.loss = (SquaredError if book or kind.type == "squared-error" else CrossEntropy)(kind.smoothing)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    def scores(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images, classes): softmax probabilities, or the plain outputs under squared error."""
        return self._answer(images, threads, lambda votes: votes.mean(axis=1))

    def votes(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images, votes, classes): each map's scores after `separate-maps`; otherwise one vote."""
        return self._answer(images, threads, lambda votes: votes)

    def labels(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images,): the answers, as positions in `classes`."""
        return self._answer(images, threads, lambda votes: votes.sum(axis=1).argmax(axis=1).astype(np.int16))

    def predict(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images,): the answers, as class names."""
        names: Array = np.array(self.classes)[self.labels(images, threads)]
        return names

    def probabilities(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images, classes): calibrated, so that answers given at 0.9 are right about 9 times in 10."""
        return self._answer(images, threads, lambda votes: temper(votes.mean(axis=1), self.info.temperature))

    def trace(self, image: ArrayLike) -> dict[str, Array]:
        """One image's activations, by layer name.

        Maps are (channels, height, width) and vectors (features,). After `separate-maps` they are
        (votes, features).
        """
        traced = {}
        for name, _, y in self.network.trace(batch_last(self._images(image)[:1])):
            traced[name] = y[..., 0].swapaxes(0, 1) if y.ndim == 4 else y[:, 0] if y.shape[1] == 1 else y.T
        return traced

    def in_float64(self) -> "Model":
        """The same weights, computed with in double precision as a spreadsheet does."""
        copy = Model(self.info, dtype=np.float64)
        for name, array in copy.network.arrays.items():
            array[...] = self.network.arrays[name]
        return copy

    def save(self, path: str | Path, *, keep_earlier: bool = False) -> None:
        """Writes an `.npz` file. With `keep_earlier`, a file of that name moves to a numbered name."""
        from mnistnn.weights import save_model

        save_model(self, Path(path), keep_earlier=keep_earlier)

    def check_shape(self, shape: tuple[int, ...], origin: object) -> None:
        if shape != self.info.style.shape:
            theirs, ours = ("x".join(map(str, size)) for size in (shape, self.info.style.shape))
            raise MnistnnError(f"{origin} has images of {theirs}, but the model reads {ours}. Train one on this data.")

    def _images(self, images: ArrayLike) -> Array:
        array, shape = np.asarray(images), self.info.style.shape
        if array.shape == shape or (array.ndim in (1, 2) and array.shape[-1] == shape[0] * shape[1]):
            array = array.reshape(-1, *shape)
        if array.shape != (0, *shape):
            array = as_images(array, "The array")
            self.check_shape(array.shape[1:], "The array")
        return array

    def _answer(self, images: ArrayLike, threads: int | None, summarise: Callable[[Array], Array]) -> Array:
        """Runs the network piece by piece, keeping only a summary of each piece's votes."""
        pixels, votes, classes = self._images(images), self.architecture.votes, len(self.classes)
        size = 3 * self.architecture.micro_batch  # with no way back to keep, more images fit

        def run(start: int) -> Array:
            outputs = self.network.outputs(batch_last(pixels[start : start + size]))
            return summarise(self.loss.scores(outputs).T.reshape(-1, votes, classes))

        if not len(pixels):
            return summarise(np.empty((0, votes, classes), np.float32))
        with team(threads) as members, np.errstate(all="ignore"):
            return np.concatenate(members.share(run, range(0, len(pixels), size)))


def temper(scores: Array, temperature: float) -> Array:
    """Scores (images, classes) as probabilities: sharper below a temperature of 1, softer above."""
    return CrossEntropy().scores(np.log(scores.clip(1e-30).T) / temperature).T
