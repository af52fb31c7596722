"""A trained network, together with all that is needed to use it."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core.array_files import Npz
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.core.outputs import write_output
from mnistnn.core.tabular import html_table, text_table
from mnistnn.images.changes import Changes
from mnistnn.images.conversion import convert, convert_as_given
from mnistnn.images.pixels import BYTES, Images, PixelRange, given_format, numbered
from mnistnn.images.shapes import as_array, as_grey, transposed
from mnistnn.model import weights
from mnistnn.model.builder import Builder, Size
from mnistnn.model.layer_specs import OwnLayer, walk
from mnistnn.model.metadata import Metadata
from mnistnn.model.own import Brought, Own, Rebuilder
from mnistnn.model.recipe import Recipe
from mnistnn.nn.folding import folded
from mnistnn.nn.layers import Array, Layer, Rng, Scale, batch_last
from mnistnn.nn.losses import CrossEntropy, Loss, SquaredError, softmax
from mnistnn.nn.sequential import Sequential
from mnistnn.parallel.threads import thread_pool

PACKAGED_NAME = "handwriting"
PACKAGED = Path(__file__).parents[1] / "handwriting" / "model.npz"
_PACKAGED_FILES = {PACKAGED_NAME: PACKAGED, "reader": PACKAGED.with_stem("recogniser")}


class Model:
    def __init__(
        self, metadata: Metadata, rng: Rng = None, dtype: type[np.floating] = np.float32, own: Own | None = None
    ) -> None:
        """An untrained model. Use `train` or `load_model` to get a trained one."""
        self.metadata = metadata
        self.own = own or Own()
        recipe = metadata.recipe
        shape = metadata.image_stats.shape
        self.network, self.size = build_network(recipe, shape, len(metadata.classes), rng, dtype, self.own.layers)
        squared = recipe.optimizer.type == "book" or recipe.loss.type == "squared-error"
        self.loss: Loss = self.own.loss or (SquaredError if squared else CrossEntropy)(recipe.loss.smoothing)

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *text_table(self._layer_rows(), left=(0, 1))])

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self._layer_rows())

    def _headline(self) -> str:
        return f"Model {self.metadata.recipe.name} for the classes {listing(self.classes)}: {self.metadata.training()}"

    def _layer_rows(self) -> list[list[str]]:
        rows = [["layer", "does", "output", "weights"]]
        parameters = self.network.parameters
        traced = self.activations(np.zeros(self.metadata.image_stats.shape, np.uint8))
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

    # For users: these take images in any form, and `prepare` them.

    def predict(self, images: ArrayLike, threads: int | None = None, *, pixels: PixelRange | None = None) -> Array:
        """(images,): the answers, as numbers if the classes are whole numbers, and otherwise as their names."""
        answers: Array = class_values(self.classes)[self.positions(self.prepare(images, pixels), threads)]
        return answers

    def scores(self, images: ArrayLike, threads: int | None = None, *, pixels: PixelRange | None = None) -> Array:
        """(images, classes): softmax probabilities, or the plain outputs under squared error."""
        return self.mean_votes(self.prepare(images, pixels), threads)

    def probabilities(
        self, images: ArrayLike, threads: int | None = None, *, pixels: PixelRange | None = None
    ) -> Array:
        """(images, classes): calibrated, so that answers given at 0.9 are right about 9 times in 10."""
        return self.calibrated(self.prepare(images, pixels), threads)

    def trace(self, image: ArrayLike, *, pixels: PixelRange | None = None) -> dict[str, Array]:
        """One image's `activations`. For several images, each array gets a first axis that counts them."""
        traces = [self.activations(each) for each in self.prepare(image, pixels)]
        if not traces:
            raise MnistnnError("The array holds no image to trace.")
        if len(traces) == 1:
            return traces[0]
        return {name: np.array([trace[name] for trace in traces]) for name in traces[0]}

    def prepare(self, images: ArrayLike, pixels: PixelRange | None = None) -> Array:
        """(images, height, width) of bytes, as the network gets them, from one image or many.

        `pixels` gives their background and full ink. Without it, see `images.conversion`.
        """
        self.metadata.recipe.check_classifies("This model")
        origin = "The array"
        known = self.metadata.image_stats.pixels
        given = given_format(pixels)
        array, is_flat = self._with_count_first(as_array(images, origin))
        if not len(array):
            return np.empty((0, *self.metadata.image_stats.shape), np.uint8)
        changes = Changes()
        values = as_grey(array, origin, changes)
        self.check_shape(values.shape[1:], origin)
        is_converted = isinstance(images, Images)
        if given:
            converted = convert_as_given(values, given, numbered(origin))
        else:
            converted = convert(values, known, numbered(origin), changes, is_converted)
        changes.say(origin, len(values), BYTES if is_converted else known.scale)
        on_their_side = given.transposed if given else known.turns(is_flat) and not is_converted
        return transposed(converted) if on_their_side else converted

    def _with_count_first(self, array: Array) -> tuple[Array, bool]:
        """With an axis that counts the images even if there is one; and whether each was a flat row or column."""
        shape = self.metadata.image_stats.shape
        size = math.prod(shape)
        if array.shape == shape or (array.ndim == 3 and array.shape[:2] == shape != array.shape[1:]):
            return array[np.newaxis], False
        if array.shape in ((size,), (size, 1)) or array.shape[1:] in ((size,), (size, 1)):
            return array.reshape(-1, *shape), True
        return array, False

    # For the package: these take the network's own bytes, (images, height, width), and change nothing.

    def votes(self, inputs: Array, threads: int | None = None) -> Array:
        """(images, votes, classes): each map's scores after `separate-maps`, or else one vote."""
        return self._answer(inputs, threads, lambda votes: votes)

    def mean_votes(self, inputs: Array, threads: int | None = None) -> Array:
        """(images, classes)."""
        return self._answer(inputs, threads, lambda votes: votes.mean(axis=1))

    def calibrated(self, inputs: Array, threads: int | None = None) -> Array:
        """(images, classes) of probabilities."""
        temperature = self.metadata.temperature
        return self._answer(inputs, threads, lambda votes: apply_temperature(votes.mean(axis=1), temperature))

    def positions(self, inputs: Array, threads: int | None = None) -> Array:
        """(images,): the answers, as positions in `classes`."""
        return self._answer(inputs, threads, lambda votes: votes.sum(axis=1).argmax(axis=1).astype(np.int16))

    def activations(self, image: Array) -> dict[str, Array]:
        """Of one image, by layer name.

        Maps are (channels, height, width), tokens (tokens, features) and vectors (features,). After `separate-maps`
        they are (votes, features).
        """
        inputs = np.asarray(image).reshape(1, *self.metadata.image_stats.shape)
        traced = {}
        for layer, y in self.network.trace(batch_last(inputs)):
            if y.ndim == 4:
                traced[layer.name] = y[..., 0].swapaxes(0, 1)
            elif y.ndim == 3:
                traced[layer.name] = y[..., 0].T
            else:
                traced[layer.name] = y[:, 0] if y.shape[1] == 1 else y.T
        return traced

    @cached_property
    def for_inference(self) -> Layer:
        """The network as it is now, in a quicker form that cannot be trained."""
        return folded(self.network)

    def in_float64(self) -> Model:
        """The same weights, computed with in double precision as a spreadsheet does."""
        return self.copy(np.float64)

    def copy(self, dtype: type[np.floating] = np.float32) -> Model:
        copy = Model(self.metadata, dtype=dtype, own=self.own)
        for name, array in copy.network.arrays.items():
            array[...] = self.network.arrays[name]
        return copy

    def untrained(self) -> Model:
        """With the weights that its training started from; after `--from`, with others like them."""
        model = Model(self.metadata, np.random.default_rng(self.metadata.seed or 0), own=self.own)
        model.network.arrays["input.offset"][...] = self.network.arrays["input.offset"]
        return model

    @property
    def has_softmax(self) -> bool:
        return type(self.loss).scores is Loss.scores

    def save(self, path: str | Path, *, keep_earlier: bool = False) -> None:
        """Writes an `.npz` file. With `keep_earlier`, even weights of that name move to a numbered name."""
        path = Path(path)
        write_output(path, weights.pack(path, self.metadata, self.network.arrays), keep_earlier=keep_earlier)

    def check_shape(self, shape: tuple[int, ...], origin: object) -> None:
        if shape != self.metadata.image_stats.shape:
            theirs, ours = ("x".join(map(str, size)) for size in (shape, self.metadata.image_stats.shape))
            raise MnistnnError(f"{origin} has images of {theirs}, but the model reads {ours}. Train one on this data.")

    def outputs(self, inputs: Array, threads: int | None = None) -> Array:
        """(classes, images * votes): the last layer's, as a loss takes them."""
        return self._run(inputs, threads, lambda outputs: outputs.T).T

    def _answer(self, inputs: Array, threads: int | None, summarise: Callable[[Array], Array]) -> Array:
        """Keeps only a summary of each image's votes."""
        shape = (-1, self.size.votes, len(self.classes))
        if not len(inputs):
            return summarise(np.empty((0, *shape[1:]), np.float32))
        return self._run(inputs, threads, lambda outputs: summarise(self.loss.scores(outputs).T.reshape(shape)))

    def _run(self, inputs: Array, threads: int | None, keep: Callable[[Array], Array]) -> Array:
        """Runs the network a micro-batch at a time."""
        self.metadata.recipe.check_classifies("This model")
        images = np.asarray(inputs)
        size = 2 * self.size.micro_batch  # with no `backward` to keep values for, more images fit

        def run(start: int) -> Array:
            return keep(self.network(batch_last(images[start : start + size])))

        with thread_pool(threads) as pool, np.errstate(all="ignore"):
            return np.concatenate(pool.map(run, range(0, len(images), size)))


