"""A trained network, together with all that is needed to use it."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core.errors import MnistnnError, listing
from mnistnn.core.tabular import html_table, text_table
from mnistnn.images.pixel_detection import MANY, recognise, rows_are_transposed
from mnistnn.images.pixels import PixelRange, as_array, as_grey, check_finite, given_format, is_converted, numbered
from mnistnn.model import weights
from mnistnn.model.builder import Builder, Size
from mnistnn.model.layer_specs import walk
from mnistnn.model.metadata import Metadata
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array, Rng, Scale, batch_last
from mnistnn.nn.losses import CrossEntropy, SquaredError, softmax
from mnistnn.nn.sequential import Sequential
from mnistnn.parallel.threads import thread_pool

PREPARED = 0, 255  # the pixels of a `Split`, which need no recognising
PACKAGED_NAME = "handwriting"
PACKAGED = Path(__file__).parents[1] / "handwriting" / "model.npz"


class Model:
    def __init__(self, metadata: Metadata, rng: Rng = None, dtype: type[np.floating] = np.float32) -> None:
        """An untrained model. Use `train` or `load_model` to get a trained one."""
        self.metadata = metadata
        recipe = metadata.recipe
        self.network, self.size = build_network(recipe, metadata.image_stats.shape, len(metadata.classes), rng, dtype)
        squared = recipe.optimizer.type == "book" or recipe.loss.type == "squared-error"
        self.loss = (SquaredError if squared else CrossEntropy)(recipe.loss.smoothing)
        self.seen: Array = np.empty(0, np.uint64)  # a hash of each image that it has trained on

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *text_table(self._layer_rows(), left=(0, 1))])

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self._layer_rows())

    def _headline(self) -> str:
        return f"Model {self.metadata.recipe.name} for the classes {listing(self.classes)}: {self.metadata.training()}"

    def _layer_rows(self) -> list[list[str]]:
        rows = [["layer", "does", "output", "weights"]]
        parameters = self.network.parameters
        traced = self.trace(np.zeros(self.metadata.image_stats.shape, np.uint8), pixels=PREPARED)
        for name, description in self.describe_layers().items():
            count = sum(array.size for key, array in parameters.items() if key.startswith(f"{name}."))
            rows.append([name, description, "×".join(map(str, traced[name].shape)), f"{count:,}"])
        return rows

    def outline(self) -> str:
        """The layers in one line, such as `dense 200, sigmoid, dense, sigmoid`."""
        return ", ".join(spec.label() for spec in walk(self.metadata.recipe.layers))

    def describe_layers(self) -> dict[str, str]:
        """What each named layer does, in a few words, except for those that only scale or rearrange."""
        groups = groupby(self.network.walk(), key=lambda layer: layer.name)
        described = {name: ", ".join(filter(None, (layer.describe() for layer in group))) for name, group in groups}
        return {name: description for name, description in described.items() if description}

    @property
    def classes(self) -> tuple[str, ...]:
        return self.metadata.classes

    def scores(self, images: ArrayLike, threads: int | None = None, *, pixels: PixelRange | None = None) -> Array:
        """(images, classes): softmax probabilities, or the plain outputs under squared error."""
        return self._answer(self.prepare(images, pixels), threads, lambda votes: votes.mean(axis=1))

    def votes(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images, votes, classes), for prepared images: each map's scores after `separate-maps`, or one vote."""
        return self._answer(self.prepare(images, PREPARED), threads, lambda votes: votes)

    def positions(self, images: ArrayLike, threads: int | None = None) -> Array:
        """(images,), for prepared images: the answers, as positions in `classes`."""
        images = self.prepare(images, PREPARED)
        return self._answer(images, threads, lambda votes: votes.sum(axis=1).argmax(axis=1).astype(np.int16))

    def predict(self, images: ArrayLike, threads: int | None = None, *, pixels: PixelRange | None = None) -> Array:
        """(images,): the answers, as numbers if the classes are whole numbers, and otherwise as their names."""
        answers: Array = class_values(self.classes)[self.positions(self.prepare(images, pixels), threads)]
        return answers

    def probabilities(
        self, images: ArrayLike, threads: int | None = None, *, pixels: PixelRange | None = None
    ) -> Array:
        """(images, classes): calibrated, so that answers given at 0.9 are right about 9 times in 10."""
        images = self.prepare(images, pixels)
        temperature = self.metadata.temperature
        return self._answer(images, threads, lambda votes: apply_temperature(votes.mean(axis=1), temperature))

    def trace(self, image: ArrayLike, *, pixels: PixelRange | None = None) -> dict[str, Array]:
        """One image's activations, by layer name.

        Maps are (channels, height, width) and vectors (features,). After `separate-maps` they are
        (votes, features).
        """
        traced = {}
        for layer, y in self.network.trace(batch_last(self.prepare(image, pixels)[:1])):
            traced[layer.name] = y[..., 0].swapaxes(0, 1) if y.ndim == 4 else y[:, 0] if y.shape[1] == 1 else y.T
        return traced

    def in_float64(self) -> Model:
        """The same weights, computed with in double precision as a spreadsheet does."""
        copy = Model(self.metadata, dtype=np.float64)
        for name, array in copy.network.arrays.items():
            array[...] = self.network.arrays[name]
        return copy

    def save(self, path: str | Path, *, keep_earlier: bool = False) -> None:
        """Writes an `.npz` file. With `keep_earlier`, a file of that name moves to a numbered name."""
        weights.write_weights(Path(path), self.metadata, self.network.arrays, self.seen, keep_earlier=keep_earlier)

    def check_shape(self, shape: tuple[int, ...], origin: object) -> None:
        if shape != self.metadata.image_stats.shape:
            theirs, ours = ("x".join(map(str, size)) for size in (shape, self.metadata.image_stats.shape))
            raise MnistnnError(f"{origin} has images of {theirs}, but the model reads {ours}. Train one on this data.")

    def prepare(self, images: ArrayLike, pixels: PixelRange | None = None) -> Array:
        """(images, height, width) of uint8, as the network gets them, from one image or many.

        They are read as the training images were, unless `pixels` gives their background and full ink.
        """
        array = as_array(images, "The array")
        stats = self.metadata.image_stats
        flat = array.ndim in (1, 2) and array.shape[-1] == math.prod(stats.shape)
        if flat or array.shape == stats.shape:
            array = array.reshape(-1, *stats.shape)
        elif array.ndim == 3 and array.shape[:2] == stats.shape != array.shape[1:]:
            array = array[None]  # one image, with its channels last
        if array.shape == (0, *stats.shape):
            return array
        values = as_grey(array, "The array")
        self.check_shape(values.shape[1:], "The array")
        if pixels is not None:
            check_finite(values, numbered("The array"))
            found = given_format(pixels)
            return found.upright(found.convert(values))
        if is_converted(values):
            return values
        found = recognise(values, stats.pixel_format, "The array", len(values) >= MANY)
        # Only flat rows can be the training file's own: a `Split` has its images upright.
        on_their_side = flat and found.transposed and rows_are_transposed(values)
        return found.upright(found.convert(values)) if on_their_side else found.convert(values)

    def _answer(self, pixels: Array, threads: int | None, summarise: Callable[[Array], Array]) -> Array:
        """Runs the network a micro-batch at a time, keeping only a summary of the votes."""
        votes = self.size.votes
        classes = len(self.classes)
        size = 2 * self.size.micro_batch  # with no `backward` to keep values for, more images fit

        def run(start: int) -> Array:
            outputs = self.network(batch_last(pixels[start : start + size]))
            return summarise(self.loss.scores(outputs).T.reshape(-1, votes, classes))

        if not len(pixels):
            return summarise(np.empty((0, votes, classes), np.float32))
        with thread_pool(threads) as pool, np.errstate(all="ignore"):
            return np.concatenate(pool.map(run, range(0, len(pixels), size)))


