"""The numbers among a page's words."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np

from mnistnn.handwriting.ink import image_of, snapped
from mnistnn.handwriting.networks import DIGITS, SYMBOLS
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.results import Number, Symbol
from mnistnn.handwriting.words import Word
from mnistnn.images.stats import ImageStats

NOTHING = "nothing"
LETTER = "a letter"  # or any other sign that the reader does not know
_NAMES = [NOTHING, *SYMBOLS[1:-1], LETTER]
_BESIDE_LETTERS = 0.5  # the most that digits are trusted where they run into letters

Spelling = list[Symbol]  # of a word: with its letters, and its places that are probably empty


def spelling_of(word: Word, page: Page, stats: ImageStats) -> Spelling:
    """`stats` says how each symbol's `image` is drawn."""
    symbols = []
    for probs, guess in zip(word.guesses.probs, word.guesses.boxes.tolist(), strict=True):
        first, second = np.argsort(-probs, kind="stable")[:2].tolist()
        box = guess if _NAMES[first] in (NOTHING, LETTER) else snapped(page, guess, word.line.light)
        symbol = Symbol(
            _NAMES[first],
            float(probs[first]),
            _NAMES[second],
            float(probs[second]),
            page.in_original(box),
            probs[DIGITS],
            partial(image_of, page, box, word.line, stats),
            is_sign=not DIGITS.start <= first < DIGITS.stop,
            place=box,
        )
        symbols.append(symbol)
    return symbols


def numbers_in(word: Spelling) -> Iterator[Number]:
    """Letters part a word. One symbol with letters on both sides is taken for a misread letter."""
    runs = [list(run) for _, run in groupby(word, key=lambda symbol: symbol.label == LETTER)]
    runs = [run for run in runs if any(symbol.label != NOTHING for symbol in run)]
    trust = _BESIDE_LETTERS if len(runs) > 1 else 1
    for place, run in enumerate(runs):
        symbols = [symbol for symbol in run if symbol.label != NOTHING]
        is_enclosed = 0 < place < len(runs) - 1 and len(symbols) < 2
        if symbols[0].label != LETTER and not is_enclosed:
            yield Number(symbols, trust * math.prod(each.confidence for each in run if each.label == NOTHING))


def has_value(symbols: list[Symbol]) -> bool:
    return any(not symbol.is_sign or symbol.label == "½" for symbol in symbols)


def lines_of(rows: list[list[Spelling]]) -> tuple[list[list[Number]], float]:
    """The rows that hold a number, and the probability that no number was left out."""
    lines = []
    complete = 1.0
    for row in rows:
        line = []
        for word in row:
            numbers = list(numbers_in(word))
            line += numbers
            if not any(has_value(number.symbols) for number in numbers):
                complete *= _holds_no_number(word)
        if any(has_value(number.symbols) for number in line):
            lines.append(line)
    return lines, complete


def _holds_no_number(word: Spelling) -> float:
    """The probability of that, for a word that was read as none: it has a letter, or else no digit."""
    no_letter = math.prod(1 - symbol.confidence for symbol in word if symbol.label == LETTER)
    return 1 - no_letter * max(float(symbol.probabilities.sum()) for symbol in word)
