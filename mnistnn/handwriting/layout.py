"""Reading order: which way the lines run, and which symbols share one."""

import numpy as np

from mnistnn.handwriting.marks import Component
from mnistnn.nn.layers import Array

_ANGLES = np.radians(np.arange(-50, 51, 2))
_NEIGHBOURS = 6


def line_angle(marks: list[Component]) -> float:
    """In degrees, positive for lines that go downhill: the direction in which most neighbours lie."""
    if len(marks) < 2:
        return 0.0
    centres, support = _centres(marks), np.zeros(len(_ANGLES))
    for index in range(0, len(marks), 1 + len(marks) // 200):
        steps = (centres - centres[index]) / marks[index].height
        steps = steps[np.argsort(np.abs(steps))[1 : 1 + _NEIGHBOURS]]
        aside = (steps * np.exp(-1j * _ANGLES[:, None])).imag
        support += (np.exp(-((aside / 0.35) ** 2)) / (1 + np.abs(steps))).sum(axis=1)
    # Level lines are the likeliest, and the answer where nothing lines up, as in a column.
    return float(np.degrees(_ANGLES[((support + 0.03 * len(marks)) * np.cos(_ANGLES)).argmax()]))


def in_lines(marks: list[Component]) -> list[list[Component]]:
    """Top to bottom, and each line left to right."""
    if len(marks) < 2:
        return [marks] if marks else []
    places = (_centres(marks) * np.exp(-1j * np.radians(line_angle(marks)))).tolist()
    lines: list[list[int]] = []
    for index in sorted(range(len(marks)), key=lambda index: places[index].real):
        # A line may wander, so a symbol is compared with its last few only.
        misfits = [
            abs(sum(places[other].imag - places[index].imag for other in line[-2:]))
            / sum(max(marks[other].height, marks[index].height) for other in line[-2:])
            for line in lines
        ]
        if misfits and min(misfits) < 0.7:
            lines[misfits.index(min(misfits))].append(index)
        else:
            lines.append([index])
    lines.sort(key=lambda line: sum(places[index].imag for index in line) / len(line))
    return [[marks[index] for index in line] for line in lines]


def _centres(marks: list[Component]) -> Array:
    """As complex numbers, which turn by multiplication."""
    left, top, right, bottom = np.array([mark.box for mark in marks]).T
    centres: Array = (left + right + 1j * (top + bottom)) / 2
    return centres
