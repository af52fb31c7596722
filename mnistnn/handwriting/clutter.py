"""Leaving out the marks that are not writing: specks, the grain of a desk, the edge of a box."""

import numpy as np

from mnistnn.handwriting.grouping import SURE, TANGLE, Judge
from mnistnn.handwriting.marks import Component, Place, is_tall, usual

_CROWD = 40


def thin_out(marks: list[Component], judge: Judge) -> list[Component]:
    """Of a crowd of marks, those worth the work of grouping. In a texture there are none."""
    if len(marks) < _CROWD or not (tall := [mark for mark in marks if is_tall(mark)]):
        return marks
    writing = usual(tall)
    large = [mark for mark in tall if mark.size > 0.4 * writing.height and mark.place <= writing.place]
    sample = large[:: 1 + len(large) // _CROWD]
    sure = np.array(judge(sample)) > SURE
    digits = sure & np.array([mark.length > 1.5 for mark in sample])  # any smear passes for a 1
    texture = len(large) > _CROWD and digits.mean() < 0.25 and sure.mean() < 0.9
    if texture or (writing.height < 12 and 2 * len(large) < len(marks)):
        return []
    boxes = np.array([mark.box for mark in large])
    return [
        mark
        for mark in marks
        if np.maximum(boxes[:, :2] - mark.box[2:], mark.box[:2] - boxes[:, 2:]).max(axis=1).min() < writing.height
        or (mark.height > 0.25 * writing.height and not mark.suspect)
    ]


def drop_clutter(marks: list[Component], judge: Judge) -> list[Component]:
    """Keeps what looks like the rest of the writing. Anything else must be a clear digit to stay."""
    if not (marks := [mark for mark in marks if is_tall(mark)]):
        return []
    writing = usual(marks)

    def belongs(mark: Component, score: float) -> bool:
        height, pen = mark.height / writing.height, mark.stroke / writing.stroke
        if writing.suspect:  # there is nothing trustworthy to compare it with
            drawn = not mark.straight and mark.height > max(6 * mark.stroke, 14) and mark.place != Place.EDGE
            return drawn and score > SURE and 0.6 < height < 1.6
        if mark.suspect:
            alike = 0.7 < height < 1.4 and 0.6 < pen < 1.7 and 0.7 < mark.strength / writing.strength < 1.4
            return alike and score > SURE and _stands_beside(mark, marks)
        if mark.length > TANGLE or (mark.width > 3 * mark.height and score < SURE):
            return False
        if height > 0.55 and mark.strength > 0.55 * writing.strength:
            return True
        return score > SURE and height > (0.45 if mark.straight else 0.25) and pen > 0.35

    kept = [mark for mark, score in zip(marks, judge(marks), strict=True) if belongs(mark, score)]
    # In the grain of a desk, a few streaks among many pass for digits, and mostly for 1s.
    rejected = [mark for mark in marks if mark not in kept]
    if writing.suspect and len(rejected) > len(kept) + 3:
        return []
    near = sum(_gap(mark, writing) < writing.height for mark in rejected)
    return [] if near > 1 and all(mark.straight for mark in kept) else kept


def _stands_beside(mark: Component, marks: list[Component]) -> bool:
    """Whether it continues a line of writing."""
    return any(
        _gap(mark, other) < 0.8 * other.height
        and abs(mark.box[1] + mark.box[3] - other.box[1] - other.box[3]) < 0.6 * other.height
        for other in marks
        if other is not mark and not (other.suspect and other.straight)
    )


def _gap(first: Component, second: Component) -> int:
    """Between their boxes."""
    return max(max(a.box[side] - b.box[side + 2] for side in (0, 1)) for a, b in ((first, second), (second, first)))
