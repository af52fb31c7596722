"""From the lines that the detector found to their words."""

import math
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import BEYOND_DOUBT, LIKELY, SURELY, Line
from mnistnn.handwriting.ink import contrast_in, usual_contrast
from mnistnn.handwriting.networks import FRAMES_PER_LETTER, OTHER, SYMBOLS, WIDTH_CORRECTION
from mnistnn.handwriting.page import Page, distances_to, enclosing
from mnistnn.handwriting.spacing import with_spaces_measured
from mnistnn.handwriting.spelling import words_of
from mnistnn.handwriting.strips import cut_strip
from mnistnn.handwriting.symbols import Frames, Guesses, guesses_in, recognise
from mnistnn.nn.layers import Array, Layer

_DETECTOR_SAY = 2  # where it doubts, its odds count so many times: the recogniser sees symbols in any scrap
_BESIDE = 4.0  # heights of a digit: the detector's surest word counts for every symbol so near
_AT_THE_EDGE = 0.2  # heights of a digit
_DASH = SYMBOLS.index("-")
_FAINTER = 0.25  # of the sure lines' contrast. What is fainter is grain, or shows through from behind

# Test-time augmentation: a doubtful line is read again, enlarged and stretched by so much.
_VIEWS = (1.05, 1.25), (0.8, 0.9)
_WIDE = [SYMBOLS.index(digit) for digit in "023456789"]
_USUAL_SHAPE = 0.75  # the width of such a digit, for a height of 1
_SHAPES = 0.6, 1.2  # the least and the most that are corrected for, as shares of the usual

_USUAL_LETTERS = 0.92  # the share of letters at which the recogniser is taken at its word
_FEW_LETTERS = 0.1  # the share that is expected before anything has been read
_PAGE_SAY = 5  # the page counts as so many of a line's own symbols

_COVERED = 0.9  # heights of a digit: ink that is further from every symbol was not read
_USUAL_BOX = np.array([-0.3, -0.5, 0.3, 0.5])  # of a digit, in heights from its middle
_ANY_SYMBOL = np.append(1 - SURELY, np.full(len(SYMBOLS) - 1, SURELY / (len(SYMBOLS) - 1)))


class Word(NamedTuple):
    """What stands between two spaces."""

    text: str  # with a blank for each place that is probably empty
    guesses: Guesses
    line: Line
    box: Array

    @property
    def has_digits(self) -> bool:
        return any(map(str.isdigit, self.text))

    @property
    def shown(self) -> Guesses:
        """Without the places that are probably empty."""
        return self.guesses.take(self.guesses.probs.argmax(axis=1) > 0)

    @property
    def length(self) -> float:
        """In symbols. The recogniser answers several times along each letter."""
        letters = self.text.count(OTHER)
        return len(self.text.replace("_", "")) - letters + letters / FRAMES_PER_LETTER

    @property
    def expected_mistakes(self) -> float:
        shares = [1 / FRAMES_PER_LETTER if symbol == OTHER else 1 for symbol in self.text]
        return float((1 - self.guesses.probs.max(axis=1)) @ shares)

    @property
    def middle(self) -> complex:
        """On its line, whatever the shapes of its symbols."""
        x = (self.box[0] + self.box[2]) / 2
        nearest = self.line.middles[np.abs(self.line.middles.real - x).argsort()[:5]].mean()
        return complex(x, nearest.imag + (x - nearest.real) * math.tan(self.line.angle))


def read_words(page: Page, lines: list[Line], recogniser: Layer) -> list[Word]:
    def view(line: Line, zoom: float = 1, stretch: float = 1) -> Frames:
        sized = line._replace(heights=line.heights / zoom, height=line.height / zoom, width=line.width / stretch)
        return recognise(cut_strip(page, sized), recogniser)

    def words_in(number: int) -> list[Word]:
        line = lines[number]
        guesses = guesses_in([first[number]], line, letter_odds[number])
        if _is_doubtful(guesses):
            measured = line._replace(width=_width_of(guesses) or line.width)
            views = [first[number], *(view(measured, *sizes) for sizes in _VIEWS)]
            guesses = guesses_in(views, line, letter_odds[number])
        guesses = _without_rules(_with_detectors_doubt(guesses, line), line, page)
        guesses = _with_unread_ink(with_spaces_measured(guesses, line), line)
        return [_word(part, line) for part in words_of(guesses, line.height)]

    first = page.pool.map(view, lines)
    letter_odds = _letter_odds(first)
    return _without_faint([word for words in page.pool.map(words_in, range(len(lines))) for word in words], page)


