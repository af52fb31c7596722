"""What the page networks take in: the strokes, without the paper's own light and shade."""

import numpy as np

from mnistnn.images.filters import closing, maximum_filter
from mnistnn.nn.layers import Array

PAPER = 0.7  # beyond a picture's edge lies plain paper, as light as this share of its pixels

# Pixels. What is more than twice as wide is a shadow or the desk. The recogniser must tell a printed disc from a 0.
_STROKE = 5
_SHAPE = 13
_REACH = 20  # pixels, about one digit
_FAINT = 10  # grey levels; less contrast than this is not stretched to full strength


def dark_strokes(grey: Array) -> Array:
    """From uint8 to between 0 and 1, so that pale pencil and black ink look alike."""
    return _stretched(np.subtract(closing(grey, _SHAPE), grey, dtype=np.float32))


def any_strokes(grey: Array) -> Array:
    """The same where the ink's shade is not known: dark strokes are positive, and light ones negative."""
    return _stretched(np.subtract(closing(grey, _STROKE) - grey, closing(~grey, _STROKE) - ~grey, dtype=np.float32))


def _stretched(strokes: Array) -> Array:
    strokes /= np.add(maximum_filter(np.abs(strokes).astype(np.uint8), _REACH), _FAINT, dtype=np.float32)
    return strokes
