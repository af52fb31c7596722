"""Pooling: each window of a map is replaced by its largest value, or by its mean."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mnistnn.nn.layers import Array, Backward, Layer, Rng, Shape


@dataclass(eq=False)
class Pool(Layer):
    """Windows lie side by side. Rows and columns that don't fill a window are dropped."""

    window: tuple[int, int]  # height, width

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        return channels, height // self.window[0], width // self.window[1]


class AvgPool(Pool):
    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        height, channels, width, batch = x.shape
        tall, wide = self.window
        rows = height // tall
        columns = width // wide
        covered = np.s_[: rows * tall, :, : columns * wide]
        y = x[covered].reshape(rows, tall, channels, columns, wide, batch).mean(axis=1).mean(axis=3)

        def d_input(dy: Array) -> Array:
            # Every value of a window gets an equal share of its gradient.
            dx = np.zeros(x.shape, dy.dtype)
            dx[covered] = (dy / (tall * wide)).repeat(wide, axis=2).repeat(tall, axis=0)
            return dx

        return y, self.derivatives(dx=d_input)

    def describe(self) -> str:
        return "{}×{} average pooling".format(*self.window)


class MaxPool(Pool):
    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        # The largest value in a window is the largest of its columns' largest values.
        shorter, back_to_rows = _max_along(x, 0, self.window[0])
        y, back_to_columns = _max_along(shorter, 2, self.window[1])
        return y, self.derivatives(dx=lambda dy: back_to_rows(back_to_columns(dy)))

    def describe(self) -> str:
        return "{}×{} max-pooling".format(*self.window)


def _max_along(x: Array, axis: int, size: int) -> tuple[Array, Callable[[Array], Array]]:
    if size == 1:
        return x, lambda dy: dy
    covered = x.shape[axis] // size * size
    # places[i] picks the i-th value of every window.
    places = [(slice(None),) * axis + (slice(i, covered, size),) for i in range(size)]
    best_so_far = list(accumulate((x[place] for place in places), np.maximum))

    def d_input(dy: Array) -> Array:
        # A window's gradient goes to its winner, once: among equals, to the first. From the last
        # place backwards, a value takes the gradient if it beat all before it, or passes it on.
        dx = np.empty(x.shape, dy.dtype) if covered == x.shape[axis] else np.zeros(x.shape, dy.dtype)
        for i in range(size - 1, 0, -1):
            taken = np.multiply(dy, x[places[i]] > best_so_far[i - 1], out=dx[places[i]])
            dy = np.subtract(dy, taken, out=dx[places[0]])
        return dx

    return best_so_far[-1], d_input
