"""Scoring models on labelled images, and being clear about which images those were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from mnistnn.core.data_choice import DataChoice
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.core.tabular import html_table, text_table
from mnistnn.data.dataset import Dataset, Split, renumber
from mnistnn.data.sources import open_data
from mnistnn.model.model import Model, mean_probabilities
from mnistnn.nn.layers import Array
from mnistnn.scoring.metrics import confusion_matrix, wilson_interval
from mnistnn.scoring.mismatch import find_mismatch
from mnistnn.scoring.seen import Seen, seen_by

DataSource = str | Path | Dataset | DataChoice
_ENSEMBLE_CHUNK = 8192


@dataclass(frozen=True)
class EvalSet:
    """The images on which models are scored."""

    split: Split
    kind: Literal["test", "validation", "training", "all"]
    source: str
    unknown: tuple[tuple[str, int], ...] = ()  # classes left out because the model lacks them, with their images
    seen: int = 0  # images left out because the model has trained on them
    doubts: tuple[str, ...] = ()  # about which those are

    @property
    def unknown_images(self) -> int:
        return sum(count for _, count in self.unknown)

    @property
    def omissions(self) -> list[str]:
        told = [f"Left out {self.seen:,} images that the model has trained on."] if self.seen else []
        if self.unknown:
            names = listing(name for name, _ in self.unknown)
            told.append(f"Left out {self.unknown_images:,} images of classes that the model does not know: {names}.")
        return [*told, *self.doubts]

    def __str__(self) -> str:
        images = f"{len(self.split):,}"
        name = Path(self.source).name
        return {
            "test": f"{images} test images of {name}",
            "validation": f"{images} validation images of {name}, which has no test split",
            "training": f"{images} TRAINING images of {name}: the model has seen them, so this is no test score",
            "all": f"{'' if self.seen or self.unknown else 'all '}{images} images of {name}, which has no test split",
        }[self.kind]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    exam: EvalSet
    answers: Array  # (images,) of positions in the scored images' classes; -1 for a class that it lacks
    mismatch: str | None = None  # a remark, if the data seems to be in another form than the model's

    @cached_property
    def right(self) -> Array:
        return np.asarray(self.answers == self.exam.split.positions)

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
        known = self.answers >= 0
        split = self.exam.split
        return confusion_matrix(split.positions[known], self.answers[known], len(split.classes))

    def by_class(self) -> list[list[str]]:
        """A table with a header, and a row for each class."""
        split = self.exam.split
        rows = [["class", "images", "right", "accuracy", "most often read as"]]
        for label, count in enumerate(np.bincount(split.positions)):
            if count:
                answers = self.confusion[label]
                right = answers[label]
                wrong = answers * (np.arange(len(answers)) != label)
                taken_for = f"{split.classes[wrong.argmax()]} ({wrong.max()})" if wrong.any() else ""
                rows.append([split.classes[label], str(count), str(right), f"{right / count:.4f}", taken_for])
        return rows

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *text_table(self.by_class())])

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self.by_class())

    def _headline(self) -> str:
        low, high = self.interval
        score = f"performance = {self.performance:.4f} (95% interval {low:.4f} to {high:.4f}) on {self.exam}."
        return " ".join([score, *self.exam.omissions])


def missed_classes(result: Evaluation) -> list[str]:
    """A good score can hide a class that is mostly read wrongly, above all a rare one."""
    split = result.exam.split
    counts = np.bincount(split.positions)
    hits = np.bincount(split.positions, result.right).astype(int)
    missed = [label for label in np.flatnonzero(counts) if hits[label] / counts[label] < result.performance / 2]
    told = listing((f"{split.classes[label]} ({hits[label]} of {counts[label]} right)" for label in missed), 5)
    return [f"The score hides classes that are mostly missed: {told}."] if missed and result.performance > 0.5 else []


def answer_rows(models: Sequence[Model], result: Evaluation) -> Iterator[list[object]]:
    """For each image: where it is, its label, the answer and the confidence."""
    split = result.exam.split
    chunks = np.array_split(split.images, 1 + len(split) // _ENSEMBLE_CHUNK)
    confidences = np.concatenate([mean_probabilities(models, chunk).max(axis=1) for chunk in chunks])
    for number, (label, answer) in enumerate(zip(split.positions.tolist(), result.answers.tolist(), strict=True)):
        yield [split.place(number), split.classes[label], split.classes[answer], f"{confidences[number]:.4f}"]


def evaluate(model: Model, data: DataSource | None = None, threads: int | None = None) -> Evaluation:
    """Scores a model, by default on the test split of what it was trained on."""
    return score(model, select_eval_set([model], data), threads)


def as_dataset(data: DataSource) -> Dataset:
    """For no model in particular."""
    if isinstance(data, Dataset):
        return data
    return open_data(data if isinstance(data, DataChoice) else DataChoice(data))


def open_source(model: Model, data: DataSource | None) -> Dataset:
    """The data that the user named, or else the model's own, to be read as the model reads it."""
    if isinstance(data, Dataset):
        return data
    metadata = model.metadata
    choice = data if isinstance(data, DataChoice) else DataChoice(data)
    try:
        return open_data(choice.or_else(metadata.source, metadata.labelling), metadata.image_stats)
    except MnistnnError as error:
        if data:
            raise
        raise MnistnnError(f"The model's own data cannot be read; --data names other images. {error}") from None


