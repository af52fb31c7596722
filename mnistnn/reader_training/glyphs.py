"""The shapes of symbols.

A glyph is a cloud of points, as complex numbers x + iy. A digit stands upright and reaches from
y = -0.5 down to 0.5. Most glyphs are only the pen's centre line, so that any pen can write them.
"""

import string
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnistnn.data.strokes import HANDS, pen_paths
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick
from mnistnn.reader_training.hands import DOODLES, QUICK_DIGITS, SIGNS
from mnistnn.reader_training.texts import ODD_CHARACTERS, ODD_SIGN, REAL_WORD

Glyphs = dict[str, list[Array]]  # several ways to write each symbol
Font = dict[str, Array]

POINTS = 64  # along one height of a digit
_CHARACTERS = string.ascii_letters + SYMBOLS[1:-1] + "·" + ODD_CHARACTERS
_UPRIGHT = 0.8  # of its slant is taken out of a glyph
WIDEST = 1.5  # heights: a flatter glyph is scaled by its width
_CUT_SHORT = 0.12  # the most of a stroke that a quick pen leaves off at each end

# How often.
_HURRIED = 0.6
_PEN_STAYS_DOWN = 0.12
_HALF_WITH_A_SLASH = 0.7
_HALF_WITH_A_PLAIN_1 = 0.7


@dataclass(frozen=True)
class Alphabet:
    digits: list[Glyphs]  # centre lines, from each source; one that is listed twice is used twice as often
    scanned: Glyphs  # digits with their own thickness
    signs: Glyphs  # with the odd signs and the real words
    letters: list[Font]  # centre lines
    fonts: list[Font]  # as printed
    photos: list[Array]  # with no writing in them


def own_alphabet(images: Array, labels: Array, variants: int, rng: Rng) -> Alphabet:
    """From what comes with mnistnn: some of MNIST's `images`, our own pen paths, and Pillow's font."""
    scanned: Glyphs = defaultdict(list)
    for image, label in zip(images, labels, strict=True):
        scanned[str(label)].append(upright(points_of(enlarged_ink(image))))
    drawn = [
        {digit: [_drawn_digit(digit, pick(ways, rng), rng) for _ in range(variants)] for digit, ways in hands.items()}
        for hands in (HANDS, QUICK_DIGITS)
    ]
    signs = {name: [_drawn_sign(name, rng) for _ in range(variants)] for name in [*SIGNS, ":"]}
    signs["½"] = [_half(pick(drawn, rng), rng) for _ in range(variants)]
    signs[ODD_SIGN] = [_drawn(pick(DOODLES, rng), rng.uniform(0.8, 1.4), 1, rng) for _ in range(variants)]
    signs[REAL_WORD] = signs[ODD_SIGN]
    pillows = ImageFont.load_default(POINTS)
    assert isinstance(pillows, ImageFont.FreeTypeFont)
    inks, middle = font_inks(pillows)
    font = {character: (points_of(ink) - middle) / POINTS for character, ink in inks.items()}
    return Alphabet(drawn, scanned, signs, [font], [font], photos=[])


def enlarged_ink(image: Array) -> Array:
    """One of MNIST's images, with about `POINTS` pixels to the digit's height."""
    return np.asarray(Image.fromarray(image).resize((90, 90), Image.Resampling.BICUBIC)) > 130


def font_inks(font: ImageFont.FreeTypeFont) -> tuple[dict[str, Array], complex]:
    """A picture of each character that the font has, and where in those the middle of a line lies."""

    def ink(character: str) -> Array:
        canvas = Image.new("L", (4 * POINTS, 4 * POINTS))
        ImageDraw.Draw(canvas).text((POINTS, 2.5 * POINTS), character, 255, font, anchor="ls")
        return np.asarray(canvas) > 100

    height = np.median([np.ptp(points_of(ink(digit)).imag) for digit in string.digits])
    font = font.font_variant(size=float(font.size * POINTS / height))
    missing = ink("\uffff")
    inks = {character: ink(character) for character in _CHARACTERS}
    baseline = np.median([points_of(inks[digit]).imag.max() for digit in string.digits])
    has = {character: each for character, each in inks.items() if each.any() and (each != missing).any()}
    return has, 1j * (baseline - POINTS / 2)


