"""From a line's guesses to its words, with what is known of how numbers are written."""

import re
from itertools import pairwise

import numpy as np

from mnistnn.handwriting.detection import LIKELY
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.handwriting.symbols import Guesses
from mnistnn.nn.layers import Array

# The recogniser sees only about four symbols at a time. Each of these in a whole line makes it much less likely.
_ODDITIES = re.compile(
    r"""
      (?<![\d?])(?<!\d\ )/(?=\d) | (?<=\d)/(?!\ ?[\d?])    # a slash that is not between two things
    | (?<=\d{5})/ | /(?=\d{5}|\d{3}\b|[\d\ ]+[.,]\d{3}) | (?<=[.,]\d)/  # or that is in no date or fraction
    | /(?=[\d\ ]*\)|\d*\ ?-\ ?\d{3}) | (?<=-\d\d)/ | (?<=-\d{3})/      # or that is in a telephone number
    | \((?![^()]*\d[^()]*\))                              # a bracket that does not close
    | (?<=\d)\?(?=\d)                                     # one letter among digits
    | (?<=[.,:+-])[.,:] | (?<![\d?])(?<!\d\ ):            # signs in a heap
    | (?:^|\ ), | \ [.-]+$ | ^\d[.,]$                     # a speck, or a bit of a ruled line
    | (?<=\d)[$€£](?=\d) | [%°½](?=\d) | (?<!\d)(?<!\d\ )[%°]
    """,
    re.VERBOSE,
)
_UNOPENED = re.compile(r"(?:^|(?<=\)))[^()]*\)")
_ODD = 0.03  # how much less likely
_SETTLED = 0.998  # a symbol this sure stays as it is
_CONTEXT = 16  # places on each side that have a say


def words_of(guesses: Guesses, height: float) -> list[Guesses]:
    """The line, parted at its spaces, with each doubtful symbol weighed by the text that it would make."""
    probs = guesses.probs.copy()
    spaces = [" " * (space > LIKELY) for space in guesses.spaces.tolist()]

    def spelled(place: int, symbol: int) -> str:
        return spaces[place] + SYMBOLS[symbol] if symbol else ""

    parts = [spelled(place, symbol) for place, symbol in enumerate(probs.argmax(axis=1).tolist())]
    sureness = probs.max(axis=1)
    for place in sureness.argsort()[: np.count_nonzero(sureness < _SETTLED)].tolist():
        before = "".join(parts[max(place - _CONTEXT, 0) : place])
        after = "".join(parts[place + 1 : place + _CONTEXT])
        (likely,) = (probs[place] > (1 - _SETTLED) / 2).nonzero()
        odd = np.array([_oddities(before + spelled(place, symbol) + after) for symbol in likely.tolist()])
        weights = np.full(len(SYMBOLS), _ODD ** (odd.max() - odd.min()))
        weights[likely] = _ODD ** (odd - odd.min())
        probs[place] *= weights / (probs[place] @ weights)
        parts[place] = spelled(place, int(probs[place].argmax()))
    weighed = guesses._replace(probs=probs)
    edges = [0, *_word_starts(weighed, height), len(probs)] if len(probs) else []
    return [weighed.take(slice(*ends)) for ends in pairwise(edges)]


def _oddities(text: str) -> int:
    text = text.strip()
    return len(_ODDITIES.findall(text)) + len(_UNOPENED.findall(text))


def _word_starts(guesses: Guesses, height: float) -> list[int]:
    """Of all words but the first. A place that is probably empty joins the nearer word, if it is near any."""
    gaps: Array = guesses.boxes[1:, 0] - guesses.boxes[:-1, 2]
    is_shown = guesses.probs.argmax(axis=1) > 0
    both_shown = is_shown[1:] & is_shown[:-1]
    starts = set(1 + np.flatnonzero((gaps > height) & ~both_shown))
    for last, first in pairwise(is_shown.nonzero()[0].tolist()):
        if guesses.spaces[first] > LIKELY:
            starts.add(last + 1 + gaps[last:first].argmax())
    return sorted(map(int, starts))
