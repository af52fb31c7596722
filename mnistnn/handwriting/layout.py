"""Which things stand in one line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Heights, up or down.
_NEAR = 0.6
_SAME = 0.35


class Spot(NamedTuple):
    """Something on a page that has been turned level."""

    left: float
    right: float
    middle: float  # its y
    height: float


@dataclass(eq=False)
class _Chain:
    members: list[int]
    right: float
    middle: float  # a running mean
    height: float  # the mean of all, so that a few small spots, such as the parts of a 4, do not end the line


def chains(spots: Sequence[Spot], follow: float, reach: float = math.inf, sizes: float = math.inf) -> list[list[int]]:
    """Each line's spots from left to right, as their places in `spots`.

    A spot continues the line whose end is most nearly level with it, and draws that end towards
    itself by the share `follow`, so lines may bend. The gap may be `reach` heights, and the two
    heights may differ by a factor of `sizes`.
    """
    lines: list[_Chain] = []
    growing: list[_Chain] = []
    for index in sorted(range(len(spots)), key=spots.__getitem__):
        left, right, middle, height = spots[index]
        steps = {
            line: step
            for line in growing
            if (step := abs(line.middle - middle) * 2 / (line.height + height)) < _NEAR
            and left - line.right <= reach * line.height
            and 1 / sizes < line.height / height < sizes
        }
        if not steps:
            lines.append(_Chain([index], right, middle, height))
            growing = [*(line for line in growing if left - line.right <= reach * line.height), lines[-1]]
            continue
        best, *others = sorted(steps, key=steps.__getitem__)
        for other in others:
            if abs(other.middle - best.middle) < _SAME * min(height, best.height):  # a stray spot had split one line
                growing.remove(other)
                best.members = best.members + other.members
                other.members = []
        best.members.append(index)
        best.right = max(best.right, right)
        best.middle += follow * (middle - best.middle)
        best.height += (height - best.height) / len(best.members)
    return [sorted(line.members, key=spots.__getitem__) for line in lines if line.members]
