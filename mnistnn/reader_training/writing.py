"""One line of text in one writer's hand, as the points that the pen passes."""

import cmath
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mnistnn.handwriting.networks import OTHER, SYMBOLS
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick, pick_by_share
from mnistnn.reader_training.glyphs import Alphabet, Font
from mnistnn.reader_training.texts import ODD_CHARACTERS, ODD_SIGN

_NOT_READ = re.compile(rf"[^ ·{re.escape(SYMBOLS)}]+[.,:=]?")  # a word's own punctuation is part of it

# Heights of a digit.
_CLOSEST = 0.24  # between the middles of two symbols
_WIDEST_GAP = 0.8  # within a number
_THICK_PEN = 0.12
# The waves that bend a line, and those that bend each digit by itself: their lengths, and how far they reach.
_LINE_WAVES = (9, 0.05), (1.8, 0.035), (1.1, 0.022), (0.7, 0.012), (0.3, 0.004)
_DIGIT_WAVES = (1.1, 0.03), (1.1, 0.03)
_SMALL = 0.7  # the height of raised or lowered digits

# In percent.
_HANDS = {"print": 11, "scanned": 8, "font": 4, "pen": 77}
_SLIPS = {"gone over twice": 3, "hook": 12, "none": 85}
_MARKS = {"crossed out": 1.5, "ring": 3, "underlined": 3, "filler line": 4, "none": 88.5}

# How often a writer does these things.
_USES_A_MARKER = 0.08
_LEANS_FAR = 0.1
_CHANGES_A_HABIT = 0.5  # and writes a symbol in another way than before
_WRITES_A_SMALL_FRACTION = 0.3
_RAISES_THE_ENDING = 0.04
_COPIES_A_FONT = 0.08
_REACHES_BEYOND_THE_LINE = 0.15
_CHANGES_SIZE = 0.04
_TOUCHES_WITH_A_DASH = 0.15


@dataclass(frozen=True, eq=False)
class Hand:
    """What stays the same while one person writes. Lengths are in heights of a digit."""

    font: Font  # for letters, or for everything if `kind` is "print" or "font"
    kind: Literal["pen", "scanned", "font", "print"]
    pen: float  # the width of a stroke
    width: float
    slant: float
    gap: float
    mess: float = 0  # how far each symbol strays from its model
    joins: float = 0  # the probability that the pen stays down between two symbols
    zero: float = 1  # the size of a 0
    slope: float = 0  # radians, of a line on which the symbols stay upright

    @property
    def lean(self) -> float:
        """The symbols' slant, as seen along the line."""
        return self.slant - math.tan(self.slope)


@dataclass(frozen=True)
class Writing:
    symbols: str  # as they are to be read, one for each glyph
    spaced: list[bool]  # whether a space comes before each
    points: Array  # each glyph's in turn, then those of any other strokes
    ends: Array  # where each glyph's points end
    hand: Hand

    def boxes(self) -> Array:
        """(symbols, 4): left, top, right and bottom."""
        starts = np.append(0, self.ends[:-1])
        points = self.points[: self.ends[-1]]
        edges = [end.reduceat(axis, starts) for end in (np.minimum, np.maximum) for axis in (points.real, points.imag)]
        return np.stack(edges, axis=1)

    @property
    def width(self) -> float:
        return float(self.points[: self.ends[-1]].real.max())

    def moved(self, by: complex, scale: float = 1) -> Writing:
        return replace(self, points=self.points * scale + by)


def random_hand(alphabet: Alphabet, rng: Rng) -> Hand:
    kind = pick_by_share(_HANDS, rng)
    if kind == "print":
        return printers_hand(alphabet, rng)
    thick = kind == "scanned"  # its glyphs have their own thickness
    font = pick(alphabet.letters, rng)
    pen = rng.uniform(_THICK_PEN, 0.22) if rng.random() < _USES_A_MARKER else log_uniform(0.036, 0.14, rng)
    if thick:
        pen = 0.02
    width_spread = 0.1 if thick or pen > _THICK_PEN else 0.3
    width = min(max(math.exp(rng.normal(0, width_spread)), 0.42), 1.9)
    gap = pick(
        [rng.uniform(-0.08, 0.1), rng.uniform(0.03, 0.25), rng.uniform(0.1, 0.4), log_uniform(0.1, 0.8, rng)], rng
    )
    return Hand(
        font=font,
        kind="scanned" if thick else "font" if kind == "font" and "0" in font else "pen",
        pen=pen,
        width=width,
        slant=rng.uniform(0.4, 0.95) if rng.random() < _LEANS_FAR else rng.normal(0.13, 0.2),
        gap=min(gap * width, _WIDEST_GAP) + pen / 2,
        mess=rng.uniform(0.3, 0.8 if thick else 1.5),
        joins=0 if thick else pick([0, 0, 0, 0.1, 0.2, 0.5], rng),
        zero=pick([1, 1, rng.uniform(0.75, 1), rng.uniform(0.5, 0.9)], rng),
    )


