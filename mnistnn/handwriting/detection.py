"""Where the lines of writing are. The detector knows writing of about one size, so it sees the page at every size."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.contrast import any_strokes
from mnistnn.handwriting.layout import Spot, chains
from mnistnn.handwriting.networks import CELL, DIGIT_HEIGHT, MEASURE_NAMES, MEASURES, QUESTIONS, Found, Ruled, packaged
from mnistnn.handwriting.page import Page
from mnistnn.images.filters import ink_box
from mnistnn.nn.layers import Array
from mnistnn.nn.losses import softmax

# Probabilities.
_MAYBE = 0.25
LIKELY = 0.5
SURELY = 0.9
BEYOND_DOUBT = 0.99

# Pixels.
_FIRST_LOOK = 1_100_000  # finer levels are searched only where the writing proves small
_SMALL = 12  # the heights of the writing that the detector knows best
_TALLEST = 27
_TILE = 384  # it takes so many at a time,
_OVERLAP = 32  # with so many around them,
_RIM = 8  # and so much blank paper around a picture
_SHORTEST = 6  # no writing fits in a picture with a shorter side

_GRAIN = 0.3  # of a full stroke: about 4 grey levels, where there is no ink near
_REACH = 2.6  # heights of a digit; a wider gap ends a line
_LONG = 2.7  # heights of a digit; such a line shows its slope better than the detector can judge it
_SIZES = 1.8  # the most by which the heights along one line differ
_FOLLOW = 0.25  # how quickly a line may bend


class Cells(NamedTuple):
    """What the detector says of some of its cells. Places are x + iy, in the page's pixels."""

    centre: Array
    step: Array  # the page's pixels for one pixel of the cell's level
    # Its probabilities, with a column for each answer to the question.
    found: Array
    turn: Array
    upright: Array
    level: Array
    # Its measures.
    down: Array
    log_height: Array
    angle: Array
    slant: Array
    log_width: Array
    to_upright_rule: Array
    to_level_rule: Array

    def take(self, chosen: Array | list[int]) -> Cells:
        return Cells(*(values[chosen] for values in self))

    @classmethod
    def joined(cls, parts: list[Cells]) -> Cells:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def none(cls) -> Cells:
        answers = [np.zeros((0, scores.stop - scores.start)) for scores in QUESTIONS]
        return cls(np.zeros(0, complex), np.zeros(0), *answers, *np.zeros((len(MEASURE_NAMES), 0)))

    @property
    def writing(self) -> Array:
        """The probability of legible writing, in either ink."""
        return np.asarray(self.found[:, [Found.DARK, Found.LIGHT]].sum(axis=1))

    @property
    def illegible(self) -> Array:
        return self.found[:, Found.ILLEGIBLE]

    @property
    def heights(self) -> Array:
        ratios = np.exp(self.log_height.clip(-1, 1))
        return np.asarray(DIGIT_HEIGHT * ratios * self.step)

    @property
    def middles(self) -> Array:
        """Of the writing."""
        return self.moved(1j * self.down)

    def moved(self, cells: Array) -> Array:
        """The centres, each moved by so many cells."""
        pixels = CELL * self.step
        return np.asarray(self.centre + pixels * cells)


class Line(NamedTuple):
    middles: Array  # points along it from left to right, as x + iy
    probabilities: Array  # that there is writing at each
    heights: Array  # of the digits there
    height: float  # of its digits as a whole
    angle: float  # radians, clockwise
    slant: float  # how far the top of a symbol lies ahead of its foot, in heights
    width: float  # of its symbols, where 1 is usual
    light: bool  # its ink

    @property
    def probability(self) -> float:
        """That it is writing at all."""
        return float(self.probabilities.max())


class Rules(NamedTuple):
    """Points on the ruled lines that run one way."""

    points: Array  # as x + iy
    probs: Array  # a column for each kind of `Ruled`

    @property
    def sure(self) -> Array:
        return np.asarray(self.points[self.probs[:, Ruled.NOTHING] < 1 - SURELY])


class Findings:
    """All that the detector sees on a page."""

    def __init__(self, page: Page, search: bool = True) -> None:
        search &= min(page.width, page.height) >= _SHORTEST
        self.cells, self.illegible = _search_levels(page) if search else (Cells.none(), np.zeros(0, complex))
        writing = self.cells.take(self.cells.writing > _MAYBE)
        weights = writing.writing**2
        self.sideways = float(weights @ writing.turn[:, 1] / (weights.sum() + 1e-9))  # the probability of that
        self.angle = _median(writing.angle, weights) if len(weights) else 0.0
        self.lines = _lines(writing, self.angle)

    def rules(self, height: float) -> tuple[Rules, Rules]:
        """The upright and the level ones, as they look at the size at which writing of that height is best seen."""
        ideal = height / math.sqrt(_SMALL * _TALLEST)
        best = min(np.unique(self.cells.step).tolist(), key=lambda step: abs(math.log(step / ideal)), default=1)
        cells = self.cells.take(self.cells.step == best)
        upright = cells.take(cells.upright[:, Ruled.NOTHING] < 1 - _MAYBE)
        level = cells.take(cells.level[:, Ruled.NOTHING] < 1 - _MAYBE)
        return (
            Rules(upright.moved(upright.to_upright_rule), upright.upright),
            Rules(level.moved(1j * level.to_level_rule), level.level),
        )