def build_network(
    recipe: Recipe,
    image_shape: tuple[int, int],
    classes: int,
    rng: Rng = None,
    dtype: type[np.floating] = np.float32,
    own: Sequence[Layer] = (),
) -> tuple[Sequential, Size]:
    builder = Builder(f"Recipe {recipe.name}", (1, *image_shape), classes, recipe.init, rng, dtype, own)
    builder.count(values=math.prod(image_shape))
    offset = np.full((1, 1) if recipe.slides else image_shape, recipe.input.offset, dtype)
    network = builder.sequence(recipe.layers, first=Scale(recipe.input.scale, offset, name="input", trainable=False))
    outputs = builder.shape[:1] if recipe.slides else builder.shape
    if outputs != (classes,) or not network.parameters:
        last = f"layer {len(recipe.layers)} ({recipe.layers[-1].kind})"
        raise builder.misfit(f'{last} must end with {classes} outputs, one per class. End with {{ type = "dense" }}')
    return network, builder.size


def load_model(path: str | Path = PACKAGED_NAME, *, layers: Brought = (), loss: Loss | None = None) -> Model:
    """The model in a weights file. The names `handwriting` and `reader` stand for packaged ones.

    `layers` are the classes of any own layers in it. An own `loss` is needed only if it has its own `scores`.
    """
    file = Path(path) if Path(path).is_file() else _PACKAGED_FILES.get(str(path), Path(path))
    return model_in(weights.open_weights(file), layers, loss)


