"""The shapes that come from other people's data. `handwriting/NOTICE.md` credits them."""

import gzip
import io
import json
import re
import string
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageFont
lazy from skimage import data as sample_images
lazy from skimage.morphology import skeletonize

from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, pick
from mnistnn.reader_training.glyphs import (
    POINTS,
    WIDEST,
    Alphabet,
    Font,
    Glyphs,
    along,
    enlarged_ink,
    font_inks,
    hurried,
    own_alphabet,
    points_of,
    upright,
)
from mnistnn.reader_training.hands import SIGNS
from mnistnn.reader_training.texts import ODD_SIGN, REAL_WORD

Strokes = list[Array]

_PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")  # scikit-image's
_SHORTEST_WORD = 24  # pixels high; smaller ones have lost their letters

# Detexify's names, without their backslash: the signs that the reader knows, and those that are no digits.
_KNOWN_SIGNS = {
    "°": "degree textdegree",
    "×": "times texttimes",
    "€": "EUR EURcr EURhv EURtm texteuro",
    "£": "pounds textsterling",
    "$": "$ textdollar",
    "%": "%",
    "½": "textonehalf",
}
_ODD_SIGNS = """
    checkmark checked geq leq neq alpha & approx ast copyright Delta div downarrow equiv guillemotleft guillemotright #
    infty lambda leftarrow mu Omega P pi pm rightarrow Rightarrow sim sqrt{} sum textasteriskcentered textless uparrow
    textgreater MVAt textcent textdiv textnumero textpm textyen cent texttrademark
"""
# The top and the bottom of small letters. The rest are as tall as a digit.
_SMALL_LETTERS = {"acemnorsuvwxz": (-0.08, 0.5), "gpqy": (-0.08, 0.95), "j": (-0.35, 0.95), "it": (-0.35, 0.5)}


def gather_alphabet(
    images: Array, labels: Array, folder: Path, font_files: Iterable[bytes], variants: int, rng: Rng
) -> Alphabet:
    """`images` are MNIST's, and `folder` holds the other data, as docs/reader-training.md describes it."""
    own = own_alphabet(images[::3], labels[::3], variants, rng)
    thin: Glyphs = defaultdict(list)
    for image, label in zip(images, labels, strict=True):
        thin[str(label)].append(upright(_centre_line(enlarged_ink(image))))

    paths = read_pen_paths(folder / "glyphs" / "pen-paths.jsonl.gz")
    for path in sorted((folder / "pendigits").glob("pendigits-orig.*.gz")):
        for digit, strokes in read_unipen(path):
            paths[digit].append(strokes)
    written = {digit: [each for strokes in paths[digit] for each in _digits(strokes, rng)] for digit in string.digits}

    signs = {symbol: list(glyphs) for symbol, glyphs in own.signs.items()}
    for symbol, names in _KNOWN_SIGNS.items():
        signs[symbol] += [_sign(symbol, pick(paths[pick(names.split(), rng)], rng), rng) for _ in range(variants)]
    odd = [strokes for name in _ODD_SIGNS.split() for strokes in paths[name]]
    signs[ODD_SIGN] += [_sign(ODD_SIGN, pick(odd, rng), rng) for _ in range(2 * variants)]
    signs[REAL_WORD] = list(read_words(folder / "glyphs" / "words.npz", rng))

    font_lines, fonts = map(list, zip(*map(_read_font, font_files), strict=True))
    from_fonts = {digit: [upright(font[digit]) for font in font_lines] for digit in string.digits}
    letters = font_lines + [_pen_letters(paths, rng) for _ in range(len(font_lines))]
    neat, quick = own.digits
    digits = [*[thin] * 5, *[written] * 4, *[neat] * 3, *[quick] * 7, from_fonts]
    photos = [np.asarray(Image.fromarray(getattr(sample_images, name)()).convert("L")) for name in _PHOTOS]
    return Alphabet(digits, own.scanned, signs, letters, fonts, photos)


def read_unipen(path: Path) -> Iterator[tuple[str, Strokes]]:
    """Each digit of a gzipped UNIPEN file, with its strokes."""
    for segment in gzip.decompress(path.read_bytes()).decode().split(".SEGMENT")[1:]:
        strokes = [np.array(text.split(), float) for text in re.findall(r"\.PEN_DOWN([\d\s-]+)", segment)]
        yield segment.split('"')[1], [stroke[::2] - 1j * stroke[1::2] for stroke in strokes if len(stroke)]


