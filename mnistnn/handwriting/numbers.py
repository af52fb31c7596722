"""The numbers among a page's words."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from mnistnn.handwriting.ink import image_of, snapped
from mnistnn.handwriting.networks import DIGITS, LETTER, SYMBOLS
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.results import Number, Reading, Symbol
from mnistnn.handwriting.words import Word, find_words
from mnistnn.images.stats import ImageStats

_NAMES = ["nothing", *SYMBOLS[1:-1], "a letter"]
_LABEL = re.compile(f"{LETTER}[{LETTER}_]*[:.=]")  # as in "Total:12" or "No.5"
_UNIT = re.compile(f"/(?=_*{LETTER})")  # as in "5/h"; or it is the stem of a letter
_MANY = 10  # doubtful digits; where they are also most of the digits, the writing is illegible
_BESIDE_LETTERS = 0.5  # the most that digits are trusted where they run into letters


def read_numbers(page: Page, stats: ImageStats, letters: bool = False) -> Reading:
    """`stats` says how each symbol's `image` is drawn. With `letters`, they are kept as if they were digits."""
    rows, illegible, angle = find_words(page)
    lines = []
    complete = 1.0
    for row in rows:
        numbers = []
        for word in row:
            numbers += (own := list(numbers_in(word, page, stats, letters)))
            if not own:
                probs = word.guesses.probs
                complete *= 1 - float(np.prod(1 - probs[:, -1]) * probs[:, DIGITS].sum(axis=1).max())
        if any(not symbol.is_sign for number in numbers for symbol in number.symbols):
            lines.append(numbers)
    doubts = [symbol.doubtful for line in lines for number in line for symbol in number.symbols if not symbol.is_sign]
    return Reading(lines, complete, illegible or sum(doubts) > max(len(doubts) / 2, _MANY), angle)


def numbers_in(word: Word, page: Page, stats: ImageStats, letters: bool = False) -> Iterator[Number]:
    """Letters and the sign = part a word. One digit among several letters is taken for a misread letter."""
    text = word.text.replace(LETTER, "0") if letters else _LABEL.sub(lambda label: "=" * len(label[0]), word.text)
    text = _UNIT.sub(LETTER, text)
    strays = text.count(LETTER)
    for run in re.finditer(f"[^={LETTER}]+", text):
        digits = sum(map(str.isdigit, run[0]))
        if run[0].strip("_") and (digits >= min(strays, 2)):
            places = range(*run.span())
            complete = np.prod([word.guesses.probs[n, 0] for n in places if text[n] == "_"])
            symbols = [_symbol(word, n, page, stats) for n in places if text[n] != "_"]
            yield Number(symbols, float(complete) * (_BESIDE_LETTERS if strays else 1))


def _symbol(word: Word, place: int, page: Page, stats: ImageStats) -> Symbol:
    probs = word.guesses.probs[place]
    box = snapped(page, word.guesses.boxes[place].tolist(), word.line.light)
    first, second = np.argsort(-probs, kind="stable")[:2].tolist()
    return Symbol(
        _NAMES[first],
        float(probs[first]),
        _NAMES[second],
        float(probs[second]),
        page.in_original(box),
        probs[DIGITS],
        partial(image_of, page, box, word.line.light, stats, least=word.line.height / 2),
        is_sign=not word.text[place].isalnum(),
    )
