"""Small operations on grey images that several steps share."""

import numpy as np
from PIL import Image

from mnistnn.images.shapes import border_of
from mnistnn.nn.layers import Array


def maximum_filter(values: Array, radius: int, pick: np.ufunc = np.maximum, axes: tuple[int, ...] = (0, 1)) -> Array:
    """The greatest (or with `np.minimum`, least) value within `radius` of each pixel.

    The reach doubles with each pass over the whole array. On bytes, that is some ten times
    quicker than `scipy.ndimage.maximum_filter`, which gives the same result.
    """
    for axis in axes:
        values = values.swapaxes(0, axis)
        reach = 0
        while reach < radius:
            step = min(reach + 1, radius - reach)
            wider = values.copy(order="K")
            pick(wider[step:], values[:-step], out=wider[step:])
            pick(wider[:-step], values[step:], out=wider[:-step])
            values = wider
            reach = reach + step
        values = values.swapaxes(0, axis)
    return values


def closing(values: Array, radius: int) -> Array:
    """With every dark feature filled in that is narrower than twice `radius`."""
    return maximum_filter(maximum_filter(values, radius), radius, np.minimum)


def resized(values: Array, height: float, width: float, how: int = Image.Resampling.BILINEAR) -> Array:
    """Of uint8."""
    size = max(1, round(width)), max(1, round(height))
    # Straight from bytes and back: on small images, `fromarray` costs more than the resizing.
    image = Image.frombytes("L", values.shape[::-1], values.tobytes()).resize(size, how)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(size[::-1])


def ink_box(ink: Array) -> tuple[slice, slice]:
    """The rows and columns that hold all of a boolean image, which must not be empty."""
    rows = ink.max(axis=1).nonzero()[0]
    columns = ink.max(axis=0).nonzero()[0]
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def border(pixels: Array) -> Array:
    return np.asarray(border_of(pixels[None])[0])


def centre_of_mass(ink: Array) -> list[Array]:
    """The row and the column, of one image or of each of many."""
    by_row = ink.sum(axis=-1, dtype=np.float64)
    by_column = ink.sum(axis=-2, dtype=np.float64)
    return [sums @ np.arange(sums.shape[-1]) / sums.sum(axis=-1) for sums in (by_row, by_column)]