def build_network(
    recipe: Recipe, image_shape: tuple[int, int], classes: int, rng: Rng = None, dtype: type[np.floating] = np.float32
) -> tuple[Sequential, Size]:
    builder = Builder(f"Recipe {recipe.name}", (1, *image_shape), classes, recipe.init, rng, dtype)
    builder.count(values=math.prod(image_shape))
    offset = np.full(image_shape, recipe.input.offset, dtype)
    network = builder.sequence(recipe.layers, first=Scale(recipe.input.scale, offset, name="input", trainable=False))
    if builder.shape != (classes,) or not network.parameters:
        last = f"layer {len(recipe.layers)} ({recipe.layers[-1].kind})"
        raise builder.misfit(f'{last} must end with {classes} outputs, one per class. End with {{ type = "dense" }}')
    return network, builder.size


def load_model(path: str | Path = PACKAGED_NAME) -> Model:
    """The model in a weights file. The name `handwriting` stands for the packaged model."""
    archive = weights.open_weights(PACKAGED if str(path) == PACKAGED_NAME and not Path(path).is_file() else Path(path))
    metadata = weights.read_metadata(archive)
    try:
        model = Model(metadata)
    except MnistnnError as error:
        raise weights.damaged(archive.path, error) from None
    weights.read_arrays(archive, model.network.arrays)
    model.seen = weights.read_seen(archive)
    return model


def class_values(classes: Sequence[str]) -> Array:
    """The classes as numbers, if all are whole numbers; otherwise their names."""
    whole = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in classes)
    return np.array([int(name) for name in classes] if whole else classes)


def apply_temperature(scores: Array, temperature: float) -> Array:
    """Scores (images, classes) as probabilities: sharper below a temperature of 1, softer above."""
    return softmax(np.log(scores.clip(1e-30).T) / temperature).T
