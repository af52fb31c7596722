"""The same convolution in half the multiplications (Winograd, 1980; Lavin and Gray, 2016). Safe to skip.

Sliding 3 weights along 8 inputs gives 6 outputs, for 18 multiplications. It is closely related to
multiplying two polynomials, which takes just one multiplication at each of 8 points:

    outputs = from_points @ ((filter_to_points @ weights) * (to_points @ inputs))

Going to the points and back is done once for each map, while the multiplications that it saves come
once for each pair of a map and a filter. So it pays when there are many of both.
We do this along the rows. Down the columns a window moves, as in `convolution`.
"""

from functools import cache

import numpy as np

from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array, Backward, Gradients, Rng

_TILE = 6  # outputs from one set of points; with more, rounding errors grow


class WinogradConvolution(Convolution):
    @staticmethod
    def suits(weight: Array, padding: tuple[int, ...], stride: int, width: int) -> bool:
        filters, channels, *kernel = weight.shape
        pays = channels >= 8 and filters >= 16 and width <= max(32, channels)
        return pays and kernel == [3, 3] and stride == 1 and max(padding) <= 2

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        if x.shape[-1] < 16:  # so few images would leave the products too narrow
            return super().forward(x, rng)
        filters, channels, _, _ = self.weight.shape
        top, left, bottom, right = self.padding
        to_points, filter_to_points, from_points = _transforms(x.shape[2], left, right, x.dtype)
        weight = (filter_to_points @ self.weight.transpose(3, 0, 2, 1).reshape(3, -1)).reshape(-1, filters, 3, channels)
        x_points = _at_points(to_points, x, len(weight), top, bottom)
        y = _filtered(x_points, weight, from_points, x.shape[-1])

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            # The same three steps in reverse, each one transposed.
            dy_points = _at_points(from_points.T, dy, len(weight), 2 - top, 2 - bottom)
            d_weight = np.zeros((len(weight), 3 * channels, filters), dy.dtype)
            for row in range(len(dy)):
                d_weight += _window(x_points, row) @ dy_points[row + 2 - top].transpose(1, 2, 0)
            d_weight = (filter_to_points.T @ d_weight.reshape(len(weight), -1)).reshape(3, 3, channels, filters)
            d_weight = d_weight.transpose(3, 1, 0, 2).copy().transpose(0, 3, 1, 2)  # laid out as the weights are
            upside_down = weight[:, :, ::-1].swapaxes(1, 3)
            dx = _filtered(dy_points, upside_down, to_points.T, dy.shape[-1]) if need_dx else np.empty(0)
            return dx, {self.full_name("weight"): d_weight} if self.trainable else {}

        return y, backward


def _at_points(transform: Array, maps: Array, points: int, above: int, below: int) -> Array:
    """(height, channels, points, tiles * batch), with blank rows above and below."""
    height, channels, _, batch = maps.shape
    result = np.empty((above + height + below, channels, len(transform), batch), maps.dtype)
    result[:above] = result[above + height :] = 0
    np.matmul(transform, maps, out=result[above : above + height])
    return result.reshape(len(result), channels, points, -1)


def _window(at_points: Array, row: int) -> Array:
    """(points, 3 * channels, tiles * batch): three rows as one matrix for each point, without a copy."""
    return at_points[row : row + 3].reshape(-1, *at_points.shape[2:]).swapaxes(0, 1)


def _filtered(at_points: Array, weight: Array, transform: Array, batch: int) -> Array:
    """Applies `weight` (points, filters, 3, channels), and leaves the points while each row is still in the cache."""
    points, filters, _, _ = weight.shape
    matrices = weight.reshape(points, filters, -1)
    products = np.empty((filters, *at_points.shape[2:]), weight.dtype)
    maps = np.empty((len(at_points) - 2, filters, len(transform), batch), weight.dtype)
    for row in range(len(maps)):
        np.matmul(matrices, _window(at_points, row), out=products.swapaxes(0, 1))
        np.matmul(transform, products.reshape(filters, -1, batch), out=maps[row])
    return maps


@cache
def _transforms(width: int, left: int, right: int, dtype: np.dtype) -> tuple[Array, Array, Array]:
    """to_points, filter_to_points and from_points, for a whole row that is cut into tiles."""
    columns = left + width + right - 2
    tiles = -(-columns // _TILE)
    tile = -(-columns // tiles)
    # Points are ratios sin : cos spread around a half circle, where powers neither vanish nor explode.
    angles = np.linspace(0, np.pi, tile + 2, endpoint=False)[:, None]

    def powers(count: int) -> Array:
        return np.asarray(np.sin(angles) ** np.arange(count) * np.cos(angles) ** np.arange(count)[::-1])

    to_points, from_points = np.zeros((2, tile + 2, tiles, tiles * tile + 2))
    for n in range(tiles):
        to_points[:, n, n * tile :][:, : tile + 2] = np.linalg.inv(powers(tile + 2)).T
        from_points[:, n, n * tile :][:, :tile] = powers(tile)
    return (
        np.array(to_points[..., left : left + width].reshape(-1, width), dtype),  # padding would only add zeros
        powers(3).astype(dtype),
        np.array(from_points[..., :columns].reshape(-1, columns).T, dtype, order="C"),
    )