def load_classifier(path: str | Path) -> Model:
    """For what needs one answer for each image."""
    model = load_model(path)
    model.metadata.recipe.check_classifies(path)
    return model


def model_in(archive: Npz, layers: Brought = (), loss: Loss | None = None) -> Model:
    path = archive.path
    metadata = weights.read_metadata(archive)
    if metadata.own_scores and not loss:
        raise MnistnnError(
            f"{path} gets its scores from a loss of its maker's own, {metadata.own_loss}, and a weights file holds no "
            f"code. In Python, bring the loss: mnistnn.load_model(path, loss={metadata.own_loss}())"
        )
    own = Own(_own_layers(metadata.recipe, layers, archive.path), loss)
    try:
        model = Model(metadata, own=own)
    except MnistnnError as error:
        raise weights.damaged(archive.path, error) from None
    weights.read_arrays(archive, model.network.arrays)
    return model


def _own_layers(recipe: Recipe, brought: Brought, path: Path) -> tuple[Layer, ...]:
    specs = {spec.number: spec for spec in walk(recipe.layers) if isinstance(spec, OwnLayer)}
    if not specs:
        return ()
    rebuilder = Rebuilder(brought, path)
    try:
        return tuple(rebuilder.layer(specs[number].layer) for number in range(len(specs)))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise weights.damaged(path, error) from None


def check_alike(models: Sequence[Model]) -> None:
    """For models that are to answer together."""
    if len({(frozenset(model.classes), model.metadata.image_stats.shape) for model in models}) > 1:
        raise MnistnnError("Models that answer together need the same classes and image size. Leave out the others.")


def mean_probabilities(models: Sequence[Model], inputs: Array) -> Array:
    """(images, classes): the answer of an ensemble, in the order of the first model's classes."""
    check_alike(models)
    classes = models[0].classes
    each = (model.calibrated(inputs)[:, [model.classes.index(name) for name in classes]] for model in models)
    return np.asarray(sum(each) / len(models))


def class_values(classes: Sequence[str]) -> Array:
    """The classes as numbers, if all are whole numbers; otherwise their names."""
    whole = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in classes)
    return np.array([int(name) for name in classes] if whole else classes)


def apply_temperature(scores: Array, temperature: float) -> Array:
    """Scores (images, classes) as probabilities: sharper below a temperature of 1, softer above."""
    return softmax(np.log(scores.clip(1e-30).T) / temperature).T
