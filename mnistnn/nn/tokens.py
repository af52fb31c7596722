"""An image as a row of tokens, for `attention` to work on. Tokens are (features, tokens, batch)."""

import math
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array, Backward, Dense, Gradients, Layer, Rng, Shape


@dataclass(eq=False)
class Patches(Layer):
    """Cuts maps into squares, row by row. A square's pixels are one token's features. Zeros fill up the edges."""

    size: int

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of squares."""
        return math.ceil(height / self.size), math.ceil(width / self.size)

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        height, channels, width, batch = x.shape
        size = self.size
        rows, columns = self.grid(height, width)
        padded = np.zeros((rows * size, channels, columns * size, batch), x.dtype)
        padded[:height, :, :width] = x
        squares = padded.reshape(rows, size, channels, columns, size, batch).transpose(2, 1, 4, 0, 3, 5)
        y = squares.reshape(-1, rows * columns, batch)

        def d_input(dy: Array) -> Array:
            # The values only changed places, so their gradients go back to where they came from.
            d_padded = dy.reshape(squares.shape).transpose(3, 1, 0, 4, 2, 5).reshape(padded.shape)
            return d_padded[:height, :, :width]

        return y, self.derivatives(dx=d_input)

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        return channels * self.size**2, math.prod(self.grid(height, width))

    def describe(self) -> str:
        return f"{self.size}×{self.size} patches"


class TokenDense(Dense):
    """The same dense layer for every token. To it, each token is one more sample."""

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y, dense_backward = super().forward(x.reshape(len(x), -1), rng)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            dx, gradients = dense_backward(dy.reshape(len(dy), -1), need_dx)
            return dx.reshape(x.shape) if need_dx else dx, gradients

        return y.reshape(len(y), *x.shape[1:]), backward

    def output_shape(self, shape: Shape) -> Shape:
        return len(self.weight), shape[1]

    def describe(self) -> str:
        return "dense"


@dataclass(eq=False)
class Positions(Layer):
    """Adds a learned vector to each token. Without it, attention could not tell where in the image a token lies."""

    positions: Array  # (features, tokens)

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        y = x + self.positions[:, :, None]
        return y, self.derivatives(dx=lambda dy: dy, positions=lambda dy: dy.sum(axis=2))


class MeanOfTokens(Layer):
    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        tokens = x.shape[1]
        return x.mean(axis=1), self.derivatives(dx=lambda dy: (dy / tokens)[:, None].repeat(tokens, axis=1))

    def output_shape(self, shape: Shape) -> Shape:
        return shape[:1]

    def describe(self) -> str:
        return "mean of the tokens"
