"""The spaces between digits. The recogniser sees too little of a line to know how widely its writer writes."""

import cmath

import numpy as np

from mnistnn.handwriting.detection import Line
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.handwriting.symbols import Guesses

# Heights of a digit.
_SPACE = 0.38  # what a space adds to a gap
_APART = 0.95  # a gap that parts anyone's digits
_ROOM_OF_A_1 = 0.4  # which it does not fill
_UNEVEN = 1.2  # gaps within a number are up to so many times the usual one


def with_spaces_measured(guesses: Guesses, line: Line) -> Guesses:
    """Two digits are parted by a gap that is wide for this writer, or wide for anyone. Other spaces stay."""
    best = guesses.probs.argmax(axis=1)
    (places,) = best.nonzero()
    text = [SYMBOLS[symbol] for symbol in best[places].tolist()]
    is_digit = np.array([symbol.isdigit() for symbol in text], bool)
    between_digits = is_digit[1:] & is_digit[:-1]
    if not between_digits.any():
        return guesses

    boxes = guesses.boxes[places]
    heights = boxes[is_digit, 3] - boxes[is_digit, 1]
    left, top, right, bottom = boxes.T / max(float(np.median(heights)), line.height / 2)
    middles = (left + right + 1j * (top + bottom)) / 2 * cmath.exp(-1j * line.angle)
    widths = np.maximum(right - left, [_ROOM_OF_A_1 * (symbol == "1") for symbol in text])
    gaps = np.diff(middles.real) - (widths[1:] + widths[:-1]) / 2

    usual = float(np.sort(gaps)[(len(gaps) - 1) // 3])
    if usual > gaps.min() + _SPACE:  # most of the gaps are spaces
        usual = float(gaps.min())
    wide = _APART if usual > _APART else _UNEVEN * max(usual, 0) + _SPACE
    spaces = guesses.spaces.copy()
    spaces[places[1:][between_digits]] = gaps[between_digits] > wide * (1 + abs(line.angle))
    return guesses._replace(spaces=spaces)