def read_pen_paths(path: Path) -> dict[str, list[Strokes]]:
    """Each symbol's samples, from gzipped lines of JSON."""
    paths = defaultdict(list)
    for line in gzip.decompress(path.read_bytes()).splitlines():
        sample = json.loads(line)
        strokes = [np.array(stroke, float) @ np.array([1, 1j]) for stroke in sample["strokes"] if stroke]
        if np.abs(np.concatenate(strokes) - strokes[0][0]).max() > 0:
            paths[sample["symbol"].removeprefix("\\")].append(strokes)
    return paths


def read_words(path: Path, rng: Rng) -> Iterator[Array]:
    """The centre lines of a part of each word, sized and placed as small letters are beside digits."""
    with np.load(path) as words:
        pictures = np.unpackbits(words["ink"], -1)
        texts = words["text"].tolist()
    for picture, text in zip(pictures, texts, strict=True):
        if picture.any(axis=1).sum() < _SHORTEST_WORD or re.search(r"\d", text):
            continue
        large = Image.fromarray(picture * np.uint8(255)).resize((512, 128), Image.Resampling.BICUBIC)
        points = _centre_line(np.asarray(large) > 110)
        top, middle, bottom = np.quantile(points.imag, [0.02, 0.5, 0.98])
        points = (points - points.real.min() - 1j * middle) / (bottom - top) * rng.uniform(0.9, 1.3) + 0.18j
        length = min(rng.uniform(1.5, 6), points.real.max())
        start = pick([0, rng.uniform(0, points.real.max() - length)], rng)
        if len(part := points[(points.real >= start) & (points.real <= start + length)]) > POINTS:
            yield part.astype(np.complex64)


def fontsource_file(package: Path) -> bytes:
    """The regular Latin font in one of Fontsource's npm archives."""
    with tarfile.open(package) as archive:
        name = next(name for name in archive.getnames() if name.endswith("-latin-400-normal.woff"))
        file = archive.extractfile(name)
        assert file
        return file.read()


def _read_font(content: bytes) -> tuple[Font, Font]:
    """Its centre lines, and its whole shapes."""
    inks, middle = font_inks(ImageFont.truetype(io.BytesIO(content), POINTS))
    return (
        {character: (_centre_line(ink) - middle) / POINTS for character, ink in inks.items()},
        {character: (points_of(ink) - middle) / POINTS for character, ink in inks.items()},
    )


def _centre_line(ink: Array) -> Array:
    return points_of(np.asarray(skeletonize(ink)))


def _digits(strokes: Strokes, rng: Rng) -> list[Array]:
    """As it was written, and in a hurry."""
    height = np.ptp(np.concatenate(strokes).imag)
    return [upright(along(each, height)) for each in (strokes, hurried(strokes, height, rng))]


def _sign(symbol: str, strokes: Strokes, rng: Rng) -> Array:
    """A pen path has lost its size and its place on the line."""
    height = rng.uniform(*SIGNS[symbol].height) if symbol in SIGNS else rng.uniform(0.85, 1.45)
    middle = rng.uniform(*SIGNS[symbol].middle) if symbol in SIGNS else 0
    return _fitted(strokes, middle - height / 2, middle + height / 2)


def _pen_letters(paths: dict[str, list[Strokes]], rng: Rng) -> Font:
    spans = {letter: span for letters, span in _SMALL_LETTERS.items() for letter in letters}
    return {
        letter: _fitted(pick(paths[letter], rng), *spans.get(letter, (-0.5, 0.5))) for letter in string.ascii_letters
    }


def _fitted(strokes: Strokes, top: float, bottom: float) -> Array:
    points = np.concatenate(strokes)
    scale = (bottom - top) / max(np.ptp(points.imag), np.ptp(points.real) / WIDEST)
    middle = complex(points.real.mean(), (points.imag.min() + points.imag.max()) / 2)
    return along([(stroke - middle) * scale + 0.5j * (top + bottom) for stroke in strokes])
