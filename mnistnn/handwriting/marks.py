"""Connected patches of ink, and which of them are writing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property

import numpy as np
from scipy import ndimage

from mnistnn.handwriting.filters import running
from mnistnn.handwriting.ink import Ink
from mnistnn.model.image_stats import stroke_width
from mnistnn.nn.layers import Array

_LEAST_HEIGHT = 7  # pixels; nothing shorter can be read
_FAINTEST = 14  # of 255; JPEG makes blotches nearly this dark
_MOST_MARKS = 5000  # a full page has about 2,000 digits; more than this is a texture


class Place(IntEnum):
    """Where a mark lies. Writing can be anywhere, but off the open paper clutter is likelier."""

    PAPER = auto()
    ASIDE = auto()  # on the desk or in deep shadow, or small and cut by the border
    EDGE = auto()  # all along the border or a ruled line


@dataclass(frozen=True, eq=False)
class Component:
    """Some pixels of ink: a stroke, a digit, or digits that touch."""

    rows: Array
    columns: Array
    shades: Array  # uint8, with the middle of a stroke at 255 however lightly it was written
    strength: float  # how dark it really is
    place: Place = Place.PAPER

    @property
    def suspect(self) -> bool:
        return self.place != Place.PAPER

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom; the last two lie just outside."""
        rows, columns = self.rows, self.columns
        return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1

    @cached_property
    def width(self) -> int:
        return self.box[2] - self.box[0]

    @cached_property
    def height(self) -> int:
        return self.box[3] - self.box[1]

    @property
    def size(self) -> int:
        return max(self.width, self.height)

    @cached_property
    def patch(self) -> Array:
        """Its box as an image, without any neighbour that reaches into it."""
        patch = np.zeros((self.height, self.width), np.uint8)
        patch[self.rows - self.box[1], self.columns - self.box[0]] = self.shades
        return patch

    @cached_property
    def stroke(self) -> float:
        return float(stroke_width(self.patch > 64))

    @property
    def straight(self) -> bool:
        """A single straight stroke passes for a 1, and so does the edge of almost anything."""
        breadth = math.sqrt(max(np.linalg.eigvalsh(np.cov(self.rows, self.columns, bias=True))[0], 0))
        return breadth < 0.4 * self.stroke + 0.03 * self.size

    @property
    def length(self) -> float:
        """How far the pen went, in sizes: 1 for a 1, and up to about 4 for an 8."""
        return int(np.count_nonzero(self.shades > 64)) / max(self.stroke, 1) / self.size

    def part(self, chosen: Array) -> "Component":
        return replace(self, rows=self.rows[chosen], columns=self.columns[chosen], shades=self.shades[chosen])

    def share_near_edge(self, box: tuple[int, int, int, int], band: float) -> float:
        left, top, right, bottom = box
        across = np.minimum(self.columns - left, right - 1 - self.columns)
        down = np.minimum(self.rows - top, bottom - 1 - self.rows)
        return np.count_nonzero(np.minimum(across, down) < band) / len(self.rows)


def joined(marks: Sequence[Component]) -> Component:
    return Component(
        np.concatenate([mark.rows for mark in marks]),
        np.concatenate([mark.columns for mark in marks]),
        np.concatenate([mark.shades for mark in marks]),
        max(mark.strength for mark in marks),
        max(marks, key=lambda mark: len(mark.rows)).place,
    )


def find_marks(ink: Ink) -> list[Component]:
    """The patches that are about as dark as the writing, which may be none."""
    marks = _patches(ink)
    marks = [mark for mark in marks if not _is_frame(mark, marks)]
    if not (tall := [mark for mark in marks if is_tall(mark)]):
        return []
    clearest = max(_best_placed(tall), key=_prominence)
    return [mark for mark in marks if mark.strength > 0.38 * clearest.strength]


def is_tall(mark: Component) -> bool:
    """Whether it could be writing by itself, unlike a dot or a dash."""
    return mark.height >= _LEAST_HEIGHT and mark.size > 2.4 * mark.stroke and mark.height > 1.8 * mark.stroke


def _prominence(mark: Component) -> float:
    return mark.strength**2 * min(mark.height, 25 * mark.stroke)


