"""Telling ink from paper, whatever their colours and however they are lit."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy import ndimage

from mnistnn.handwriting.filters import closed, quantiles, resized, spread
from mnistnn.nn.layers import Array

_SMALLEST_SIDE = 56  # smaller pictures are enlarged, so that a stroke is some pixels wide
_THUMBNAIL = 128


@dataclass(frozen=True)
class Ink:
    strength: Array  # uint8: how much of the paper's light is missing, 255 for all of it
    floor: int  # what the paper's own grain reaches
    reach: int  # in pixels; no stroke is wider than twice this
    off_paper: Array  # a coarse boolean map of the desk, deep shadows and their edges


def light_ink_odds(image: Image.Image) -> float:
    """Above 1 if the writing seems lighter than its ground."""
    grey = _thumbnail(np.asarray(image.convert("L")))
    samples = resized(grey, 14, 14, Image.Resampling.NEAREST)
    ground = resized(ndimage.median_filter(samples, 9, mode="nearest"), *grey.shape).astype(np.float32)
    (usual,) = quantiles(samples, 0.5)
    counts = np.where(ground < 0.6 * usual - 20, 0.02, 1)  # the things on a dark desk count for little
    # Ink is both narrow and unlike its surroundings. The edge of a desk is not narrow, and the
    # gap between two strokes is not unlike its surroundings.
    dark, light = (
        float((np.minimum(closed(shade, max(grey.shape) // 4) - shade, unlike).clip(0) ** 2 * counts).sum())
        for shade, unlike in ((grey, ground - grey), (~grey, grey - ground))
    )
    return (light + 1) / (dark + 1) / (2.5 if usual > 100 else 1)


def find_ink(image: Image.Image, light: bool) -> Ink:
    grey = _dark_on_light(image, light)
    if (side := math.sqrt(grey.size)) < _SMALLEST_SIDE:
        height, width = (length * _SMALLEST_SIDE / side for length in grey.shape)
        grey = resized(grey, height, width, Image.Resampling.BICUBIC)
    elif side > 3 * _SMALLEST_SIDE and _grain(grey):
        grey = np.asarray(Image.fromarray(grey).filter(ImageFilter.BoxBlur(0.8)))
    reach = _reach(grey)
    paper = _paper(grey, reach)
    bright = quantiles(_sample(paper), 0.8)[0]
    # A shadow dims paper and ink alike, so their ratio stays. In the darkest places it is mostly noise.
    missing = (paper - grey) * np.float32(255)
    missing /= np.maximum(paper, np.uint8(max(bright / 2, 40)))
    low, middle = quantiles(_sample(missing), 0.1, 0.4)  # paper, even where fat strokes cover half
    strength = np.maximum(missing - np.float32(middle), 0).astype(np.uint8)
    return Ink(strength, round(min(6 + 4 * (middle - low), 100)), reach, _off_paper(paper))


def _dark_on_light(image: Image.Image, light: bool) -> Array:
    image = ImageChops.invert(image) if light else image
    if image.mode == "L":
        return np.asarray(image)
    # A yellow or red pen is nearly as bright as paper, except in its darkest channel.
    red, green, blue = map(np.asarray, image.split())
    grey: Array = np.asarray(image.convert("L")) // 2 + np.minimum(np.minimum(red, green), blue) // 2
    return grey


def _grain(grey: Array) -> bool:
    """Whether this is a photo or scan. In a drawing, most neighbours are exactly alike."""
    return bool((_sample(grey[:, 1:]) != _sample(grey[:, :-1])).mean() > 0.3) if grey.shape[1] > 1 else False


def _reach(grey: Array) -> int:
    """Enough to wipe out the strokes, and no more, so that shadows stay part of the paper.

    Strokes have sharp edges and shadows soft ones, so it is enough when no more edges go.
    """
    small, shares = _thumbnail(grey), (1 / 30, 1 / 12, 1 / 4)

    def edges(shade: Array) -> float:
        steps = (spread(shade, 1) - shade).astype(np.float32).ravel()
        return float(np.square(steps * steps).sum())

    left = [edges(closed(small, math.ceil(share * math.sqrt(small.size)))) for share in shares]
    enough = min(left) + 0.02 * max(edges(small) - min(left), 0)
    share = next(share for share, remaining in zip(shares, left, strict=True) if remaining <= enough)
    return math.ceil(1.4 * share * math.sqrt(grey.size))


def _paper(grey: Array, reach: int) -> Array:
    """The picture as it would be with nothing written on it."""
    inside = closed(grey, reach)
    # Light that fades towards the border goes on fading beyond it. A stroke along the border does not.
    rows, columns = (np.arange(-reach, length + reach) for length in grey.shape)
    extended = grey.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    beyond = closed(extended, reach)[reach:-reach, reach:-reach]
    return np.where(inside - beyond < inside // 5, beyond, inside)


def _off_paper(paper: Array) -> Array:
    """All that lies beyond a sharp edge from the main bright surface, and is darker."""
    small = _thumbnail(paper)
    brightest = spread(small, 1)
    edges = brightest - spread(small, 1, np.minimum) > brightest // 7 + 4
    if not edges.any() or edges.all():
        return np.zeros((1, 1), bool)
    regions = ndimage.label(~edges)[0].ravel()
    areas = np.bincount(regions)
    levels = np.bincount(regions, small.ravel()) / np.maximum(areas, 1)
    sheet = 1 + (areas * levels**3)[1:].argmax()
    off: Array = (levels < 0.8 * levels[sheet])[regions].reshape(small.shape) | spread(edges, 1)
    return off


def _thumbnail(grey: Array) -> Array:
    shrink = round(math.sqrt(grey.size) / _THUMBNAIL)
    return np.asarray(Image.fromarray(grey).reduce(shrink)) if shrink > 1 else grey


def _sample(values: Array) -> Array:
    step = 1 + int(math.sqrt(values.size)) // 48
    return values[::step, ::step]
