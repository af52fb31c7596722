"""How a model's training images look, so that a user's picture can be prepared to look the same."""

from typing import Annotated

import msgspec
import numpy as np
lazy from PIL import Image

from mnistnn.images.pixel_detection import recognise
from mnistnn.images.pixels import PixelFormat, median, scattered
from mnistnn.nn.layers import Array

Side = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class ImageStats(msgspec.Struct, frozen=True):
    """The defaults are MNIST's."""

    shape: tuple[Side, Side] = (28, 28)
    extent: Fraction = 20 / 28  # the longer side of the ink's box, as a share of the image's
    stroke: Fraction = 0.14  # the width of a stroke, as a share of that side; 1 for solid things
    pixels: PixelFormat | None = None  # how their source had them; not in weights format 1

    @property
    def solid(self) -> bool:
        """Whether the images show things that fill the frame, as Fashion-MNIST's do, rather than writing."""
        return self.extent > 0.9 and self.stroke > 0.2

    @property
    def pixel_format(self) -> PixelFormat:
        return self.pixels or (PixelFormat(levels=None, uniform=False) if self.solid else PixelFormat())

    def as_trained(self, picture: Image.Image) -> Array | None:
        """The picture as an image for the network, if training pictures like it were kept whole.

        None for a picture in which the reader is to find the writing.
        """
        kind = self.pixel_format.pictures
        if kind == "writing" or (kind == "same size" and picture.size[::-1] != self.shape):
            return None
        values = shrunk(picture, self.shape)[None]
        image: Array = recognise(values, self.pixel_format, "The picture", many=False).convert(values)[0]
        return image

    @classmethod
    def of(cls, images: Array) -> ImageStats:
        """Measured on a few hundred of the images."""
        sample = scattered(images, 256)
        shape = (images.shape[1], images.shape[2])
        if not len(sample := sample[(sample > 80).any(axis=(1, 2))]):
            return cls(shape)
        ink = sample > 80
        anything = sample > 10
        longer = _spans(ink).max(axis=0)
        extent = int(median(longer)) / max(shape)
        if extent > 0.9 and median(anything.sum(axis=(1, 2)) / _spans(anything).prod(axis=0)) > 0.58:
            return cls(shape, extent, 1.0)
        return cls(shape, extent, round(float(median(stroke_width(ink) / longer)), 3))


def shrunk(picture: Image.Image, shape: tuple[int, int]) -> Array:
    """The whole picture in grey, at that height and width."""
    return np.asarray(picture.convert("L").resize(shape[::-1]))


def stroke_width(ink: Array) -> Array:
    """In pixels, for boolean images (..., height, width)."""
    # A stroke's area is its length times its width, and its outline twice its length. Counted
    # along rows and columns, an outline comes out 4/π too long.
    area, across, down = (
        np.count_nonzero(pixels, axis=(-2, -1) if ink.ndim > 2 else None)
        for pixels in (ink, ink[..., 1:] & ink[..., :-1], ink[..., 1:, :] & ink[..., :-1, :])
    )
    outline = 4 * area - 2 * across - 2 * down
    return np.asarray(2 * area / np.maximum(outline * np.pi / 4, 1))


def _spans(ink: Array) -> Array:
    """(2, images): the height and the width of each image's ink."""
    rows = ink.max(axis=2)
    columns = ink.max(axis=1)
    return np.array([on.shape[1] - on.argmax(axis=1) - on[:, ::-1].argmax(axis=1) for on in (rows, columns)])