def _best_placed(marks: Sequence[Component]) -> list[Component]:
    """Those on open paper, unless they are mere ghosts beside the rest."""
    least = 0.25 * max(mark.strength for mark in marks)
    best = min(mark.place for mark in marks if mark.strength > least)
    return [mark for mark in marks if mark.place <= best]


def usual(marks: Sequence[Component]) -> Component:
    """A mark of the writing's usual height: the median, with prominent marks counting for more."""
    ordered = sorted(_best_placed(marks), key=lambda mark: mark.height)
    weights = np.cumsum([_prominence(mark) * len(mark.rows) ** 0.5 for mark in ordered])
    return ordered[int(np.searchsorted(weights, weights[-1] / 2))]


def _patches(ink: Ink) -> list[Component]:
    # Each pixel is compared with the darkest ink near it, so a light stroke counts as much as a heavy one.
    level = running(ink.strength, max(3, ink.reach * 2 // 3))
    mask = ink.strength > np.maximum(level // 3, np.uint8(ink.floor))
    places = np.flatnonzero(mask)
    if not len(places):
        return []
    rows, columns = np.divmod(places, mask.shape[1])
    top, left = rows[0], columns.min()
    labels = ndimage.label(mask[top : rows[-1] + 1, left : columns.max() + 1], np.ones((3, 3)))[0]
    labels = labels[rows - top, columns - left]
    order = np.argsort(labels, kind="stable")
    rows, columns, places = rows[order], columns[order], places[order]
    strengths = ink.strength.ravel()[places]
    shades = np.minimum((strengths / level.ravel()[places] - 0.28) * 500, 255).astype(np.uint8)
    areas = np.bincount(labels)[1:]
    starts = np.cumsum(areas) - areas
    peaks = np.maximum.reduceat(strengths, starts)
    clear = np.flatnonzero((peaks > max(1.7 * ink.floor, _FAINTEST)) & (areas >= 5))
    marks = []
    for index in np.sort(clear[np.argsort(-areas[clear])[:_MOST_MARKS]]):
        own = slice(starts[index], starts[index] + areas[index])
        strength = (float(peaks[index]) + float(strengths[own].mean())) / 2
        mark = Component(rows[own], columns[own], shades[own], strength)
        place = _place(mark, ink)
        marks.append(mark if place == mark.place else replace(mark, place=place))
    return marks


def _place(mark: Component, ink: Ink) -> Place:
    (height, width), (left, top, right, bottom) = ink.strength.shape, mark.box
    margin, band = min(left, top, width - right, height - bottom), min(ink.reach + 2, 0.12 * min(height, width))
    if margin < band / 2 and mark.share_near_edge((0, 0, width, height), band) > 0.85:
        return Place.EDGE
    if margin < 2 and mark.share_near_edge((0, 0, width, height), 0.1 * min(height, width)) > 0.85:
        return Place.ASIDE  # a sliver of desk, perhaps
    if ink.off_paper is not None:
        down, across = ink.off_paper.shape
        if ink.off_paper[mark.rows * down // height, mark.columns * across // width].mean() > 0.6:
            return Place.ASIDE
    shadowy = mark.strength < 50 and mark.size > 150
    return Place.ASIDE if margin < 2 and (mark.height < 0.25 * height or shadowy) else Place.PAPER


def _is_frame(mark: Component, marks: list[Component]) -> bool:
    """An empty square, or two or more sides of a box round some writing."""
    side = min(mark.width, mark.height)
    if side < 16 or mark.share_near_edge(mark.box, mark.stroke + 0.1 * side) < 0.93 or side < 8 * mark.stroke:
        return False
    near = 1 + side // 12
    corners = (np.rot90(mark.patch, turns)[:near, :near].any() for turns in range(4))
    if mark.width > 0.8 * mark.height and all(corners):
        return True
    left, top, right, bottom = mark.box
    return any(
        left < other.box[0] and top < other.box[1] and other.box[2] < right and other.box[3] < bottom
        for other in marks
        if other.height > 0.2 * mark.height and other.strength > 0.5 * mark.strength
    )
