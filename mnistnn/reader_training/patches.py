"""The detector's examples: parts of pages at any size. It should answer only for writing of 10 to 30 pixels."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from mnistnn.handwriting.contrast import any_strokes
from mnistnn.handwriting.networks import CELL, DIGIT_HEIGHT, Found
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick
from mnistnn.reader_training.framing import column_lines, cropped
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.paper import Canvas, blots, inked, photographed, ruling, shapes
from mnistnn.reader_training.texts import lone_digit_or, random_text
from mnistnn.reader_training.writing import Hand, random_hand, write

PATCHES = [(96, 96), (96, 96), (96, 96), (64, 128), (48, 160), (32, 160), (24, 128), (16, 80), (32, 32), (56, 56)]
UNGRADED = -1  # the class of a cell for which any answer will do


class Patch(NamedTuple):
    pixels: Array
    classes: Array  # for each cell: a `Found`, or UNGRADED
    geometry: Array  # (3, rows, columns): the way down to the line's middle, its log height and its angle


class _Layout(NamedTuple):
    size: float  # the height of a digit
    turn: float  # the lines' angle
    lean: int  # 1 if the symbols turn with their line
    centre: complex
    spacing: float
    line_count: int
    crowded: bool


class _Line(NamedTuple):
    """As it was before the page was turned, about the layout's centre."""

    symbols: str
    boxes: Array
    middle: float


def random_patches(count: int, alphabet: Alphabet, rng: Rng) -> list[Patch]:
    """All of one shape. Small ones teach the detector that a picture's edges can be near on every side."""
    shape = pick(PATCHES, rng)
    return [random_patch(alphabet, shape, rng) for _ in range(count)]


