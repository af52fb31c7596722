"""The one step between a reader's arrays and the network's bytes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from mnistnn.core.array_files import File
from mnistnn.core.errors import warn
from mnistnn.data.catalogue import Entry
from mnistnn.images.changes import Changes
from mnistnn.images.conversion import convert, convert_as_given
from mnistnn.images.pixels import BYTES, Images, Pictures, PixelFormat, Place, numbered
from mnistnn.images.settling import is_usual, settle
from mnistnn.images.shapes import as_array, as_grey, is_flat, transposed
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array


class Raw(NamedTuple):
    """Images and labels as their source has them."""

    origin: str  # for messages
    values: ArrayLike
    labels: ArrayLike | None = None
    places: Array | None = None  # each image's file name, or the number of its line
    ids: list[str] | None = None  # a table's own names for its rows
    pixel_place: Place | None = None
    label_place: Callable[[int], str] | None = None
    published: Entry | None = None  # the data set that these are, if that is known
    is_standard: bool = False  # whether they are known to be upright bytes like MNIST's
    on_their_side: bool = False  # as EMNIST publishes them
    stats: ImageStats | None = None  # those that they were prepared for, if they are the network's bytes already
    pictures: Pictures | None = None  # how they were made from pictures, if they were
    changes: Changes | None = None  # on the way here
    named_by_user: bool = False  # whether the labels are the names of folders or files, so that none can be missing

    @property
    def place(self) -> Place:
        return self.pixel_place or numbered(self.origin)


class Wanted(NamedTuple):
    """How to read a split. With neither, it is a training set, whose format is yet to be settled."""

    stats: ImageStats | None = None  # those of a model, or of the training split
    given: PixelFormat | None = None  # by the user


class Reader(NamedTuple):
    """A split that has been found, but not read yet."""

    read: Callable[[Wanted], Raw]
    files: list[File]
    is_standard: bool = False  # as in `Raw`


def take_in(raw: Raw, wanted: Wanted) -> tuple[Array, ImageStats]:
    """The images for the network, and their stats, with the format that they were read in. Says what it changed."""
    changes = raw.changes or Changes()
    array = as_array(raw.values, raw.origin)
    if raw.stats:
        changes.say(raw.origin, len(array), raw.stats.pixels.scale)
        return array.view(Images), raw.stats

    array = _count_first(array, raw)
    values = as_grey(array, raw.origin, changes)
    stats = wanted.stats if wanted.stats and wanted.stats.shape == values.shape[1:] else None
    if stats and not wanted.given:
        pixels = _like_the_models(raw, stats.pixels, is_flat(array))
    else:
        pixels = _settled(raw, values, wanted.given, is_flat(array))
    images = _as_bytes(raw, values, pixels, wanted.given, changes)
    changes.say(raw.origin, len(images), pixels.scale)
    if pixels.transposed:
        images = transposed(images)
    return images, replace(stats, pixels=pixels) if stats else ImageStats.of(images, pixels)


def _as_bytes(raw: Raw, values: Array, pixels: PixelFormat, given: PixelFormat | None, changes: Changes) -> Array:
    if given:
        return convert_as_given(values, given, raw.place)
    if raw.is_standard and pixels == PixelFormat():  # looking at each of them would change none
        return values.view(Images)
    return convert(values, pixels, raw.place, changes, raw.is_standard or isinstance(raw.values, Images))


def _like_the_models(raw: Raw, known: PixelFormat, flat: bool) -> PixelFormat:
    on_their_side = raw.on_their_side or (known.turns(flat) and not raw.is_standard)
    return replace(known, transposed=on_their_side, flat=flat) if on_their_side or known.transposed else known


def _settled(raw: Raw, values: Array, given: PixelFormat | None, flat: bool) -> PixelFormat:
    if raw.is_standard and not given:
        return PixelFormat()
    pixels = settle(values, raw.origin, raw.place, given)
    if not given and not is_usual(pixels.scale):
        _say_what_was_settled(raw.origin, values, pixels)
    pictures = raw.pictures if raw.pictures and pixels.pictures != "whole" else pixels.pictures
    return replace(pixels, transposed=given.transposed if given else raw.on_their_side, flat=flat, pictures=pictures)


def _say_what_was_settled(origin: str, values: Array, pixels: PixelFormat) -> None:
    done = "inverted" if pixels.scale.is_inverted else "stretched the contrast of"
    as_they_are = BYTES if values.min() >= 0 and 1 < values.max() <= 255 else "LOW..HIGH"
    warn(
        f"{origin}: {done} all {len(values):,} images, taking {pixels.background:g} for background and "
        f"{pixels.ink:g} for full ink. To choose other ends, add --pixels {as_they_are} (in Python, pixels=)."
    )


def _count_first(array: Array, raw: Raw) -> Array:
    """MATLAB's files, such as SVHN's, count their images along the last axis. The number of labels shows it."""
    if raw.labels is None or array.ndim < 2:
        return array
    counts = np.shape(raw.labels)
    if len(array) not in counts and array.shape[-1] in counts and array.shape[-1] > 1:
        return np.moveaxis(array, -1, 0)
    return array
