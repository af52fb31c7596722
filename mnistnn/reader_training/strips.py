"""The recogniser's examples: lines as they are cut from a page, with their symbols and boxes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.contrast import PAPER, dark_strokes
from mnistnn.handwriting.networks import DIGIT_HEIGHT, FRAME, OTHER, STRIP_HEIGHT, SYMBOLS, WIDTH_CORRECTION
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick, pick_by_share
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.paper import View, carelessly_cut, clutter, crop_around, picture_of
from mnistnn.reader_training.scenes import Scene, lone_digit_scene, practice_scene, table_scene, text_scene
from mnistnn.reader_training.writing import Hand, Writing, random_hand

STRIP = STRIP_HEIGHT, 128
_LETTER_REACH = 0.4 * DIGIT_HEIGHT  # where a word's letters are not known, each frame stands for a slice of it

# In percent. Clutter comes because the detector is sometimes wrong.
_KINDS = {"clutter": 2.5, "prose": 8, "sloping": 2.5, "text": 62, "lone digit": 5, "practice": 2, "table": 18}
_WORDS_AMONG_NUMBERS = [0, 0, 0, 0, 0, 0.1, 0.3]  # their share
_WORDS_IN_PROSE = 0.95

# How often.
_BETWEEN_TWO_LINES = 0.02  # where only their tails and tops show
_LINE_CROPPED = 0.3
_DIGIT_CROPPED = 0.6


class LabelledStrip(NamedTuple):
    """A word counts as one symbol, however many letters it has."""

    pixels: Array
    classes: list[int]  # each symbol's place in SYMBOLS
    marks: Array | None = None  # (symbols, 5): its box, and 1 if a space comes before it. A user's labels lack them
    letters: Array | None = None  # (frames, 5): the same for the letter that is nearest to each frame


def random_strip(alphabet: Alphabet, rng: Rng) -> LabelledStrip:
    kind = pick_by_share(_KINDS, rng)
    if kind == "clutter":
        return _labelled(clutter(STRIP, alphabet, rng), [])
    hand = random_hand(alphabet, rng)
    if is_prose := kind == "prose":
        hand = replace(hand, joins=pick([0, 0.5], rng))
    elif kind == "sloping":
        hand = replace(hand, slope=rng.uniform(-0.6, 0.6))
    view = _random_view(hand, is_prose, rng)
    width = STRIP[1] / abs(view.across)
    height = STRIP[0] / view.size
    if kind == "lone digit":
        scene = lone_digit_scene(width, height, hand, alphabet, rng)
        view = view._replace(middle=view.middle + rng.uniform(-35, 35))
    elif kind == "practice":
        scene = practice_scene(width, height, hand, alphabet, rng)
    elif kind == "table":
        scene = table_scene(width, height, hand, alphabet, rng)
    else:
        words = _WORDS_IN_PROSE if is_prose else pick(_WORDS_AMONG_NUMBERS, rng)
        scene = text_scene(width, height, words, hand, alphabet, rng)
    if rng.random() < _BETWEEN_TWO_LINES:
        view = view._replace(middle=view.middle + 0.5j * pick([-1, 1], rng) * max(scene.spacing, 1.7) * view.size)
        scene = Scene([], scene.writings, scene.rulings)

    grey = picture_of(scene, view, STRIP, rng)
    line = [view.seen(writing) for writing in scene.line]
    if line and rng.random() < (_DIGIT_CROPPED if len(line[0].symbols) == len(line) == 1 else _LINE_CROPPED):
        grey = _on_plain_paper(grey, crop_around(line, view.size, STRIP, rng), view.size, rng)
    return _labelled(grey, line)


def _random_view(hand: Hand, is_prose: bool, rng: Rng) -> View:
    """The detector's measures of a line are never exact, and least so for words."""
    size = DIGIT_HEIGHT * (log_uniform(0.75, 1.9, rng) if is_prose else math.exp(rng.normal(0, 0.1)))
    stretch = hand.width ** -(WIDTH_CORRECTION * rng.uniform(0.3, 1.2)) * math.exp(rng.normal(0, 0.06))
    slant = hand.lean * rng.uniform(0.3, 1.15) + rng.normal(0.03, 0.09)
    across = size * complex(stretch, rng.normal(0, 0.015))
    middle = complex(STRIP[1] / 2, STRIP[0] / 2 + rng.normal(0, 3.5 if is_prose else 1.2))
    return View(middle, across, size * complex(slant * stretch, 1))


def _on_plain_paper(grey: Array, kept: tuple[slice, slice], size: float, rng: Rng) -> Array:
    """What lies beyond a picture's edge is taken for plain paper."""
    shades = np.sort(grey[kept], axis=None)
    result = np.full_like(grey, shades[int(PAPER * len(shades))])
    result[kept] = carelessly_cut(grey[kept], size, rng)
    return result


def _labelled(grey: Array, line: list[Writing]) -> LabelledStrip:
    classes: list[int] = []
    marks: list[list[float]] = []
    letters: list[list[float]] = []
    for writing in line:
        boxes = writing.boxes() + writing.hand.pen * DIGIT_HEIGHT / 2 * np.array([-1, -1, 1, 1])
        for symbol, mark in zip(writing.symbols, np.column_stack([boxes, writing.spaced]).tolist(), strict=True):
            if not _is_in_sight(symbol, mark):
                continue
            if symbol == OTHER:
                letters.append(mark.copy())
            if symbol == OTHER and classes and SYMBOLS[classes[-1]] == OTHER and _touch(marks[-1], mark):
                marks[-1][2] = max(marks[-1][2], mark[2])
            else:
                classes.append(SYMBOLS.index(symbol))
                marks.append(mark)
    return LabelledStrip(dark_strokes(grey), classes, np.reshape(marks, (-1, 5)), _nearest_letters(letters))


def _is_in_sight(symbol: str, mark: list[float]) -> bool:
    left, _, right, _, _ = mark
    inset = min((right - left) / 2, _LETTER_REACH) if symbol == OTHER else (right - left) / 2
    return right - inset > 0 and left + inset < STRIP[1]


def _touch(word: list[float], letter: list[float]) -> bool:
    """Whether they are one word. Two words need a frame between them."""
    return not letter[4] or letter[0] - word[2] < FRAME


def _nearest_letters(letters: list[list[float]]) -> Array:
    x = np.arange(FRAME / 2, STRIP[1], FRAME)
    if not letters:
        return np.zeros((len(x), 5))
    marks = np.array(letters)
    before = marks[:, 0] - x[:, None]
    after = x[:, None] - marks[:, 2]
    nearest = marks[np.maximum(before, after).argmin(axis=1)]
    left, _, right, _, spaced = nearest.T
    is_word = right - left > 4 * _LETTER_REACH
    spaced[is_word & (x - left >= _LETTER_REACH)] = 0
    np.maximum(left, x - _LETTER_REACH, out=left, where=is_word)
    np.minimum(right, x + _LETTER_REACH, out=right, where=is_word)
    return np.asarray(nearest)