def select_eval_set(
    models: Sequence[Model],
    data: DataSource | None = None,
    *,
    own: bool = False,
    seen_too: bool = False,
    quiet: bool = False,
) -> EvalSet:
    """The images on which to score a model, or an ensemble: those of its classes that it has not trained on.

    If it has trained on them all, they are used only when `data` names them, or with `seen_too`.
    With `own`, `data` is the model's own, opened already. With `quiet`, the caller is to tell of the `omissions`.
    """
    named = bool(data) and not own
    dataset = open_source(models[0], data)
    split = dataset.test or dataset.train
    for model in models:
        model.check_shape(split.images.shape[1:], dataset.source)
    known, unknown = _of_known_classes(split, models[0].classes, dataset.source)

    fingerprint = split.fingerprint
    was_trained_on = any(fingerprint in model.metadata.trained_on for model in models)
    seen = Seen(np.ones(len(known), bool), []) if was_trained_on else seen_by(models, known, dataset)
    eval_set = EvalSet(known, "training", dataset.source, unknown, doubts=tuple(seen.doubts))
    if not seen.marks.all():
        kept = known.take(~seen.marks) if seen.marks.any() else known
        eval_set = replace(eval_set, split=kept, kind="test" if dataset.test else "all", seen=int(seen.marks.sum()))
    elif not named and (count := _held_out_by_all(models, fingerprint)):
        eval_set = replace(eval_set, split=known.hold_out(count)[1], kind="validation")
    elif not (named or seen_too):
        raise _nothing_unseen(dataset, seen)

    if not quiet:
        _tell_of_omissions(eval_set, were_chosen=not named and bool(models[0].metadata.recipe.data.classes))
    return eval_set


def _tell_of_omissions(eval_set: EvalSet, were_chosen: bool) -> None:
    """If the model's classes `were_chosen` from this data, leaving out the others was the wish."""
    for omission in (replace(eval_set, unknown=()) if were_chosen else eval_set).omissions:
        warn(omission)


def _of_known_classes(split: Split, classes: Sequence[str], source: str) -> tuple[Split, tuple[tuple[str, int], ...]]:
    """And each other class, with its number of images."""
    known = split.matched_to(classes)
    if not len(known):
        raise MnistnnError(
            f"{source} has the classes {listing(split.classes)}, but the model knows "
            f"{listing(classes)}. Classes are matched by name: use other --data."
        )
    counts = np.bincount(split.positions, minlength=len(split.classes)).tolist()
    is_known = renumber(np.arange(len(split.classes)), split.classes, classes) >= 0
    return known, tuple((split.classes[n], counts[n]) for n in np.flatnonzero(~is_known) if counts[n])


def _held_out_by_all(models: Sequence[Model], fingerprint: int) -> int:
    """The number of validation images, if every model has held out the same ones."""
    count = models[0].metadata.recipe.data.validation
    return count if all(model.metadata.held_out(fingerprint) == (models[0].classes, count) for model in models) else 0


def _nothing_unseen(dataset: Dataset, seen: Seen) -> MnistnnError:
    lack = "has only test images that are training images too" if dataset.test else "has no test split"
    remedy = "Name other images with --data, or train with --validation N."
    return MnistnnError(" ".join([f"{dataset.source} {lack}, and the model was trained on it.", *seen.doubts, remedy]))


def score(model: Model, eval_set: EvalSet, threads: int | None = None) -> Evaluation:
    answers = renumber(model.positions(eval_set.split.images, threads), model.classes, eval_set.split.classes)
    if mismatch := find_mismatch(model, eval_set.split, answers):
        warn(mismatch)
    return Evaluation(eval_set, answers, mismatch)


def score_ensemble(models: Sequence[Model], eval_set: EvalSet) -> Evaluation:
    """An ensemble: the answer is the class with the highest mean probability."""
    images = eval_set.split.images
    chunks = np.array_split(images, 1 + len(images) // _ENSEMBLE_CHUNK)
    answers = np.concatenate([mean_probabilities(models, chunk).argmax(axis=1) for chunk in chunks])
    return Evaluation(eval_set, renumber(answers, models[0].classes, eval_set.split.classes))
