"""Digits drawn by a program, in the many hands that MNIST's American writers lack.

Some of the drawings are no digit at all, and get a random label. The best that a network can do
with those is to stay unsure, so its confidence comes to tell a digit from two that touch, or from
a scrap.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from mnistnn.core.errors import MnistnnError, listing
from mnistnn.data.dataset import Split
from mnistnn.images.filters import ink_box, resized
from mnistnn.images.glyph import to_glyph
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array

# Each pair of figures is a point that the pen passes: its column and its row, from 0 to 9.
# A comma is a sharp corner, and a bar lifts the pen.
HANDS = {
    "0": [
        "50 12 05 18 49 88 94 81 40", "40 12 06 39 78 94 71 40 22", "31 04 18 49 88 94 70 30 11",
        "60 22 06 29 68 94 81 60 42", "50 12 05 18 49 88 94 81 40|81 18", "30 03 07 39 78 95 82 60",
        "40 11 04 07 29 69 97 94 81 40", "42 14 17 49 88 94 71 30 03",
    ],
    "1": [
        "50 59", "50 44 49", "50 55 49", "22 50,59", "04 70,79", "05 43 70,69", "06 60,79", "13 42 60,65 59",
        "22 50,59|19 99", "04 50,59|09 99", "13 60,59|29 89", "21 50,59,19,99", "31 50,59|39 79",
        "12 41 50,59,09 59 98", "03 32 60,49|08 49 99", "50 59|19 99", "07 44 80,85 89",
        "03 41 70 73 69", "12 50 70,74 69", "03 50,49|29 98", "04 31 50,49|39 99", "02 70,79", "13 70,59",
        "05 50,59", "02 50,59|08 98",
    ],
    "2": [
        "12 30 70 83 56 09,99", "02 30 71 74 38 09,48 99", "12 40 71 75 49 19 07 36 68 99", "10 80,09,99",
        "23 11 40 81 74 19,59 98", "11 40 61 54 08,39 98", "01 40 72 56 29 08 27 58 99",
        "21 50 72 46 18 29 98", "13 21 50 82 65 27 19,99", "11 50 71 36 09,37 69 98",
        "33 12 30 61 65 39 08 16 47 79 97", "20 50 62 45 08,57 97",
    ],
    "3": [
        "11 40 81 73 34,75 97 69 29 08", "10 80,34,74 96 78 39 08", "01 40 71 53 24,64 96 68 19",
        "12 30 70 72 44,85 87 59 18", "20 60 72 34,65 77 49 09", "11 50 82 54 25 44 85 88 49 17",
        "10 50 81 63 34,74 96 88 59 19", "21 50 61 33,64 86 58 09", "00 70,33,63 85 67 29",
        "21 50 71 34,64 86 69 28 06", "10 90,44,85 98 59 08",
    ],
    "4": [
        "60 06,96|60 69", "69 60,06,96", "20 05,95|70 79", "10 14 35 84|80 89", "40 06,96|63 69",
        "50 23 06,46 95|64 59", "10 04 25 64 80,75 69", "30 15 26 95|72 59", "00 05,85|80 89",
        "70 05,95|71 69", "40 07,97|55 59", "20 13 05,44 84,80,79", "50 14 06 36 96|62 69", "79 70,07,97",
    ],
    "5": [
        "90 20,14,53 85 88 49 08", "20 14,54 86 78 39 08|20 90", "80 30,23,64 76 58 19", "21 14,53 86 69 18|31 90",
        "90 10,14,64 96 88 59 09", "90 41 22 34 75 77 49 08", "30 24 44 75 78 49 17|30 60 91",
        "10 04,43 75 68 29 07|20 80", "90 40,23,55 57 39 08", "20 25,54 86 88 59 28|21 80",
    ],
    "6": [
        "70 32 06 29 69 87 64 25 07", "81 50 12 06 28 59 88 85 54 16", "50 14 17 49 88 85 55 37 49",
        "60 24 07 39 78 76 45 17", "30 04 18 59 97 85 56 38", "80 40 13 07 39 79 96 64 15",
        "70 33 16 29 58 66 46 17", "40 13 06 39 87 95 64 36 39",
    ],
    "7": [
        "00 90,39", "00 90,39|25 95", "02 00,90,49", "10 80,64 59|34 95", "01 40 90,55 39", "00 80,75 79",
        "03 10,80,69|35 95", "11 31 80,49|15 84", "00 41 90,29|14 84", "01 50 81 74 59", "01 80,59|25 65 94",
        "03 00,80,83 69", "10 70,49|05 95", "00 90,54 49", "11 60 72 49|26 95",
    ],
    "8": [
        "81 50 11 23 65 87 59 18 26 63 81", "50 21 23 54 83 81 50|54 15 18 59 98 95 54",
        "70 30 12 44 77 59 18 36 90", "44 12 30 70 72 44 07 29 69 87 44", "71 40 21 44 67 49 18 35 72 81",
        "50 31 33 54 73 71 50|54 16 18 59 88 86 54", "60 20 12 55 78 49 17 45 82 60", "20 12 55 77 49 17 44 80",
    ],
    "9": [
        "81 50 11 03 35 74 81,89", "81 50 11 13 45 83,81,86 69 29 08", "80 30 02 24 63 80,59",
        "71 40 02 14 54 81,85 78 49 18", "84 45 03 21 60 92 85 58 29", "70 31 13 34 72,70,75 79",
        "81 40 12 24 64 81,87 79 19", "71 40 11 13 44 72,70,77 69 38", "64 24 02 30 71 84 78 49 07",
        "90 50 22 34 73 90,66 39 08", "80 20 02 24 84,80,89,19",
    ],
}  # fmt: skip
_SCRAPS = [
    "05 95", "04 55 94", "00 09,99", "40 09,98", "90 99,09", "09 00,90", "00 09,99,90", "09 00,90,99",
    "05 95|50 59", "00 90,99,09,00", "00 26 59 98", "02 29 79 92",
]  # fmt: skip
_JUNK_SHARE = 0.25
# The shares of its kinds.
_JUNK = {"pair": 0.55, "three": 0.07, "four": 0.03, "stacked": 0.06, "turned": 0.07, "scrap": 0.1, "scribble": 0.12}
# How often a digit has these.
_GAP = 0.15
_BIT_OF_A_RULE = 0.06
_BLUR = 0.3
_UNEVEN_PRESSURE = 0.3

_INK = 80  # of 255
_SIDE = 56  # a drawing's height in pixels


def with_drawn_digits(split: Split, count: int, stats: ImageStats, rng: np.random.Generator) -> Split:
    """`split` and `count` more images, of those of its classes that are digits."""
    digits = [name for name in split.classes if name in HANDS]
    if not digits:
        raise MnistnnError(
            f"`data.drawn` draws digits, but the classes are {listing(split.classes)}. Use a recipe without it."
        )
    images = np.empty((count, *stats.shape), np.uint8)
    labels = np.empty(count, split.positions.dtype)
    for index in range(count):
        name = digits[rng.integers(len(digits))]
        ink = _junk(split, rng) if rng.random() < _JUNK_SHARE else _worn(draw_digit(name, rng), rng)
        pen = ImageStats(stats.shape, stats.extent, stats.stroke * rng.uniform(0.75, 1.15))
        images[index] = to_glyph(ink, pen)
        labels[index] = split.classes.index(name)
    return Split(np.concatenate([split.images, images]), np.concatenate([split.positions, labels]), split.classes)


def draw_digit(name: str, rng: np.random.Generator) -> Array:
    """The uint8 ink of a digit in a random hand."""
    hand = HANDS[name][rng.integers(len(HANDS[name]))]
    return _draw(hand, rng.uniform(0.3, 0.75) if name == "1" else rng.uniform(0.45, 1.15), rng)


def pen_paths(hand: str, rng: np.random.Generator) -> list[Array]:
    """The strokes of one way to write a symbol, a little different each time: (points, 2), from about 0 to 1."""
    # Powers move the middle of the digit while its ends stay: small heads, long tails.
    powers = np.exp(rng.normal(0, 0.16, 2))
    paths = []
    for stroke in hand.split("|"):
        runs = [[divmod(int(point), 10) for point in run.split()] for run in stroke.split(",")]
        points = (np.concatenate(runs) / 9) ** powers + rng.normal(0, 0.025, 2)
        points += rng.normal(0, 0.03, points.shape)
        corners = np.cumsum([len(run) for run in runs]) - 1
        pieces = [_curve(points[start : end + 1]) for start, end in zip([0, *corners], corners, strict=False)]
        paths.append(np.concatenate(pieces))
    return paths


def _draw(hand: str, breadth: float, rng: np.random.Generator) -> Array:
    slant = rng.normal(-0.08, 0.16)
    tilt = rng.normal(-0.03, 0.08)
    paths = [path @ np.array([[breadth, tilt], [slant, 1]]) * _SIDE for path in pen_paths(hand, rng)]
    pen = int(rng.choice([2, 3, 4, 5, 6, 8, 10]))
    corner = np.concatenate(paths).min(axis=0) - pen
    width, height = np.concatenate(paths).max(axis=0) - corner + pen
    canvas = Image.new("L", (int(width), int(height)))
    draw = ImageDraw.Draw(canvas)
    for path in paths:
        draw.line((path - corner).ravel().tolist(), 255, pen)
        for x, y in (path - corner).tolist() if pen > 3 else []:
            draw.circle((x, y), pen / 2 - 0.5, 255)
    return np.array(canvas)


def _curve(points: Array) -> Array:
    """A smooth line through the points, by twice putting a new one between each two."""
    for _ in range(2 * (len(points) > 1)):
        before = 2 * points[:1] - points[1:2]
        after = 2 * points[-1:] - points[-2:-1]
        ends = np.concatenate([before, points, after])
        inner = ends[1:-2] + ends[2:-1]
        scaled = 9 * inner - ends[:-3]
        finer = np.repeat(points, 2, axis=0)[:-1]
        finer[1::2] = (scaled - ends[3:]) / 16
        points = finer
    return points


def _worn(ink: Array, rng: np.random.Generator) -> Array:
    """With some of what pens, paper and cameras do: a gap, a bit of a ruled line, blur."""
    height, width = ink.shape
    if rng.random() < _GAP:
        row = rng.integers(height)
        column = rng.integers(width)
        ink[row : row + rng.integers(2, 7), max(column - 12, 0) : column + 12] = 0
    if rng.random() < _BIT_OF_A_RULE:
        row = rng.choice([3, height - 5, int(rng.integers(height))])
        column = rng.integers(width)
        ink[row : row + 2, column : column + rng.integers(5, 20)] = rng.integers(100, 256)
    if rng.random() < _BLUR:
        blurred = np.asarray(Image.fromarray(ink).filter(ImageFilter.GaussianBlur(rng.uniform(1.5, 3.5))))
        share = blurred / blurred.max()
        sharpened = np.clip((share - 0.25) / 0.5, 0, 1)
        ink = (255 * sharpened).astype(np.uint8)
    if rng.random() < _UNEVEN_PRESSURE:
        ink = (ink / 255 * resized(rng.integers(115, 256, (4, 3), np.uint8), height, width)).astype(np.uint8)
    return ink


def _junk(split: Split, rng: np.random.Generator) -> Array:
    def any_digit() -> Array:
        known = split.images[rng.integers(len(split))]
        ink = known if rng.integers(2) and known.max() > _INK else draw_digit(str(rng.integers(10)), rng)
        ink = ink[ink_box(ink > _INK)]
        scale = _SIDE * rng.uniform(0.85, 1.15) / len(ink)
        return resized(ink, len(ink) * scale, ink.shape[1] * scale)

    kind = rng.choice(list(_JUNK), p=list(_JUNK.values()))
    if kind == "pair":
        return _side_by_side(any_digit(), any_digit(), rng)
    if kind == "three":
        return _side_by_side(_side_by_side(any_digit(), any_digit(), rng), any_digit(), rng)
    if kind == "four":
        upper, lower = (_side_by_side(any_digit(), any_digit(), rng) for _ in range(2))
        return _side_by_side(upper.T, lower.T, rng).T
    if kind == "stacked":
        return _side_by_side(any_digit().T, draw_digit(str(rng.integers(2, 10)), rng).T, rng).T
    if kind == "turned":
        return np.rot90(draw_digit(str(rng.choice([1, 2, 3, 5, 7])), rng), rng.choice([1, 3]))
    if kind == "scrap":
        return _draw(_SCRAPS[rng.integers(len(_SCRAPS))], rng.uniform(0.7, 1.6), rng)
    scribble = [" ".join(f"{n:02}" for n in rng.integers(100, size=rng.integers(2, 7))) for _ in range(3)]
    return _draw("|".join(scribble[: rng.integers(2, 4)]), rng.uniform(0.6, 1.5), rng)


def _side_by_side(left: Array, right: Array, rng: np.random.Generator) -> Array:
    """Nearly or just touching."""
    start = left.shape[1] + int(rng.uniform(0.05, 0.2) * _SIDE * rng.choice([-1.3, -0.7, -0.3, 1]))
    start = max(start, left.shape[1] * 2 // 3, left.shape[1] + 10 - right.shape[1], 10)
    tops = rng.integers(10, size=2)
    both = np.zeros((max(len(left), len(right)) + 10, max(start + right.shape[1], left.shape[1])), np.uint8)
    for ink, top, column in zip((left, right), tops, (0, start), strict=True):
        place = both[top : top + len(ink), column : column + ink.shape[1]]
        np.maximum(place, ink, out=place)
    return both
