"""One symbol's ink, redrawn at the size, stroke width and place that a model was trained on."""

import numpy as np
from PIL import Image

from mnistnn.images.filters import centre_of_mass, ink_box, maximum_filter, resized
from mnistnn.images.stats import ImageStats, stroke_width
from mnistnn.nn.layers import Array

_WORKING_SIDE = 64  # strokes are thickened at this size, where one pixel is a fine enough step
_STROKE_CORE = 0.8  # the rest of the images' stroke width is the grey edge that shrinking adds


def to_glyph(ink: Array, stats: ImageStats) -> Array:
    """`stats.shape` of uint8, from uint8 ink of any size."""
    if not (strongest := int(ink.max())):
        return np.zeros(stats.shape, np.uint8)
    ink = ink[ink_box(ink > strongest // 4)]
    scale = _WORKING_SIDE / max(ink.shape)
    width = float(stroke_width(ink > strongest // 2)) * scale
    ink = resized(ink, ink.shape[0] * scale, ink.shape[1] * scale)
    if width < 2:  # shrinking has turned a hairline grey
        ink = _brightened(ink, 1.4)
        width = 2
    # Thickening also makes the symbol larger, and with it the width that is wanted.
    wanted = min(stats.stroke * _STROKE_CORE, 0.5)
    ink = _thickened(ink, round((wanted * _WORKING_SIDE - width) / (1 - wanted) / 2))
    small = _brightened(fitted(ink, stats), 1.1)
    return placed(small, list(map(float, centre_of_mass(small))), stats)


def fitted(image: Array, stats: ImageStats) -> Array:
    """Scaled, in proportion, to the extent of the training images."""
    height, width = image.shape
    scale = min(stats.extent * max(stats.shape) / max(height, width), stats.shape[0] / height, stats.shape[1] / width)
    return resized(image, height * scale, width * scale, Image.Resampling.HAMMING)


def placed(image: Array, centre: list[float], stats: ImageStats) -> Array:
    """On an empty frame, with the point `centre` as near to its middle as the image's size allows."""
    top, left = (
        min(max(round(side / 2 - middle), 0), side - length)
        for side, middle, length in zip(stats.shape, centre, image.shape, strict=True)
    )
    frame = np.zeros(stats.shape, np.uint8)
    frame[top : top + image.shape[0], left : left + image.shape[1]] = image
    return frame


def _brightened(ink: Array, gain: float) -> Array:
    bright: Array = np.minimum(ink * np.float32(gain * 255 / max(ink.max(), 1)) + 0.5, 255).astype(np.uint8)
    return bright


def _thickened(ink: Array, radius: int) -> Array:
    """Grown by an octagon, which is nearly a round pen: a square, then a diamond."""
    if radius <= 0:
        return ink
    framed = np.zeros((ink.shape[0] + 2 * radius, ink.shape[1] + 2 * radius), np.uint8)
    framed[radius:-radius, radius:-radius] = ink
    framed = maximum_filter(framed, radius // 2)
    for _ in range(radius - radius // 2):
        framed = np.maximum(maximum_filter(framed, 1, axes=(0,)), maximum_filter(framed, 1, axes=(1,)))
    return framed
