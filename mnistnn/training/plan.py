"""Everything that is settled, and can fail, before the first update."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from mnistnn.data.dataset import Dataset, Split, choose_classes
from mnistnn.errors import MnistnnError, listing, warn
from mnistnn.model import Info, Model
from mnistnn.recipe import Recipe
from mnistnn.style import Style


@dataclass(frozen=True)
class Plan:
    model: Model
    train: Split
    validation: Split | None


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

    style = start.info.style if start else Style.of(train.images)
    info = Info(recipe=recipe, classes=classes, source=dataset.source, style=style, trained_on=(whole.fingerprint,))
    model = Model(info, rng)
    model.check_shape(train.images.shape[1:], dataset.source)
    if start:
        _go_on_from(start, model)
    elif recipe.input.subtract_mean:
        model.network.arrays["input.offset"] -= recipe.input.scale * train.spread(5000).images.mean(axis=0)
    if wanted.drawn:
        from mnistnn.data.strokes import with_drawn_digits

        train = with_drawn_digits(train, wanted.drawn, style, rng)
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


def _go_on_from(start: Model, model: Model) -> None:
    """Copies the weights. In the last layer, each class that `start` knows keeps its own."""
    old, new = start.network.arrays, model.network.arrays
    misfit = MnistnnError(
        f"--from has other layers or input scaling than recipe {model.info.recipe.name}. "
        "Leave out --config, --hidden and --input-scale to keep its own."
    )
    if old.keys() != new.keys() or start.info.recipe.input != model.info.recipe.input:
        raise misfit
    shared = [name for name in model.classes if name in start.classes]
    last_layer = model.network.layers[-1][0]
    for name, array in new.items():
        last = name.startswith(f"{last_layer}.")
        if array.shape[last:] != old[name].shape[last:]:
            raise misfit
        if last:
            array[[model.classes.index(c) for c in shared]] = old[name][[start.classes.index(c) for c in shared]]
        else:
            array[...] = old[name]

    seen, (current,) = start.info.trained_on, model.info.trained_on
    held_out = {(each.classes, each.info.recipe.data.validation) for each in (start, model)}
    if seen[-1:] != (current,) or len(held_out) > 1:
        if current in seen and model.info.recipe.data.validation:
            warn("The --from weights have seen the validation images, so the validation score is too high.")
        seen += (current,)
    model.info = replace(model.info, history=start.info.history, trained_on=seen)
