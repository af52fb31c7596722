"""The shapes of symbols, gathered from pen paths, MNIST and fonts.

A glyph is a cloud of points, as complex numbers x + iy. A digit stands upright and reaches from
y = -0.5 down to 0.5. Most glyphs are only the pen's centre line, so that any pen can write them.
"""

import gzip
import io
import re
import string
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
lazy from skimage.morphology import skeletonize

from mnistnn.data.strokes import HANDS, pen_paths
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick
from mnistnn.reader_training.hands import DOODLES, QUICK_DIGITS, SIGNS

Glyphs = dict[str, list[Array]]  # several ways to write each symbol
Font = dict[str, Array]

_POINTS = 64  # along one height of a digit
_CHARACTERS = string.digits + string.ascii_letters + "".join(SIGNS) + ":?&#"


@dataclass(frozen=True)
class Alphabet:
    digits: list[Glyphs]  # centre lines, from each source
    scanned: Glyphs  # digits with their own thickness
    signs: Glyphs
    font_lines: list[Font]  # centre lines
    fonts: list[Font]  # as printed
    doodles: list[Array]


def gather_alphabet(
    images: Array, labels: Array, pen_files: Iterable[Path], font_files: Iterable[bytes], count: int, rng: Rng
) -> Alphabet:
    """`images` are MNIST's. `count` is how many variants to draw of each digit that we describe ourselves."""
    thin: Glyphs = defaultdict(list)
    scanned: Glyphs = defaultdict(list)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        ink = np.asarray(Image.fromarray(image).resize((90, 90), Image.Resampling.BICUBIC)) > 130
        thin[str(label)].append(_upright(_points(_centre_line(ink))))
        if index % 3 == 0:
            scanned[str(label)].append(_upright(_points(ink)))
    written: Glyphs = defaultdict(list)
    for path in pen_files:
        for digit, strokes in read_unipen(path):
            height = np.ptp(np.concatenate(strokes).imag)
            written[digit] += [_upright(_along(each, height)) for each in (strokes, _hurried(strokes, height, rng))]
    drawn = [
        {digit: [_drawn_digit(digit, pick(ways, rng), rng) for _ in range(count)] for digit, ways in hands.items()}
        for hands in (HANDS, QUICK_DIGITS)
    ]
    signs = {name: [_drawn_sign(name, rng) for _ in range(count)] for name in [*SIGNS, ":"]}
    lines, fonts = map(list, zip(*map(_read_font, font_files), strict=True))
    from_fonts = {digit: [_upright(font[digit]) for font in lines] for digit in string.digits}
    doodles = [_drawn(pick(DOODLES, rng), rng.uniform(0.8, 1.4), 1, rng) for _ in range(count)]
    # A source that is listed twice is used twice as often.
    digits = [thin, thin, thin, written, written, *drawn, *drawn, from_fonts]
    return Alphabet(digits, scanned, signs, lines, fonts, doodles)


def read_unipen(path: Path) -> Iterator[tuple[str, list[Array]]]:
    """Each digit of a gzipped UNIPEN file, with its strokes."""
    for segment in gzip.decompress(path.read_bytes()).decode().split(".SEGMENT")[1:]:
        strokes = [np.array(text.split(), float) for text in re.findall(r"\.PEN_DOWN([\d\s-]+)", segment)]
        yield segment.split('"')[1], [stroke[::2] - 1j * stroke[1::2] for stroke in strokes if len(stroke)]


def fontsource_file(package: Path) -> bytes:
    """The regular Latin font in one of Fontsource's npm archives."""
    with tarfile.open(package) as archive:
        name = next(name for name in archive.getnames() if name.endswith("-latin-400-normal.woff"))
        file = archive.extractfile(name)
        assert file
        return file.read()


def _read_font(content: bytes) -> tuple[Font, Font]:
    def ink(character: str, font: ImageFont.FreeTypeFont) -> Array:
        canvas = Image.new("L", (4 * _POINTS, 4 * _POINTS))
        ImageDraw.Draw(canvas).text((_POINTS, 2.5 * _POINTS), character, 255, font, anchor="ls")
        return np.asarray(canvas) > 100

    font = ImageFont.truetype(io.BytesIO(content), _POINTS)
    height = np.median([np.ptp(_points(ink(digit, font)).imag) for digit in string.digits])
    font = ImageFont.truetype(io.BytesIO(content), float(_POINTS * _POINTS / height))
    inks = {character: ink(character, font) for character in _CHARACTERS}
    middle = 1j * (np.median([_points(inks[digit]).imag.max() for digit in string.digits]) - _POINTS / 2)
    return (
        {character: (_points(_centre_line(each)) - middle) / _POINTS for character, each in inks.items()},
        {character: (_points(each) - middle) / _POINTS for character, each in inks.items()},
    )


def _points(ink: Array) -> Array:
    rows, columns = ink.nonzero()
    return np.asarray(columns + 1j * rows, np.complex64)


def _centre_line(ink: Array) -> Array:
    return np.asarray(skeletonize(ink))


def _upright(points: Array) -> Array:
    """Without most of its slant, which the writer will supply, and of height 1."""
    x = points.real - points.real.mean()
    y = points.imag - points.imag.mean()
    x = x - 0.8 * y * (x @ y) / (y @ y + 1e-6)
    height = max(np.ptp(y), np.ptp(x) / 1.5, 1e-6)
    return np.asarray((x + 1j * (y - (y.min() + y.max()) / 2)) / height, np.complex64)


def _along(strokes: list[Array], height: float = 1) -> Array:
    """Evenly spaced points along the strokes, in the order of writing."""
    parts = []
    for stroke in strokes:
        travelled = np.append(0, np.abs(np.diff(stroke)).cumsum())
        parts.append(np.interp(np.arange(0, travelled[-1] + 1e-6, height / _POINTS), travelled, stroke))
    return np.concatenate(parts).astype(np.complex64)


def _hurried(strokes: list[Array], height: float, rng: Rng) -> list[Array]:
    """A quick pen rounds its corners, shrinks its loops, stops short and may not leave the paper."""
    if rng.random() < 0.12:
        strokes = [np.concatenate(strokes)]
    window = np.hanning(2 * int(log_uniform(1, 16, rng)) + 1)
    result = []
    for stroke in strokes:
        points = _along([stroke], height)
        start, stop = (0.12 * len(points) * rng.random(2) ** 3).astype(int)
        padded = np.pad(points[start : len(points) - stop], len(window) // 2, "edge")
        result.append(np.convolve(padded, window / window.sum(), "valid") + complex(*rng.normal(0, 0.025 * height, 2)))
    return result


def _strokes(hand: str, width: float, height: float, rng: Rng) -> list[Array]:
    return [(path - 0.5) @ np.array([width, 1j * height]) for path in pen_paths(hand, rng)]


def _drawn(hand: str, width: float, height: float, rng: Rng) -> Array:
    return _along(_strokes(hand, width, height, rng))


def _drawn_digit(digit: str, hand: str, rng: Rng) -> Array:
    strokes = _strokes(hand, rng.uniform(0.3, 0.85) if digit == "1" else rng.uniform(0.55, 1), 1, rng)
    points = _along(_hurried(strokes, 1, rng) if rng.random() < 0.6 else strokes)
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
