"""A close look at the ink in a box: where its edges are, and its image for a model that reads one symbol."""

from functools import cached_property

import numpy as np
lazy from scipy import ndimage

from mnistnn.handwriting.detection import Line
from mnistnn.handwriting.networks import DIGIT_HEIGHT
from mnistnn.handwriting.page import Box, Page, distances_to, grown
from mnistnn.images.filters import border, closing
from mnistnn.images.glyph import to_glyph
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array

_SIDE = 64  # pixels, of a box's longer side while it is worked on
_FAINT = 12  # grey levels; anything fainter is the paper's grain
_DARKEST = 0.97  # the quantile of a box's pixels that stands for its ink, so that specks hardly count
_SAMPLED = 20  # boxes are enough to tell a page's contrast

# Shares of a box's size.
_SLACK = 0.2  # by which the recogniser may miss an edge
_AROUND = 0.4  # that is looked at, to tell ruled lines and neighbours from the symbol
_EDGE = 0.03

_UNBROKEN = 0.1  # a row of pixels with ink in all but this share is a ruled line
_MOSTLY = 0.7  # of a stroke. With so much of it in the box, it is the symbol's
_SCRAP = 0.2  # of the largest stroke. A smaller part of another is a neighbour's

_NARROW = 3  # a picture so much taller than wide may be a close crop of a 1, with paper only in its corners
_SHARP = 0.25  # of the contrast, within two pixels
_FRAMED = 0.15  # of the border, if that is no paper


def snapped(page: Page, box: Box, light: bool) -> Box:
    """Each side of the recogniser's box moves to the ink's edge, if one is near."""
    size = _size(box)
    slack = _SLACK * size
    grey, (left, top, right, bottom) = _dark_on_light(page, grown(box, slack), min(_SIDE / size, 1), light)
    ink = grey < (int(grey.min()) + int(grey.max())) // 2

    def sides(filled: Array, origin: float, end: float, guesses: tuple[float, float]) -> list[float]:
        step = (end - origin) / len(filled)
        marks = filled.tolist()
        starts = [origin + step * n for n in range(1, len(marks)) if marks[n] > marks[n - 1]]
        stops = [origin + step * n for n in range(1, len(marks)) if marks[n] < marks[n - 1]]
        return [_nearest(starts, guesses[0], slack), _nearest(stops, guesses[1], slack)]

    x = sides(ink.max(axis=0), left, right, box[::2])
    first, last = (round((side - left) * ink.shape[1] / (right - left)) for side in x)
    y = sides(ink[:, max(first, 0) : last].max(axis=1, initial=False), top, bottom, box[1::2])
    return (x[0], y[0], x[1], y[1]) if x[0] < x[1] and y[0] < y[1] else box


def _nearest(edges: list[float], guess: float, slack: float) -> float:
    near = [edge for edge in edges if abs(edge - guess) < slack]
    return min(near, key=lambda edge: abs(edge - guess), default=guess)


def contrast_in(page: Page, box: Box) -> float:
    """In grey levels: how far its strokes stand out from its paper."""
    grey, _ = _dark_on_light(page, box, min(1, DIGIT_HEIGHT / max(box[3] - box[1], 1)), light=False)
    return float(np.quantile(np.abs(grey - np.median(grey)), _DARKEST))


def usual_contrast(page: Page, boxes: list[Box]) -> float:
    some = boxes[:: len(boxes) // _SAMPLED + 1]
    return float(np.median([contrast_in(page, box) for box in some])) if some else np.inf


def image_of(page: Page, box: Box, line: Line, stats: ImageStats) -> Array:
    """A dot is looked at from as far as a small digit, or it would be taken for dark paper."""
    return to_glyph(ink_in(page, box, line.light, least=line.height / 2), stats)


def ink_in(page: Page, box: Box, light: bool, least: float = 1) -> Array:
    """As uint8, 0 for paper. The box is looked at as if it were at least `least` pixels across."""
    size = max(_size(box), least)
    grey, (left, top, right, bottom) = _dark_on_light(page, grown(box, _AROUND * size), _SIDE / size, light)
    ink = closing(grey, _SIDE // 5) - grey  # closing paints the strokes over with the paper around them
    for axis, length in enumerate([bottom - top, right - left]):
        if length > (1 + _AROUND) * size:  # no stroke of the symbol is so long
            ink -= np.minimum(ink, np.quantile(ink, _UNBROKEN, axis, keepdims=True).astype(np.uint8))

    x = np.linspace(left, right, ink.shape[1])
    y = np.linspace(top, bottom, ink.shape[0])[:, None]
    in_box = distances_to(np.array([box]), x + 1j * y) < _EDGE * size
    strongest = int(ink[in_box].max(initial=0))
    strokes, count = ndimage.label(ink > max(strongest // 3, _FAINT), np.ones((3, 3)))
    # A box is never exact. A stroke that lies mostly in it is kept whole, and any other only where it is in it.
    inside = np.bincount(strokes[in_box], minlength=count + 1)
    inside[0] = 0  # the paper
    is_whole = inside > _MOSTLY * np.bincount(strokes.ravel())
    is_cut = inside > _SCRAP * inside.max()
    kept = is_cut[strokes] & in_box
    kept |= is_whole[strokes]
    return np.asarray(ink * kept)


class Overview:
    """The whole picture's ink, from afar."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self._is_narrow = page.height > _NARROW * page.width
        scale = min(1, 4 * _SIDE / max(page.width, page.height))
        grey, _ = _dark_on_light(page, (0, 0, page.width, page.height), scale, light=False)
        paper = np.median(grey[[0, 0, -1, -1], [0, -1, 0, -1]] if self._is_narrow else grey)
        self.light = bool(grey.mean() > paper)  # the ink
        grey = ~grey if self.light else grey
        self._ink = closing(grey, max(grey.shape) // 8) - grey

    @cached_property
    def box(self) -> Box | None:
        """Around all that is drawn."""
        rows, columns = (self._ink > max(self._ink.max() // 2, 2 * _FAINT)).nonzero()
        if not len(rows):
            return None
        step = self.page.width / self._ink.shape[1]
        return columns.min() * step, rows.min() * step, (columns.max() + 1) * step, (rows.max() + 1) * step

    @property
    def is_plain(self) -> bool:
        """Whether it shows sharp strokes on paper. From afar, a shadow or the desk can look like a symbol too."""
        ink = self._ink.astype(int)
        contrast = int(ink.max())
        down = ink[2:] - ink[:-2]
        across = ink[:, 2:] - ink[:, :-2]
        steepest = max(int(np.abs(steps).max(initial=0)) for steps in (down, across))
        is_framed = np.mean(border(ink) > contrast / 2) > _FRAMED and not self._is_narrow
        return bool(steepest > _SHARP * contrast and not is_framed)


def _dark_on_light(page: Page, box: Box, scale: float, light: bool) -> tuple[Array, Box]:
    part, where = page.cut(box, scale)
    return ~np.asarray(part) if light else np.asarray(part), where


def _size(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1], 1)
