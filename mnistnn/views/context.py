"""What the plots and the report are about: one model, and how it does on some images."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.training.evaluation import DataSource, EvalSet, Evaluation, score, select_eval_set

MOST_CLASSES = 64  # that one picture can show
_MISTAKES_AT_ONCE = 2048


class Mistake(NamedTuple):
    number: int  # the image's place among those scored, as in the marks
    true: int  # positions in the classes
    answer: int
    confidence: float


@dataclass(eq=False)
class ViewContext:
    """The images are read and scored only when a view asks for them."""

    model: Model
    name: str
    data: DataSource | None = None
    image: int | None = None  # for the views that follow one image

    @cached_property
    def eval_set(self) -> EvalSet:
        eval_set = select_eval_set([self.model], self.data, seen_too=True)
        return replace(eval_set, source=file_name(eval_set.source))

    @cached_property
    def evaluation(self) -> Evaluation:
        return score(self.model, self.eval_set)

    def chosen(self) -> tuple[int, Array, int]:
        """The number, the pixels and the true label of the image to follow."""
        split, number = self.eval_set.split, self.image or 0
        if number >= len(split):
            raise MnistnnError(f"--image {number} is past the last image. Choose 0 to {len(split) - 1}.")
        return number, split.images[number], int(split.labels[number])

    def progress(self) -> tuple[str, list[float]]:
        """The unit in which the recipe counts its training, and each point of the history in it."""
        metadata = self.model.metadata
        if metadata.recipe.samples:
            return "samples", [point.samples for point in metadata.history]
        return "epochs", [point.epoch for point in metadata.history]

    def worst_mistakes(self, most: int) -> list[Mistake]:
        """The wrong answers that the model was surest of."""
        split, wrong = self.eval_set.split, np.flatnonzero(~self.evaluation.right)
        pieces = np.array_split(wrong, len(wrong) // _MISTAKES_AT_ONCE + 1)
        sureness = np.concatenate([self.model.probabilities(split.images[at]).max(axis=1) for at in pieces])
        order = np.argsort(-sureness, kind="stable")[:most]
        return [
            Mistake(number, int(split.labels[number]), int(self.evaluation.answers[number]), confidence)
            for number, confidence in zip(wrong[order].tolist(), sureness[order].tolist(), strict=True)
        ]

    def confusion(self) -> tuple[Array, Array]:
        """The classes to show and their confusion matrix. Of too many, those in the most mistakes."""
        counts = self.evaluation.confusion
        mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
        shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
        return shown, counts[np.ix_(shown, shown)]


def file_name(path: object) -> str:
    """Without its folders, whichever system wrote them."""
    return PureWindowsPath(str(path)).name


def percent(share: float) -> str:
    """A confidence. Rounding never makes it look certain."""
    return ">99%" if share >= 0.995 else "<1%" if share < 0.005 else f"{share:.0%}"
