"""How a model's training images look, so that a user's picture can be prepared to look the same."""

from typing import Annotated

import msgspec
import numpy as np

from mnistnn.nn.layers import Array

Side = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Style(msgspec.Struct, frozen=True):
    """The defaults are MNIST's."""

    shape: tuple[Side, Side] = (28, 28)
    extent: Fraction = 20 / 28  # the longer side of the ink's box, as a share of the image's
    stroke: Fraction = 0.12  # the width of a stroke, as a share of that side

    @classmethod
    def of(cls, images: Array) -> "Style":
        """Measured on a few hundred of the images."""
        ink = images[:: -(-len(images) // 256)] > 80
        shape = images.shape[1], images.shape[2]
        if not len(ink := ink[ink.any(axis=(1, 2))]):
            return cls(shape)
        longer = np.maximum(_span(ink.any(axis=2)), _span(ink.any(axis=1)))
        # A stroke's area is its length times its width, and its outline twice its length. Counted
        # along rows and columns, an outline comes out 4/π too long.
        padded = np.pad(ink, ((0, 0), (1, 1), (1, 1)))
        outline = sum(np.diff(padded, axis=axis).sum(axis=(1, 2)) for axis in (1, 2)) * np.pi / 4
        stroke = 2 * ink.sum(axis=(1, 2)) / outline / longer
        middle = len(ink) // 2
        return cls(shape, int(np.sort(longer)[middle]) / max(shape), round(float(np.sort(stroke)[middle]), 3))


def _span(present: Array) -> Array:
    span: Array = present.shape[1] - present.argmax(axis=1) - present[:, ::-1].argmax(axis=1)
    return span