def printers_hand(alphabet: Alphabet, rng: Rng) -> Hand:
    return Hand(
        font=pick(alphabet.fonts, rng),
        kind="print",
        pen=log_uniform(0.005, 0.08, rng),
        width=rng.uniform(0.8, 1.2),
        slant=pick([0, 0, 0, 0.2], rng),
        gap=rng.uniform(0.05, 0.25),
    )


def write(text: str, hand: Hand, alphabet: Alphabet, rng: Rng) -> Writing:
    """From x = 0 to the right, along y = 0."""
    glyphs: list[Array] = []
    links: list[Array] = []
    habits: dict[str, Array] = {}
    right = 0.0
    middle = -math.inf
    small = _small_digits(text, hand, rng)
    for place, (previous, symbol) in enumerate(zip(" " + text, text, strict=False)):
        if symbol == " ":
            narrowest = 0.3 if hand.kind == "print" else 0.42
            right += log_uniform(narrowest, 1.5, rng) + max(hand.gap, 0) / 2
            continue
        if symbol not in habits or rng.random() < _CHANGES_A_HABIT:
            habits[symbol] = _glyph(symbol, hand, alphabet, rng)
        glyph = _varied(habits[symbol], symbol, hand, rng) * cmath.exp(-1j * hand.slope)
        if place in small:
            glyph = glyph * _SMALL + small[place]
        low = float(glyph.real.min())
        width = float(glyph.real.max()) - low
        left = right + _gap(previous, symbol, width, hand, rng) if place else 0
        left = max(left, middle + _CLOSEST + hand.pen / 2 - width / 2)
        glyph += left - low
        if _joined(previous, symbol, hand, rng):
            links.append(_link(glyphs[-1], glyph, previous == "0", rng))
        elif hand.kind == "pen":
            links += _slips(glyph, symbol, rng)
        glyphs.append(glyph)
        right = left + width
        middle = left + width / 2
    points = _wavy(np.concatenate(glyphs + links), hand.mess, rng)
    points.real -= hand.slant * points.imag
    return Writing(*_as_read(text), points, np.cumsum([len(glyph) for glyph in glyphs]), hand)


def _as_read(text: str) -> tuple[str, list[bool]]:
    """The right answer for each glyph, and whether a space comes before it. A label such as "No." ends in one."""
    read = _NOT_READ.sub(lambda word: OTHER * len(word[0]), text).replace("·", ".")
    after_label = [mark in ".,:=" and meant == OTHER for mark, meant in zip(text, read, strict=True)]
    spaced = [True, *(mark == " " or ended for mark, ended in zip(text, after_label, strict=True))]
    return read.replace(" ", ""), [spaced[place] for place, mark in enumerate(text) if mark != " "]


def _small_digits(text: str, hand: Hand, rng: Rng) -> dict[int, complex]:
    """How far up or down some digits are written small, by their places: as in ¾, or raised minutes and cents."""
    if hand.kind != "pen":
        return {}
    if rng.random() < _WRITES_A_SMALL_FRACTION and (fraction := re.search(r"(?<![\d/])(?!1/2)\d/\d(?![\d/])", text)):
        return {fraction.start(): -0.25j, fraction.start() + 2: 0.25j}
    if rng.random() < _RAISES_THE_ENDING and (ending := re.search(r"(?<=\d)[1-9]\d\b", text)):
        return dict.fromkeys(range(*ending.span()), -1j * rng.uniform(0.15, 0.4))
    return {}


def _glyph(symbol: str, hand: Hand, alphabet: Alphabet, rng: Rng) -> Array:
    if symbol in hand.font and (hand.kind in ("print", "font") or symbol.isalpha() or rng.random() < _COPIES_A_FONT):
        return hand.font[symbol]
    if symbol.isdigit():
        return pick((alphabet.scanned if hand.kind == "scanned" else pick(alphabet.digits, rng))[symbol], rng)
    return pick(alphabet.signs[ODD_SIGN if symbol in ODD_CHARACTERS else symbol], rng)


def _slips(glyph: Array, symbol: str, rng: Rng) -> list[Array]:
    """A hook where the pen lands or leaves, or a part that is gone over twice."""
    kind = pick_by_share(_SLIPS, rng)
    if kind == "gone over twice":
        return [glyph[: rng.integers(len(glyph)) + 1] + complex(*rng.normal(0, 0.05, 2))]
    return [_flick(glyph, rng)] if kind == "hook" and symbol.isdigit() else []


