"""What was read in a picture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from mnistnn.handwriting.page import Box
from mnistnn.nn.layers import Array

DOUBTFUL = 0.9  # below this confidence, an answer is shown with its runner-up


@dataclass(frozen=True, eq=False)
class Symbol:
    label: str
    confidence: float
    runner_up: str
    runner_up_confidence: float
    box: list[int]  # left, top, right and bottom, in the pixels of the upright original
    probabilities: Array  # one for each digit, or for each class of the model that was given
    make_image: Callable[[], Array]
    is_sign: bool = False  # or anything else that is no digit
    place: Box = (0, 0, 0, 0)  # its box on the page as that was read

    @classmethod
    def likeliest(
        cls, probabilities: Array, classes: Sequence[str], box: list[int], make_image: Callable[[], Array]
    ) -> Symbol:
        first, second = np.argsort(-probabilities, kind="stable")[:2].tolist()
        probability = float(probabilities[first])
        second_probability = float(probabilities[second])
        return cls(classes[first], probability, classes[second], second_probability, box, probabilities, make_image)

    @cached_property
    def image(self) -> Array:
        """Its ink, redrawn like the model's training images."""
        return self.make_image()

    @property
    def doubtful(self) -> bool:
        return self.confidence < DOUBTFUL


@dataclass(frozen=True, eq=False)
class Number:
    """The symbols between two spaces."""

    symbols: list[Symbol]
    complete: float = 1.0  # the probability that no symbol is missing

    @property
    def digits(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols if not symbol.is_sign]

    @property
    def text(self) -> str:
        """A space parts labels that are words."""
        labels = [symbol.label for symbol in self.symbols]
        return (" " if any(len(label) > 1 for label in labels) else "").join(labels)

    @property
    def confidence(self) -> float:
        return self.complete * math.prod(symbol.confidence for symbol in self.symbols)


@dataclass(frozen=True, eq=False)
class Cell:
    """One of a table's cells."""

    number: Number | None = None
    box: list[int] | None = None  # around its writing, as a symbol's. Without one, the cell is empty
    make_picture: Callable[[], Image.Image] | None = None  # of that writing, upright

    @property
    def text(self) -> str:
        return self.number.text if self.number else ""

    @property
    def doubtful(self) -> bool:
        """So is any writing that is no number."""
        return self.number.confidence < DOUBTFUL if self.number else self.box is not None


Table = list[list[Cell]]


@dataclass(frozen=True, eq=False)
class Reading:
    lines: list[list[Number]]
    complete: float = 1.0  # the probability that what was left out, as words or specks, held no number
    illegible: bool = False  # whether some writing was too small or too crowded to read
    turned: int = 0  # degrees by which the picture was turned clockwise to be read
    make_table: Callable[[], Table] | None = None

    @cached_property
    def table(self) -> Table:
        """Its rows of cells, all equally long. Empty if there is no number."""
        if not (self.make_table and self.lines):
            return [[Cell(number, number.symbols[0].box) for number in line] for line in self.lines]
        return self.make_table()

    @property
    def symbols(self) -> list[Symbol]:
        """In reading order."""
        return [symbol for line in self.lines for number in line for symbol in number.symbols]

    @property
    def digits(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols if not symbol.is_sign]

    @property
    def text(self) -> str:
        """Empty for a blank page. A space parts the numbers, and a newline the lines."""
        return "\n".join(" ".join(number.text for number in line) for line in self.lines)

    @property
    def confidence(self) -> float:
        """That the whole text is right."""
        if self.illegible:
            return 0.0
        return self.complete * math.prod(number.confidence for line in self.lines for number in line)
