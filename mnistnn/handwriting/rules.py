"""Erasing ruled lines, squares and box edges, but not the strokes that cross them."""

import math
from dataclasses import replace

import numpy as np

from mnistnn.handwriting.filters import running
from mnistnn.handwriting.ink import Ink
from mnistnn.handwriting.lines import Line, band_along, find_lines
from mnistnn.handwriting.marks import Component, Place, find_marks, is_tall, usual


def without_rules(ink: Ink) -> tuple[Ink, list[Component]]:
    """The ink that is left, and its marks."""
    marks = find_marks(ink)
    if _stands_free(marks, ink):
        return ink, marks
    lines = find_lines(ink.strength, ink.floor, upright=False)
    lines += find_lines(ink.strength.T, ink.floor, upright=True, boxed=len(lines) > 1)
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


def _stands_free(marks: list[Component], ink: Ink) -> bool:
    """Whether this is one digit that no line touches: the commonest picture, which needs no search."""
    inner, (height, width) = [mark for mark in marks if mark.place != Place.EDGE], ink.strength.shape
    return (
        len(inner) == 1 and inner[0].width < min(1.2 * inner[0].height, 0.85 * width) and inner[0].height < 0.9 * height
    )


def _is_cropped_stroke(line: Line, marks: list[Component], ink: Ink) -> bool:
    """In a picture cut close round one digit, its own strokes run from side to side."""
    tall, (height, width) = [mark for mark in marks if is_tall(mark)], ink.strength.shape
    fills = len(tall) == 1 and tall[0].height > 0.9 * height and tall[0].width > 0.85 * width
    return fills and line.strength > 0.8 * tall[0].strength and line.radius > tall[0].stroke / 3


def _rules_among(lines: list[Line], marks: list[Component]) -> list[Line]:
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


def _lies_along(mark: Component, rules: list[Line]) -> bool:
    step = 1 + len(mark.rows) // 50
    points, near = (mark.rows[::step], mark.columns[::step]), np.zeros(len(mark.rows[::step]), bool)
    for line in rules:
        rows, columns = points[::-1] if line.upright else points
        near |= np.abs(rows - np.interp(columns, line.columns, line.rows)) <= line.radius + 1
    return bool(near.mean() > 0.85)


def _erased(ink: Ink, lines: list[Line]) -> Ink:
    strength = ink.strength.copy()
    for line in lines:
        view = strength.T if line.upright else strength
        radius = line.radius + 1
        band = band_along(view, line.rows, line.columns, radius)
        # What is darker than the line is writing, and so is what goes in on one side and out on the other.
        darker = np.where(band > 1.3 * line.strength + ink.floor / 2, band, 0)
        above, below = (running(band[side], radius, axes=(0,)) for side in (0, -1))
        crossing = np.minimum(above, below) * (np.maximum(band[0], band[-1]) > np.minimum(above, below) // 2)
        kept = np.maximum(darker, np.minimum(band, crossing))[1:-1]
        rows = np.rint(line.rows).astype(np.intp) + np.arange(1 - radius, radius)[:, None]
        inside = (rows >= 0) & (rows < len(view))
        view[rows[inside], np.broadcast_to(line.columns, rows.shape)[inside]] = kept[inside]
    return replace(ink, strength=strength)
