"""Scoring models on labelled images, and being clear about which images those were."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.dataset import Dataset, Split, renumber
from mnistnn.data.sources import load_data
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.training.metrics import confusion_matrix, wilson_interval

DataSource = str | Path | Dataset
_ENSEMBLE_CHUNK = 8192


@dataclass(frozen=True)
class EvalSet:
    """The images on which models are scored."""

    split: Split
    kind: Literal["test", "validation", "training", "all"]
    source: str

    def __str__(self) -> str:
        images, name = f"{len(self.split):,}", Path(self.source).name
        return {
            "test": f"{images} test images of {name}",
            "validation": f"{images} validation images of {name}, which has no test split",
            "training": f"{images} TRAINING images of {name}: the model has seen them, so this is no test score",
            "all": f"all {images} images of {name}, which has no test split",
        }[self.kind]


@dataclass(frozen=True, eq=False)
class Evaluation:
    exam: EvalSet
    answers: Array  # (images,) of positions in the scored images' classes; -1 for a class that it lacks

    @cached_property
    def right(self) -> Array:
        return np.asarray(self.answers == self.exam.split.labels)

    @property
    def correct(self) -> int:
        return int(self.right.sum())

    @property
    def total(self) -> int:
        return len(self.right)

    @property
    def performance(self) -> float:
        return self.correct / self.total

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.correct, self.total)

    @cached_property
    def confusion(self) -> Array:
        known, split = self.answers >= 0, self.exam.split
        return confusion_matrix(split.labels[known], self.answers[known], len(split.classes))


def evaluate(model: Model, data: DataSource | None = None, threads: int | None = None) -> Evaluation:
    """Scores a model, by default on the test split of what it was trained on."""
    return score(model, select_eval_set([model], data), threads)


def open_source(model: Model, data: DataSource | None) -> Dataset:
    """The data that the user named, or else the model's own."""
    if isinstance(data, Dataset):
        return data
    try:
        return load_data(data or model.metadata.source, model.metadata.image_stats)
    except MnistnnError as error:
        if data:
            raise
        raise MnistnnError(f"The model's own data cannot be read; --data names other images. {error}") from None


def select_eval_set(
    models: Sequence[Model], data: DataSource | None = None, *, seen_too: bool = False, quiet: bool = False
) -> EvalSet:
    """The images to score on: those of the classes that all the models know.

    Training images are used only if `data` names them, or with `seen_too`. With `quiet`, images of
    other classes are left out without a warning.
    """
    first = models[0]
    dataset = open_source(first, data)
    split = dataset.test or dataset.train
    for model in models:
        model.check_shape(split.images.shape[1:], dataset.source)
    classes = [name for name in first.classes if all(name in model.classes for model in models)]
    known = split.matched_to(classes)
    if not len(known):
        raise MnistnnError(
            f"{dataset.source} has the classes {listing(split.classes)}, but the model knows "
            f"{listing(classes) or 'none that the others know'}. Classes are matched by name: use other --data."
        )
    if len(known) < len(split) and not quiet and (data or len(classes) < len(first.classes)):
        unknown = listing(name for name in split.classes if name not in classes)
        warn(f"Left out {len(split) - len(known):,} images of classes that a model does not know: {unknown}.")

    fingerprint = split.fingerprint
    if not any(fingerprint in model.metadata.trained_on for model in models):
        return EvalSet(known, "test" if dataset.test else "all", dataset.source)
    count = first.metadata.recipe.data.validation
    if not data and count and all(model.metadata.held_out(fingerprint) == (first.classes, count) for model in models):
        return EvalSet(known.hold_out(count)[1], "validation", dataset.source)
    if not (data or seen_too):
        raise MnistnnError(
            f"{dataset.source} has no test split, and the model was trained on it. "
            "Name other images with --data, or train with --validation N."
        )
    return EvalSet(known, "training", dataset.source)


def score(model: Model, eval_set: EvalSet, threads: int | None = None) -> Evaluation:
    return Evaluation(
        eval_set, renumber(model.labels(eval_set.split.images, threads), model.classes, eval_set.split.classes)
    )


def score_ensemble(models: Sequence[Model], eval_set: EvalSet) -> Evaluation:
    """An ensemble: the answer is the class with the highest mean probability."""
    classes = models[0].classes
    if any(set(model.classes) != set(classes) for model in models):
        raise MnistnnError("--ensemble needs models of the same classes. Leave out the ones that differ.")
    columns = [[model.classes.index(name) for name in classes] for model in models]
    answers = []
    for start in range(0, len(eval_set.split), _ENSEMBLE_CHUNK):
        images = eval_set.split.images[start : start + _ENSEMBLE_CHUNK]
        each = [model.probabilities(images)[:, order] for model, order in zip(models, columns, strict=True)]
        answers.append(np.mean(each, axis=0).argmax(axis=1))
    return Evaluation(eval_set, renumber(np.concatenate(answers), classes, eval_set.split.classes))
