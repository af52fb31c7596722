"""From a line's guesses to its words, with what is known of how numbers are written."""

import cmath
import re

import numpy as np

from mnistnn.handwriting.detection import Line
from mnistnn.handwriting.networks import DIGITS, LETTER, SYMBOLS
from mnistnn.handwriting.symbols import Guesses
from mnistnn.nn.layers import Array

# Each of these in a text makes it much less likely. None makes it impossible.
_ODDITIES = re.compile(
    rf"""
      (?<![\d{LETTER}])(?<!\d\ )/ | /(?!\ ?[\d{LETTER}])   # a slash that is not between two things
    | (?<=\d{{5}})/ | /(?=\d{{5}}|\d{{3}}\b|[\d\ ]+[.,]\d{{3}}) | (?<=[.,]\d)/  # or that is in no date or fraction
    | /(?=[\d\ ]*\)|\d*\ ?-\ ?\d{{3}}) | (?<=-\d\d)/ | (?<=-\d{{3}})/      # or that is in a telephone number
    | \((?![^()]*\d[^()]*\))                               # a bracket that does not close
    | (?<=\d)(?={LETTER}) | (?<={LETTER})(?=\d)            # letters and digits together
    | (?<=[.,:+-])[.,:] | (?<![\d{LETTER}])(?<!\d\ ):      # signs in a heap
    | (?:^|\ ), | \ [.-]+$ | ^\d[.,]$                      # a speck, or a bit of a ruled line
    | (?<=\d)[$%](?=\d) | (?<!\d)(?<!\d\ )%
    """,
    re.VERBOSE,
)
_UNOPENED = re.compile(r"(?:^|(?<=\)))[^()]*\)")
TEMPERATURE = 0.8  # generated writing is messier than real, so the recogniser doubts too much
_ODD = 0.03  # how much less likely
# Heights of a digit: what a space adds to a gap, and a gap that parts anyone's digits.
_SPACE = 0.38
_APART = 0.95
# Places at which a number goes on, even across a gap.
_CLINGING = re.compile(
    r"(?<=.)(?=[.,:)%/]|-$|-\d{4}) | (?<=[($:/+-])(?=.) | (?<=\d\.)(?=\d) | (?<=\d,)(?=\d{3})", re.VERBOSE
)
_HYPHEN = re.compile(r"(?<=\d)-(?=\d)")


def words_of(guesses: Guesses, line: Line) -> list[Guesses]:
    """The line, parted at its spaces, with each doubtful symbol weighed by the text that it would make."""
    probs = guesses.probs.copy()
    boxes = guesses.boxes
    _weigh_letters(probs, _spaces(probs.argmax(axis=1), boxes, line).cumsum())
    best = probs.argmax(axis=1)
    spaces = _spaces(best, boxes, line)
    letters = ["", *SYMBOLS[1:]]
    parts = [" " * space + letters[symbol] for space, symbol in zip(spaces.tolist(), best.tolist(), strict=True)]
    sureness = probs.max(axis=1)
    for place in sureness.argsort()[: np.count_nonzero(sureness < 0.998)].tolist():
        before = "".join(parts[:place]) + " " * int(spaces[place])
        after = "".join(parts[place + 1 :])
        (likely,) = (probs[place] > 0.001).nonzero()
        odd = np.array([_oddities(before + letters[symbol] + after) for symbol in likely.tolist()])
        weights = np.full(len(SYMBOLS), _ODD ** (odd.max() - odd.min()))
        weights[likely] = _ODD ** (odd - odd.min())
        probs[place] *= weights / (probs[place] @ weights)
        parts[place] = " " * int(spaces[place]) + letters[probs[place].argmax()]
    probs **= 1 / TEMPERATURE
    probs /= probs.sum(axis=1, keepdims=True)
    starts = _spaces(probs.argmax(axis=1), boxes, line).nonzero()[0].tolist()
    return [Guesses(probs[a:b], boxes[a:b]) for a, b in zip([0, *starts], [*starts, len(boxes)], strict=True)]


def _weigh_letters(probs: Array, word_of: Array) -> None:
    """A letter is less likely the more that the rest of its word looks like a number."""
    digit = probs[:, DIGITS].sum(axis=1)
    letter = probs[:, -1]
    digits = np.bincount(word_of, digit)[word_of]
    letters = np.bincount(word_of, letter)[word_of]
    probs[:, -1] *= _ODD ** (digits / (digits + letters + 1e-6))
    probs /= probs.sum(axis=1, keepdims=True)


def _oddities(text: str) -> int:
    return len(_ODDITIES.findall(text)) + len(_UNOPENED.findall(text))


def _spaces(best: Array, boxes: Array, line: Line) -> Array:
    """Whether a space comes before each place. A space is a gap that is wide for this writer, or wide for anyone."""
    spaces = np.zeros(len(best), bool)
    (places,) = best.nonzero()
    if len(places) < 2:
        return spaces
    heights = np.sort(boxes[places, 3] - boxes[places, 1])
    left, top, right, bottom = boxes[places].T / max(heights[len(heights) * 2 // 3], line.height / 2)
    along = ((left + right + 1j * (top + bottom)) / 2 * cmath.exp(-1j * line.angle)).real
    text = [SYMBOLS[symbol] for symbol in best[places].tolist()]
    widths = np.maximum(right - left, [0.4 * (symbol == "1") for symbol in text])  # a 1 does not fill its room
    gaps = np.diff(along) - (widths[1:] + widths[:-1]) / 2
    usual = np.sort(gaps)[(len(gaps) - 1) // 3]
    if usual > gaps.min() + _SPACE:  # most of the gaps are spaces
        usual = gaps.min()
    wide = _APART if usual > _APART else max(usual, 0) * 1.2 + _SPACE
    joined = "".join(text)
    for sign in _CLINGING.finditer(joined):
        gaps[sign.start() - 1] -= _SPACE
    for hyphen in _HYPHEN.finditer(joined):  # a minus sign stands nearer to what follows it
        gaps[hyphen.start() - 1] -= max(gaps[hyphen.start()] - usual, 0)
    spaces[places[1:]] = gaps > wide * (1 + abs(line.angle))
    return spaces
