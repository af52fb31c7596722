"""What the plots and the report are about: one model, and how it does on some images."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.core.wording import file_name
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.scoring.evaluation import DataSource, EvalSet, Evaluation, score, select_eval_set
from mnistnn.views.labels import class_list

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
    layer: str | None = None  # for `embedding`

    @cached_property
    def eval_set(self) -> EvalSet:
        eval_set = select_eval_set([self.model], self.data, seen_too=True)
        return replace(eval_set, source=file_name(eval_set.source))

    @cached_property
    def evaluation(self) -> Evaluation:
        return score(self.model, self.eval_set)

    @property
    def scored_on(self) -> str:
        """Such as "2,115 test images of mnist (only the classes 0, 1)"."""
        return f"{self.eval_set}" + f" (only the classes {class_list(self.model.classes)})" * bool(
            self.eval_set.unknown
        )

    def selected_image(self) -> tuple[int, Array, int]:
        """The number, the pixels and the true label of the image to follow."""
        split = self.eval_set.split
        number = 0 if self.image is None else operator.index(self.image)
        if not 0 <= number < len(split):
            raise MnistnnError(f"There is no image number {number}. Choose 0 to {len(split) - 1}.")
        return number, split.images[number], int(split.positions[number])

    def place(self, number: int) -> str:
        """Where the source has an image. Empty if its number says so already."""
        place = self.eval_set.split.place(number)
        return "" if place == f"index {number}" else place

    def named(self, number: int) -> str:
        """Such as "#107 (7/a.png)"."""
        place = self.place(number)
        return f"#{number} ({place})" if place else f"#{number}"

    def worst_mistakes(self, most: int) -> list[Mistake]:
        """The wrong answers that the model was surest of."""
        split = self.eval_set.split
        wrong = np.flatnonzero(~self.evaluation.right)
        chunks = np.array_split(wrong, len(wrong) // _MISTAKES_AT_ONCE + 1)
        confidences = np.concatenate([self.model.calibrated(split.images[at]).max(axis=1) for at in chunks])
        order = np.argsort(-confidences, kind="stable")[:most]
        return [
            Mistake(number, int(split.positions[number]), int(self.evaluation.answers[number]), confidence)
            for number, confidence in zip(wrong[order].tolist(), confidences[order].tolist(), strict=True)
        ]

    def confusion(self) -> tuple[Array, Array]:
        """The classes to show and their confusion matrix. Of too many, those in the most mistakes."""
        counts = self.evaluation.confusion
        mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
        shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
        return shown, counts[np.ix_(shown, shown)]


def likeliest(probabilities: Array, most: int) -> Array:
    """The positions of the likeliest classes, in the classes' order."""
    return np.sort(np.argsort(-probabilities, kind="stable")[:most])
