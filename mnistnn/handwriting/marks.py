"""Connected patches of ink, and which of them are writing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from mnistnn.handwriting.filters import spread
from mnistnn.handwriting.ink import Ink
from mnistnn.nn.layers import Array
from mnistnn.style import stroke_width

_LEAST_HEIGHT = 7  # pixels; nothing shorter can be read
_MOST_MARKS = 5000  # a full page has about 2,000 digits; more than this is a texture


@dataclass(frozen=True, eq=False)
class Mark:
    """Some pixels of ink: a stroke, a digit, or digits that touch."""

    rows: Array
    columns: Array
    shades: Array  # uint8, with the middle of a stroke at 255 however lightly it was written
    strength: float  # how dark it really is
    suspect: bool = False  # it lies where clutter does: off the paper, or along the border

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom; the last two lie just outside."""
        rows, columns = self.rows, self.columns
        return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1

    @property
    def width(self) -> int:
        return self.box[2] - self.box[0]

    @property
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
        return float(stroke_width(self.patch > 0))

    def part(self, chosen: Array) -> "Mark":
        return replace(self, rows=self.rows[chosen], columns=self.columns[chosen], shades=self.shades[chosen])

    def share_near_edge(self, box: tuple[int, int, int, int], band: float) -> float:
        left, top, right, bottom = box
        across = np.minimum(self.columns - left, right - 1 - self.columns)
        down = np.minimum(self.rows - top, bottom - 1 - self.rows)
        return np.count_nonzero(np.minimum(across, down) < band) / len(self.rows)


def joined(marks: Sequence[Mark]) -> Mark:
    return Mark(
        np.concatenate([mark.rows for mark in marks]),
        np.concatenate([mark.columns for mark in marks]),
        np.concatenate([mark.shades for mark in marks]),
        max(mark.strength for mark in marks),
        max(marks, key=lambda mark: len(mark.rows)).suspect,
    )


def find_marks(ink: Ink) -> list[Mark]:
    """The patches that are about as dark as the writing, which may be none."""
    marks = _patches(ink)
    marks = [mark for mark in marks if not _is_frame(mark, marks)]
    if not (tall := [mark for mark in marks if is_tall(mark)]):
        return []
    clearest = max(tall, key=prominence)
    return [mark for mark in marks if mark.strength > 0.38 * clearest.strength]


def is_tall(mark: Mark) -> bool:
    """Whether it could be writing by itself, unlike a dot or a dash."""
    return mark.height >= _LEAST_HEIGHT and mark.size > 2.4 * mark.stroke and mark.height > 1.8 * mark.stroke


def prominence(mark: Mark) -> float:
    return mark.strength**2 * min(mark.height, 25 * mark.stroke) * (0.03 if mark.suspect else 1)


def usual(marks: Sequence[Mark]) -> Mark:
    """A mark of the writing's usual height: the median, with prominent marks counting for more."""
    ordered = sorted(marks, key=lambda mark: mark.height)
    weights = np.cumsum([prominence(mark) * len(mark.rows) ** 0.5 for mark in ordered])
    return ordered[int(np.searchsorted(weights, weights[-1] / 2))]


def _patches(ink: Ink) -> list[Mark]:
    # Each pixel is compared with the darkest ink near it, so a light stroke counts as much as a heavy one.
    level = spread(ink.strength, max(3, ink.reach // 2))
    mask = ink.strength > np.maximum(level // 5 * 2, np.uint8(ink.floor))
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
    shades = np.minimum((strengths / level.ravel()[places] - 0.3) * 510, 255).astype(np.uint8)
    areas = np.bincount(labels)[1:]
    starts = np.cumsum(areas) - areas
    peaks = np.maximum.reduceat(strengths, starts)
    clear = np.flatnonzero((peaks > 1.7 * ink.floor) & (areas >= 5))
    marks = []
    for index in np.sort(clear[np.argsort(-areas[clear])[:_MOST_MARKS]]):
        own = slice(starts[index], starts[index] + areas[index])
        strength = (float(peaks[index]) + float(strengths[own].mean())) / 2
        mark = Mark(rows[own], columns[own], shades[own], strength)
        marks.append(replace(mark, suspect=True) if _is_suspect(mark, ink) else mark)
    return marks


def _is_suspect(mark: Mark, ink: Ink) -> bool:
    (height, width), (left, top, right, bottom) = ink.strength.shape, mark.box
    if ink.off_paper.size > 1:
        down, across = ink.off_paper.shape
        if ink.off_paper[mark.rows * down // height, mark.columns * across // width].mean() > 0.5:
            return True
    if min(left, top, width - right, height - bottom) > 0:
        return False
    if mark.height > 0.8 * height and mark.width > 0.5 * min(width, height):  # closely cropped
        return False
    band = 0.15 * min(height, width)
    return mark.height < 0.25 * height or mark.share_near_edge((0, 0, width, height), band) > 0.75


def _is_frame(mark: Mark, marks: list[Mark]) -> bool:
    """A box, or two or three of its sides, round some writing."""
    if min(mark.width, mark.height) < 8 * mark.stroke:
        return False
    if mark.share_near_edge(mark.box, mark.stroke + 0.1 * min(mark.width, mark.height)) < 0.93:
        return False
    left, top, right, bottom = mark.box
    return any(
        left < other.box[0] and top < other.box[1] and other.box[2] < right and other.box[3] < bottom
        for other in marks
        if other.height > 0.2 * mark.height and other.strength > 0.5 * mark.strength
    )
