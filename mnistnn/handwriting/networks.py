"""The two networks that read a page, and what their outputs mean. `configs/reader/` has their recipes.

Both are only convolutions, so they take a picture of any size. The detector slides over the page and says what runs
through each cell of 8×8 pixels. The recogniser slides along one line and says, every 4 pixels, which symbol is there.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache

from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Layer
lazy from mnistnn.model.model import PACKAGED, Model, load_model

OTHER = "?"  # stands for every letter, unknown sign and drawing
SYMBOLS = "_0123456789.,-+/:()%$=°×€£½" + OTHER  # the first is the blank: no symbol here
DIGITS = slice(1, 11)  # of SYMBOLS

# Pixels from one answer to the next, for the detector and for the recogniser.
CELL = 8
FRAME = 4
FRAMES_PER_LETTER = 3  # a word is named at every frame along it, and any other symbol at one
# Pixels, as the recogniser gets a line.
STRIP_HEIGHT = 32
DIGIT_HEIGHT = 20
WIDTH_CORRECTION = 0.6  # how far narrow or wide writing is brought to the usual width, as a power

# The recogniser's outputs.
SYMBOL_SCORES = slice(0, len(SYMBOLS))
EDGES = slice(len(SYMBOLS), len(SYMBOLS) + 4)  # the way to the symbol's left, top, right and bottom
SPACE_SCORE = len(SYMBOLS) + 4  # that a space comes before it
RECOGNISER_OUTPUTS = (*SYMBOLS, "left", "top", "right", "bottom", "space")


class Found(IntEnum):
    NOTHING = 0
    DARK = 1  # writing in dark ink
    LIGHT = 2
    ILLEGIBLE = 3  # too small or too crowded, at this size


class Ruled(IntEnum):
    NOTHING = 0
    BORDER = 1  # of a table's cells
    SQUARES = 2  # a line of squared paper


# The detector's outputs: scores for four questions, and then its measures.
FOUND_SCORES = slice(0, 4)
TURN_SCORES = slice(4, 6)  # whether the writing runs across the page, or lies on its side
UPRIGHT_RULE_SCORES = slice(6, 9)
LEVEL_RULE_SCORES = slice(9, 12)
QUESTIONS = (FOUND_SCORES, TURN_SCORES, UPRIGHT_RULE_SCORES, LEVEL_RULE_SCORES)
MEASURES = slice(12, 19)
MEASURE_NAMES = ("down", "log_height", "angle", "slant", "log_width", "to_upright_rule", "to_level_rule")
DETECTOR_OUTPUTS = (
    *(found.name.lower() for found in Found),
    "across",
    "sideways",
    *(f"{way} {ruled.name.lower()}" for way in ("upright", "level") for ruled in Ruled),
    *MEASURE_NAMES,
)


@cache
def packaged(name: str) -> Layer:
    """The network of the trained "detector" or "recogniser"."""
    return load_model(PACKAGED.with_stem(name)).for_inference


def parted_by_job(models: Sequence[Model]) -> tuple[Model | None, list[Model]]:
    """The taught line reader, if there is one, and the models that read single symbols."""
    taught = [model for model in models if model.metadata.recipe.slides]
    if len(taught) > 1 or any(model.classes != RECOGNISER_OUTPUTS for model in taught):
        raise MnistnnError("Give one line reader at most, as made by: mnistnn train --from reader")
    return next(iter(taught), None), [model for model in models if model not in taught]


@cache
def packaged_model() -> Model:
    """The CNN that reads images of 28×28."""
    return load_model(PACKAGED)