def random_patch(alphabet: Alphabet, shape: Canvas, rng: Rng) -> Patch:
    hand = random_hand(alphabet, rng)
    height, width = shape
    size, turn, lean, centre, _, count, crowded = layout = _random_layout(shape, rng)
    clouds, lines, gaps = _written(layout, width, hand, alphabet, rng)
    written = np.concatenate(clouds)[::20]
    places = [complex(*place) for place in rng.uniform(0, (width, height), (3, 2))]
    free = [place for place in places if np.abs(written - place).min(initial=np.inf) > size]
    printed = np.zeros(shape, np.float32)
    if (extra := rng.random()) < 0.15:
        clouds += [pick(alphabet.doodles, rng) * size * rng.uniform(0.8, 1.6) + place for place in free]
    elif extra < 0.3:
        printed += shapes(shape, size, free, rng)
    elif extra < 0.6 and not count:
        printed += blots(shape, rng)
    if rng.random() < 0.45:
        printed += ruling(shape, size, centre.imag, gaps or [place.real for place in places], turn * lean, rng)
    points = np.concatenate(clouds)
    if size > 40:  # the points would come apart, so draw it small and enlarge it
        ink = inked(points / 2, hand.pen * size / 2, (height // 2, width // 2), rng)
        ink = _enlarged(ink, shape, rng)
    else:
        ink = inked(points, hand.pen * size, shape, rng)
    grey = photographed(ink, printed, size, rng)
    if len(written) and rng.random() < 0.35:
        extent = [[written.real.min(), written.imag.min(), written.real.max(), written.imag.max()]]
        grey = cropped(grey, np.array(extent), size, rng)
    light = rng.random() < 0.2
    found = Found.ILLEGIBLE if crowded or size < 8 else Found.LIGHT if light else Found.DARK
    classes, geometry = _cell_answers(shape, lines, layout, found)
    return Patch(any_strokes(~grey if light else grey), classes, geometry)


def _random_layout(shape: Canvas, rng: Rng) -> _Layout:
    height, width = shape
    size = log_uniform(*pick([(2, 10), (10, 30), (10, 30), (10, 30), (10, 30), (30, 110)], rng), rng)
    size = min(size, height * rng.uniform(0.7, 1)) if size < 30 or height < 40 else size
    turn = rng.normal(0, 0.04) if rng.random() < 0.8 or height < 60 else rng.uniform(-0.85, 0.85)
    lean = pick([0, 1, 1], rng)
    centre = complex(rng.normal(width / 2, width / 12), rng.normal(height / 2, max(height - size, 9) / 7))
    spacing = size * pick([rng.uniform(1.2, 1.7), rng.uniform(1.5, 3)], rng)
    count = pick([0, 1, 1, 1, 1, 2, 3, 5, 5], rng)
    if crowded := height > 60 and size < 24 and rng.random() < 0.04:
        spacing = size * rng.uniform(0.35, 0.7)
        count = 8
    elif size < 8 and count > 1:
        count *= 2
    return _Layout(size, turn, lean, centre, spacing, count, crowded)


def _written(
    layout: _Layout, width: int, hand: Hand, alphabet: Alphabet, rng: Rng
) -> tuple[list[Array], list[_Line], list[float]]:
    """The pen's points, the lines that they make, and where a table's columns could part."""
    size, turn, lean, centre, spacing, count, crowded = layout
    length = 8 if crowded else 16 if size < 8 and count > 1 else 0
    texts = [random_text(length or pick([1, 1, 5, 8], rng), rng) for _ in range(min(count, 3))]
    alone = 0 if length else 0.9 if width < 60 else 0.3
    writings = [write(lone_digit_or(text, alone, rng), hand, alphabet, rng) for text in texts]
    clouds = [np.zeros(0, np.complex64)]
    lines = []
    gaps = list[float]()
    for row in range(count):
        writing = writings[row % 3]
        points: Array = writing.points * size
        points += complex(rng.normal(0, 8) - points.real.max() / 2, (row - count // 2) * spacing)
        boxes = writing.boxes(points)
        if lean:
            points = points * np.exp(1j * turn)
        else:
            middles = (boxes[:, ::2].mean(axis=1) + 1j * (row - count // 2) * spacing) * (np.exp(1j * turn) - 1)
            points = points[: writing.ends[-1]] + middles.repeat(np.diff(writing.ends, prepend=0))
        clouds.append(points + centre)
        lines.append(_Line(writing.symbols, boxes, (row - count // 2) * spacing))
        gaps = gaps or [gap + centre.real for gap in column_lines(boxes, size, rng)]
    return clouds, lines, gaps


def _cell_answers(shape: Canvas, lines: list[_Line], layout: _Layout, found: Found) -> tuple[Array, Array]:
    """Cells on the middle of a line are its examples, those just around them are not graded, and the rest are empty."""
    size = layout.size
    turn = layout.turn
    centre = layout.centre
    y, x = (np.arange(CELL / 2, side, CELL) for side in shape)
    cells = (x + 1j * y[:, None] - centre) * np.exp(-1j * turn)
    classes = np.full(cells.shape, Found.NOTHING.value)
    geometry = np.zeros((3, *cells.shape), np.float32)
    if size > 38:
        return classes, geometry
    core = max(0.25 * size, CELL / 2 + 0.3)
    for symbols, boxes, middle in lines:
        tall = np.array([symbol not in ".,-=" for symbol in symbols])
        if not tall.any():
            continue
        digits = boxes[[symbol.isdigit() for symbol in symbols]]
        height = float(np.mean(digits[:, 3] - digits[:, 1])) + 1 if len(digits) else size
        middle = float(digits[:, 1::2].mean()) if len(digits) else middle
        beside = np.maximum(boxes[:, 0] - cells.real[..., None], cells.real[..., None] - boxes[:, 2])
        down = middle - cells.imag
        classes[(np.abs(down) < core + 3) & (beside.min(axis=2) < CELL) & (classes == Found.NOTHING)] = UNGRADED
        on = (np.abs(down) < core) & (beside[..., tall].min(axis=2) < CELL / 2)
        classes[on] = found if size < 8 or 10 < size < 30 else UNGRADED
        geometry[0, on], geometry[1, on] = down[on] / math.cos(turn) / CELL, math.log(height / DIGIT_HEIGHT)
        geometry[2, on] = turn if len(symbols) > 1 else 0
    return classes, geometry


def _enlarged(ink: Array, shape: Canvas, rng: Rng) -> Array:
    large = np.asarray(Image.fromarray(ink).resize(shape[::-1], Image.Resampling.BICUBIC))
    return np.asarray(((large / max(large.max(), 0.1) - 0.4) * rng.uniform(1.5, 6) + 0.5).clip(0, 1))