def _search_levels(page: Page) -> tuple[Cells, Array]:
    """The cells of every level that is worth a look, and the places that are illegible even at the finest."""
    first = max(0, math.ceil(math.log(page.width * page.height / _FIRST_LOOK, 4)))
    last = max(first, math.ceil(math.log2(page.height / _TALLEST)))
    finest = _search(page, first)
    levels = [finest, *(_search(page, level) for level in range(first + 1, last + 1))]
    # Fine writing may not show at all from afar, so an empty page gets one closer look.
    is_empty = not any((cells.writing > LIKELY).any() for cells in levels)
    for level in range(first - 1, -2, -1):
        is_small = finest.heights < _SMALL * finest.step
        is_small &= finest.writing > SURELY
        is_small |= finest.illegible > LIKELY
        if not (is_small.any() or is_empty):
            break
        finest = _search(page, level, None if is_empty else finest.centre[is_small])
        is_empty = False
        levels.append(finest)
    return Cells.joined(levels), finest.centre[finest.illegible > SURELY]


def _search(page: Page, level: int, near: Array | None = None) -> Cells:
    """The cells of one level that hold anything. With `near`, only the tiles around those points are searched."""
    grey = np.asarray(page.level(level))
    step = 2.0**level

    def search_tile(tile: complex) -> Cells:
        left = int(tile.real)
        top = int(tile.imag)
        y = max(top - _OVERLAP, 0)
        x = max(left - _OVERLAP, 0)
        cells = _look(any_strokes(grey[y : top + _TILE + _OVERLAP, x : left + _TILE + _OVERLAP]))
        centres = cells.centre + complex(x, y)
        return cells._replace(centre=step * centres, step=step * cells.step).take(_within(centres - tile, 0, _TILE))

    tiles = [complex(left, top) for top in range(0, grey.shape[0], _TILE) for left in range(0, grey.shape[1], _TILE)]
    if near is not None:
        tiles = [tile for tile in tiles if _within(near / step - tile, -_OVERLAP, _TILE + _OVERLAP).any()]
    return Cells.joined(page.pool.map(search_tile, tiles))


def _within(points: Array, low: float, high: float) -> Array:
    least = np.minimum(points.real, points.imag)
    most = np.maximum(points.real, points.imag)
    return np.asarray((least >= low) & (most < high))


def _look(strokes: Array) -> Cells:
    """The cells in which the detector sees writing or a ruled line."""
    inked_rows, inked_columns = _inked_part(strokes)
    strokes = strokes[inked_rows, inked_columns]
    height, width = strokes.shape
    pixels = np.zeros((height + -height % CELL + 2 * _RIM, 1, width + -width % CELL + 2 * _RIM, 1), np.float32)
    pixels[_RIM : _RIM + height, 0, _RIM : _RIM + width, 0] = strokes
    outputs = packaged("detector")(pixels)[..., 0].swapaxes(0, 1)  # (channels, rows, columns)
    found, turn, upright, level = (softmax(outputs[scores]) for scores in QUESTIONS)
    nothing = np.min([found[Found.NOTHING], upright[Ruled.NOTHING], level[Ruled.NOTHING]], axis=0)
    rows, columns = (nothing < 1 - _MAYBE).nonzero()
    centres = CELL * (columns + 1j * rows) + (CELL / 2 - _RIM) * (1 + 1j)
    centres += complex(inked_columns.start, inked_rows.start)
    answers = [probs[:, rows, columns].T for probs in (found, turn, upright, level)]
    return Cells(centres, np.ones(len(rows)), *answers, *outputs[MEASURES, rows, columns])


def _inked_part(strokes: Array) -> tuple[slice, slice]:
    """Its rows and columns, from the edge of a cell. Blank paper need not be searched."""
    is_ink = np.abs(strokes) > _GRAIN
    if not is_ink.any():
        return np.s_[0:0, 0:0]
    rows, columns = (slice(max(side.start // CELL - 1, 0) * CELL, side.stop + CELL) for side in ink_box(is_ink))
    return rows, columns


def _lines(cells: Cells, angle: float) -> list[Line]:
    level = cells.middles * cmath.exp(-1j * angle)
    places = zip(level.tolist(), cells.heights.tolist(), strict=True)
    spots = [Spot(middle.real, middle.real, middle.imag, height) for middle, height in places]
    lines = [_line(cells.take(chain)) for chain in chains(spots, _FOLLOW, _REACH, _SIZES)]
    # The clearer the page's best line, the less a doubtful one is worth reading.
    best = max((line.probability for line in lines), default=0)
    return [line for line in lines if line.probability > LIKELY * best]


def _line(cells: Cells) -> Line:
    probabilities = cells.writing
    weights = probabilities**4  # the surest cells have the say
    weights /= weights.sum()
    middles = cells.middles
    height = float(weights @ cells.heights)
    angle = float(weights @ cells.angle)
    offsets = middles - weights @ middles
    spread = weights @ offsets**2
    if abs(spread) > (_LONG * height) ** 2 / 12:  # the variance of points spread evenly over that length
        angle = cmath.phase(spread) / 2
    slant = float(weights @ cells.slant.clip(-1.5, 1.5))
    width = math.exp(weights @ cells.log_width.clip(-1, 1))
    _, dark, light, _ = weights @ cells.found
    return Line(middles, probabilities, cells.heights, height, angle, slant, width, bool(light > dark))


def _median(values: Array, weights: Array) -> float:
    order = values.argsort()
    half = np.searchsorted(weights[order].cumsum(), weights.sum() / 2)
    return float(values[order[half]])
