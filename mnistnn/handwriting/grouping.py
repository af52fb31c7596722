"""From marks to symbols: separate strokes are joined, and touching digits parted.

Shape alone cannot tell a 4 written in two strokes from a 1 beside another digit. So each choice
is scored by how sure a network is of the digits that it would give, less a cost for being unlikely.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import numpy as np

from mnistnn.handwriting.marks import Component, Place, is_tall, joined, usual
from mnistnn.nn.layers import Array

# For each mark, the logarithm of how sure a network is that it is one digit: 0 at best, about -2 for junk.
Judge = Callable[[Sequence[Component]], list[float]]

SURE = math.log(0.8)
JUNK = math.log(0.35)
_SCRAP = -1.3  # the score of a stroke that is too small to be a digit, and so would be thrown away
TANGLE = 9  # a `length` that no digit, and no row of digits, comes near
_CUT = 0.35
_WIDEST = 12  # in heights; a longer row is not worth parting


def join_strokes(marks: list[Component], judge: Judge) -> list[Component]:
    gains: dict[tuple[Component, Component], tuple[float, Component]] = {}
    while len(marks) > 1:
        pairs = _neighbours(marks)
        fresh = {pair: joined(pair) for pair in pairs if pair not in gains}
        judge([*fresh.values(), *(mark for pair in fresh for mark in pair if is_tall(mark))])  # in one batch
        gains |= {pair: (_gain(*pair, both, judge), both) for pair, both in fresh.items()}
        used: set[Component] = set()
        made = []
        for pair in sorted(pairs, key=lambda pair: -gains[pair][0]):
            if gains[pair][0] > 0 and used.isdisjoint(pair):
                used.update(pair)
                made.append(gains[pair][1])
        if not made:
            break
        marks = [mark for mark in marks if mark not in used] + made
    return marks


def _neighbours(marks: list[Component]) -> list[tuple[Component, Component]]:
    """Each mark with the nearest few that might be part of the same digit."""
    left, top, right, bottom = np.array([mark.box for mark in marks]).T
    sizes = np.maximum(right - left, bottom - top)
    tallest = 1.6 * usual(marks).height if len(marks) > 8 else math.inf
    pairs = set()
    for index in range(len(marks)):
        across = np.maximum(left, left[index]) - np.minimum(right, right[index])
        down = np.maximum(top, top[index]) - np.minimum(bottom, bottom[index])
        gaps = np.maximum(across, down) / np.maximum(sizes, sizes[index])
        width = np.maximum(right, right[index]) - np.minimum(left, left[index])
        height = np.maximum(bottom, bottom[index]) - np.minimum(top, top[index])
        fits = (width < 2 * height) & (height < np.maximum(tallest, 1.2 * sizes[index]))
        abreast = np.minimum(bottom - top, marks[index].height) > 0.7 * height  # most likely two digits
        near = np.flatnonzero((gaps < np.where(abreast, 0.12, 0.35)) & fits)
        pairs |= {(min(index, o), max(index, o)) for o in near[np.argsort(gaps[near])[:5]].tolist() if o != index}
    return [(marks[first], marks[second]) for first, second in sorted(pairs)]


def _gain(first: Component, second: Component, both: Component, judge: Judge) -> float:
    small, large = sorted((first, second), key=lambda mark: mark.size)
    gap = _distance(small, large)
    if small.size < max(0.15 * large.size, 1.5 * large.stroke) and gap > large.stroke:
        return -1  # a speck, or a decimal point
    outer, inner = sorted((first, second), key=lambda mark: -mark.place)
    unlike = outer.size > 1.2 * inner.size or outer.strength < 0.75 * inner.strength
    if outer.place == Place.EDGE != inner.place and unlike:
        return -1  # the side of a box
    if min(small.length, large.length) > 2.2 and gap > 2 * large.stroke:
        return -1  # each is too intricate to be a mere stroke
    (whole,) = judge([both])
    if whole < JUNK and is_tall(small) and (small.size > 0.4 * large.size or judge([small])[0] > JUNK):
        return -1  # two things that make no digit together

    def alone(mark: Component, other: Component) -> float:
        return judge([mark])[0] if is_tall(mark) and mark.height > 0.55 * other.height else _SCRAP

    across, down = first.width + second.width - both.width, first.height + second.height - both.height
    stacked = across > 0.5 * small.width or (across > 0 and down < 0.5 * small.height)
    unlikely = (
        4 * gap / min(large.size, 1.3 * max(first.height, second.height))
        + (-0.6 if stacked else -0.2)
        + (small.suspect > large.suspect) / 2
    )
    # A scrap must not turn a clear digit into a doubtful one.
    spoilt = max(0, alone(large, small) - whole)
    return whole - alone(small, large) - alone(large, small) - unlikely - spoilt


def _distance(first: Component, second: Component) -> float:
    a, b = (slice(None, None, 1 + len(mark.rows) // 200) for mark in (first, second))
    down, across = first.rows[a, None] - second.rows[b], first.columns[a, None] - second.columns[b]
    return math.sqrt((down * down + across * across).min())


def part_digits(marks: list[Component], judge: Judge, turn: float) -> list[Component]:
    """Cuts each wide, doubtful mark in the way that gives the surest digits, if any is better than none."""
    parted = []
    for mark, score in zip(marks, judge(marks), strict=True):
        # A mark is likelier to be one digit the narrower it is.
        choices = [(score - float(np.interp(mark.width / mark.height, [0.7, 1.3, _WIDEST], [-0.6, 0, 30])), [mark])]
        wide = 0.6 * mark.height < mark.width < _WIDEST * mark.height
        if (
            wide
            and score < math.log(0.6)
            and is_tall(mark)
            and not mark.suspect
            and mark.height >= 12
            and mark.length < TANGLE
        ):
            for slant in 0, 0.3, -0.2:
                choices.append(_best_cuts(mark, math.tan(math.radians(turn)) + slant, judge))
                if choices[-1][0] > -_CUT * len(choices[-1][1]):
                    break
        parted += max(choices, key=lambda choice: choice[0])[1]
    return parted


def _best_cuts(mark: Component, slant: float, judge: Judge) -> tuple[float, list[Component]]:
    places = np.rint(mark.columns + slant * mark.rows).astype(np.intp)
    places -= places.min()
    crossed = np.bincount(places)  # the ink that a cut at each place would go through
    cuts = [0, *_thin_places(crossed, mark.height), len(crossed)]
    pieces = {}
    for start, end in combinations(cuts, 2):
        if 0.1 * mark.height < end - start < min(1.3 * mark.height, len(crossed)):
            chosen = (places >= start) & (places < end)
            if chosen.any() and (piece := mark.part(chosen)).height > 0.55 * mark.height:
                pieces[start, end] = piece
    # Asking the network is the slow part, so drop the pieces that no whole row of pieces includes.
    from_left, from_right = {0}, {len(crossed)}
    for start, end in pieces:
        from_left |= {end} if start in from_left else set()
    for start, end in reversed(pieces):
        from_right |= {start} if end in from_right else set()
    pieces = {(start, end): piece for (start, end), piece in pieces.items() if start in from_left and end in from_right}
    # The best reading up to each cut extends the best reading up to an earlier one.
    best: dict[int, tuple[float, list[Component]]] = {0: (0.0, [])}
    for ((start, end), piece), score in zip(pieces.items(), judge(list(pieces.values())), strict=True):
        if start in best:
            cost = _CUT + 0.5 * crossed[start] / mark.height if start else 0
            cost += max(0, 0.8 - piece.height / mark.height)
            cost += _CUT * piece.straight  # nearly any digit has a 1 in it
            total = best[start][0] + score - cost
            if end not in best or total > best[end][0]:
                best[end] = total, [*best[start][1], piece]
    return best.get(len(crossed), (-math.inf, []))


def _thin_places(crossed: Array, height: int) -> list[int]:
    """The place with the least ink in each short stretch."""
    stretches = max(2, round(7 * len(crossed) / height))
    ends = np.linspace(0.1 * height, len(crossed) - 0.1 * height, stretches + 1).astype(int).tolist()
    return [start + int(crossed[start:end].argmin()) for start, end in pairwise(ends) if 0 < start < end]