def points_of(ink: Array) -> Array:
    rows, columns = ink.nonzero()
    return np.asarray(columns + 1j * rows, np.complex64)


def upright(points: Array) -> Array:
    """Without most of its slant, which the writer will supply, and of height 1."""
    x = points.real - points.real.mean()
    y = points.imag - points.imag.mean()
    x = x - _UPRIGHT * y * (x @ y) / (y @ y + 1e-6)
    height = max(np.ptp(y), np.ptp(x) / WIDEST, 1e-6)
    return np.asarray((x + 1j * (y - (y.min() + y.max()) / 2)) / height, np.complex64)


def along(strokes: list[Array], height: float = 1) -> Array:
    """Evenly spaced points along the strokes, in the order of writing."""
    parts = []
    for stroke in strokes:
        travelled = np.append(0, np.abs(np.diff(stroke)).cumsum())
        parts.append(np.interp(np.arange(0, travelled[-1] + 1e-6, height / POINTS), travelled, stroke))
    return np.concatenate(parts).astype(np.complex64)


def hurried(strokes: list[Array], height: float, rng: Rng) -> list[Array]:
    """A quick pen rounds its corners, shrinks its loops, stops short and may not leave the paper."""
    if rng.random() < _PEN_STAYS_DOWN:
        strokes = [np.concatenate(strokes)]
    window = np.hanning(2 * int(log_uniform(1, 16, rng)) + 1)
    result = []
    for stroke in strokes:
        points = along([stroke], height)
        start, stop = (_CUT_SHORT * len(points) * rng.random(2) ** 3).astype(int)
        padded = np.pad(points[start : len(points) - stop], len(window) // 2, "edge")
        result.append(np.convolve(padded, window / window.sum(), "valid") + complex(*rng.normal(0, 0.025 * height, 2)))
    return result


def _strokes(hand: str, width: float, height: float, rng: Rng) -> list[Array]:
    return [(path - 0.5) @ np.array([width, 1j * height]) for path in pen_paths(hand, rng)]


def _drawn(hand: str, width: float, height: float, rng: Rng) -> Array:
    return along(_strokes(hand, width, height, rng))


def _drawn_digit(digit: str, hand: str, rng: Rng) -> Array:
    strokes = _strokes(hand, rng.uniform(0.3, 0.85) if digit == "1" else rng.uniform(0.55, 1), 1, rng)
    points = along(hurried(strokes, 1, rng) if rng.random() < _HURRIED else strokes)
    points.imag -= (points.imag.min() + points.imag.max()) / 2
    return np.asarray(points / np.ptp(points.imag))


def _drawn_sign(name: str, rng: Rng) -> Array:
    if name == ":":
        dots = [_drawn(pick(SIGNS["."].hands, rng), rng.uniform(0, 0.12), rng.uniform(0, 0.2), rng) for _ in range(2)]
        upper = complex(rng.normal(0, 0.04), rng.uniform(-0.35, -0.05))
        lower = 1j * rng.uniform(0.25, 0.45)
        return np.concatenate([dots[0] + upper, dots[1] + lower])
    hands, width, height, middle = SIGNS[name]
    return _drawn(pick(hands, rng), rng.uniform(*width), rng.uniform(*height), rng) + 1j * rng.uniform(*middle)


def _half(digits: Glyphs, rng: Rng) -> Array:
    """A small 1 and 2, about a slash or a level bar."""
    size = rng.uniform(0.4, 0.7)
    if rng.random() < _HALF_WITH_A_SLASH:
        bar = _drawn(pick(SIGNS["/"].hands, rng), rng.uniform(0.4, 0.9), rng.uniform(0.8, 1.4), rng)
        apart = complex(rng.uniform(0.22, 0.4), rng.uniform(0.22, 0.4))
    else:
        bar = _drawn(pick(SIGNS["-"].hands, rng), rng.uniform(0.4, 0.7), rng.uniform(0.05, 0.5), rng)
        apart = complex(rng.uniform(0, 0.1), size / 2 + rng.uniform(0.05, 0.15))
    one = _drawn("50 49", 0.5, 1, rng) if rng.random() < _HALF_WITH_A_PLAIN_1 else pick(digits["1"], rng)
    return np.concatenate([one * size - apart, bar, pick(digits["2"], rng) * size + apart])
