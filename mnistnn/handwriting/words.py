"""The words on a page, numbers or not: find the lines, read each, and put what they hold in reading order."""

import cmath
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import SURELY_WRITING, Line, find_lines
from mnistnn.handwriting.ink import all_ink, image_of, is_ruled, snapped
from mnistnn.handwriting.layout import Spot, chains, row_angle
from mnistnn.handwriting.networks import DIGITS, LETTER, SYMBOLS, packaged_model
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.results import DOUBTFUL
from mnistnn.handwriting.spelling import words_of
from mnistnn.handwriting.symbols import Guesses, read_line
from mnistnn.nn.layers import Array

_LIKELY = 0.85  # that there is writing
_MINUS, _ONE, _FIVE = map(SYMBOLS.index, "-15")


class Word(NamedTuple):
    """What stands between two spaces."""

    text: str  # with a blank for each place that is probably empty
    guesses: Guesses
    line: Line
    box: Array

    @property
    def has_symbols(self) -> bool:
        return bool(self.text.strip("_"))

    @property
    def is_sure(self) -> bool:
        return bool(self.guesses.probs.max(axis=1).prod() > DOUBTFUL)


def find_words(page: Page) -> tuple[list[list[Word]], bool, float]:
    """The rows of words from top to bottom, whether any other writing was illegible, and the page's angle."""
    found, illegible, angle = find_lines(page)
    lines = [line for line in found if line.probability > SURELY_WRITING or not _may_be_clutter(line, page)]
    # Where the detector doubts that there is writing at all, the recogniser must be sure.
    read = [word for words in page.pool.map(partial(_words_in, page), lines) for word in words]
    words = _non_maximum_suppression([word for word in read if word.is_sure or _is_trusted(word.line, lines, page)])
    if sum(symbol.isalnum() for word in words for symbol in word.text) < 2:
        words = _lone_symbol(page, read, lines, seen=bool(found)) or words
    for word in filter(lambda word: word.has_symbols, words):
        left, top, right, bottom = word.box + word.line.height * np.array([-1, -1, 1, 1])
        x = illegible.real
        y = illegible.imag
        illegible = illegible[(x < left) | (x > right) | (y < top) | (y > bottom)]
    if len(found) > 1 and words:
        middles = np.array([_middle(word) for word in words]) / np.median([word.line.height for word in words])
        angle = row_angle(middles, angle)
    spots = [_spot(word, angle) for word in words]
    rows = sorted(chains(spots, follow=0.7), key=lambda row: sum(spots[n].middle for n in row) / len(row))
    return [[words[n] for n in row] for row in rows], len(illegible) > 2, angle


def _may_be_clutter(line: Line, page: Page) -> bool:
    """A speck is seen in a cell or two. A shadow or the desk runs right across the picture."""
    return (len(line.middles) < 3 and line.probability < _LIKELY) or line.height > 0.85 * page.height


def _is_trusted(line: Line, lines: list[Line], page: Page) -> bool:
    """It is surely writing, or else it is what the picture was taken of."""
    plausible = line.probability > (0.5 if line.height > page.height / 4 else _LIKELY)
    return line.probability > SURELY_WRITING or (
        plausible and line.probability == max(each.probability for each in lines)
    )


def _words_in(page: Page, line: Line) -> list[Word]:
    guesses = read_line(page, line)
    _drop_stray_strokes(guesses, line, page)
    return [_word(part, line) for part in words_of(guesses, line)] if len(guesses.boxes) else []


def _drop_stray_strokes(guesses: Guesses, line: Line, page: Page) -> None:
    """A minus may be the loose bar of a 5. It, or a 1 or a 7, may be a bit of a ruled line."""
    five = None  # the box of the symbol before, if it is one
    for probs, box in zip(*guesses, strict=True):
        if five is not None and probs[_MINUS] > 0.1 and box[1::2].mean() < 0.85 * five[1] + 0.15 * five[3]:
            five[1:3] = min(five[1], box[1]), max(five[2], box[2])
            probs[0], probs[_MINUS] = probs[0] + probs[_MINUS], 0
        for symbol, most in (_MINUS, 0.98), (_ONE, 0.9):
            if 0.1 < probs[symbol] < most and is_ruled(page, box.tolist(), line.height, line.light, symbol == _ONE):
                probs[0], probs[symbol] = probs[0] + probs[symbol], 0
        on_page = np.ptp(box.reshape(2, 2).clip(0, (page.width, page.height)), axis=0).prod()
        corner = probs[DIGITS].sum() < 0.5 and on_page < 0.75 * (box[2:] - box[:2]).prod()  # darkened by the lens
        if corner or (probs[0] > 0.1 and box[3] - box[1] > 1.6 * line.height):  # or where two rules meet
            probs[:] = np.arange(len(probs)) == 0
        if probs[0] < 0.5:
            five = box if probs[_FIVE] > 0.5 else None


