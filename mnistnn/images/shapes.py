"""Arrays of images come flat or square, grey or in colour. We need (count, height, width)."""

import math
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core.errors import MnistnnError
from mnistnn.images.changes import Changes
from mnistnn.nn.layers import Array

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601, as in Pillow
_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
_GOLDEN_RATIO = 0.6180339887
_GREY_SPREAD = 0.05  # channels that differ by less than this share of an image's contrast show no colour


def square_side(count: int) -> int | None:
    """The side of the square that has this many pixels, if there is one."""
    side = math.isqrt(max(count, 0))
    return side if side > 1 and side * side == count else None


def as_array(array: ArrayLike, origin: object) -> Array:
    try:
        values = np.asarray(array)
        return values.astype(np.float32) if values.dtype.hasobject else values  # a DataFrame of mixed types
    except TypeError, ValueError:
        raise MnistnnError(f"{origin} is not an array of numbers. Give images of one size.") from None


def is_flat(values: Array) -> bool:
    """Whether each image is a row, or as in Nielsen's book a column."""
    return values.ndim == 2 or (values.ndim == 3 and values.shape[2] == 1 and bool(square_side(values.shape[1])))


def as_grey(values: Array, origin: object, changes: Changes) -> Array:
    """(count, height, width), from flat rows or from images with their channels first or last."""
    if values.dtype.kind not in "buif" or not values.size:
        raise MnistnnError(f"{origin} holds no pixel values. Give it numbers, such as 0 to 255.")
    if is_flat(values) and (side := square_side(values.shape[1])):
        return values.reshape(-1, side, side)
    if values.ndim == 3:
        return values
    if values.ndim == 4 and values.shape[3] in _CHANNELS:
        return without_colour(values, changes)
    if values.ndim == 4 and values.shape[1] in _CHANNELS:
        return without_colour(np.moveaxis(values, 1, 3), changes)
    raise MnistnnError(
        f"{origin} has the shape {values.shape}, but images are (count, height, width), or in colour (count, height, "
        "width, 3). If these axes are in another order, use numpy.moveaxis. If each image is a row, use numpy.reshape."
    )


def without_colour(values: Array, changes: Changes) -> Array:
    """From (count, height, width, channels)."""
    if values.shape[3] == 1:
        return values[..., 0]
    colours = values[..., :3]
    grey: Array = np.einsum("...c,c", colours, _LUMA)
    if values.dtype.kind in "ui":
        grey = np.rint(grey).astype(values.dtype)
    changes.made_grey += count_coloured(colours)
    if values.shape[3] == 4:
        on_canvas = (colours == colours[:, :1, :1]).all(axis=(1, 2, 3))  # one colour, and the drawing in its opacity
        grey[on_canvas] = values[on_canvas, :, :, 3]
    return grey


def count_coloured(colours: Array) -> int:
    red, green, blue = np.moveaxis(colours, 3, 0)
    brightest = reduce(np.maximum, [red, green, blue])
    darkest = reduce(np.minimum, [red, green, blue])
    spread = np.subtract(brightest, darkest, dtype=np.float32).max(axis=(1, 2))
    contrast = np.subtract(brightest.max(axis=(1, 2)), darkest.min(axis=(1, 2)), dtype=np.float32)
    return int(np.count_nonzero(spread > _GREY_SPREAD * contrast))


def transposed(images: Array) -> Array:
    return images.swapaxes(1, 2).copy()


def median(values: Array) -> Array:
    """Along the last axis. NumPy's own would first import its masked arrays, which slows every start."""
    return np.sort(values)[..., values.shape[-1] // 2]


def scattered(values: Array, count: int) -> Array:
    """At most `count` from all over. Steps of the golden ratio cannot fall in with classes that take turns."""
    if len(values) <= count:
        return values
    return values[(np.arange(count) * _GOLDEN_RATIO % 1 * len(values)).astype(int)]


def border_of(images: Array) -> Array:
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)
