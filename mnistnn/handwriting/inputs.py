"""How a picture becomes one image for a model. `train`, `evaluate`, `predict` and `visualize` all come here."""

import numpy as np
from PIL import Image

from mnistnn.images.changes import Changes
from mnistnn.images.conversion import convert, convert_as_given
from mnistnn.images.filters import centre_of_mass, ink_box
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


def kept_whole(picture: Picture, stats: ImageStats, given: PixelFormat | None, changes: Changes) -> Array | None:
    """The picture as an image for the network. None if what it shows must be found and cropped first."""
    known = stats.pixels
    is_kept = given or known.pictures == "whole"
    if not is_kept and picture.size[::-1] != stats.shape:
        return None

    def place(image: int, pixel: int) -> str:
        return "The picture" if isinstance(picture.source, bytes | Image.Image) else str(picture.source)

    own_changes = Changes()
    values = whole_values(picture, stats.shape, own_changes)[None]
    images = convert_as_given(values, given, place) if given else convert(values, known, place, own_changes)
    if not is_kept and known.pictures == "writing" and not _is_prepared(values[0], images[0], stats):
        return None
    changes += own_changes
    is_transposed = given.transposed if given else known.turns(flat=False) and known.pictures != "writing"
    return np.asarray((transposed(images) if is_transposed else images)[0])


def _is_prepared(values: Array, image: Array, stats: ImageStats) -> bool:
    """Whether it is a data set's own image or its negative: on pure black or white, and sized and centred."""
    border = border_of(values[None])
    off_the_ground = min(np.mean(border > _BLACK), np.mean(border < 255 - _BLACK))
    if off_the_ground > (_THINGS_ON_THE_BORDER if stats.solid else _INK_ON_THE_BORDER) or image.max() <= _BLACK:
        return False
    if stats.solid:
        return True
    excess = max(side.stop - side.start for side in ink_box(image > _BLACK)) - stats.extent * max(stats.shape)
    off_centre = np.abs(np.array(centre_of_mass(image)) - np.array(stats.shape) / 2).max()
    return bool(-_SMALLER < excess < _LARGER and (off_centre < _OFF_CENTRE or stats.extent > _NO_ROOM_TO_CENTRE))