def _lone_symbol(page: Page, read: list[Word], lines: list[Line], seen: bool) -> list[Word]:
    """With no neighbours, both networks can take a 1 for a rule and a 0 for a ring. So others are asked too."""
    again = [_with_second_opinion(word, page) for word in read if word.line.probability > 0.5]
    words = _non_maximum_suppression([word for word in again if word.is_sure or _is_trusted(word.line, lines, page)])
    if any(word.has_symbols and word.is_sure for word in words) or not (found := all_ink(page, only_if_plain=True)):
        return words
    (left, top, right, bottom), light = found
    line = Line(np.array([left, right]) + 0.5j * (top + bottom), bottom - top, 0, light, 0)
    share = line.height / max(page.height, page.width / 4)
    again = [_with_second_opinion(word, page) for word in _words_in(page, line)] if share > 1 / 30 else []
    tries = [word for word in again if word.is_sure], words, again if seen and share > 1 / 4 else []
    return next((each for each in tries if any(word.has_symbols for word in each)), words)


def _with_second_opinion(word: Word, page: Page) -> Word:
    """The 28×28 model knows a digit that stands alone better than the recogniser does."""
    probs, boxes = word.guesses
    (places,) = ((probs[:, DIGITS].sum(axis=1) > 0.02) & (probs.max(axis=1) < 0.99)).nonzero()
    if not 0 < len(places) < 3 or word.text.count(LETTER) > 1 or probs[:, DIGITS].max() > 0.99:
        return word
    model = packaged_model()
    light = word.line.light
    probs = probs.copy()
    stats = model.metadata.image_stats
    images = [image_of(page, snapped(page, box, light), light, stats) for box in boxes[places].tolist()]
    # It gives each digit about a tenth when shown something else, which then changes nothing.
    probs[places, DIGITS] *= 10 * model.calibrated(np.array(images), threads=1)
    probs[places, -1] /= 10  # nobody shows a reader of numbers one letter
    return _word(Guesses(probs / probs.sum(axis=1, keepdims=True), boxes), word.line)


def _word(guesses: Guesses, line: Line) -> Word:
    best = guesses.probs.argmax(axis=1)
    boxes = guesses.boxes[best > 0] if best.any() else guesses.boxes
    box = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    return Word("".join(SYMBOLS[symbol] for symbol in best.tolist()), guesses, line, box)


def _non_maximum_suppression(words: list[Word]) -> list[Word]:
    """Where two lines have read the same ink, such as a 6 and its loop, the one with more evidence stays."""
    if len({id(word.line) for word in words}) < 2:
        return words
    words = sorted(words, key=lambda word: -_evidence(word))
    taken = np.zeros((0, 4))
    owners = np.zeros(0, int)
    kept = []
    for word in words:
        boxes = word.guesses.boxes[word.guesses.probs[:, 0] < 0.5]
        boxes = boxes if len(boxes) else word.guesses.boxes
        near = taken[(taken[:, 1] < word.box[3]) & (taken[:, 3] > word.box[1]) & (owners != id(word.line))]
        shared = np.minimum(boxes[:, None, 2:], near[:, 2:]) - np.maximum(boxes[:, None, :2], near[:, :2])
        shared = shared.clip(0).prod(axis=2)  # (its symbols, those near)
        own, others = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (boxes, near))
        if shared.sum() < 0.3 * own.sum() and not (shared > 0.8 * others).any():
            kept.append(word)
            taken = np.concatenate([taken, boxes])
            owners = np.append(owners, [id(word.line)] * len(boxes))
    return kept


def _evidence(word: Word) -> float:
    """Of the detector's cells along it, and of the recogniser's answers."""
    x = word.line.middles.real
    left, _, right, _ = word.box
    cells = np.count_nonzero((x > left - word.line.height / 3) & (x < right + word.line.height / 3))
    return float(
        cells * word.line.height * word.line.probability**4 * (word.guesses.probs[:, 1:].max(axis=1) ** 2).sum()
    )


def _middle(word: Word) -> complex:
    """On its line, whatever the shapes of its symbols."""
    x = (word.box[0] + word.box[2]) / 2
    nearest = word.line.middles[np.abs(word.line.middles.real - x).argsort()[:5]].mean()
    return complex(x, nearest.imag + (x - nearest.real) * math.tan(word.line.angle))


def _spot(word: Word, angle: float) -> Spot:
    middle = _middle(word) * cmath.exp(-1j * angle)
    reach = float(word.box[2] - word.box[0]) / 2
    return Spot(middle.real - reach, middle.real + reach, middle.imag, word.line.height)
