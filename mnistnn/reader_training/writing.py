"""One line of text in one writer's hand, as the points that the pen passes."""

import math
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick
from mnistnn.reader_training.glyphs import Alphabet, Font


@dataclass(frozen=True)
class Hand:
    """What stays the same while one person writes. Lengths are in heights of a digit."""

    font: Font  # for letters, or for everything if `kind` is "print" or "font"
    kind: str
    pen: float  # the width of a stroke
    width: float
    slant: float
    gap: float
    mess: float  # how far each symbol strays from its model
    joins: float  # the probability that the pen stays down between two symbols
    zero: float  # the size of a 0


@dataclass(frozen=True)
class Writing:
    symbols: str  # the text without its spaces
    points: Array  # each symbol's in turn, then those of the strokes between symbols
    ends: Array  # where each symbol's points end

    def boxes(self, points: Array) -> Array:
        """(symbols, 4): left, top, right and bottom, once the points have been moved to `points`."""
        starts = np.append(0, self.ends[:-1])
        points = points[: self.ends[-1]]
        edges = [end.reduceat(axis, starts) for end in (np.minimum, np.maximum) for axis in (points.real, points.imag)]
        return np.stack(edges, axis=1)


def random_hand(alphabet: Alphabet, rng: Rng) -> Hand:
    choice = rng.random()
    if choice < 0.07:
        slant = pick([0, 0, 0, 0.2], rng)
        font = pick(alphabet.fonts, rng)
        return Hand(
            font, "print", log_uniform(0.01, 0.08, rng), rng.uniform(0.8, 1.2), slant, rng.uniform(0.05, 0.25), 0, 0, 1
        )
    kind = "scanned" if choice < 0.14 else "font" if choice < 0.18 else "pen"
    thick = kind == "scanned"
    pen = 0.02 if thick else log_uniform(0.035, 0.14, rng) if rng.random() < 0.9 else rng.uniform(0.12, 0.22)
    width = math.exp(rng.normal(0, 0.1 if thick or pen > 0.12 else 0.3))
    gap = pick(
        [rng.uniform(-0.08, 0.1), rng.uniform(0.03, 0.25), rng.uniform(0.1, 0.4), log_uniform(0.1, 0.9, rng)], rng
    )
    return Hand(
        font=pick(alphabet.font_lines, rng),
        kind=kind,
        pen=pen,
        width=min(max(width, 0.5), 1.9),
        slant=rng.normal(0.15, 0.22) if rng.random() < 0.88 else rng.uniform(0.4, 0.95),
        gap=gap * width + pen / 2,
        mess=rng.uniform(0.3, 0.8 if thick else 1.5),
        joins=0 if thick else pick([0, 0, 0, 0.1, 0.2, 0.5], rng),
        zero=pick([1, 1, rng.uniform(0.75, 1), rng.uniform(0.5, 0.9)], rng),
    )


def write(text: str, hand: Hand, alphabet: Alphabet, rng: Rng) -> Writing:
    """From x = 0 to the right, along y = 0."""
    glyphs: list[Array] = []
    links: list[Array] = []
    habits: dict[str, Array] = {}
    right = 0.0
    middle = -1.0
    previous = " "
    fraction = len(text) > 2 and hand.kind == "pen" and rng.random() < 0.2
    for place, symbol in enumerate(text):
        if symbol == " ":
            right += log_uniform(0.35, 1.8, rng)
        else:
            if symbol not in habits or rng.random() < 0.5:
                habits[symbol] = _glyph(symbol, hand, alphabet, rng)
            glyph = _varied(habits[symbol], symbol, hand, rng)
            if fraction and symbol.isdigit() and "/" in (previous, text[place + 1 : place + 2]):
                glyph = glyph * 0.75 + (0.22j if previous == "/" else -0.22j)  # as in ¼
            low = float(glyph.real.min())
            high = float(glyph.real.max())
            left = right + _gap(previous, symbol, high - low, hand, rng)
            left = max(left, middle + 0.24 + hand.pen / 2 - (high - low) / 2)  # overlapping, but in order
            glyph += left - low
            if _joined(previous, symbol, hand, rng):
                links.append(_link(glyphs[-1], glyph, previous == "0", rng))
            elif symbol.isdigit() and hand.kind == "pen" and rng.random() < 0.12:
                links.append(_flick(glyph, rng))
            elif hand.kind == "pen" and rng.random() < 0.02:  # gone over twice
                links.append(glyph[: rng.integers(len(glyph)) + 1] + complex(*rng.normal(0, 0.05, 2)))
            glyphs.append(glyph)
            right = left + high - low
            middle = left + (high - low) / 2
            right -= 0.15 * (fraction and "/" in text[place : place + 2])
        previous = symbol
    points = _wavy(np.concatenate(glyphs + links), hand.mess, rng)
    points.real -= hand.slant * points.imag
    return Writing(text.replace(" ", ""), points, np.cumsum([len(glyph) for glyph in glyphs]))


