"""Where the lines of writing are. The detector knows writing of about one size, so it sees the page at every size."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.contrast import any_strokes
from mnistnn.handwriting.layout import Spot, chains
from mnistnn.handwriting.networks import CELL, DIGIT_HEIGHT, Found, packaged
from mnistnn.handwriting.page import Page
from mnistnn.nn.layers import Array
from mnistnn.nn.losses import softmax

SURELY_WRITING = 0.93  # that there is writing
_FIRST_LOOK = 1_100_000  # pixels; finer levels are searched only where the writing proves small
# Pixels, of the writing that the detector knows best.
_SMALL = 12.5
_TALLEST = 27
# Pixels that the detector takes at a time, and what it needs to see around them.
_TILE = 384
_OVERLAP = 32
_SHORTEST = 6  # pixels; no writing fits in a picture with a shorter side
_REACH = 2.6  # heights of a digit; a wider gap ends a line
_CELL = np.dtype([("found", int), ("probability", float), ("middle", complex), ("height", float), ("angle", float)])


class Line(NamedTuple):
    middles: Array  # points along it from left to right, as x + iy
    height: float  # of its digits
    angle: float  # radians, clockwise
    light: bool  # its ink
    probability: float  # that it is writing at all


class Findings(NamedTuple):
    lines: list[Line]
    illegible: Array  # points, as x + iy, where there is writing that is too small or too crowded
    angle: float  # of the page as a whole


def find_lines(page: Page) -> Findings:
    if min(page.width, page.height) < _SHORTEST:
        return Findings([], np.zeros(0, complex), 0)
    cells, illegible = _search_levels(page)
    cells = cells[(cells["found"] != Found.ILLEGIBLE) & (cells["height"] < 1.2 * page.height)]
    if not len(cells := cells[cells["probability"] > 0.3 * cells["probability"].max(initial=0)]):
        return Findings([], illegible, 0)
    lines = _lines(cells, angle := _middle(cells["angle"]))
    # The detector sees too little at a time to judge a slope well. The longest line shows it.
    if abs((longest := max(lines, key=lambda line: len(line.middles))).angle - angle) > 0.1:
        lines = _lines(cells, angle := longest.angle)
    return Findings(lines, illegible, angle)


def _search_levels(page: Page) -> tuple[Array, Array]:
    """The cells of every level that is worth a look, and the places that are illegible even at the finest."""
    first = max(0, math.ceil(math.log(page.width * page.height / _FIRST_LOOK, 4)))
    last = max(first, math.ceil(math.log2(page.height / _TALLEST)))
    finest = _search(page, first)
    cells = np.concatenate([finest, *(_search(page, level) for level in range(first + 1, last + 1))])
    # Fine writing may not show at all from afar, so an empty page gets one closer look.
    empty = not (cells["probability"] > 0.5).any() and (first > 0 or page.height < 2 * _TALLEST)
    for level in range(first - 1, -2, -1):
        small = finest["middle"][
            (finest["height"] < _SMALL * 2.0 ** (level + 1)) & (finest["probability"] > SURELY_WRITING)
        ]
        if not (len(small := np.append(small, _illegible(finest))) or empty):
            break
        finest = _search(page, level, None if empty else small)
        empty = False
        cells = np.concatenate([cells, finest])
    return cells, _illegible(finest)


def _illegible(cells: Array) -> Array:
    return np.asarray(cells["middle"][(cells["found"] == Found.ILLEGIBLE) & (cells["probability"] > 0.8)])


def _search(page: Page, level: int, near: Array | None = None) -> Array:
    """The cells of one level that hold anything. With `near`, only the tiles around those points are searched."""
    grey = np.asarray(page.level(level))
    step = 2.0**level

    def search_tile(tile: complex) -> Array:
        left = int(tile.real)
        top = int(tile.imag)
        y = max(top - _OVERLAP, 0)
        x = max(left - _OVERLAP, 0)
        corners, cells = _look(grey[y : top + _TILE + _OVERLAP, x : left + _TILE + _OVERLAP])
        cells["middle"] += complex(x, y)
        return np.asarray(cells[_within(corners + complex(x, y) - tile, 0, _TILE)])

    tiles = [complex(left, top) for top in range(0, grey.shape[0], _TILE) for left in range(0, grey.shape[1], _TILE)]
    if near is not None:
        tiles = [tile for tile in tiles if _within(near / step - tile, -_OVERLAP, _TILE + _OVERLAP).any()]
    cells = np.concatenate(page.pool.map(search_tile, tiles))
    cells["middle"] *= step
    cells["height"] *= step
    return cells


def _within(points: Array, low: float, high: float) -> Array:
    return np.asarray((np.minimum(points.real, points.imag) >= low) & (np.maximum(points.real, points.imag) < high))


def _look(grey: Array) -> tuple[Array, Array]:
    """The corners of the cells that hold anything, and what the detector says of them."""
    height, width = grey.shape
    pixels = np.zeros((height + -height % CELL, 1, width + -width % CELL, 1), np.float32)
    pixels[:height, 0, :width, 0] = any_strokes(grey)
    outputs = packaged("detector")(pixels)[..., 0]
    probs = softmax(outputs[:, : len(Found)], axis=1)
    rows, columns = (probs[:, Found.NOTHING] < 0.8).nonzero()
    probs = probs[rows, 1:, columns]
    down, log_height, angle = outputs[rows, len(Found) :, columns].T
    corners = CELL * (columns + 1j * rows)
    cells = np.empty(len(rows), _CELL)
    cells["found"], cells["probability"] = probs.argmax(axis=1) + 1, probs.max(axis=1)
    cells["middle"] = corners + CELL * (0.5 + 1j * (0.5 + down))
    cells["height"], cells["angle"] = DIGIT_HEIGHT * np.exp(log_height.clip(-1, 1)), angle.clip(-1, 1)
    return corners, cells


def _lines(cells: Array, angle: float) -> list[Line]:
    level = cells["middle"] * cmath.exp(-1j * angle)
    places = zip(level.tolist(), cells["height"].tolist(), strict=True)
    spots = [Spot(middle.real, middle.real, middle.imag, height) for middle, height in places]
    lines = [_line(cells[chain], angle) for chain in chains(spots, follow=0.25, reach=_REACH, sizes=1.8)]
    # The clearer the page's best line, the less a doubtful one is worth reading.
    return [line for line in lines if line.probability > 0.75 * cells["probability"].max()]


def _line(cells: Array, angle: float) -> Line:
    surest = cells[cells["probability"] > 0.7 * cells["probability"].max()]
    height = _middle(surest["height"])
    middles = surest["middle"] - surest["middle"].mean()
    if np.ptp(middles.real) > 2 * height:  # long enough to show an angle of its own
        angle = cmath.phase(middles @ middles) / 2
    return Line(
        cells["middle"], height, angle, _middle(surest["found"]) == Found.LIGHT, float(cells["probability"].max())
    )


def _middle(values: Array) -> float:
    """A median, at a tenth of the cost of NumPy's for so few values."""
    return float(np.sort(values)[len(values) // 2])
