"""Keeps numbers that are nearly 0 out of an optimizer's memory.

A dead unit gets no gradient, so its momentum fades for ever. Below 1e-38 a float32 is subnormal, and many processors
then take a hundred times as long over it. One such unit can halve the speed of a long run.
"""

import numpy as np

from mnistnn.nn.descent import Part
from mnistnn.training.state import memory_of

_NEGLIGIBLE = 1e-20  # too small to move a weight, and far above the subnormals
_UPDATES_APART = 50


def flush_subnormals(parts: list[Part], update: int) -> None:
    """Call it after every update, with that one's number."""
    if (update + 1) % _UPDATES_APART == 0:
        for array in memory_of(parts).values():
            if array.dtype == np.float32:
                array[np.abs(array) < _NEGLIGIBLE] = 0
