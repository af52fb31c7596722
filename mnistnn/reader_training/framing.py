"""What bounds the writing: the lines of a form, and the edges of the picture."""

import numpy as np

from mnistnn.handwriting.strips import PAPER
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, pick


def column_lines(boxes: Array, size: float, rng: Rng) -> list[float]:
    """Where a table or a form could have its upright lines."""
    room = boxes[1:, 0] - boxes[:-1, 2]
    inner = (boxes[:-1, 2] + room * rng.uniform(0.2, 0.8))[room > size * pick([0.25, 0.5, 0.5], rng)]
    return [boxes[0, 0] - size * rng.uniform(0, 0.8), *inner, boxes[-1, 2] + size * rng.uniform(0, 0.8)]


def cropped(grey: Array, boxes: Array, size: float, rng: Rng) -> Array:
    """As if the picture ended close around the writing. What lies beyond a picture is taken for plain paper."""
    margins = size * rng.uniform(-0.06, pick([0.25, 0.8], rng), 4)
    left, top = np.maximum(boxes[:, :2].min(axis=0) - margins[:2], 0).astype(int)
    right, bottom = np.maximum(boxes[:, 2:].max(axis=0) + margins[2:] + 1, 0).astype(int)
    if not (kept := grey[top:bottom, left:right]).size:
        return grey
    cropped = np.full_like(grey, np.quantile(kept, PAPER))
    cropped[top:bottom, left:right] = kept
    return cropped
