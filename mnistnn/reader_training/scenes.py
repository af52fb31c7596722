"""What is on a part of a page: lines of text or a table. Lengths are in heights of a digit, from the middle."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.networks import Ruled
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick, pick_by_share
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.texts import random_cells, random_digit, random_text
from mnistnn.reader_training.writing import Hand, Writing, marked, printers_hand, random_hand, write

_MOST_TEXTS = 3  # more lines than this repeat them, which saves time
_MOST_CELLS = 10
_COMB = 1.7  # in narrower boxes, single digits make one number
_SQUARE_CELLS = 2.6  # only narrower cells may be square
_LINE_LENGTHS = [0.3, 0.9, 1.2, 1.3, 1.4, 1.5, 1.6]  # symbols for each height of a digit that is in sight
_NONE = np.zeros(0)

_PAPERS = {"squared": 15, "lined": 13, "one line": 10, "plain": 62}  # percent

# How often.
_SEVERAL_LINES = 0.3  # of numbers; of words, more often
_ONE_DIGIT_PRACTISED = 0.7
_DIGIT_IN_A_BOX = 0.3
_WRITTEN_BETWEEN_THE_LINES = 0.75
# And for a table.
_EVEN_COLUMNS = 0.65
_RULED = 0.8
_RULED_ON_LINED_PAPER = 0.08
_ONLY_COLUMNS_RULED = 0.12
_SQUARE = 0.5
_ENDS_IN_SIGHT = 0.3
_TWO_WRITERS = 0.25


class Ruling(NamedTuple):
    """Printed or drawn lines of one kind."""

    kind: Ruled
    columns: Array  # the x of each upright line
    rows: Array
    darkness: float  # 1 is that of the ink
    extent: tuple[float, float, float, float] = (-99, -99, 99, 99)  # left, top, right and bottom


@dataclass
class Scene:
    line: list[Writing]  # along y = 0, from left to right
    others: list[Writing] = field(default_factory=list)  # in the lines above and below
    rulings: list[Ruling] = field(default_factory=list)
    spacing: float = 2  # of its lines

    @property
    def writings(self) -> list[Writing]:
        return self.line + self.others


def text_scene(width: float, height: float, words: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> Scene:
    """One or more lines, of which the share `words` is no number."""
    length = int(pick(_LINE_LENGTHS, rng) * width / hand.width)
    spacing = pick([rng.uniform(1.1, 1.6), rng.uniform(1.5, 3)], rng)
    rows = _other_rows(height, spacing, rng) if rng.random() < _SEVERAL_LINES + words / 2 else []
    texts = [random_text(min(length, 20), words, rng) for _ in range(min(1 + len(rows), _MOST_TEXTS))]
    writings = [marked(write(text, hand, alphabet, rng), rng) for text in texts]

    def placed(writing: Writing, y: float) -> Writing:
        spare = max(abs(width - writing.width) / 2 - 0.2, 0.5)
        return writing.moved(complex(rng.uniform(-spare, spare) - writing.width / 2, y))

    others = [placed(writings[(1 + n) % len(writings)], y) for n, y in enumerate(rows)]
    return Scene([placed(writings[0], 0)], others, _paper(width, height, spacing, rng), spacing)


def crowded_scene(width: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> Scene:
    """Lines that are written over one another."""
    writings = [write(random_text(min(int(width), 16), 0, rng), hand, alphabet, rng) for _ in range(_MOST_TEXTS)]
    spacing = rng.uniform(0.35, 0.65)
    lines = [pick(writings, rng) for _ in range(8)]
    moved = [line.moved(complex(rng.normal(-line.width / 2, 0.5), (n - 4) * spacing)) for n, line in enumerate(lines)]
    return Scene([], moved)


def practice_scene(width: float, height: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> Scene:
    """Rows and rows of evenly spaced digits, often all the same. A field of 1s is no set of dashed lines."""
    same = pick("011123456789", rng) if rng.random() < _ONE_DIGIT_PRACTISED else ""
    digits = [write(same or random_digit(rng), hand, alphabet, rng) for _ in range(_MOST_CELLS)]
    pitch = max(rng.uniform(1.1, _COMB), *(digit.width + 0.1 for digit in digits))
    spacing = rng.uniform(1.2, 1.8)
    borders = np.arange(-width / 2 - rng.uniform(0, pitch), width / 2 + pitch, pitch)
    rows = [0, *_other_rows(height, spacing, rng)]
    line, *others = (_row(borders, y, _shuffled(digits, rng), 0, True, rng) for y in rows)
    return Scene(line, [digit for row in others for digit in row], [], spacing)


def lone_digit_scene(width: float, height: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> Scene:
    """Perhaps with some sides of its box."""
    digit = write(random_digit(rng), hand, alphabet, rng)
    line = [digit.moved(-digit.width / 2)]
    if rng.random() > _DIGIT_IN_A_BOX:
        return Scene(line, [], _paper(width, height, rng.uniform(1.15, 2.4), rng))
    sides = np.array([-1, 1])
    columns = sides * (digit.width / 2 + rng.uniform(0.03, 0.9, 2))
    rows = sides * rng.uniform(0.5, 1.1, 2)
    return Scene(line, [], [Ruling(Ruled.BORDER, columns, rows, _darkness(rng))])


def table_scene(width: float, height: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> Scene:
    """Ruled or not, with some cells empty."""
    cells = _cells(width, hand, alphabet, rng)
    margin = pick([rng.uniform(0, 0.4), rng.uniform(0.3, 1), rng.uniform(0.5, 1.5), rng.uniform(1, 3)], rng)
    widths = np.array([cell.width for cell in cells])
    if even := rng.random() < _EVEN_COLUMNS:
        widths[:] = np.quantile(widths, 0.85)
    is_ruled = rng.random() < _RULED
    widths = np.maximum(widths + margin, 1) if is_ruled else widths + margin + 0.75
    is_square = even and widths[0] < _SQUARE_CELLS and rng.random() < _SQUARE
    spacing = max(widths[0], 1.15) if is_square else log_uniform(1.1, 2.8, rng)

    borders = np.resize(widths, math.ceil(width / widths.min()) + 2).cumsum() - width / 2 - widths[0]
    borders = borders[borders < width / 2 + widths.max() + 1] - rng.uniform(0, widths[0] - 0.5)
    if rng.random() < _ENDS_IN_SIGHT and len(borders) > 3:
        cut = int(rng.integers(1, len(borders) // 2 + 1))
        borders = pick([borders[:-cut], borders + width / 4], rng)
    empty = pick([0, 0, 0.15, 0.4, 0.7], rng)
    is_comb = is_ruled and even and float(widths[0]) < _COMB
    rows = _other_rows(height, spacing, rng)
    line = _row(borders, 0, [*cells[1:], cells[0]], empty / 2, is_comb, rng)
    others = [each for y in rows for each in _row(borders, y, _shuffled(cells, rng), empty, is_comb, rng)]

    rulings = _paper(width, height, spacing, rng) if not is_ruled or rng.random() < _RULED_ON_LINED_PAPER else []
    if is_ruled:
        rulings.append(_grid(borders, spacing, height, rng))
    return Scene(line, others, rulings, spacing)


def _cells(width: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> list[Writing]:
    """About enough for one row. On a form, some are printed, or by another writer."""
    hands = [hand, hand]
    if rng.random() < _TWO_WRITERS:
        hands.append(pick([printers_hand, random_hand], rng)(alphabet, rng))
    content = random_cells(rng)
    unevenness = pick([0.03, 0.08, 0.16], rng)
    cells: list[Writing] = []
    while len(cells) < 3 or (len(cells) < _MOST_CELLS and sum(cell.width + 0.7 for cell in cells) < width):
        cell = marked(write(content(), pick(hands, rng), alphabet, rng), rng, has_room=False)
        cells.append(cell.moved(1j * rng.normal(0, 0.7 * unevenness), math.exp(rng.normal(0, unevenness))))
    return cells


def _row(borders: Array, y: float, cells: list[Writing], empty: float, is_comb: bool, rng: Rng) -> list[Writing]:
    row: list[Writing] = []
    follows_digit = False
    for column, (left, right) in enumerate(zip(borders.tolist(), borders[1:].tolist(), strict=False)):
        cell = cells[column % len(cells)]
        room = right - left - cell.width
        if rng.random() < empty or room < -0.3:
            follows_digit = False
            continue
        if is_comb and follows_digit:
            cell = replace(cell, spaced=[False, *cell.spaced[1:]])
        row.append(cell.moved(complex(left + room * rng.beta(3, 3), y)))
        follows_digit = cell.symbols.isdigit()
    return row


def _shuffled(cells: list[Writing], rng: Rng) -> list[Writing]:
    return [pick(cells, rng) for _ in cells]


def _other_rows(height: float, spacing: float, rng: Rng) -> list[float]:
    """The y of each line that shows. The writing may end above or below."""
    count = min(int((height / 2 + 0.7) / spacing), 7)
    above, below = (pick([0, 1, count, count, count], rng) for _ in range(2))
    return [spacing * row for row in range(-min(above, count), min(below, count) + 1) if row]


def _grid(borders: Array, spacing: float, height: float, rng: Rng) -> Ruling:
    rows = _lines(height, spacing, rng)
    reach = pick([99, 99, 0.5, 1.5], rng) * spacing, pick([99, 99, 0.5, 1.5], rng) * spacing
    rows = rows[(rows > -reach[0] - 0.4 * spacing) & (rows < reach[1] + 0.4 * spacing)]
    if len(rows) < 2 or rng.random() < _ONLY_COLUMNS_RULED:
        return Ruling(Ruled.BORDER, borders, _NONE, _darkness(rng))
    return Ruling(Ruled.BORDER, borders, rows, _darkness(rng), (borders[0], rows[0], borders[-1], rows[-1]))


def _paper(width: float, height: float, spacing: float, rng: Rng) -> list[Ruling]:
    kind = pick_by_share(_PAPERS, rng)
    if kind == "squared":
        step = log_uniform(0.35, 1.6, rng)
        columns, rows = (np.arange(rng.uniform(0, step) - side, side, step) for side in (width, height + 1))
        return [Ruling(Ruled.SQUARES, columns, rows, log_uniform(0.1, 0.7, rng))]
    if kind == "lined":
        return [Ruling(Ruled.BORDER, _NONE, _lines(height, spacing, rng), _darkness(rng))]
    if kind == "one line":  # of a form, to write on
        return [Ruling(Ruled.BORDER, _NONE, np.array([rng.uniform(0.3, 0.85)]), _darkness(rng))]
    return []


def _lines(height: float, spacing: float, rng: Rng) -> Array:
    below = rng.uniform(0.3, 0.6) if rng.random() < _WRITTEN_BETWEEN_THE_LINES else rng.random()
    count = math.ceil(height / spacing) + 1
    return np.asarray(spacing * (np.arange(-count, count) + below))


def _darkness(rng: Rng) -> float:
    return pick([log_uniform(0.08, 0.6, rng), rng.uniform(0.5, 1.5), rng.uniform(0.5, 1.5)], rng)
