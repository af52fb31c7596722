"""Line charts for the report, which draws them as SVG: Matplotlib alone would take most of its time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 320, 170  # of the area between the axes
_MOST_POINTS = 1000


class Line(NamedTuple):
    name: str
    x: Sequence[float]
    y: Sequence[float]


class Chart:
    """Places for the ticks and the points. With `shares`, the values are shown as percentages."""

    width, height = WIDTH, HEIGHT

    def __init__(self, title: str, unit: str, lines: list[Line], *, shares: bool, from_zero: bool = True) -> None:
        self.title, self.unit = title, unit
        values = [value for line in lines for value in line.y]
        across = _ticks(0, max(max(line.x) for line in lines))
        up = _ticks(0 if from_zero else min(*values, 0.95), 1 if shares else max(values))

        def place(x: float, y: float) -> tuple[float, float]:
            return round(x / across[-1] * WIDTH, 1), round((up[-1] - y) / (up[-1] - up[0]) * HEIGHT, 1)

        self.x_ticks = [(place(x, 0)[0], f"{x:,.10g}") for x in across]
        self.y_ticks = [(place(0, y)[1], f"{100 * y:g}%" if shares else f"{y:g}") for y in up]
        self.lines = {line.name: list(map(place, line.x, line.y))[:: -(-len(line.x) // _MOST_POINTS)] for line in lines}


def _ticks(low: float, high: float) -> list[float]:
    """Up to six round numbers that span the range."""
    span = high - low if high - low > 1e-12 else 1.0
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor * 5.001 >= span)
    first, last = math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9)
    return [float(tick) for tick in np.arange(first, last + 1) * step]