def _letter_odds(answers: list[Frames]) -> list[float]:
    """Among words, a doubtful shape is a letter, and among numbers a digit. A short line goes by the whole page."""
    counts = [frames.counts for frames in answers]
    page = sum(counts, np.array([_FEW_LETTERS, 1]))
    shares = [(letters + _PAGE_SAY * page[0] / page[1]) / (symbols + _PAGE_SAY) for letters, symbols in counts]
    return [_odds(share) / _odds(_USUAL_LETTERS) for share in shares]


def _is_doubtful(guesses: Guesses) -> bool:
    is_number = guesses.probs[:, 1:-1].sum(axis=1) > LIKELY
    return bool(is_number.any() and guesses.probs.max(axis=1).min() < SURELY)


def _width_of(guesses: Guesses) -> float | None:
    """The line's `width` that would bring its digits wholly to the usual shape. In narrow writing, loops close up."""
    left, top, right, bottom = guesses.boxes[np.isin(guesses.probs.argmax(axis=1), _WIDE)].sum(axis=0)
    if right <= left:
        return None
    return float(np.clip((right - left) / (bottom - top) / _USUAL_SHAPE, *_SHAPES) ** (1 / WIDTH_CORRECTION))


def _with_detectors_doubt(guesses: Guesses, line: Line) -> Guesses:
    """The less sure the detector is that this is writing at all, the surer the recogniser must be."""
    is_near = np.array([distances_to(box[None], line.middles) < _BESIDE * line.height for box in guesses.boxes], bool)
    found = (is_near.reshape(-1, len(line.middles)) * line.probabilities).max(axis=1)
    odds = np.array([_odds(max(each, LIKELY)) for each in found.tolist()]) / _odds(BEYOND_DOUBT)
    probs = guesses.probs.copy()
    probs[:, 1:] *= odds.clip(max=1)[:, None] ** _DETECTOR_SAY
    return guesses._replace(probs=probs / probs.sum(axis=1, keepdims=True))


def _without_rules(guesses: Guesses, line: Line, page: Page) -> Guesses:
    """A long dash that leaves the picture is a ruled line, unless it is beyond doubt."""
    left, _, right, _ = guesses.boxes.T
    leaves = np.minimum(left, page.width - right) < _AT_THE_EDGE * line.height
    is_long = right - left > line.height / 2
    probs = guesses.probs.copy()
    rules = leaves & is_long & (probs[:, _DASH] < BEYOND_DOUBT)
    probs[rules, 0] += probs[rules, _DASH]
    probs[rules, _DASH] = 0
    return guesses._replace(probs=probs)


def _odds(probability: float) -> float:
    return probability / max(1 - probability, 1e-9)


def _with_unread_ink(guesses: Guesses, line: Line) -> Guesses:
    """Where the detector sees writing and the recogniser none, there may be any symbol."""
    boxes = guesses.boxes[guesses.probs[:, 0] < LIKELY]
    surest_first = (-line.probabilities).argsort()[: np.count_nonzero(line.probabilities > SURELY)]
    unread = line.middles[surest_first]
    while len(unread := unread[distances_to(boxes, unread) > _COVERED * line.height]):
        box = np.tile([unread[0].real, unread[0].imag], 2) + line.height * _USUAL_BOX
        guesses = guesses.with_place(_ANY_SYMBOL, box)
        boxes = box[None]
    return guesses


def _word(guesses: Guesses, line: Line) -> Word:
    best = guesses.probs.argmax(axis=1)
    boxes = guesses.boxes[best > 0] if best.any() else guesses.boxes
    return Word("".join(SYMBOLS[symbol] for symbol in best.tolist()), guesses, line, np.array(enclosing(boxes)))


def _without_faint(words: list[Word], page: Page) -> list[Word]:
    sure = [word for word in words if word.line.probability > BEYOND_DOUBT and word.length]
    if not sure or len(sure) == len(words):
        return words
    usual = usual_contrast(page, [enclosing(word.shown.boxes) for word in sure])
    return [
        word
        for word in words
        if word.line.probability > BEYOND_DOUBT or contrast_in(page, enclosing(word.guesses.boxes)) > _FAINTER * usual
    ]
