"""The recogniser's examples: lines as they are cut from a page, with their symbols and boxes."""

import math
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.contrast import dark_strokes
from mnistnn.handwriting.networks import DIGIT_HEIGHT, LETTER, STRIP_HEIGHT, SYMBOLS
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, pick
from mnistnn.reader_training.framing import column_lines, cropped
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.paper import blots, inked, photographed, ruling, shapes
from mnistnn.reader_training.texts import lone_digit_or, random_text
from mnistnn.reader_training.writing import Hand, Writing, random_hand, write

STRIP = STRIP_HEIGHT, 160


class LabelledStrip(NamedTuple):
    pixels: Array
    classes: list[int]  # each symbol's place in SYMBOLS
    boxes: Array  # (symbols, 4)


def random_strips(count: int, alphabet: Alphabet, rng: Rng) -> list[LabelledStrip]:
    return [random_strip(alphabet, rng) for _ in range(count)]


def random_strip(alphabet: Alphabet, rng: Rng) -> LabelledStrip:
    width = STRIP[1]
    hand = random_hand(alphabet, rng)
    size = DIGIT_HEIGHT * math.exp(rng.normal(0, 0.11))
    text = random_text(pick([1, 5, 8, 9, 10, 11], rng), rng)
    writing = write(lone_digit_or(text, 0.06, rng), hand, alphabet, rng)
    points, middle = _placed(writing, size, rng)
    boxes = writing.boxes(points) + hand.pen * size / 2 * np.array([-1, -1, 1, 1])
    seen = (boxes[:, ::2].mean(axis=1) > 0) & (boxes[:, ::2].mean(axis=1) < width)
    gaps = column_lines(boxes, size, rng)
    if blank := rng.random() < 0.04:  # the detector is sometimes wrong
        points = points[:0]
        seen = np.zeros_like(seen)
        gaps = rng.uniform(0, width, 3).tolist()
        middle += rng.uniform(-size, size)
    others, printed = _surroundings(boxes, hand, size, middle, blank, alphabet, rng)
    if blank and rng.random() < 0.25:
        printed += blots(STRIP, rng)
    elif rng.random() < (0.65 if len(boxes) == 1 else 0.4) or blank:
        printed += ruling(STRIP, size, middle, gaps, 0, rng)
    ink = inked(np.concatenate([points, *others]), hand.pen * size, STRIP, rng)
    grey = photographed(ink, printed, size, rng)
    if rng.random() < (0.6 if len(boxes) == 1 else 0.35):
        grey = cropped(grey, boxes, size, rng)
    classes = [SYMBOLS.index(symbol if symbol in SYMBOLS else LETTER) for symbol in writing.symbols]
    return LabelledStrip(dark_strokes(grey), np.array(classes)[seen].tolist(), boxes[seen])


def _placed(writing: Writing, size: float, rng: Rng) -> tuple[Array, float]:
    """Its points, about level and somewhere along the strip, and the row that they run along."""
    height, width = STRIP
    points: Array = writing.points * size
    if rng.random() < 0.06:  # upright digits on a steep line, sheared to make it level
        middles = writing.boxes(points)[:, ::2].mean(axis=1).repeat(np.diff(writing.ends, prepend=0))
        points = points[: len(middles)]
        points.imag += rng.uniform(-0.6, 0.6) * (points.real - middles)
    spare = width - float(points.real.max())
    left = rng.uniform(min(spare - 12, 4), max(spare - 4, 12))
    middle = height / 2 + rng.normal(0, 1.3)
    points.real += left
    points.imag += middle + rng.normal(0, 0.015) * (points.real - width / 2)
    return points, middle


def _surroundings(
    boxes: Array, hand: Hand, size: float, middle: float, blank: bool, alphabet: Alphabet, rng: Rng
) -> tuple[list[Array], Array]:
    """What is not to be read: the pen's points for the lines above and below or a doodle, and printed shapes."""
    free = [x for x in rng.uniform(0, STRIP[1], 3) if np.maximum(boxes[:, 0] - x, x - boxes[:, 2]).min() > 0.9 * size]
    others = list[Array]()
    printed = np.zeros(STRIP, np.float32)
    if rng.random() < 0.2 and not blank:
        neighbour = write(random_text(8, rng), hand, alphabet, rng).points * size
        spacing = size * rng.uniform(1.15, 1.5)
        others += [neighbour + complex(rng.uniform(-30, 60), middle + side * spacing) for side in (-1, 1)]
    if free and (extra := rng.random()) < 0.4:
        if extra < 0.17:
            others.append(pick(alphabet.doodles, rng) * size * rng.uniform(0.8, 1.3) + complex(free[0], middle))
        else:
            printed += shapes(STRIP, size, [complex(free[0], middle)], rng)
    return others, printed
