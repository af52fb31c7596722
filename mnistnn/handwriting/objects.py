"""Pictures that are not writing on a page: a photo of one thing, or an image that is prepared already."""

import numpy as np
from PIL import Image
lazy from scipy import ndimage

from mnistnn.images.filters import border, centre_of_mass, ink_box
from mnistnn.images.glyph import fitted, placed
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array

Prepared = tuple[Array, tuple[slice, slice]]  # the image for the network, and where in the picture it was


def already_prepared(image: Image.Image, stats: ImageStats) -> Prepared | None:
    """A data set's own image, saved as a picture or as its negative, goes to the network unchanged."""
    if image.size[::-1] != stats.shape:
        return None
    grey = np.asarray(image.convert("L"))
    for pixels in grey, ~grey:
        if np.count_nonzero(border(pixels)) > (0.6 if stats.solid else 0.2) * len(border(pixels)):
            continue
        if not pixels.any():
            return None
        box = ink_box(pixels > 0)
        extent = max(side.stop - side.start for side in box) - stats.extent * max(stats.shape)
        off_centre = np.abs(np.array(centre_of_mass(pixels)) - np.array(stats.shape) / 2).max()
        if stats.solid or (-2.5 < extent < 0.5 and (off_centre < 0.75 or stats.extent > 0.8)):
            return pixels, box
    return None


def find_object(image: Image.Image, stats: ImageStats) -> Prepared | None:
    """The thing that stands out from a plain background: light on black, centred, with its shading kept."""
    pixels = np.atleast_3d(np.asarray(image))
    ground = np.median(border(pixels), axis=0).astype(np.int16)
    unlike = np.abs(pixels - ground).max(axis=2).astype(np.uint8)
    shown = unlike > max(10, 3 * np.quantile(border(unlike), 0.6))
    labels, count = ndimage.label(shown, np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    if not count or areas[1:].max() < 0.003 * shown.size:
        return None
    shown &= (areas > 0.1 * areas[1:].max())[labels]
    box = ink_box(shown)
    small = fitted((unlike * shown)[box], stats)
    small = np.rint(small * (255 / max(small.max(), 1))).astype(np.uint8)
    return placed(small, [side / 2 for side in small.shape], stats), box
