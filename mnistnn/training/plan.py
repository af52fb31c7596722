"""Everything that is settled, and can fail, before the first update."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.dataset import Dataset, Split, choose_classes
from mnistnn.images.stats import ImageStats
from mnistnn.model.metadata import Metadata
from mnistnn.model.model import Model
from mnistnn.model.own import Own
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array, SeparateMaps, batch_last
from mnistnn.nn.losses import Loss, SquaredError
from mnistnn.nn.sequential import Sequential
from mnistnn.scoring.seen import (
    SEEN_VALIDATION,
    choose_images,
    published_tests_among,
    remember_training_images,
    seen_by,
)
from mnistnn.training.adaptation import shrunk_to_fit, with_rare_classes_repeated
from mnistnn.training.optimizer import output_layers
lazy from mnistnn.data.strokes import with_drawn_digits

_LONG_RUN = 25_000  # samples
_TRIAL_UPDATES = 100
_TRIAL_SAMPLES = 5000  # at least
_FOR_THE_MEAN = 5000  # images


class Task(NamedTuple):
    """The layers to train, and the samples to train them on."""

    network: Sequential
    inputs: Array
    labels: Array


@dataclass(frozen=True)
class Plan:
    model: Model
    dataset: Dataset
    distinct: Split  # the training images, before any are repeated
    validation: Split | None = None
    unused: Split | None = None  # some of what `per_class` leaves
    start: Model | None = None  # the model that this one goes on from
    validation_was_seen: bool = False  # by that model
    shrunk: bool = False  # whether the recipe's layers were changed to fit small images
    test_splits_seen: tuple[int, ...] = ()  # as in `Run`

    @cached_property
    def _balanced(self) -> tuple[Split, str | None]:
        balance = self.model.metadata.recipe.data.balance
        return with_rare_classes_repeated(self.distinct) if balance else (self.distinct, None)

    @property
    def train(self) -> Split:
        """The images of one epoch."""
        return self._balanced[0]

    @cached_property
    def classes_shown(self) -> tuple[str, ...]:
        return tuple(self.distinct.classes[label] for label in np.flatnonzero(np.bincount(self.distinct.positions)))

    @property
    def notes(self) -> list[str]:
        """How this run departs from its recipe."""
        recipe = self.model.metadata.recipe
        notes = []
        if self.shrunk:
            size = "x".join(map(str, self.model.metadata.image_stats.shape))
            notes.append(f"The images are only {size}, so the recipe is shrunk to fit: more padding, less pooling.")
        if not recipe.samples and self.epochs > recipe.epochs:
            notes.append(
                f"With only {len(self.distinct):,} images, training takes {self.epochs:,} epochs instead of "
                f"{recipe.epochs}, to make about {recipe.min_updates:,} updates. --epochs overrides that."
            )
        return [*notes, *filter(None, self._balanced[1:])]

    @cached_property
    def epochs(self) -> int:
        """Weights that have learnt already need no minimum: many updates on few images would undo what they know."""
        recipe = self.model.metadata.recipe
        updates_per_epoch = -(-self.per_epoch // self.batch_size)
        return recipe.epochs if self.start else max(recipe.epochs, recipe.min_updates // updates_per_epoch)

    @cached_property
    def task(self) -> Task:
        """Mostly the whole network and the images.

        With `separate-maps`, the maps never change, so they are computed once, and each is a sample
        for the layers that follow.
        """
        layers = self.model.network.layers
        images = np.asarray(self.train.images)
        size = self.model.size
        cut = next((index + 1 for index, layer in enumerate(layers) if isinstance(layer, SeparateMaps)), None)
        if cut is None:
            return Task(self.model.network, images, self.train.positions)
        front = Sequential(layers[:cut])
        step = size.micro_batch
        maps = [front(batch_last(images[start : start + step])).T for start in range(0, len(images), step)]
        return Task(Sequential(layers[cut:]), np.concatenate(maps), self.train.positions.repeat(size.votes))

    @cached_property
    def per_epoch(self) -> int:
        return len(self.train) * self.model.size.votes

    @cached_property
    def length(self) -> int:
        """Of the whole run, in samples."""
        return self.model.metadata.recipe.samples or self.epochs * self.per_epoch

    @cached_property
    def batch_size(self) -> int:
        return min(self.model.metadata.recipe.batch_size, self.per_epoch)

    def all_right(self) -> bool:
        """Whether the weights, as they stand, get every training sample right."""
        network, inputs, labels = self.task
        step = self.model.size.micro_batch
        parts = (slice(start, start + step) for start in range(0, len(labels), step))
        return all(self.model.loss.is_right(network(batch_last(inputs[part])), labels[part]).all() for part in parts)

    def for_fold(self, train: Split, rng: np.random.Generator) -> Plan:
        """The same run from the beginning, on other images.

        A long run on few images gets half the minimum of updates, since its confidence has settled by then.
        """
        recipe = self.model.metadata.recipe
        updates = min(recipe.min_updates, max(recipe.min_updates // 2, _LONG_RUN // self.batch_size))
        return self._again(replace(recipe, min_updates=updates), train, rng)

    def for_trial(self, settings: Mapping[str, object], rng: np.random.Generator) -> Plan:
        """A short run from the beginning, with other settings."""
        recipe = self.model.metadata.recipe.changed(settings)
        samples = min(self.length, max(_TRIAL_UPDATES * self.batch_size, _TRIAL_SAMPLES))
        if recipe.optimizer.type == "book":  # it takes whole epochs
            train = self.train.subsample(samples)
            return self._again(recipe.changed({"epochs": max(1, samples // len(train))}), train, rng)
        return self._again(recipe.changed({"samples": samples}), self.distinct, rng)

    def _again(self, recipe: Recipe, train: Split, rng: np.random.Generator) -> Plan:
        model = Model(replace(self.model.metadata, recipe=recipe), rng, own=self.model.own)
        if self.start:
            warm_start(self.start, model)
        model.network.arrays["input.offset"][...] = self.model.network.arrays["input.offset"]
        return Plan(model, self.dataset, train, start=self.start)


def make_plan(recipe: Recipe, dataset: Dataset, rng: np.random.Generator, start: Model | None, own: Own) -> Plan:
    whole = dataset.train
    classes = select_classes(recipe, dataset, start)
    train, validation, unused = choose_images(whole, classes, recipe.data)
    if not len(train):
        raise MnistnnError(f"--validation {recipe.data.validation} leaves none of the images to train on.")

    fitted = shrunk_to_fit(recipe, train.images.shape[1:])
    if start and fitted.layers != start.metadata.recipe.layers:
        fitted = recipe
    stats = whole.stats or ImageStats.of(whole.images)
    if start:
        stats = replace(start.metadata.image_stats, pixels=stats.pixels)
    metadata = Metadata(
        recipe=fitted,
        classes=classes,
        source=dataset.source,
        labelling=dataset.labelling,
        image_stats=stats,
        trained_on=(whole.fingerprint,),
    )
    model = Model(_with_own(metadata, own), rng, own=own)
    model.check_shape(train.images.shape[1:], dataset.source)
    remember_training_images(model, train, start)
    test_splits = published_tests_among(train, dataset)

    was_seen = False
    if start:
        warm_start(start, model)
        was_seen = _inherit_record(start, model, validation)
    elif recipe.input.subtract_mean:
        model.network.arrays["input.offset"] -= recipe.input.scale * train.subsample(_FOR_THE_MEAN).images.mean(axis=0)
    if recipe.data.drawn:
        train = with_drawn_digits(train, recipe.data.drawn, stats, rng)
    shrunk = fitted is not recipe
    return Plan(model, dataset, train, validation, unused, start, was_seen, shrunk, test_splits)


def _with_own(metadata: Metadata, own: Own) -> Metadata:
    """Records a user's own loss and optimizer. Without that loss, the recipe's must read the outputs alike."""
    recipe = metadata.recipe
    if recipe.optimizer.type == "book" and (own.loss or own.optimizer):
        raise MnistnnError('The book\'s rule has its own loss and optimizer. Use the recipe "dense" for yours.')
    if own.optimizer:
        metadata = replace(metadata, own_optimizer=own.optimizer.__name__)
    if not own.loss:
        return metadata
    scores = type(own.loss).scores
    kind = "squared-error" if scores is SquaredError.scores else "cross-entropy"
    return replace(
        metadata,
        recipe=recipe.changed({"loss.type": kind}),
        own_loss=type(own.loss).__name__,
        own_scores=scores not in (Loss.scores, SquaredError.scores),
    )


def select_classes(recipe: Recipe, dataset: Dataset, start: Model | None = None) -> tuple[str, ...]:
    classes = dataset.train.classes
    if recipe.data.classes:
        classes = choose_classes(recipe.data.classes, classes, dataset.source)
    elif start and set(classes) <= set(start.classes):
        classes = start.classes  # a few of one's own 4s and 7s must not cost the model its other digits
    if len(classes) < 2:
        raise MnistnnError(f"Training needs two classes or more, but has only {listing(classes)}. Add another.")
    return classes


def warm_start(start: Model, model: Model) -> None:
    """Copies the weights. In the last layer, each class that `start` knows keeps its own."""
    old = start.network.arrays
    new = model.network.arrays
    misfit = MnistnnError(
        f"--from has other layers or input scaling than recipe {model.metadata.recipe.name}. "
        "Leave out --config, --hidden and --input-scale to keep its own."
    )
    if old.keys() != new.keys() or start.metadata.recipe.input != model.metadata.recipe.input:
        raise misfit
    shared = [name for name in model.classes if name in start.classes]
    head = output_layers(model.network).arrays
    for name, array in new.items():
        last = name in head and array.shape[:1] == (len(model.classes),)
        if array.shape[last:] != old[name].shape[last:]:
            raise misfit
        if last:
            array[[model.classes.index(c) for c in shared]] = old[name][[start.classes.index(c) for c in shared]]
        else:
            array[...] = old[name]


def _inherit_record(start: Model, model: Model, validation: Split | None) -> bool:
    """Returns whether the start model has seen the validation images."""
    earlier = start.metadata.trained_on
    (current,) = model.metadata.trained_on
    is_split_anew = start.metadata.held_out(current) != model.metadata.held_out(current)
    was_seen = validation is not None and (
        (is_split_anew and current in earlier) or bool(seen_by([start], validation).marks.any())
    )
    if was_seen:
        warn(SEEN_VALIDATION)
    trained_on = (*earlier, current) if is_split_anew else earlier
    model.metadata = replace(
        model.metadata, history=start.metadata.history, runs=start.metadata.runs, trained_on=trained_on
    )
    return was_seen
