"""A photo of one thing on a plain background, for a model of solid things such as Fashion-MNIST."""

import numpy as np
from PIL import Image
lazy from scipy import ndimage

from mnistnn.images.filters import border, ink_box
from mnistnn.images.glyph import fitted, placed
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array

Prepared = tuple[Array, tuple[slice, slice]]  # the image for the network, and where in the picture it was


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
