"""From a photo's pixels to a frame in which its rows are level and its columns upright."""

import cmath
import math
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import Rules
from mnistnn.nn.layers import Array

_STEEPEST = 0.25  # the most that lines lean, or converge from the middle to the edge
_USUAL_LEAN = 0.07
_BINS = 16  # for each height of a digit
_ALIGNED = 8  # bins; points this near to each other are in line
_MOST_STEPS = 20  # of the search, each way


class Fan(NamedTuple):
    """Parallel lines as a camera sees them: they lean, and spread out from one far point."""

    lean: float = 0
    spread: float = 0

    def line_of(self, points: Array) -> Array:
        """For points along + i across: where the line through each crosses the middle of the page."""
        unleaned = points.imag - self.lean * points.real
        return np.asarray(unleaned / (1 + self.spread * points.real))

    @classmethod
    def fitted(cls, points: Array) -> Fan:
        """Seen along the right fan, the points crowd together most. It takes many to move it far from level."""
        length = max(float(np.abs(points.real).max()), 1)
        breadth = max(float(np.abs(points.imag).max()), 1)

        def moving(shift: float, opening: float) -> Fan:
            """The fan that moves a corner by so many heights."""
            return cls(shift / length, opening / length / breadth)

        def merit(moves: tuple[float, ...]) -> float:
            fan = moving(*moves)
            oddness = (fan.lean**2 + (fan.spread * breadth) ** 2) / _USUAL_LEAN**2
            return (len(points) - 2) * math.log(_crowding(fan.line_of(points))) - oddness

        openings = _steps(_STEEPEST * min(length, breadth))
        best: tuple[float, ...] = max(product(_steps(_STEEPEST * length), openings), key=merit)
        for fineness in 1 / 3, 1 / 9:
            best = max(product(*(move + fineness * _steps(1) for move in best)), key=merit)
        return moving(*best)


def _steps(reach: float) -> Array:
    """Half a height apart, or further where there would be too many."""
    return np.linspace(-reach, reach, 2 * min(math.ceil(2 * reach), _MOST_STEPS) + 1)


def _crowding(places: Array) -> float:
    """About how many pairs of them are in line."""
    bins = (places - places.min()) * _BINS
    counts = np.convolve(np.bincount(bins.astype(int)), np.ones(_ALIGNED))
    return float(counts @ counts)


class Levelling:
    """Levelled places are x + iy, in heights of a digit from the middle of the writing."""

    def __init__(self, middles: Array, upright: Rules, level: Rules, angle: float, height: float) -> None:
        """`middles` are those of the words, and `angle` is about that of the rows."""
        self.middles = middles
        self.upright = upright
        self.level = level
        self.height = height
        self.origin = complex(middles.mean())
        self.unit = height * cmath.exp(1j * angle)

    @cached_property
    def rows(self) -> Fan:
        return Fan.fitted(self._turned(np.concatenate([self.middles, self.level.sure])))

    @cached_property
    def columns(self) -> Fan:
        return Fan.fitted(transposed(self._turned(np.concatenate([self.middles, self.upright.sure]))))

    def __call__(self, points: Array) -> Array:
        x = self.columns.line_of(transposed(self._turned(points)))
        return np.asarray(x + 1j * self.along_rows(points).imag)

    def along_rows(self, points: Array) -> Array:
        """With the rows level, which is enough for the order of reading."""
        turned = self._turned(points)
        y = self.rows.line_of(turned)
        return np.asarray(turned.real + 1j * y)

    def on_page(self, places: Array) -> Array:
        """Where each place's row and column cross."""
        row_slopes = self.rows.lean + self.rows.spread * places.imag
        column_slopes = self.columns.lean + self.columns.spread * places.real
        x = (places.real + column_slopes * places.imag) / (1 - column_slopes * row_slopes)
        y = places.imag + row_slopes * x
        return np.asarray((x + 1j * y) * self.unit + self.origin)

    def _turned(self, points: Array) -> Array:
        return np.asarray((points - self.origin) / self.unit)


def transposed(points: Array) -> Array:
    """With x and y exchanged, so that what is written for rows serves for columns."""
    return np.asarray(1j * points.conj())
