"""A close look at the ink in a box: where its edges are, and its image for a model that reads one symbol."""

import numpy as np
lazy from scipy import ndimage

from mnistnn.handwriting.page import Box, Page
from mnistnn.images.filters import border, closing
from mnistnn.images.glyph import to_glyph
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array

_SIDE = 64  # pixels, of a box's longer side while it is worked on
_SLACK = 0.2  # of a box's size
_FAINT = 12  # grey levels; anything fainter is the paper's grain


def snapped(page: Page, box: Box, light: bool) -> Box:
    """The recogniser's box is good to a tenth of its size. Each side moves to the ink's edge, if one is near."""
    slack = _SLACK * (size := max(box[2] - box[0], box[3] - box[1], 1))
    around = box[0] - slack, box[1] - slack, box[2] + slack, box[3] + slack
    part, (left, top, right, bottom) = page.cut(around, min(_SIDE / size, 1))
    grey = ~np.asarray(part) if light else np.asarray(part)
    ink = grey < (int(grey.min()) + int(grey.max())) // 2

    def sides(filled: Array, origin: float, end: float, guesses: tuple[float, float]) -> list[float]:
        step = (end - origin) / len(filled)
        marks = filled.tolist()
        starts = [origin + step * n for n in range(1, len(marks)) if marks[n] > marks[n - 1]]
        stops = [origin + step * n for n in range(1, len(marks)) if marks[n] < marks[n - 1]]
        return [
            min((edge for edge in edges if abs(edge - guess) < slack), key=lambda e: abs(e - guess), default=guess)
            for edges, guess in zip((starts, stops), guesses, strict=True)
        ]

    x = sides(ink.max(axis=0), left, right, box[::2])
    first, last = (round((side - left) * part.width / (right - left)) for side in x)
    y = sides(ink[:, max(first, 0) : last].max(axis=1, initial=False), top, bottom, box[1::2])
    return (x[0], y[0], x[1], y[1]) if x[0] < x[1] and y[0] < y[1] else box


def is_ruled(page: Page, box: Box, height: float, light: bool, upright: bool) -> bool:
    """Whether the stroke in a box runs on for as far as a digit is high, and the picture is large enough to tell."""
    x, y = (height / 8, height) if upright else (height, height / 8)
    part, _ = page.cut((box[0] - x, box[1] - y, box[2] + x, box[3] + y), _SIDE / 2 / height)
    grey = ~np.asarray(part) if light else np.asarray(part)
    depth = np.ptp(grey, axis=int(upright))
    inked = depth > max(depth[len(depth) // 2] // 2, _FAINT)
    if upright:  # a table's last row has the rule's end
        return len(depth) > 1.25 * _SIDE and any(half.mean() > 0.95 for half in np.array_split(inked, 2))
    return len(depth) > 0.6 * _SIDE and bool(inked.mean() > 0.9)


def image_of(page: Page, box: Box, light: bool, stats: ImageStats, least: float = 1) -> Array:
    """A box is looked at as if it were `least` pixels across, or a dot would be taken for dark paper."""
    return to_glyph(_ink_in(page, box, light, max(box[2] - box[0], box[3] - box[1], least)), stats)


def _ink_in(page: Page, box: Box, light: bool, size: float) -> Array:
    """As uint8, 0 for paper."""
    around = box[0] - 0.4 * size, box[1] - 0.4 * size, box[2] + 0.4 * size, box[3] + 0.4 * size
    part, (left, top, right, bottom) = page.cut(around, _SIDE / size)
    grey = ~np.asarray(part) if light else np.asarray(part)
    ink = closing(grey, _SIDE // 5) - grey  # closing paints the strokes over with the paper around them
    if right - left > 1.5 * size:  # what runs right across is a ruled line
        ink -= np.minimum(ink, np.quantile(ink, 0.1, axis=1, keepdims=True).astype(np.uint8))
    if bottom - top > 1.5 * size:
        ink -= np.minimum(ink, np.quantile(ink, 0.1, axis=0, keepdims=True).astype(np.uint8))

    x = np.linspace(left, right, part.width)
    y = np.linspace(top, bottom, part.height)[:, None]
    outside = np.maximum(np.maximum(box[0] - x, x - box[2]), np.maximum(box[1] - y, y - box[3])) / size
    strongest = int(ink[outside < 0.03].max(initial=0))
    strokes, count = ndimage.label(ink > max(strongest // 3, _FAINT), np.ones((3, 3)))
    # A box is never exact. A stroke that lies mostly in it is kept whole, and any other only where it is in it.
    inside = np.bincount(strokes[outside < 0.03], minlength=count + 1)
    share = inside / np.maximum(np.bincount(strokes.ravel()), 1)
    reach = np.where(share > 0.7, 1, np.where(inside > 0.2 * inside[1:].max(initial=0), 0.03, -1))
    return np.asarray(ink * ((strokes > 0) & (outside < reach[strokes])))


def all_ink(page: Page, only_if_plain: bool = False) -> tuple[Box, bool] | None:
    """The box around all that is drawn, and whether that is lighter than the paper."""
    ink, paper, light = _from_afar(page)
    if only_if_plain and not _is_plain(page, ink, paper):
        return None
    rows, columns = (ink > max(ink.max() // 2, 2 * _FAINT)).nonzero()
    if not len(rows):
        return None
    scale = page.width / ink.shape[1]
    return (columns.min() * scale, rows.min() * scale, (columns.max() + 1) * scale, (rows.max() + 1) * scale), light


def _is_plain(page: Page, ink: Array, paper: Array) -> bool:
    """Whether it shows sharp strokes on even paper, rather than shadows or a desk."""
    steepest = max(np.abs(side[2:] - side[:-2]).max(initial=0) for side in (ink.astype(int), ink.T.astype(int)))
    even = np.ptp(np.quantile(paper, [0.1, 0.9])) < ink.max() / 2 and np.mean(border(ink) > ink.max() / 2) < 0.3
    return bool((even or page.height > 3 * page.width) and steepest > ink.max() / 4)


def _from_afar(page: Page) -> tuple[Array, Array, bool]:
    """The whole picture's ink and paper, small, and whether the ink is the lighter."""
    part, _ = page.cut((0, 0, page.width, page.height), min(1, 4 * _SIDE / max(page.width, page.height)))
    grey = np.asarray(part)
    # In a crop of one narrow stroke, the ink is most of the picture, but its corners are still paper.
    usual = np.median(grey[[0, 0, -1, -1], [0, -1, 0, -1]] if page.height > 3 * page.width else grey)
    light = bool(grey.mean() > usual)
    grey = ~grey if light else grey
    paper = closing(grey, max(grey.shape) // 8)
    return paper - grey, paper, light
