"""Reading the digits in a picture."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mnistnn.handwriting.page import Critic, find_symbols
from mnistnn.handwriting.picture import Picture, Source, open_picture
from mnistnn.model import Model
from mnistnn.nn.layers import Array
from mnistnn.weights import PACKAGED, load_model

DOUBTFUL = 0.9  # below this confidence, an answer is shown with its runner-up


@dataclass(frozen=True, eq=False)
class Digit:
    label: str
    confidence: float
    runner_up: str
    runner_up_confidence: float
    box: list[int]  # left, top, right and bottom, in the pixels of the upright original
    probabilities: Array  # one for each of the model's classes
    image: Array  # what the network received

    @property
    def doubtful(self) -> bool:
        return self.confidence < DOUBTFUL


@dataclass(frozen=True, eq=False)
class Reading:
    lines: list[list[Digit]]

    @property
    def digits(self) -> list[Digit]:
        """In reading order."""
        return [digit for line in self.lines for digit in line]

    @property
    def text(self) -> str:
        """Empty for a blank page. A newline parts the lines, and a space parts labels that are words."""
        between = " " if any(len(digit.label) > 1 for digit in self.digits) else ""
        return "\n".join(between.join(digit.label for digit in line) for line in self.lines)

    @property
    def confidence(self) -> float:
        """That every digit is right."""
        return float(np.prod([digit.confidence for digit in self.digits]))


def read_picture(source: Source | Picture, model: Model | None = None) -> Reading:
    """Reads a file, a file's bytes or a Pillow image, with the packaged model unless given another."""
    model = model or packaged_model()
    picture = source if isinstance(source, Picture) else open_picture(source)
    # The packaged model has been taught what is not a digit, so it finds them for other models too.
    of_digits = all(len(name) == 1 and name in "0123456789" for name in model.classes)
    lines = find_symbols(picture, model.info.style, _critic() if of_digits else None)
    symbols = [symbol for line in lines for symbol in line]
    if not symbols:
        return Reading([])
    digits = iter(read_images(np.array([symbol.image for symbol in symbols]), model, [s.box for s in symbols]))
    return Reading([[next(digits) for _ in line] for line in lines])


def read_images(images: Array, model: Model, boxes: list[list[int]] | None = None) -> list[Digit]:
    """One answer for each image that is ready for the network, such as a table's rows."""
    probabilities = model.probabilities(images)
    ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    chances = np.take_along_axis(probabilities, ranked, axis=1).tolist()
    boxes = boxes or [[0, 0, images.shape[2], images.shape[1]]] * len(images)
    return [
        Digit(model.classes[first], chance, model.classes[second], second_chance, box, row, image)
        for (first, second), (chance, second_chance), box, row, image in zip(
            ranked.tolist(), chances, boxes, probabilities, images, strict=True
        )
    ]


@cache
def packaged_model() -> Model:
    return load_model(PACKAGED)


@cache
def _critic() -> Critic:
    model = packaged_model()
    best = 1 - 0.9 * model.info.recipe.loss.smoothing  # the most that training asks of a score
    return Critic(model.info.style, lambda images: np.minimum(model.scores(images).max(axis=1) / best, 1))