def _varied(glyph: Array, symbol: str, hand: Hand, rng: Rng) -> Array:
    if symbol.isdigit() and hand.mess:
        glyph = _wavy(glyph, 1, rng, _DIGIT_WAVES)
    size, width, slant, tilt, drop, bend, taper, waist = (hand.mess * rng.standard_normal(8)).tolist()
    x = glyph.real - glyph.real[len(glyph) // 2]
    y = glyph.imag
    size = math.exp(0.1 * size)
    width = hand.width * math.exp(0.16 * width)
    drop = 0.06 * drop
    if symbol == "0":
        size = size * hand.zero
        width = width / hand.zero**0.6
        drop = drop + (1 - hand.zero) * rng.uniform(-0.2, 0.5)
    elif symbol in "14679" and hand.mess and rng.random() < _REACHES_BEYOND_THE_LINE:
        longer = rng.uniform(0.1, 0.5)
        size = size * (1 + longer)
        width = width / (1 + longer)
        drop += longer * (-0.5 if symbol == "6" else rng.uniform(-0.3, 0.3) if symbol == "1" else rng.uniform(0, 0.5))
    elif symbol.isdigit() and hand.mess and rng.random() < _CHANGES_SIZE:
        size *= rng.uniform(0.7, 1.4)
    if symbol.isdigit():
        x = x * (1 + 0.3 * taper * y) + 0.15 * bend * y * y
        y = y + 0.3 * waist * (0.25 - y * y)
    slant *= 0.14 if symbol == "1" else 0.09
    return np.asarray((width * x + slant * y) * size + 1j * ((y + 0.09 * tilt * x) * size + drop))


def _gap(previous: str, symbol: str, width: float, hand: Hand, rng: Rng) -> float:
    gap = hand.gap + hand.mess * rng.normal(0, 0.05 + 0.15 * abs(hand.gap))
    if hand.kind == "print":
        return gap + 0.08 * (width < 0.35)
    if previous.isalpha() and symbol.isalpha():
        return min(gap, 0.3) - 0.05
    if "-" in (previous, symbol) and rng.random() < _TOUCHES_WITH_A_DASH:
        return rng.uniform(-0.08, 0.03)
    if previous in ".,:-·" or symbol in ".,:-·":
        return max(gap, 0.03) + hand.pen / 2 + 0.3 * rng.random() ** 3
    if previous in "57/(" or symbol in "/)":  # a bar or a slash often reaches over its neighbour
        return gap - 0.25 * rng.random() ** 3
    return gap


def _joined(previous: str, symbol: str, hand: Hand, rng: Rng) -> bool:
    likely = (previous in "05" and symbol == "0") or (previous + symbol).islower()
    return (previous + symbol).isalnum() and symbol != "½" and rng.random() < hand.joins * (4 if likely else 0.6)


_STEPS = np.linspace(0, 1, 80, dtype=np.float32)


def _link(first: Array, second: Array, from_top: bool, rng: Rng) -> Array:
    """The pen's way from the end of one symbol to the start of the next."""
    start = first[(first.imag - 0.5 * first.real).argmin()] if from_top else first[-1]
    end = second[second.imag.argmin()] if from_top else second[0]
    return np.asarray(start + (end - start) * _STEPS + 1j * rng.uniform(-0.2, 0.7) * _STEPS * (1 - _STEPS))


def _flick(glyph: Array, rng: Rng) -> Array:
    heading, curl = rng.normal(0, 0.14, 2) + 1j * rng.normal(0, 0.09, 2)
    return np.asarray(glyph[pick([0, -1], rng)] + heading * _STEPS + 0.5 * curl * _STEPS**2)


def _wavy(points: Array, mess: float, rng: Rng, waves: Sequence[tuple[float, float]] = _LINE_WAVES) -> Array:
    """Bent by a few waves, from long ones that move the line to short ones that shake the pen."""
    points = points.astype(np.complex64)
    x = points.real.copy()
    y = points.imag.copy()
    for length, reach in waves:
        across, down, along, up, phase = rng.standard_normal(5).tolist()
        wave = np.sin((across * x + down * y) * (4.5 / length) + 9 * phase)
        points += wave * (mess * reach * complex(along, up))
    return points


def marked(writing: Writing, rng: Rng, has_room: bool = True) -> Writing:
    """Now and then with a ring around it, a line under it or a filler line beside it; or crossed out."""
    kind = pick_by_share(_MARKS, rng)
    if kind == "none" or writing.hand.kind != "pen":
        return writing
    width = writing.width
    steps = np.linspace(0, 1, 400)
    if kind == "crossed out" and width < 3:
        turns = rng.uniform(2, 7) * 2 * math.pi * steps
        scribble = width * (steps + 0.3 * np.sin(turns)) + 0.55j * np.sin(turns + rng.uniform(0, 1))
        points = np.concatenate([writing.points, _wavy(scribble, 1.5, rng)])
        return Writing(OTHER, [True], points, np.array([len(points)]), writing.hand)
    if kind == "ring" and width < 2.2:
        turns = rng.uniform(0, 7) + rng.uniform(5.6, 7) * steps
        stroke: Array = width / 2 + (width / 2 + rng.uniform(0.25, 0.7)) * np.cos(turns)
        stroke = stroke + 1j * rng.uniform(0.7, 1.1) * np.sin(turns)
    elif kind != "filler line" or not has_room:
        stroke = (width + 0.4) * steps - 0.2 + 1j * (rng.uniform(0.58, 0.85) + rng.normal(0, 0.1) * steps)
    else:
        away = rng.uniform(-0.05, 0.4) + rng.uniform(1.4, 6) * steps
        stroke = pick([-away, width + away], rng) + 1j * (rng.uniform(-0.1, 0.5) + rng.normal(0, 0.15) * steps)
    return replace(writing, points=np.concatenate([writing.points, _wavy(stroke, 1, rng)]))
