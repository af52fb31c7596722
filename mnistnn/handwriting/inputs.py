"""How a picture becomes one image for a model. `train`, `evaluate`, `predict` and `visualize` all come here."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from PIL import Image

from mnistnn.images.changes import Changes
from mnistnn.images.conversion import convert, convert_as_given
from mnistnn.images.filters import centre_of_mass
from mnistnn.images.picture import Picture
from mnistnn.images.pixels import PixelFormat
from mnistnn.images.shapes import border_of, count_coloured, transposed
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array

# What tells a data set's own image from a small photo or drawing.
_BLACK = 16  # of 255; JPEG leaves a black ground a little grey
_INK_ON_THE_BORDER = 0.2  # its share at most, for writing
_THINGS_ON_THE_BORDER = 0.6  # and for solid things, which fill the frame
_SMALLER = 2.5  # pixels, than the training images' extent
_LARGER = 0.5
_OFF_CENTRE = 0.75  # pixels
_NO_ROOM_TO_CENTRE = 0.8  # an extent


def whole_values(picture: Picture, shape: tuple[int, int], changes: Changes) -> Array:
    """The whole picture in grey, at that height and width, on its file's own scale."""
    grey = picture.deep or picture.image.convert("L")
    count_colour(picture, changes)
    changes.resized += picture.size[::-1] != shape
    return np.asarray(grey.resize(shape[::-1]))


def count_colour(picture: Picture, changes: Changes) -> None:
    if picture.image.mode == "RGB":
        size = (min(picture.image.width, 64), min(picture.image.height, 64))
        changes.made_grey += count_coloured(np.asarray(picture.image.resize(size, Image.Resampling.NEAREST))[None])


def kept_whole(
    pictures: Sequence[Picture], stats: ImageStats, given: PixelFormat | None, changes: Changes
) -> list[Array | None]:
    """Each picture as an image for the network. None if what it shows must be found and cropped first.

    Each is judged by itself. They come together only because NumPy is quicker so.
    """
    known = stats.pixels
    kept = [each for each in pictures if given or known.pictures == "whole" or each.size[::-1] == stats.shape]
    if kept and not given and known.pictures == "writing":
        kept = list(compress(kept, _are_prepared(*_converted(kept, stats, None, Changes()), stats)))
    if not kept:
        return [None] * len(pictures)
    _, images = _converted(kept, stats, given, changes)
    is_transposed = given.transposed if given else known.turns(flat=False) and known.pictures != "writing"
    found = dict(zip(map(id, kept), np.asarray(transposed(images) if is_transposed else images), strict=True))
    return [found.get(id(picture)) for picture in pictures]


def _converted(
    pictures: list[Picture], stats: ImageStats, given: PixelFormat | None, changes: Changes
) -> tuple[Array, Array]:
    """Their own values, and the network's bytes."""

    def place(image: int, pixel: int) -> str:
        source = pictures[image].source
        return "The picture" if isinstance(source, bytes | Image.Image) else str(source)

    values = np.array([whole_values(picture, stats.shape, changes) for picture in pictures])
    return values, convert_as_given(values, given, place) if given else convert(values, stats.pixels, place, changes)


def _are_prepared(values: Array, images: Array, stats: ImageStats) -> Array:
    """Whether each is a data set's own image or its negative: on pure black or white, and sized and centred."""
    border = border_of(values)
    off_the_ground = np.minimum(np.mean(border > _BLACK, axis=1), np.mean(border < 255 - _BLACK, axis=1))
    ink = np.asarray(images) > _BLACK
    is_on_the_ground = off_the_ground <= (_THINGS_ON_THE_BORDER if stats.solid else _INK_ON_THE_BORDER)
    fits: Array = is_on_the_ground & ink.any(axis=(1, 2))
    if stats.solid:
        return fits
    excess = np.maximum(_span(ink.any(axis=1)), _span(ink.any(axis=2))) - stats.extent * max(stats.shape)
    fits &= (excess > -_SMALLER) & (excess < _LARGER)
    if stats.extent <= _NO_ROOM_TO_CENTRE:
        centres = np.column_stack(centre_of_mass(np.asarray(images)[fits]))
        fits[fits.nonzero()] = np.abs(centres - np.array(stats.shape) / 2).max(axis=1) < _OFF_CENTRE
    return fits


def _span(marks: Array) -> Array:
    """From the first true value of each row to the last."""
    return np.asarray(marks.shape[1] - marks.argmax(axis=1) - marks[:, ::-1].argmax(axis=1))
