"""Other people's pixel values, brought to ours: bytes, with 0 for background and 255 for ink."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Array

PixelRange = str | tuple[float, float]  # as a user gives it: "255..0" or (255, 0)
Place = Callable[[int, int], str]  # says where a pixel is, given its image and its index in that image
# How a picture becomes an image: the reader finds the writing in it, or only if it has another size, or never.
Pictures = Literal["writing", "same size", "whole"]

_SAMPLE = 1024  # images that are looked at closely
_CHUNK = 1 << 20  # values converted at a time, so that the memory needed stays constant
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601, as in Pillow
_converted: WeakValueDictionary[int, Array] = WeakValueDictionary()


class Levels(NamedTuple):
    """Four grey levels of a typical image. The defaults are MNIST's, from 0 for background to 1 for ink."""

    least: float = 0
    border: float = 0
    mean: float = 0.13
    most: float = 1

    @classmethod
    def of(cls, values: Array) -> Levels:
        sample = scattered(values, 128)
        each = sample.min(axis=(1, 2)), median(border_of(sample)), sample.mean(axis=(1, 2)), sample.max(axis=(1, 2))
        return cls(*median(np.array(each, float)).tolist())


class PixelFormat(msgspec.Struct, frozen=True):
    """How a data set's values become the network's. A model keeps that of its training images."""

    background: float = 0
    ink: float = 255
    transposed: bool = False  # its flat rows run down the columns, as EMNIST's do
    levels: Levels | None = Levels()  # None if they are unknown, and may be unlike MNIST's
    uniform: bool = True  # every image lies on the same plain ground, so even one shows its polarity
    pictures: Pictures = "writing"

    def __post_init__(self) -> None:
        if not 1e-30 < abs(self.ink - self.background) < 1e30:
            raise ValueError("background and ink must be two different numbers")

    def __str__(self) -> str:
        inverted = " (dark on light, inverted)" * (self.ink < self.background)
        upright = ", set upright"
        return f"pixels {self.background:.6g}..{self.ink:.6g}{inverted}{upright * self.transposed}"

    def convert(self, values: Array) -> Array:
        """(count, height, width) of uint8. Values beyond background or ink are clipped."""
        if values.dtype == np.uint8 and (self.background, self.ink) == (0, 255):
            return values
        images = np.empty(values.shape, np.uint8)
        step = max(1, _CHUNK // math.prod(values.shape[1:]))
        for start in range(0, len(values), step):
            inked = np.subtract(values[start : start + step], self.background, dtype=np.result_type(values, "f4"))
            images[start : start + step] = np.rint(inked * (255 / (self.ink - self.background))).clip(0, 255)
        _converted[id(images)] = images
        return images

    def upright(self, images: Array) -> Array:
        return np.ascontiguousarray(images.swapaxes(1, 2)) if self.transposed else images

    def read(self, levels: Levels) -> Levels:
        """From levels in its own values to those from 0 for background to 1 for ink."""
        least, border, mean, most = ((level - self.background) / (self.ink - self.background) for level in levels)
        return Levels(min(least, most), border, mean, max(least, most))


def as_array(array: ArrayLike, origin: object) -> Array:
    try:
        values = np.asarray(array)
        return values.astype(np.float32) if values.dtype.hasobject else values  # a DataFrame of mixed types
    except TypeError, ValueError:
        raise MnistnnError(f"{origin} is not an array of numbers. Give images of one size.") from None


def as_grey(array: ArrayLike, origin: object) -> Array:
    """(count, height, width), from flat rows or from images with their channels first or last."""
    values = as_array(array, origin)
    if values.dtype.kind not in "buif" or not values.size:
        raise MnistnnError(f"{origin} holds no pixel values. Give it numbers, such as 0 to 255.")
    if values.ndim == 4 and values.shape[3] > 4:
        values = np.moveaxis(values, 1, 3)
    if values.ndim == 4 and values.shape[3] in (1, 3, 4):
        values = _without_colour(values)
    if values.ndim == 2 and (side := math.isqrt(values.shape[1])) ** 2 == values.shape[1]:
        values = values.reshape(-1, side, side)
    if values.ndim != 3:
        raise MnistnnError(
            f"{origin} has the shape {np.shape(array)}. Reshape it to (count, height, width), "
            "or for colour to (count, height, width, 3)."
        )
    return values


def is_converted(array: Array) -> bool:
    """Whether it is a part of what `convert` gave. The values alone cannot always tell."""
    return array.dtype == np.uint8 and id(array if array.base is None else array.base) in _converted


def given_format(pixels: PixelRange) -> PixelFormat:
    """From `--pixels`: LOW..HIGH, which `,transposed` may follow."""
    try:
        ends = pixels.removesuffix(",transposed").split("..") if isinstance(pixels, str) else pixels
        background, ink = map(float, ends)
        return PixelFormat(background, ink, str(pixels).endswith(",transposed"), uniform=False)
    except TypeError, ValueError:
        raise MnistnnError(
            f"--pixels takes the value of the background and that of full ink, such as 0..16 or 255..0, not {pixels}."
        ) from None


def check_finite(values: Array, place: Place) -> None:
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        image, pixel = divmod(int(finite.argmin()), values[0].size)
        raise MnistnnError(f"{place(image, pixel)}: `{values[image].flat[pixel]}` is not a number. Mend that value.")


def median(values: Array) -> Array:
    """Along the last axis. NumPy's own would first import its masked arrays, which slows every start."""
    return np.sort(values)[..., values.shape[-1] // 2]


def _without_colour(values: Array) -> Array:
    if values.shape[3] == 1:
        return values[..., 0]
    if values.shape[3] == 4 and (values[..., :3] == values.flat[0]).all():
        return values[..., 3]  # one colour on a transparent canvas
    grey: Array = np.einsum("...c,c", values[..., :3], _LUMA)
    return grey if values.dtype.kind in "bf" else np.rint(grey).astype(values.dtype)


def scattered(values: Array, count: int = _SAMPLE) -> Array:
    """At most `count` from all over. Steps of the golden ratio cannot fall in with classes that take turns."""
    return values if len(values) <= count else values[(np.arange(count) * 0.6180339887 % 1 * len(values)).astype(int)]


def border_of(images: Array) -> Array:
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)


def numbered(origin: object) -> Place:
    return lambda image, pixel: f"{origin}, image {image + 1:,}"
