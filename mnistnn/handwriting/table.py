"""The numbers of a sheet in rows and columns. Ruled lines play no part: columns are where the writing lines up."""

import cmath
from itertools import groupby, pairwise, product

import numpy as np

from mnistnn.handwriting.layout import crowding
from mnistnn.handwriting.results import DOUBTFUL, Number, Reading
from mnistnn.nn.layers import Array

Table = list[list[Number | None]]

_STEPS = 8  # across the page, for each height of a digit


def as_table(reading: Reading) -> Table:
    if not (symbols := reading.symbols):
        return []
    numbers = [number for line in reading.lines for number in line]
    rows = np.repeat(np.arange(len(reading.lines)), [sum(len(n.symbols) for n in line) for line in reading.lines])
    owners = np.repeat(np.arange(len(numbers)), [len(number.symbols) for number in numbers])
    left, top, right, bottom = np.array([symbol.box for symbol in symbols], float).T
    height = np.median((bottom - top)[[not symbol.is_sign for symbol in symbols]])
    middles = (left + right + 1j * (top + bottom)) / 2 * cmath.exp(-1j * reading.angle) / height
    x = _straightened(middles - middles.mean())
    reach = (right - left) / 2 / height
    borders = _borders(x - reach, x + reach, rows, owners)
    columns = np.searchsorted(borders, x)

    row_places = _with_empty(middles.imag, rows)
    column_places = _with_empty(x, columns)
    table: Table = [[None] * (max(column_places.values()) + 1) for _ in range(max(row_places.values()) + 1)]
    for (row, column), group in groupby(np.lexsort((columns, rows)), lambda n: (rows[n], columns[n])):
        places = list(group)
        parts = {owners[n] for n in places}
        complete = float(np.prod([numbers[part].complete for part in parts]))
        # Two numbers in one cell may as well be two cells.
        complete /= max(len({owners[n] for n in places if not symbols[n].is_sign}), 1)
        table[row_places[row]][column_places[column]] = Number([symbols[n] for n in places], complete)
    if len(table) > 2 and _is_heading([row[0] for row in table]):
        table = [row[1:] for row in table]
    return table[1:] if len(table[0]) > 2 and _is_heading(table[0]) else table


def _is_heading(cells: list[Number | None]) -> bool:
    """Among a sheet's pictures and initials, some pass for one doubtful digit."""
    found = [cell for cell in cells if cell]
    if len(found) > 0.6 * len(cells) or any(len(cell.symbols) > 1 for cell in found):
        return False
    return sum(cell.confidence < DOUBTFUL for cell in found) >= len(found) / 2


def _straightened(middles: Array) -> Array:
    """Each symbol's x, without the lean and the perspective that a photo gives to columns."""
    x = middles.real
    y = middles.imag
    span = max(np.ptp(x), np.ptp(y), 1)

    tries = sorted(product(np.linspace(-0.15, 0.15, 21), np.linspace(-0.3, 0.3, 11)), key=lambda pair: np.hypot(*pair))
    return np.asarray(max((x - y * (lean + fan * x / span) for lean, fan in tries), key=crowding))


def _borders(left: Array, right: Array, rows: Array, owners: Array) -> list[float]:
    """Between the columns: in the middle of each upright lane that hardly any number crosses."""
    origin = left.min()
    starts, stops = (((edge - origin) * _STEPS).astype(int) for edge in (left, right))
    covered = np.zeros((rows.max() + 1, stops.max() + 1), bool)
    for owner in range(owners.max() + 1):
        own = owners == owner
        covered[rows[own][0], starts[own].min() : stops[own].max() + 1] = True
    counts = covered.sum(axis=0)
    # A few may cross: a title, or two cells that were read as one number.
    near = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 2 * _STEPS), 2 * _STEPS + 1).max(axis=1)
    filled = counts > np.minimum(near[: len(counts)], near[-len(counts) :]) / 2
    for start, stop in _runs(counts > 0):  # a column of one or two numbers, clear of all others
        filled[start:stop] |= not filled[start:stop].any()
    edges = _runs(filled)
    borders = []
    start, stop = edges[0]
    for next_start, next_stop in edges[1:]:
        side_by_side = (covered[:, start:stop].any(axis=1) & covered[:, next_start:next_stop].any(axis=1)).any()
        if side_by_side or next_start - stop > _STEPS:
            borders.append(origin + (stop + next_start) / 2 / _STEPS)
            start = next_start
        stop = next_stop
    return borders


def _runs(marks: Array) -> list[list[int]]:
    """The start and the stop of each run of true values."""
    return list(np.diff(marks, prepend=False, append=False).nonzero()[0].reshape(-1, 2).tolist())


def _with_empty(places: Array, groups: Array) -> dict[int, int]:
    """Each row's or column's number. Where they are evenly spaced, a double step has passed over an empty one."""
    names = np.unique(groups).tolist()
    steps = np.array([b - a for a, b in pairwise(np.median(places[groups == name]) for name in names)])
    counts = np.ones(len(steps), int)
    usual = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) > 2 else 0
    if usual > 0 and np.abs(steps / usual - np.rint(steps / usual)).max() < 0.3:
        counts = np.maximum(np.rint(steps / usual), 1).astype(int)
    return dict(zip(names, [0, *counts.cumsum().tolist()], strict=True))
