"""The one step between a reader's arrays and the network: it settles the format of a whole split."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace
from numpy.typing import ArrayLike

from mnistnn.core.array_files import File
from mnistnn.data.catalogue import Entry
from mnistnn.images.pixel_detection import MANY, recognise, rows_are_transposed, settle
from mnistnn.images.pixels import Pictures, PixelFormat, Place, as_grey
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array


class Raw(NamedTuple):
    """Images and labels as their source has them."""

    origin: str  # for messages
    values: ArrayLike
    labels: ArrayLike | None = None
    ids: list[str] | None = None  # a table's own names for its rows
    pixel_place: Place | None = None
    label_place: Callable[[int], str] | None = None
    published: Entry | None = None  # the data set that these are, if that is known
    pixels: PixelFormat | None = None  # their format, if that is known
    on_their_side: bool = False  # whether their file's name suggests so
    pictures: Pictures | None = None  # how they were made from pictures, if they were
    named_by_user: bool = False  # whether the labels are the names of folders or files, so that none can be missing


class Reader(NamedTuple):
    """A split that has been found, but not read yet."""

    read: Callable[[], Raw]
    files: list[File]


def convert(raw: Raw, given: PixelFormat | None, stats: ImageStats | None) -> tuple[Array, PixelFormat]:
    """The images for the network, and the format that they had: the one `given`, a model's, or their own."""
    values = as_grey(raw.values, raw.origin)
    known = stats.pixel_format if stats and stats.shape == values.shape[1:] else None
    if raw.pixels and not given:
        found = raw.pixels
    elif known and not given:
        found = recognise(values, known, raw.origin, len(values) >= MANY, raw.pixel_place)
    else:
        found = settle(values, raw.origin, given, raw.pixel_place)
    if raw.pictures and not known and found.pictures != "whole":
        found = replace(found, pictures=raw.pictures)
    suspect = not (raw.pixels or raw.pictures) and (raw.on_their_side or bool(known and known.transposed))
    found = replace(found, transposed=given.transposed if given else suspect and rows_are_transposed(values))
    return found.upright(found.convert(values)), found


def convert_like(raw: Raw, training: PixelFormat) -> tuple[Array, PixelFormat]:
    """The same for a test split, which is read as its training split unless it plainly cannot be."""
    values = as_grey(raw.values, raw.origin)
    found = recognise(values, training, raw.origin, False, raw.pixel_place)
    return found.upright(found.convert(values)), found
