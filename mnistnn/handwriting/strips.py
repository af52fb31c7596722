"""Cutting one line out of a page: straight, without its slant, and at the size that the recogniser knows."""

import cmath
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from mnistnn.handwriting.contrast import PAPER, dark_strokes
from mnistnn.handwriting.detection import Line
from mnistnn.handwriting.networks import DIGIT_HEIGHT, FRAME, STRIP_HEIGHT, WIDTH_CORRECTION
from mnistnn.handwriting.page import Page
from mnistnn.nn.layers import Array

_MARGIN = 1.1  # heights of a digit, before and after the line: room for a minus or a point
_PIECE = 24  # pixels of a strip that are cut along one straight piece of the line
_OVERSAMPLING = 1.4  # of the page, so that cutting at an angle blurs less


class Strip(NamedTuple):
    pixels: Array  # as the recogniser takes them
    knots: Array  # the points of the page, as x + iy, that lie along its middle, `_PIECE` apart
    across: complex  # one of its pixels, on the page
    downs: Array  # the same downwards, at each knot

    def column_at(self, x: Array) -> Array:
        """Where the strip's middle passes each x of the page."""
        return np.asarray(np.interp(x, self.knots.real, _PIECE * np.arange(len(self.knots))))

    def on_page(self, boxes: Array) -> Array:
        """Boxes (count, 4) in the strip, as upright boxes in the page."""
        left, top, right, bottom = boxes.T
        places = _PIECE * np.arange(len(self.knots))
        downs = np.interp((left + right) / 2, places, self.downs)
        middles = np.interp((left + right) / 2, places, self.knots) + downs * (top + bottom - STRIP_HEIGHT) / 2
        across = self.across * np.maximum(right - left, 1) / 2
        down = downs * np.maximum(bottom - top, 1) / 2
        x = np.hypot(across.real, down.real)
        y = np.hypot(across.imag, down.imag)
        return np.stack([middles.real - x, middles.imag - y, middles.real + x, middles.imag + y], axis=1)


def cut_strip(page: Page, line: Line) -> Strip:
    scale = DIGIT_HEIGHT / line.height
    heading = cmath.exp(1j * line.angle)
    level = line.middles / heading
    step = line.width**WIDTH_CORRECTION / scale
    start = level.real.min() - _MARGIN * line.height
    width = FRAME * math.ceil((level.real.max() + _MARGIN * line.height - start) / step / FRAME)
    along = start + step * _PIECE * np.arange(math.ceil(width / _PIECE) + 1)
    # The strip follows the line's bends and changes of size, but not each symbol's ups and downs.
    distances = np.abs(along[:, None] - level.real) / line.height
    weights = np.exp(distances.min(axis=1, keepdims=True) - distances) * line.probabilities**2
    weights /= weights.sum(axis=1, keepdims=True)
    knots = (along + 1j * (weights @ level.imag)) * heading
    downs = (1j - line.slant) * heading * (weights @ line.heights) / DIGIT_HEIGHT

    edges = np.stack([knots - downs * STRIP_HEIGHT / 2, knots + downs * STRIP_HEIGHT / 2])
    around = edges.real.min(), edges.imag.min(), edges.real.max(), edges.imag.max()
    part, (left, top, right, bottom) = page.cut(around, _OVERSAMPLING * scale)
    x = (edges.real - left) * part.width / (right - left)
    y = (edges.imag - top) * part.height / (bottom - top)
    corners = np.stack([x, y], axis=2).swapaxes(0, 1).tolist()  # (knots, top and bottom, x and y)
    mesh = [
        ((n * _PIECE, 0, (n + 1) * _PIECE, STRIP_HEIGHT), (*first[0], *first[1], *second[1], *second[0]))
        for n, (first, second) in enumerate(pairwise(corners))
    ]
    part = ImageOps.invert(part) if line.light else part
    share = PAPER if page.width > line.height / 3 else 1  # a close crop of a 1 is nearly all ink
    paper = int(np.searchsorted(np.cumsum(part.histogram()), share * part.width * part.height))
    size = len(mesh) * _PIECE, STRIP_HEIGHT
    grey = np.asarray(part.transform(size, Image.Transform.MESH, mesh, Image.Resampling.BILINEAR, fillcolor=paper))
    return Strip(dark_strokes(grey[:, :width]), knots, step * heading, downs)