def _glyph(symbol: str, hand: Hand, alphabet: Alphabet, rng: Rng) -> Array:
    if hand.kind in ("print", "font"):
        return hand.font[symbol]
    if symbol.isdigit():
        return pick((alphabet.scanned if hand.kind == "scanned" else pick(alphabet.digits, rng))[symbol], rng)
    return pick(alphabet.signs[symbol], rng) if symbol in alphabet.signs and rng.random() < 0.85 else hand.font[symbol]


def _varied(glyph: Array, symbol: str, hand: Hand, rng: Rng) -> Array:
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
    elif symbol in "14679" and hand.mess and rng.random() < 0.15:  # these often reach beyond the line
        longer = rng.uniform(0.1, 0.5)
        size = size * (1 + longer)
        width = width / (1 + longer)
        drop += longer * (-0.5 if symbol == "6" else rng.uniform(-0.3, 0.3) if symbol == "1" else rng.uniform(0, 0.5))
    elif symbol.isdigit() and hand.mess and rng.random() < 0.04:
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
    if "-" in (previous, symbol) and rng.random() < 0.15:
        return rng.uniform(-0.08, 0.03)
    if previous in ".,:-" or symbol in ".,:-":
        return max(gap, 0.03) + hand.pen / 2 + 0.3 * rng.random() ** 3
    if previous in "57/(" or symbol in "/)":  # a bar or a slash often reaches over its neighbour
        return gap - 0.25 * rng.random() ** 3
    return gap


def _joined(previous: str, symbol: str, hand: Hand, rng: Rng) -> bool:
    likely = (previous in "05" and symbol == "0") or (previous + symbol).islower()
    return (previous + symbol).isalnum() and rng.random() < hand.joins * (4 if likely else 0.6)


_STEPS = np.linspace(0, 1, 80, dtype=np.float32)


def _link(first: Array, second: Array, from_top: bool, rng: Rng) -> Array:
    """The pen's way from the end of one symbol to the start of the next."""
    start = first[(first.imag - 0.5 * first.real).argmin()] if from_top else first[-1]
    end = second[second.imag.argmin()] if from_top else second[0]
    return np.asarray(start + (end - start) * _STEPS + 1j * rng.uniform(-0.2, 0.7) * _STEPS * (1 - _STEPS))


def _flick(glyph: Array, rng: Rng) -> Array:
    """A hook where the pen lands or leaves."""
    heading, curl = rng.normal(0, 0.14, 2) + 1j * rng.normal(0, 0.09, 2)
    return np.asarray(glyph[pick([0, -1], rng)] + heading * _STEPS + 0.5 * curl * _STEPS**2)


def _wavy(points: Array, mess: float, rng: Rng) -> Array:
    """Bent by a few waves, from long ones that move the line to short ones that shake the pen."""
    points = points.astype(np.complex64)
    x = points.real.copy()
    y = points.imag.copy()
    for length, reach in (9, 0.05), (1.8, 0.035), (1.1, 0.022), (0.7, 0.012), (0.3, 0.004):
        across, down, along, up, phase = rng.standard_normal(5).tolist()
        wave = np.sin((across * x + down * y) * (4.5 / length) + 9 * phase)
        points += wave * (mess * reach * complex(along, up))
    return points
