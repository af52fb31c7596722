"""Convolution as matrix products, the method known as im2col (image to columns).

A filter's answer at one place is the dot product of the filter with the patch of input under it.
Make the patches the columns of a matrix and the filters the rows of another, and one matrix
product gives every answer.

Plain im2col copies out every patch, and would store each input value nine times for a 3×3 filter.
So we copy only sideways, three times, into `strips`. Maps are (height, channels, width, batch) with
the height outermost, so three neighbouring rows of strips already lie in memory as the patch matrix
for one row of output. Moving down a row moves a window over the strips, and copies nothing.
"""

from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array, Backward, Layer, Rng, Shape


@dataclass(eq=False)
class Convolution(Layer):
    """Slides filters over maps."""

    weight: Array  # (filters, channels, kernel height, kernel width)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # zeros added: top, left, bottom, right
    stride: int = 1

    def __post_init__(self) -> None:
        # The same array, but laid out in memory as the patches are, so that `forward` need not copy it.
        self.weight = np.ascontiguousarray(self.weight.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        filters, channels, kernel_height, kernel_width = self.weight.shape
        height, _, width, batch = x.shape
        top, left, _, _ = self.padding
        padded = _pad(x, *self.padding)
        padded_height, _, padded_width, _ = padded.shape
        columns = (padded_width - kernel_width) // self.stride + 1
        # The input columns that each column of the filter passes over.
        sweeps = [slice(j, j + columns * self.stride, self.stride) for j in range(kernel_width)]

        strips = np.empty((padded_height, kernel_width, channels, columns, batch), x.dtype)
        for j, sweep in enumerate(sweeps):
            strips[:, j] = padded[:, :, sweep]
        patches = _row_windows(strips, kernel_height, self.stride)  # (rows, patch, columns * batch)
        rows = len(patches)
        y = self.weight.transpose(0, 2, 3, 1).reshape(filters, -1) @ patches

        def d_weight(dy: Array) -> Array:
            by_row = patches @ dy.reshape(rows, filters, -1).swapaxes(1, 2)  # (rows, patch, filters)
            total: Array = by_row.sum(axis=0).T.copy().reshape(filters, kernel_height, kernel_width, channels)
            return total.transpose(0, 3, 1, 2)

        def d_input(dy: Array) -> Array:
            # An input row lay under another row of the filter for each output row that it fed. The lower
            # the output row, the higher the filter's, so going down dy means going up the filter.
            filter_rows = self.weight.transpose(2, 0, 3, 1).reshape(kernel_height, filters, -1)
            upside_down = np.ascontiguousarray(filter_rows[::-1])
            d_strips = np.empty((height, kernel_width * channels, columns * batch), dy.dtype)
            for row, d_strip in enumerate(d_strips, top):
                first = max((row - kernel_height) // self.stride + 1, 0)
                fed = dy[first : row // self.stride + 1]
                over = upside_down[kernel_height - 1 - row + first * self.stride :: self.stride][: len(fed)]
                np.matmul(over.reshape(-1, len(d_strip)).T, fed.reshape(-1, columns * batch), out=d_strip)
            d_strips = d_strips.reshape(height, kernel_width, channels, columns, batch)
            # Each value was copied into several strips, so it gets the sum of their gradients.
            dx = np.zeros((height, channels, padded_width, batch), dy.dtype)
            for j, sweep in enumerate(sweeps):
                dx[:, :, sweep] += d_strips[:, j]
            return dx[:, :, left : left + width]

        return y.reshape(rows, filters, columns, batch), self.derivatives(dx=d_input, weight=d_weight)

    def output_shape(self, shape: Shape) -> Shape:
        filters, _, kernel_height, kernel_width = self.weight.shape
        top, left, bottom, right = self.padding
        rows = (top + shape[1] + bottom - kernel_height) // self.stride + 1
        columns = (left + shape[2] + right - kernel_width) // self.stride + 1
        return filters, rows, columns

    def describe(self) -> str:
        return "{}×{} filters".format(*self.weight.shape[2:])


def _pad(x: Array, top: int, left: int, bottom: int, right: int) -> Array:
    if not (top or left or bottom or right):
        return np.ascontiguousarray(x)
    height, channels, width, batch = x.shape
    padded = np.zeros((top + height + bottom, channels, left + width + right, batch), x.dtype)
    padded[top : top + height, :, left : left + width] = x
    return padded


def _row_windows(x: Array, size: int, step: int) -> Array:
    """Each run of `size` rows of x (rows, ..., columns, batch) as one matrix, without a copy."""
    line = x.shape[-2] * x.shape[-1]
    shape = ((len(x) - size) // step + 1, size * x[0].size // line, line)
    strides = (step * x[0].nbytes, line * x.itemsize, x.itemsize)
    return np.ndarray(shape, x.dtype, buffer=x, strides=strides)
