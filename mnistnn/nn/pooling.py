"""Max-pooling: each window of a map is replaced by its largest value."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mnistnn.nn.layers import Array, Backward, Layer, Noise


@dataclass(eq=False)
class MaxPool(Layer):
    """Windows lie side by side. Rows and columns that don't fill a window are dropped."""

    window: tuple[int, int]  # height, width

    def forward(self, x: Array, noise: Noise = None) -> tuple[Array, Backward]:
        # The largest value in a window is the largest of its columns' largest values.
        shorter, back_to_rows = _pool_axis(x, 0, self.window[0])
        y, back_to_columns = _pool_axis(shorter, 2, self.window[1])
        return y, Backward(lambda dy: back_to_rows(back_to_columns(dy)))


def _pool_axis(x: Array, axis: int, size: int) -> tuple[Array, Callable[[Array], Array]]:
    if size == 1:
        return x, lambda dy: dy
    covered = x.shape[axis] // size * size
    # places[i] picks the i-th value of every window.
    places = [(slice(None),) * axis + (slice(i, covered, size),) for i in range(size)]
    best_so_far = list(accumulate((x[place] for place in places), np.maximum))

    def to_input(dy: Array) -> Array:
        # A window's gradient goes to its winner, once: among equals, to the first. From the last
        # place backwards, a value takes the gradient if it beat all before it, or passes it on.
        dx = np.empty(x.shape, dy.dtype) if covered == x.shape[axis] else np.zeros(x.shape, dy.dtype)
        for i in range(size - 1, 0, -1):
            taken = np.multiply(dy, x[places[i]] > best_so_far[i - 1], out=dx[places[i]])
            dy = np.subtract(dy, taken, out=dx[places[0]])
        return dx

    return best_so_far[-1], to_input
