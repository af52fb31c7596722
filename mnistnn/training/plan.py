"""Everything that is settled, and can fail, before the first update."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.dataset import Dataset, Split, choose_classes
from mnistnn.model.image_stats import ImageStats
from mnistnn.model.metadata import Metadata
from mnistnn.model.model import Model
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array, SeparateMaps, batch_last
from mnistnn.nn.sequential import Sequential
from mnistnn.training.optimizer import output_layers


class Task(NamedTuple):
    """The layers to train, and the samples to train them on."""

    network: Sequential
    inputs: Array
    labels: Array


@dataclass(frozen=True)
class Plan:
    model: Model
    train: Split
    validation: Split | None

    @cached_property
    def task(self) -> Task:
        """Mostly the whole network and the images.

        With `separate-maps`, the maps never change, so they are computed once, and each is a sample
        for the layers that follow.
        """
        layers, images, size = self.model.network.layers, self.train.images, self.model.size
        cut = next((index + 1 for index, layer in enumerate(layers) if isinstance(layer, SeparateMaps)), None)
        if cut is None:
            return Task(self.model.network, images, self.train.labels)
        front, step = Sequential(layers[:cut]), size.micro_batch
        maps = [front(batch_last(images[start : start + step])).T for start in range(0, len(images), step)]
        return Task(Sequential(layers[cut:]), np.concatenate(maps), self.train.labels.repeat(size.votes))

    @cached_property
    def per_epoch(self) -> int:
        return len(self.train) * self.model.size.votes

    @cached_property
    def length(self) -> int:
        """Of the whole run, in samples."""
        recipe = self.model.metadata.recipe
        return recipe.samples or recipe.epochs * self.per_epoch

    @cached_property
    def batch_size(self) -> int:
        return min(self.model.metadata.recipe.batch_size, self.per_epoch)

    def all_right(self) -> bool:
        """Whether the weights, as they stand, get every training sample right."""
        (network, inputs, labels), step = self.task, self.model.size.micro_batch
        parts = (slice(start, start + step) for start in range(0, len(labels), step))
        return all(self.model.loss.is_right(network(batch_last(inputs[part])), labels[part]).all() for part in parts)


def make_plan(recipe: Recipe, dataset: Dataset, rng: np.random.Generator, start: Model | None = None) -> Plan:
    whole, wanted = dataset.train, recipe.data
    classes = select_classes(recipe, dataset, start)
    train, validation = whole.matched_to(classes), None
    if wanted.validation >= len(train):
        raise MnistnnError(f"--validation {wanted.validation} leaves none of the {len(train):,} images to train on.")
    if wanted.validation:
        train, validation = train.hold_out(wanted.validation)
    if wanted.per_class:
        train = train.first_per_class(wanted.per_class)

    stats = start.metadata.image_stats if start else ImageStats.of(train.images)
    metadata = Metadata(
        recipe=recipe, classes=classes, source=dataset.source, image_stats=stats, trained_on=(whole.fingerprint,)
    )
    model = Model(metadata, rng)
    model.check_shape(train.images.shape[1:], dataset.source)
    if start:
        warm_start(start, model)
    elif recipe.input.subtract_mean:
        model.network.arrays["input.offset"] -= recipe.input.scale * train.subsample(5000).images.mean(axis=0)
    if wanted.drawn:
        from mnistnn.data.strokes import with_drawn_digits

        train = with_drawn_digits(train, wanted.drawn, stats, rng)
    return Plan(model, train, validation)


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
    old, new = start.network.arrays, model.network.arrays
    misfit = MnistnnError(
        f"--from has other layers or input scaling than recipe {model.metadata.recipe.name}. "
        "Leave out --config, --hidden and --input-scale to keep its own."
    )
    if old.keys() != new.keys() or start.metadata.recipe.input != model.metadata.recipe.input:
        raise misfit
    shared = [name for name in model.classes if name in start.classes]
    head = output_layers(model.network).arrays
    for name, array in new.items():
        last = name in head
        if array.shape[last:] != old[name].shape[last:]:
            raise misfit
        if last:
            array[[model.classes.index(c) for c in shared]] = old[name][[start.classes.index(c) for c in shared]]
        else:
            array[...] = old[name]

    seen, (current,) = start.metadata.trained_on, model.metadata.trained_on
    if start.metadata.held_out(current) != model.metadata.held_out(current):
        if current in seen and model.metadata.recipe.data.validation:
            warn("The --from weights have seen the validation images, so the validation score is too high.")
        seen += (current,)
    model.metadata = replace(model.metadata, history=start.metadata.history, trained_on=seen)
