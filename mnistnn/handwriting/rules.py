"""Erasing ruled lines, squares and box edges, but not the strokes that cross them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mnistnn.handwriting.filters import closed, quantiles, spread
from mnistnn.handwriting.ink import Ink
from mnistnn.handwriting.marks import Mark, Place, find_marks, is_tall, usual
from mnistnn.nn.layers import Array

_STEEPEST = 0.3  # the slope of a page held 17 degrees askew
_MOST_LINES = 150
_VOTERS = 12_000


@dataclass(frozen=True, eq=False)
class Line:
    """A long, straight run of ink. An upright one is described in the transposed picture."""

    upright: bool
    columns: Array
    rows: Array  # its middle, at each column
    radius: int  # it lies wholly within this many rows of its middle
    strength: float
    span: float  # its length as a share of the picture's


def without_rules(ink: Ink) -> tuple[Ink, list[Mark]]:
    """The ink that is left, and its marks."""
    marks = find_marks(ink)
    if _stands_free(marks, ink):
        return ink, marks
    lines = _find_lines(ink.strength, ink.floor, upright=False)
    lines += _find_lines(ink.strength.T, ink.floor, upright=True, boxed=len(lines) > 1)
    if len(lines) < 4:
        lines = [line for line in lines if not _is_cropped_stroke(line, marks, ink)]
    if not lines:
        return ink, marks
    # The stem of a large 4 is a long straight line too. What else is on the page tells them apart.
    likely = [line for line in lines if not line.upright or line.span > 0.5]
    marks = find_marks(bare := _erased(ink, likely))
    if (rules := _rules_among(lines, marks)) != likely:
        marks = find_marks(bare := _erased(ink, rules))
    if len(rules) > 2:  # leftovers of the lines are no darker than they were
        ruled = float(np.median([line.strength for line in rules]))
        marks = [
            replace(mark, place=Place.EDGE) if mark.strength < 1.2 * ruled and _lies_along(mark, rules) else mark
            for mark in marks
            if mark.strength > min(0.7 * ruled, 60)
        ]
    return bare, marks


def _stands_free(marks: list[Mark], ink: Ink) -> bool:
    """Whether this is one digit that no line touches: the commonest picture, which needs no search."""
    inner, (height, width) = [mark for mark in marks if mark.place != Place.EDGE], ink.strength.shape
    return (
        len(inner) == 1 and inner[0].width < min(1.2 * inner[0].height, 0.85 * width) and inner[0].height < 0.9 * height
    )


def _is_cropped_stroke(line: Line, marks: list[Mark], ink: Ink) -> bool:
    """In a picture cut close round one digit, its own strokes run from side to side."""
    tall, (height, width) = [mark for mark in marks if is_tall(mark)], ink.strength.shape
    fills = len(tall) == 1 and tall[0].height > 0.9 * height and tall[0].width > 0.85 * width
    return fills and line.strength > 0.8 * tall[0].strength and line.radius > tall[0].stroke / 3


def _rules_among(lines: list[Line], marks: list[Mark]) -> list[Line]:
    level = [line for line in lines if not line.upright]
    spanning = [line for line in lines if line.upright and line.span > 0.5]
    faint = []
    if tall := [mark for mark in marks if is_tall(mark) and mark.place != Place.EDGE]:
        writing = usual(tall)
        alike = [mark for mark in tall if mark.strength > 0.6 * writing.strength and mark.place <= writing.place]
        height = max(mark.height for mark in alike)
        faint = [line for line in level + spanning if line.strength < 0.5 * writing.strength]
        level = [
            line
            for line in level
            if len(line.rows) > (1.2 if line.span > 0.93 else 1.7 if line.span > 0.4 else 2.8) * height
        ]
        spanning = [
            line
            for line in spanning
            if len(line.rows) > (1.3 if line.span > 0.9 else 2.5 if len(spanning) > 2 else math.inf) * height
        ]
    elif len(level) < 2:  # nothing but 1s, perhaps
        spanning = []
    rules = {*level, *spanning, *faint}
    return [line for line in lines if line in rules or (line.upright and _joins(line, level))]


def _joins(upright: Line, level: list[Line]) -> bool:
    """Whether it is the side of a box: it ends on two level lines, is square to them, and looks like them."""

    def ends_on(line: Line, end: int) -> bool:
        row, column, slack = upright.columns[end], upright.rows[end], line.radius + upright.radius + 2
        askew = sum((each.rows[-1] - each.rows[0]) / len(each.rows) for each in (line, upright))
        return bool(
            line.columns[0] - slack <= column <= line.columns[-1] + slack
            and abs(np.interp(column, line.columns, line.rows) - row) <= slack
            and abs(askew) < 0.07
            and upright.strength < 1.4 * line.strength
        )

    return all(any(ends_on(line, end) for line in level) for end in (0, -1))


def _lies_along(mark: Mark, rules: list[Line]) -> bool:
    step = 1 + len(mark.rows) // 50
    points, near = (mark.rows[::step], mark.columns[::step]), np.zeros(len(mark.rows[::step]), bool)
    for line in rules:
        rows, columns = points[::-1] if line.upright else points
        near |= np.abs(rows - np.interp(columns, line.columns, line.rows)) <= line.radius + 1
    return bool(near.mean() > 0.85)


def _find_lines(strength: Array, floor: int, *, upright: bool, boxed: bool = False) -> list[Line]:
    """By Hough's method: each inked pixel votes for every line that passes through it."""
    height, width = strength.shape
    shortest = max(24, round(width * (0.04 if boxed else 0.75 if upright else 0.12)), min(width * 3 // 4, 48))
    inked = strength > floor
    if np.count_nonzero(inked.any(axis=0)) < shortest:
        return []
    # Only the upper edges of strokes vote, so that a fat stroke has no more say than a thin line.
    inked[1:] &= ~inked[:-1]
    stride = 1 + np.count_nonzero(inked) // _VOTERS
    rows, columns = np.nonzero(inked[:, ::stride])
    columns *= stride
    thickness = max(2, width // 300)
    slopes = np.linspace(-_STEEPEST, _STEEPEST, 2 * min(60, max(width // 14, 5)) + 1, dtype=np.float32)
    margin = math.ceil(_STEEPEST * width / 2) + 1
    bins = (height + 2 * margin) // thickness + 2
    offsets = (rows + margin).astype(np.float32) - slopes[:, None] * (columns - width // 2).astype(np.float32)
    ballots = (offsets / thickness).astype(np.intp) + bins * np.arange(len(slopes))[:, None]
    votes = np.bincount(ballots.ravel(), minlength=bins * len(slopes))

    lines: list[Line] = []
    misses = 0
    while len(lines) < _MOST_LINES and misses < (12 if boxed else 4) + len(lines):
        pairs = votes[:-1] + votes[1:]
        best = int(pairs.argmax())
        if pairs[best] * stride < 0.6 * shortest:
            break
        voters = np.abs(ballots[best // bins] - best - 0.5) < 2
        guess = (best % bins + 1) * thickness - margin + slopes[best // bins] * (np.arange(width) - width // 2)
        if line := _follow(strength, guess, thickness + 3, floor, shortest, upright):
            lines.append(line)
            voters |= np.abs(rows - np.interp(columns, line.columns, line.rows, -99, -99)) <= line.radius + 1
        misses += line is None
        votes -= np.bincount(ballots[:, voters].ravel(), minlength=len(votes))
        ballots, rows, columns = ballots[:, ~voters], rows[~voters], columns[~voters]
    return lines


def _follow(strength: Array, guess: Array, slack: int, floor: int, shortest: int, upright: bool) -> Line | None:
    """The longest unbroken run of ink near the rows `guess`, if it is long, thin and smooth."""
    columns = np.arange(len(guess))
    band = _band(strength, guess + 1, columns, slack)
    along = band.max(axis=0)
    inked = closed(along > max(floor, quantiles(along, 0.5)[0] / 3), 1 + len(guess) // 200, axes=(0,))
    ends = np.flatnonzero(np.diff(inked, prepend=False, append=False)).reshape(-1, 2)
    if not len(ends) or np.diff(ends).max() < shortest:
        return None
    run = slice(*ends[np.diff(ends).argmax()])
    band, columns = band[:, run].astype(np.float32) ** 2, columns[run]
    middles = np.rint(guess[run] + 1) + np.arange(-slack, slack + 1) @ band / (band.sum(axis=0) + 1)
    # Paper bends, so the fit is a gentle curve. It is made again without the strokes that cross it.
    powers = np.vander(np.linspace(-1, 1, len(columns)), 4 if len(columns) > 300 else 2)
    close = band.max(axis=0) > floor**2
    for _ in range(2):
        rows = powers @ np.linalg.lstsq(powers[close], middles[close])[0]
        close = np.abs(rows - middles) < 1.2
    wobble = quantiles(np.abs(rows - middles), 0.5)[0]
    if wobble > 0.5 + len(columns) / 1000 or (band.max(axis=0) > floor**2).mean() < 0.85:
        return None
    widest = 4 + len(columns) // 50
    band = _band(strength, rows, columns, widest)
    profile = np.sort(band, axis=1)[:, len(columns) // 3]
    body = np.flatnonzero(profile > max(floor * 0.7, profile.max() / 4)) - widest
    if not len(body) or (radius := int(np.abs(body).max()) + 1) > widest:
        return None
    # In a small picture a digit's stroke can be nearly as long, but it stops short and lies well inside.
    inside = 0.14 < rows[len(rows) // 2] / len(strength) < 0.86
    if inside and 0.5 * len(guess) < len(columns) < min(0.97 * len(guess), 25 * len(body)):
        return None
    (darkness,) = quantiles(band[widest - radius : widest + radius + 1].max(axis=0), 0.4)
    return Line(upright, columns, rows, radius, darkness, len(columns) / len(guess))


def _band(strength: Array, rows: Array, columns: Array, radius: int) -> Array:
    """(2 radius + 1, columns): the ink along a line, straightened. There is none outside the picture."""
    wanted = np.rint(rows).astype(np.intp) + np.arange(-radius, radius + 1)[:, None]
    inside = np.minimum(np.maximum(wanted, 0), len(strength) - 1)
    band: Array = strength[inside, columns] * (inside == wanted)
    return band


def _erased(ink: Ink, lines: list[Line]) -> Ink:
    strength = ink.strength.copy()
    for line in lines:
        view = strength.T if line.upright else strength
        radius = line.radius + 1
        band = _band(view, line.rows, line.columns, radius)
        # What is darker than the line is writing, and so is what goes in on one side and out on the other.
        darker = np.where(band > 1.3 * line.strength + ink.floor / 2, band, 0)
        above, below = (spread(band[side], radius, axes=(0,)) for side in (0, -1))
        crossing = np.minimum(above, below) * (np.maximum(band[0], band[-1]) > np.minimum(above, below) // 2)
        kept = np.maximum(darker, np.minimum(band, crossing))[1:-1]
        rows = np.rint(line.rows).astype(np.intp) + np.arange(1 - radius, radius)[:, None]
        inside = (rows >= 0) & (rows < len(view))
        view[rows[inside], np.broadcast_to(line.columns, rows.shape)[inside]] = kept[inside]
    return replace(ink, strength=strength)
