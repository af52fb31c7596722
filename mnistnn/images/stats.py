"""How a model's training images look, so that a user's picture can be prepared to look the same."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from mnistnn.images.pixels import PixelFormat
from mnistnn.images.shapes import median, scattered
from mnistnn.nn.layers import Array

Side = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]

_INK = 80  # of 255: a pixel above this belongs to a stroke
_TRACE = 10  # and above this, to anything at all
_FILLS_THE_FRAME = 0.9  # an extent
_SOLID = 0.58  # of its own box: writing fills less


class ImageStats(msgspec.Struct, frozen=True):
    """The defaults are MNIST's."""

    shape: tuple[Side, Side] = (28, 28)
    extent: Fraction = 20 / 28  # the longer side of the ink's box, as a share of the image's
    stroke: Fraction = 0.14  # the width of a stroke, as a share of that side; 1 for solid things
    pixels: PixelFormat = PixelFormat()  # how their source had them

    @property
    def solid(self) -> bool:
        """Whether the images show things that fill the frame, as Fashion-MNIST's do, rather than writing."""
        return self.extent > _FILLS_THE_FRAME and self.stroke > 0.2

    @classmethod
    def of(cls, images: Array, pixels: PixelFormat | None = None) -> ImageStats:
        """Measured on a few hundred of the images."""
        stats = cls((images.shape[1], images.shape[2]), pixels=pixels or PixelFormat())
        sample = scattered(np.asarray(images), 256)
        sample = sample[(sample > _INK).any(axis=(1, 2))]
        if not len(sample):
            return stats
        ink = sample > _INK
        longer_sides = _spans(ink).max(axis=0)
        extent = int(median(longer_sides)) / max(stats.shape)
        anything = sample > _TRACE
        filled = median(anything.sum(axis=(1, 2)) / _spans(anything).prod(axis=0))
        if extent > _FILLS_THE_FRAME and filled > _SOLID:
            return replace(stats, extent=extent, stroke=1.0)
        return replace(stats, extent=extent, stroke=round(float(median(stroke_width(ink) / longer_sides)), 3))


def stroke_width(ink: Array) -> Array:
    """In pixels, for boolean images (..., height, width)."""
    # A stroke's area is its length times its width, and its outline twice its length. Counted
    # along rows and columns, an outline comes out 4/π too long.
    area, across, down = (
        np.count_nonzero(pixels, axis=(-2, -1) if ink.ndim > 2 else None)
        for pixels in (ink, ink[..., 1:] & ink[..., :-1], ink[..., 1:, :] & ink[..., :-1, :])
    )
    outline = 4 * area - 2 * across - 2 * down
    length = outline * np.pi / 4
    return np.asarray(2 * area / length.clip(1))


def _spans(ink: Array) -> Array:
    """(2, images): the height and the width of each image's ink."""
    rows = ink.max(axis=2)
    columns = ink.max(axis=1)
    return np.array([on.shape[1] - on.argmax(axis=1) - on[:, ::-1].argmax(axis=1) for on in (rows, columns)])
