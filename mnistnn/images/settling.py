"""Finds the format of a training set. This is the only step that looks at more than one image."""

import math
from typing import NoReturn

import numpy as np

from mnistnn.core.errors import MnistnnError, warn
from mnistnn.images.conversion import Levels, polarity
from mnistnn.images.pixels import PixelFormat, Place, Scale
from mnistnn.images.shapes import median, scattered
from mnistnn.nn.layers import Array

_USUAL_TOPS = 1, 16, 255  # of scales that start at 0
_ROUNDING = 0.003  # of a scale
_ODD_SHARE = 0.01  # of the images: the most extreme ones have no say in the format
_FEWEST_FOR_ODD = 16  # among fewer images, none is taken for odd
_LOOKED_AT = 1024  # images, for their polarity
_MOSTLY_PLAIN = 0.9
_MIXED = 1 / 3  # with so many negatives, the polarity may be what the classes differ in


def settle(values: Array, origin: object, place: Place, given: PixelFormat | None = None) -> PixelFormat:
    """The scale of the images, unless it is `given`, and what they look like on it."""
    levels = Levels.of(values, place)
    (drawn,) = levels.contrast.nonzero()  # a blank image says nothing
    if not len(drawn):
        drawn = np.arange(len(values))
    some = scattered(drawn, _LOOKED_AT)
    sides = polarity(values[some], levels.take(some))
    side = _common_side(sides, levels.take(some), origin, given)

    usual = levels.take(drawn)
    if side and not given:
        usual = usual.take(usual.ink_side != -side)
    odd_share = 0 if given else _ODD_SHARE
    scale = given.scale if given else _find_scale(values, levels, drawn, place)
    if side and not given:
        scale = _from_ground_to_ink(scale, side, usual)

    shares = usual.on(scale)
    lowest_ground, highest_ground = _extremes(shares.ground, odd_share)
    return PixelFormat(
        *scale,
        grounds=(round(min(lowest_ground, 1), 3), round(max(highest_ground, 0), 3)) if side else None,
        faintest=round(min(_extremes(shares.contrast, odd_share)[0], 1), 3),
        pictures="writing" if np.mean(sides != 0) > 0.5 else "whole",
    )


def _common_side(sides: Array, levels: Levels, origin: object, given: PixelFormat | None) -> int:
    """1 if the set is light on a plain ground, -1 if it is dark on one, and otherwise 0."""
    if np.mean(sides != 0) < _MOSTLY_PLAIN:
        return 0
    side = 1 if sides.sum() >= 0 else -1
    negatives = np.mean(sides == -side)
    usual = levels.take(sides == side)
    has_one_ground = np.ptp(_extremes(usual.ground, _ODD_SHARE)) < median(usual.contrast) / 2
    if negatives <= _ODD_SHARE or (negatives < _MIXED and has_one_ground):
        return side
    if not given:
        warn(
            f"{origin}: {negatives:.0%} of the images look like negatives of the others, and stay so. "
            "If that is a mistake, invert them in the source."
        )
    return 0


def _from_ground_to_ink(scale: Scale, side: int, usual: Levels) -> Scale:
    """Turns the scale so that it starts at the ground. Grey paper and pale ink narrow it."""
    background, ink = scale[::side]
    ground = _extremes(usual.ground, _ODD_SHARE)[::side][0]  # the furthest from the ink, so that no image loses any
    strongest = float(usual.most.max() if side > 0 else usual.least.min())
    span = abs(ink - background)
    if abs(ground - background) > _ROUNDING * span or abs(strongest - ink) > span / 4:
        return Scale(ground, strongest)
    return Scale(background, ink)


def _extremes(numbers: Array, odd_share: float) -> tuple[float, float]:
    """The least and the greatest, but for the odd ones at each end."""
    odd = math.ceil(odd_share * len(numbers)) if len(numbers) >= _FEWEST_FOR_ODD else 0
    ordered = np.sort(numbers)
    return float(ordered[odd]), float(ordered[-1 - odd])


def is_usual(scale: Scale) -> bool:
    return scale.background == 0 and scale.ink in _USUAL_TOPS


def _usual_scale(low: float, high: float) -> Scale | None:
    """The one that holds these values, and of which they use more than a quarter."""
    fitting = (top for top in _USUAL_TOPS if -_ROUNDING * top <= low and top / 4 < high <= (1 + _ROUNDING) * top)
    return next((Scale(0, top) for top in fitting), None)


def _find_scale(values: Array, levels: Levels, drawn: Array, place: Place) -> Scale:
    """From low to high. A value that the other images show to be stray is refused."""
    low = _extremes(levels.least[drawn], _ODD_SHARE)[0]
    high = _extremes(levels.most[drawn], _ODD_SHARE)[1]
    if scale := _usual_scale(low, high):
        _refuse_outside(values, levels, scale, _ROUNDING * scale.ink, place)
        if scale.ink == 255 and values.dtype.kind == "f":
            _refuse_fractions(values, levels, scale, place)
        return scale
    if high > low:
        _refuse_outside(values, levels, Scale(low, high), high - low, place)
    least = float(levels.least.min())
    most = float(levels.most.max())
    if most > least:
        _refuse_codes(values, levels, least, most, place)
    return Scale(least, most if most > least else least + 1)


def _refuse_codes(values: Array, levels: Levels, least: float, most: float, place: Place) -> None:
    """One number that lies outside 0 to 255, and apart from all the others, stands for a missing value."""
    above_least = float(values.min(where=values > values.min(), initial=values.max()))
    below_most = float(values.max(where=values < values.max(), initial=values.min()))
    for code, others in (most, Scale(least, below_most)), (least, Scale(above_least, most)):
        span = others.ink - others.background
        gap = max(code - others.ink, others.background - code)
        others_are_bytes = _usual_scale(*others) == (0, 255) and gap >= 1
        is_rare = np.mean(values == code) < 0.5  # or it would be the ground
        if not 0 <= code <= 255 and span > 0 and is_rare and (gap > span or others_are_bytes):
            _refuse_outside(values, levels, others, 0, place)


def _refuse_outside(values: Array, levels: Levels, scale: Scale, slack: float, place: Place) -> None:
    bottom = scale.background - slack
    top = scale.ink + slack
    for image in np.flatnonzero((levels.least < bottom) | (levels.most > top))[:1].tolist():
        pixels = values[image].astype(float)
        _refuse(values, image, (pixels < bottom) | (pixels > top), scale, place)


def _refuse_fractions(values: Array, levels: Levels, scale: Scale, place: Place) -> None:
    """An image of 0 to 1 among those of 0 to 255."""
    for image in np.flatnonzero((levels.most > 0) & (levels.most <= 1)).tolist():
        if (is_fraction := values[image] % 1 > 0).any():
            _refuse(values, image, is_fraction, scale, place)


def _refuse(values: Array, image: int, is_stray: Array, scale: Scale, place: Place) -> NoReturn:
    pixel = int(is_stray.argmax())
    raise MnistnnError(
        f"{place(image, pixel)}: `{float(values[image].flat[pixel]):g}` is not on the others' scale of "
        f"{scale.background:g} to {scale.ink:g}. Mend that value, or give the scale with --pixels LOW..HIGH."
    )
