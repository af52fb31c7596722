"""Where a table's cells end: at its ruled lines, and where there are none, at the lanes between its numbers.

Places are levelled, so lengths are in heights of a digit. All is said of rows or of columns, and holds for both.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import LIKELY
from mnistnn.handwriting.layout import Spot, chains
from mnistnn.handwriting.networks import Ruled
from mnistnn.nn.layers import Array

_SQUARED = 0.3  # of all its lines. If so many look like squared paper, the page is
_FOLLOW = 0.3  # how quickly a ruled line may bend
_BREAK = 3  # the longest gap in it
_SHORTEST = 1.1  # a shorter line is a pen's stroke
_POINTS_APART = 0.8  # the most, on average, along a line
_MINOR = 0.4  # a line that is shorter than this share of the usual length parts no columns
_DOUBLE = 0.7  # two lines that are nearer than this are one border
_STEPS = 8  # for each height, in the search for lanes
_WIDE = 1  # such a lane parts two columns even if no row has words in both
_WIDE_IN_A_BOX = 1.5
_UNEVEN = 0.3  # of a step: how far from even the spacing may be


class Border(NamedTuple):
    """A ruled line."""

    points: Array  # along + i across, in order

    @property
    def start(self) -> float:
        return float(self.points[0].real)

    @property
    def stop(self) -> float:
        return float(self.points[-1].real)

    def passes(self, along: float) -> bool:
        return self.start - 0.5 < along < self.stop + 0.5

    def at(self, along: float) -> float:
        return float(np.interp(along, self.points.real, self.points.imag))


def borders_through(points: Array, probs: Array) -> list[Border]:
    """The table's lines, from the detector's points and what it takes them for. Squared paper has none."""
    _, all_borders, all_squares = probs.sum(axis=0)
    if all_squares > _SQUARED * (all_borders + all_squares):
        return []
    spots = [Spot(point.real, point.real, point.imag, _DOUBLE) for point in points.tolist()]
    lines = chains(spots, _FOLLOW, _BREAK / _DOUBLE)
    borders = [Border(points[line]) for line in lines if probs[line, Ruled.NOTHING].mean() < LIKELY]
    return [each for each in borders if _SHORTEST < each.stop - each.start < _POINTS_APART * len(each.points)]


def dividing(borders: list[Border], start: float, stop: float) -> list[list[Border]]:
    """The lines that divide what lies between `start` and `stop`, in order. Each is in one or several pieces."""
    groups: list[list[Border]] = []
    last = -np.inf
    for border in sorted(borders, key=lambda border: border.at((start + stop) / 2)):
        place = border.at((start + stop) / 2)
        if place - last > _DOUBLE:
            groups.append([])
        groups[-1].append(border)
        last = place
    lengths = [max(min(each.stop, stop) - max(each.start, start) for each in group) for group in groups]
    usual = np.quantile(lengths, 0.75) if groups else 0
    return [group for group, length in zip(groups, lengths, strict=True) if length > _MINOR * usual]


def nearest_piece(pieces: list[Border], along: float) -> Border:
    return min(pieces, key=lambda piece: max(piece.start - along, along - piece.stop))


def lanes(left: Array, right: Array, rows: Array, in_a_box: bool) -> list[float]:
    """The middle of each upright lane that hardly any of these words crosses."""
    origin = left.min()
    starts = ((left - origin) * _STEPS).astype(int)
    stops = ((right - origin) * _STEPS).astype(int)
    covered = np.zeros((rows.max() + 1, stops.max() + 1), bool)
    for row, start, stop in zip(rows, starts, stops, strict=True):
        covered[row, start : stop + 1] = True
    counts = covered.sum(axis=0)
    # A few may cross: a title, or two cells that were read as one number.
    near = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 2 * _STEPS), 2 * _STEPS + 1).max(axis=1)
    filled = counts > np.minimum(near[: len(counts)], near[-len(counts) :]) / 2
    for start, stop in _runs(counts > 0):  # a column of one or two numbers, clear of all others
        filled[start:stop] |= not filled[start:stop].any()

    found = list(_gaps(_runs(filled), covered))
    # A box is one cell, unless a line is plainly missing.
    if in_a_box and not any(gap.width > _WIDE_IN_A_BOX and gap.side_by_side > 1 for gap in found):
        return []
    return [origin + gap.middle for gap in found]


class _Gap(NamedTuple):
    middle: float
    width: float
    side_by_side: int  # the rows that have words on both sides of it


def _gaps(runs: list[list[int]], covered: Array) -> Iterator[_Gap]:
    """Those that part two columns."""
    (start, stop), *others = runs
    for next_start, next_stop in others:
        on_both_sides = covered[:, start:stop].any(axis=1) & covered[:, next_start:next_stop].any(axis=1)
        gap = _Gap((stop + next_start) / 2 / _STEPS, (next_start - stop) / _STEPS, int(on_both_sides.sum()))
        if gap.width > _WIDE or gap.side_by_side:
            yield gap
            start = next_start
        stop = next_stop


def _runs(marks: Array) -> list[list[int]]:
    """The start and the stop of each run of true values."""
    return list(np.diff(marks, prepend=False, append=False).nonzero()[0].reshape(-1, 2).tolist())


def passed_over(places: list[float]) -> list[int]:
    """How many empty rows lie before each of these. Where they are evenly spaced, a double step has left one out."""
    steps = [after - before for before, after in pairwise(places)]
    usual = sorted(steps)[(len(steps) - 1) // 2] if len(steps) > 2 else 0
    if usual <= 0 or any(abs(step / usual - round(step / usual)) > _UNEVEN for step in steps):
        return [0] * len(places)
    return [0, *(max(round(step / usual) - 1, 0) for step in steps)]
