"""Telling ink from paper, whatever their colours and however they are lit."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy import ndimage

from mnistnn.handwriting.filters import border, closed, quantiles, resized, running
from mnistnn.nn.layers import Array

_SMALLEST_SIDE = 56  # smaller pictures are enlarged, so that a stroke is some pixels wide
_THUMBNAIL = 128
_REACHES = 1 / 80, 1 / 32, 1 / 14, 1 / 5  # as shares of the side, from a pen to a brush that fills the picture
_LEAST_REACH = 9


@dataclass(frozen=True)
class Ink:
    strength: Array  # uint8: how much of the paper's light is missing, 255 for all of it
    floor: int  # what the paper's own grain reaches
    reach: int  # in pixels; no stroke is wider than twice this
    off_paper: Array | None  # a coarse boolean map of the desk, deep shadows and their edges


def light_ink_odds(image: Image.Image) -> float:
    """Above 1 if the writing seems lighter than its ground."""
    grey = _thumbnail(np.asarray(image.convert("L")))
    darkest, usual, brightest = quantiles(grey, 0, 0.5, 1)
    if (height := len(grey)) > 2.5 * (width := grey.shape[1]):  # a 1 cut out closely is more ink than paper
        middle = grey[height // 4 : height - height // 4, width // 3 : width - width // 3]
        if abs(lighter_by := middle.mean() - border(grey).mean()) > 0.3 * (brightest - darkest):
            return 2 if lighter_by > 0 else 0.5
    if 3 * (brightest - min(usual, quantiles(border(grey), 0.5)[0])) < usual - darkest:
        return 0  # nothing is much lighter than the ground
    samples = resized(grey, 14, 14, Image.Resampling.NEAREST)
    ground = resized(ndimage.median_filter(samples, 9, mode="nearest"), *grey.shape).astype(np.float32)
    # Ink is both narrow and unlike its surroundings. The edge of a desk is not narrow, and the
    # gap between two strokes is not unlike its surroundings.
    reach = max(grey.shape) // 9
    sheet = ~closed(~closed(grey, reach // 6), reach)  # without anything light and narrow
    darker = np.minimum(closed(grey, reach) - grey, np.maximum(ground, sheet) - grey)
    lighter = grey - np.maximum(ground, sheet)
    # Where there is a broad bright surface, that is the paper, and light things beside it are not ink.
    lighter *= running(sheet, 1, np.minimum) > 0.6 * sheet.max() - 20
    dark, light = (float(np.square(evidence.clip(0)).sum()) for evidence in (darker, lighter))
    return (light + 1) / (dark + 1) / (2.5 if sheet.max() > 100 else 1)


def find_ink(image: Image.Image, light: bool) -> Ink:
    grey = _dark_on_light(image, light)
    if (side := math.sqrt(grey.size)) < _SMALLEST_SIDE:
        height, width = (length * _SMALLEST_SIDE / side for length in grey.shape)
        grey = resized(grey, height, width, Image.Resampling.BICUBIC)
    elif side > 3 * _SMALLEST_SIDE and _grain(grey):
        grey = np.asarray(Image.fromarray(grey).filter(ImageFilter.BoxBlur(0.8)))
    reach = _reach(grey)
    paper = _paper(grey, reach)
    dimmest, bright = quantiles(_sample(paper), 0, 0.8)
    even = dimmest > 0.95 * bright
    trough: Array | int = 0
    if reach > _LEAST_REACH and not even:
        # The bottom of a narrow shadow is as narrow as a stroke. The wider trough around it gives it away.
        trough = np.minimum((closed(paper, 2 * reach) - paper) // 2, paper // 10)
    missing = (np.maximum(paper - trough, grey) - grey) * np.float32(255)
    # A shadow dims paper and ink alike, so their ratio stays. In the darkest places it is mostly noise.
    missing /= np.maximum(paper, np.uint8(max(bright / 2, 40)))
    low, middle = quantiles(_sample(missing), 0.1, 0.4)
    middle = min(middle, 4 * low + 12)  # both are bare paper, unless fat strokes cover most of it
    strength = np.maximum(missing - np.float32(middle), 0).astype(np.uint8)
    floor = round(min(6 + 4 * (middle - low), 100))
    return Ink(strength, floor, reach, None if even else _off_paper(paper, strength))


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
    """Enough to wipe out the strokes, and no more, so that shadows stay part of the paper."""
    small = _thumbnail(grey)
    side = math.sqrt(small.size)
    blank = closed(small, math.ceil(_REACHES[-1] * side))
    deep = max(0.4 * int((blank - small).max()), 12)
    # A margin over what is tried on the thumbnail. Of shares that come to the same reach, the last is tried.
    reaches = {max(math.ceil((1.5 * s + 0.005) * math.sqrt(grey.size)), _LEAST_REACH): s for s in _REACHES}
    for reach, share in list(reaches.items())[:-1]:
        shade = closed(small, math.ceil(share * side))
        if not _is_writing(blank - shade, deep, shade):
            return reach
    return max(reaches)


def _is_writing(depth: Array, deep: float, shade: Array) -> bool:
    """Of broad dark shapes. Shadows and desks come in from the border, and are soft or stay near it."""
    if not (broad := depth > deep).any():
        return False
    labels, count = ndimage.label(broad)
    outer = np.zeros(count + 1, bool)
    outer[border(labels)] = True
    if (np.bincount(labels.ravel())[1:][~outer[1:]] > broad.sum() / 10).any():
        return True
    middle = tuple(slice(side // 4, side - side // 4) for side in broad.shape)
    steps = (running(shade, 1) - shade)[middle][running(broad, 1)[middle]]
    grazing = np.count_nonzero(border(broad)) < 0.15 * max(broad.shape)
    return bool(steps.max(initial=0) > (0.2 if grazing else 0.42) * depth.max())


def _paper(grey: Array, reach: int) -> Array:
    """The picture as it would be with nothing written on it."""
    # Light that fades towards the border goes on fading beyond it. A stroke along the border does not.
    inside, rim = closed(grey, reach), border(grey)
    if rim.min() == rim.max():
        return inside
    beyond = _closed_past_border(grey, reach)
    return np.where(inside - beyond < inside // 4, beyond, inside)


def _closed_past_border(grey: Array, reach: int) -> Array:
    rows, columns = (np.arange(-reach, length + reach) for length in grey.shape)
    extended = grey.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    return closed(extended, reach)[reach:-reach, reach:-reach]


def _off_paper(paper: Array, strength: Array) -> Array | None:
    """The sharp edges of the main bright surface, and what lies beyond them unless it is paper in shadow."""
    small = _thumbnail(paper)
    brightest = running(small, 1)
    edges = brightest - running(small, 1, np.minimum) > brightest // 7 + 4
    if not edges.any() or edges.all():
        return None
    regions = ndimage.label(~edges)[0].ravel()
    areas = np.maximum(np.bincount(regions), 1)
    levels = np.bincount(regions, small.ravel()) / areas
    marked = np.bincount(regions, _thumbnail(strength).ravel() > 5) / areas
    sheet = 1 + (areas * levels**3)[1:].argmax()
    shaded = (levels > 0.35 * levels[sheet]) & (marked < marked[sheet] + 0.2) & (areas > small.size / 12)
    off: Array = ((levels < 0.8 * levels[sheet]) & ~shaded)[regions].reshape(small.shape) | running(edges, 1)
    return off


def _thumbnail(grey: Array) -> Array:
    shrink = round(math.sqrt(grey.size) / _THUMBNAIL)
    return np.asarray(Image.fromarray(grey).reduce(shrink)) if shrink > 1 else grey


def _sample(values: Array) -> Array:
    step = 1 + int(math.sqrt(values.size)) // 48
    return values[::step, ::step]
