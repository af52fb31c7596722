"""The symbols of one line: the recogniser's answers, merged by the boxes that they point to."""

import cmath
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import BEYOND_DOUBT, Line
from mnistnn.handwriting.networks import (
    DIGIT_HEIGHT,
    DIGITS,
    EDGES,
    FRAME,
    FRAMES_PER_LETTER,
    OTHER,
    SPACE_SCORE,
    STRIP_HEIGHT,
    SYMBOL_SCORES,
    SYMBOLS,
)
from mnistnn.handwriting.strips import Strip
from mnistnn.nn.layers import Array, Layer, batch_last, sigmoid
from mnistnn.nn.losses import softmax

_LETTER = SYMBOLS.index(OTHER)
_TEMPERATURE = 0.8  # generated writing is messier than real, so the recogniser doubts too much
_DIGIT_BONUS = 0.3  # added to their scores: generated pictures also have more strokes that only look like a 1
_UNIT_ODDS = 0.2  # the least `letter_odds` after a line's last digit
_PLAINLY_BLANK = 0.99
# Frames speak of one symbol if they point to places nearer than this share of a digit's height, or of its own width.
_OF_HEIGHT = 0.17
_OF_WIDTH = 0.28
_UPWARDS = 0.7  # counts for less than sideways


class Guesses(NamedTuple):
    """Places that may hold a symbol, from left to right."""

    probs: Array  # (places, SYMBOLS); the blank's is the probability that nothing is there
    boxes: Array  # (places, 4), on the page
    spaces: Array  # (places,): the probability that a space comes before it

    def take(self, places: slice | Array) -> Guesses:
        return Guesses(*(array[places] for array in self))

    def with_place(self, probs: Array, box: Array) -> Guesses:
        place = int(np.count_nonzero(self.boxes[:, ::2].sum(axis=1) < box[::2].sum()))
        added = probs, box, np.zeros(())
        return Guesses(*(np.insert(old, place, new, axis=0) for old, new in zip(self, added, strict=True)))


class Frames(NamedTuple):
    """The recogniser's answers along a strip."""

    strip: Strip
    outputs: Array  # (frames, channels)

    @property
    def counts(self) -> Array:
        """About how many letters it sees, and how many symbols in all."""
        totals = softmax(self.outputs[:, SYMBOL_SCORES], axis=1).sum(axis=0)
        letters = totals[_LETTER] / FRAMES_PER_LETTER
        return np.array([letters, letters + totals[1:_LETTER].sum()])


def recognise(strip: Strip, recogniser: Layer) -> Frames:
    return Frames(strip, recogniser(batch_last(strip.pixels[None]))[0, ..., 0].T.astype(float))


def guesses_in(views: list[Frames], line: Line, letter_odds: float) -> Guesses:
    """Frames that point to one place speak of one symbol, and each view of the line has an equal vote on it.

    `letter_odds` is how much likelier letters are here than the recogniser has learned to expect.
    """
    each = [_by_frame(view, letter_odds) for view in views]
    probs, boxes, spaces = map(np.concatenate, zip(*each, strict=True))
    in_view = np.repeat(np.eye(len(views), dtype=bool), [len(view.probs) for view in each], axis=1)  # (views, frames)
    present = 1 - probs[:, 0]
    votes = _places(boxes, present, line) * present  # (places, frames)
    absent = np.mean([(1 - votes[:, frames]).prod(axis=1) for frames in in_view], axis=0)
    votes /= votes.sum(axis=1, keepdims=True)
    if_present = probs / present[:, None]
    merged = votes @ if_present
    merged *= 1 - absent[:, None]
    merged[:, 0] = absent
    return Guesses(merged, votes @ boxes, votes @ spaces)


def _by_frame(view: Frames, letter_odds: float) -> Guesses:
    """One place for each frame that is not plainly blank."""
    probs = _calibrated(view.outputs[:, SYMBOL_SCORES])
    probs[:, _LETTER] *= _letter_odds_along(probs, letter_odds)
    probs /= probs.sum(axis=1, keepdims=True)
    (frames,) = (probs[:, 0] < _PLAINLY_BLANK).nonzero()
    boxes = view.outputs[frames, EDGES] * DIGIT_HEIGHT
    boxes[:, ::2] += (frames[:, None] + 0.5) * FRAME
    boxes[:, 1::2] += STRIP_HEIGHT / 2
    return Guesses(probs[frames], view.strip.on_page(boxes), sigmoid(view.outputs[frames, SPACE_SCORE]))


def _calibrated(scores: Array) -> Array:
    """The probabilities that hold for real writing."""
    scores = scores / _TEMPERATURE
    scores[:, DIGITS] += _DIGIT_BONUS
    return softmax(scores, axis=1)


def _letter_odds_along(probs: Array, letter_odds: float) -> Array:
    """For each frame. Even among numbers, a unit may follow the last digit."""
    (sure_digits,) = (probs[:, DIGITS].max(axis=1) > BEYOND_DOUBT).nonzero()
    is_after = np.arange(len(probs)) >= max(sure_digits, default=len(probs))
    return np.where(is_after, max(letter_odds, _UNIT_ODDS), letter_odds)


def _places(boxes: Array, present: Array, line: Line) -> Array:
    """(places, frames): which frames speak of each place. The surest frame that is left gathers those near it."""
    middles = boxes @ np.array([0.5, 0.5j, 0.5, 0.5j]) * cmath.exp(-1j * line.angle)
    along = middles.real + line.slant * middles.imag
    middles = along + 1j * _UPWARDS * middles.imag
    widths = boxes[:, 2] - boxes[:, 0]
    reach = np.maximum(_OF_HEIGHT * line.height, _OF_WIDTH * widths)
    leaders = np.full(len(boxes), -1)
    for frame in (-present).argsort().tolist():
        if leaders[frame] < 0:
            is_near = np.abs(middles - middles[frame]) < reach[frame]
            leaders[is_near & (leaders < 0)] = frame
    found = np.unique(leaders)
    return np.asarray(found[along[found].argsort(), None] == leaders)
