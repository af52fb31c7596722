"""Other people's pixel values, brought to ours: whole numbers, 0 for background and 255 for ink."""

import math

import numpy as np

from mnistnn.core.errors import MnistnnError, warn
from mnistnn.nn.layers import Array

_CHUNK = 1 << 20  # values converted at a time, so that the memory needed stays constant


def as_images(values: Array, origin: object) -> Array:
    """(count, height, width) of uint8, from images or flat rows of 0 to 255 or 0 to 1."""
    if values.dtype.kind not in "buif" or not values.size:
        raise MnistnnError(f"{origin} holds no pixel values. Give it numbers from 0 to 255.")
    if values.ndim == 4 and 1 in (values.shape[1], values.shape[3]):
        values = values[..., 0] if values.shape[3] == 1 else values[:, 0]
    if values.ndim == 2 and (side := math.isqrt(values.shape[1])) ** 2 == values.shape[1]:
        values = values.reshape(-1, side, side)
    if values.ndim != 3:
        raise MnistnnError(f"{origin} has the shape {values.shape}. Grey images (count, height, width) are needed.")
    # Bytes that go past 1 anywhere are pixels already, and the first image nearly always does.
    if values.dtype == np.uint8 and values[0].max() > 1:
        return values
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= 255:
        raise MnistnnError(f"{origin} has values from {low} to {high}. Scale them to 0-255 or to 0-1.")
    images = np.empty(values.shape, np.uint8)
    step = max(1, _CHUNK // values[0].size)
    for start in range(0, len(values), step):
        images[start : start + step] = to_bytes(values[start : start + step], 1 if high <= 1 else 255)
    return images


def to_bytes(values: Array, full_ink: int) -> Array:
    if values.dtype.kind != "f" and full_ink == 255:
        return values.astype(np.uint8)
    result: Array = np.rint(values * np.float32(255 / full_ink)).astype(np.uint8)
    return result


def with_dark_background(images: Array, origin: object) -> Array:
    """Turns dark ink on light paper into light ink on dark, in place."""
    inverted = _has_light_border(images)
    if inverted.mean() > 0.5:
        # In such a file, an image whose ink hides much of its border is inverted like the others.
        np.invert(images, out=images)
        exceptions = _has_light_border(images)
        inverted = ~exceptions
    else:
        exceptions = inverted
    images[exceptions] = ~images[exceptions]
    if inverted.any():
        warn(f"{origin}: {inverted.sum():,} of {len(images):,} images are dark on light, so they were inverted.")
    return images


def _has_light_border(images: Array) -> Array:
    sides = images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]
    light = sum(np.count_nonzero(side > 127, axis=1) for side in sides)
    return np.asarray(light > 0.9 * sum(side.shape[1] for side in sides))
