"""Which images a model has trained on. A score on those would flatter it.

A weights file is passed on, so it holds nothing about any single image. We read its runs' sources again instead.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mnistnn.core.data_choice import DataChoice
from mnistnn.core.errors import MnistnnError, MnistnnWarning
from mnistnn.core.wording import file_name
from mnistnn.data.catalogue import CATALOGUE
from mnistnn.data.dataset import Dataset, Split
from mnistnn.data.sources import open_data
from mnistnn.model.metadata import Metadata, Run
from mnistnn.model.model import Model
from mnistnn.model.recipe import Data
from mnistnn.nn.layers import Array

SEEN_VALIDATION = "The --from weights have seen the validation images, so the validation score is too high."
_SPARE_IMAGES = 1000
_USUAL_SETS = "mnist", "fashion", "kmnist"
_USUAL_SHAPE = (28, 28)
_MOST_OF_A_TEST = 5000  # images: each of those sets has twice as many in its test split

# For models that were trained in this process, perhaps on arrays that no file holds: their images and start model.
_trained_here: WeakKeyDictionary[Model, tuple[Split, Model | None]] = WeakKeyDictionary()


class Choice(NamedTuple):
    train: Split
    validation: Split | None
    unused: Split | None  # some of what `per_class` leaves


class Seen(NamedTuple):
    marks: Array  # for each image
    doubts: list[str]  # why that may be wrong


def choose_images(whole: Split, classes: Sequence[str], wanted: Data) -> Choice:
    """The images that a run trains on. The same data and settings always give the same ones."""
    train = whole.matched_to(classes)
    validation = None
    unused = None
    if wanted.validation:
        train, validation = train.hold_out(min(wanted.validation, len(train)))
    if wanted.per_class:
        others = train.subsample(_SPARE_IMAGES)
        train = train.first_per_class(wanted.per_class)
        unused = others.without(train.hashes)
    return Choice(train, validation, unused)


def remember_training_images(model: Model, train: Split, start: Model | None) -> None:
    _trained_here[model] = (train, start)


def published_tests_among(train: Split, dataset: Dataset) -> tuple[int, ...]:
    """The fingerprints of the published test splits that lie mostly among these training images.

    They give nothing away, and they show such a model up when its own data is not at hand.
    """
    is_published = dataset.source in CATALOGUE and dataset.read_test is not None
    if is_published or len(train) <= _MOST_OF_A_TEST or train.images.shape[1:] != _USUAL_SHAPE:
        return ()
    found = []
    for name in _USUAL_SETS:
        with suppress(MnistnnError, OSError):  # it has not been downloaded
            test = open_data(DataChoice(name)).test
            if test and test.is_among(train.hashes).sum() > _MOST_OF_A_TEST:
                found.append(test.fingerprint)
    return tuple(found)


def seen_by(models: Sequence[Model], split: Split, of: Dataset | None = None) -> Seen:
    """`of` is the data set whose test split this is, or else whose only split."""
    seen = Seen(np.zeros(len(split), bool), [])
    for model in models:
        _mark(model, split, of, seen)
    return Seen(seen.marks, list(dict.fromkeys(seen.doubts)))


def _mark(model: Model, split: Split, of: Dataset | None, seen: Seen) -> None:
    if model in _trained_here:
        train, start = _trained_here[model]
        if not _are_published_apart(model.metadata.source, of):
            seen.marks[split.is_among(train.hashes)] = True
        if start:
            _mark(start, split, of, seen)
        return
    for source, run in _sources(model.metadata):
        if not _are_published_apart(str(source.source), of):
            seen.marks[split.is_among(_hashes(model, source, run, of, seen.doubts))] = True


def _are_published_apart(trained_on: str, of: Dataset | None) -> bool:
    """A published test split holds no published training image, and reading those takes time."""
    return of is not None and of.source in CATALOGUE and trained_on in CATALOGUE


def _sources(metadata: Metadata) -> list[tuple[DataChoice, Run | None]]:
    """Files of format 1 record no runs, but only their last source."""
    if metadata.runs:
        return [(DataChoice(run.source, labelling=run.labelling), run) for run in metadata.runs]
    return [(DataChoice(metadata.source), None)] if metadata.trained_on else []


def _hashes(model: Model, source: DataChoice, run: Run | None, of: Dataset | None, doubts: list[str]) -> Array:
    name = file_name(source.source)
    try:
        with warnings.catch_warnings(action="ignore", category=MnistnnWarning):  # they were said in training
            is_open = of is not None and (of.source, of.labelling) == (source.source, source.labelling)
            whole = (of if of and is_open else open_data(source, model.metadata.image_stats)).train
    except MnistnnError, OSError:
        scored = of and (of.test or of.train)
        if run and scored and scored.fingerprint in run.test_splits_seen:
            return scored.hashes
        doubts.append(
            f"The model's training data, {name}, is not at hand, so any of its images among these are counted."
        )
        return np.empty(0, np.uint64)
    if whole.fingerprint not in model.metadata.trained_on:
        doubts.append(f"{name} has changed since the model was trained on it. All its training images count as seen.")
        return whole.hashes
    wanted = run.recipe.data if run else model.metadata.recipe.data
    classes = (run.classes if run else model.classes) if wanted.classes else whole.classes
    return choose_images(whole, classes, wanted).train.hashes
