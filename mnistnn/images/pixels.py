"""Pixels as the network gets them, and the record of how a data set had them.

The network gets bytes: 0 for background and 255 for ink. `settling` finds the format of a training set, once.
`conversion` then takes any image to bytes, by that format and the image itself.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Array

PixelRange = str | tuple[float, float]  # as a user gives it: "255..0" or (255, 0)
Place = Callable[[int, int], str]  # says where a pixel is, given its image and its index in that image
# How a picture becomes an image: the reader finds the writing in it, or only if it has another size, or never.
Pictures = Literal["writing", "same size", "whole"]


class Images(np.ndarray[Any, Any]):
    """Images that are converted already. Slices and copies keep this type; what is computed from them does not."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain


class Scale(NamedTuple):
    """The values that stand for no ink and for full ink."""

    background: float
    ink: float

    def __str__(self) -> str:
        return f"{self.background:.6g}..{self.ink:.6g}"

    @property
    def is_inverted(self) -> bool:
        return self.ink < self.background

    def share(self, values: Array) -> Array:
        """From 0 for background to 1 for ink."""
        return np.asarray((values - self.background) / (self.ink - self.background))


BYTES = Scale(0, 255)


class PixelFormat(msgspec.Struct, frozen=True):
    """How a model's training images were stored, and what they looked like. The defaults are MNIST's."""

    background: float = 0
    ink: float = 255
    transposed: bool = False  # its rows run down the columns, as EMNIST's do
    flat: bool = True  # each image was one row of values
    # These two are shares of full ink.
    grounds: tuple[float, float] | None = (0, 0)  # the least and greatest level of a plain ground; None without one
    faintest: float = 1  # the least contrast within an image
    pictures: Pictures = "writing"
    digits: bool = True  # whether the writing in a picture is digits, which the reader can tell from clutter

    def __post_init__(self) -> None:
        if not 1e-30 < abs(self.ink - self.background) < 1e30:
            raise ValueError("background and ink must be two different numbers")

    @property
    def scale(self) -> Scale:
        return Scale(self.background, self.ink)

    def turns(self, flat: bool) -> bool:
        """Whether later images are transposed. Square ones are upright, unless the training images were square too."""
        return self.transposed and (flat or not self.flat)

    def __str__(self) -> str:
        inverted = " (dark on light, inverted)" if self.scale.is_inverted else ""
        upright = ", set upright" if self.transposed else ""
        return f"pixels {self.scale}{inverted}{upright}"


def given_format(pixels: PixelRange | None) -> PixelFormat | None:
    """From `--pixels`: LOW..HIGH, which `,transposed` may follow."""
    if pixels is None:
        return None
    try:
        ends = pixels.removesuffix(",transposed").split("..") if isinstance(pixels, str) else pixels
        background, ink = map(float, ends)
        return PixelFormat(background, ink, transposed=str(pixels).endswith(",transposed"))
    except TypeError, ValueError:
        raise MnistnnError(
            f"--pixels takes the value of the background and that of full ink, such as 0..16 or 255..0, not {pixels}."
        ) from None


def numbered(origin: object) -> Place:
    return lambda image, pixel: f"{origin}, image {image + 1:,}"
