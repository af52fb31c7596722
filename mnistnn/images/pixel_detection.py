"""Works out the format of pixel values.

`settle` finds that of a whole data set, and `recognise` that of images which come later.
No image of a set is ever treated differently from the others.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mnistnn.core.errors import MnistnnError, warn
from mnistnn.images.pixels import Levels, PixelFormat, Place, border_of, check_finite, median, numbered, scattered
from mnistnn.nn.layers import Array

MANY = 16  # images; fewer say too little about their own format
_USUAL_TOPS = 1, 16, 255  # of scales that start at 0


def settle(values: Array, origin: object, given: PixelFormat | None = None, place: Place | None = None) -> PixelFormat:
    """The format of a whole data set, unless it is `given`, with the levels of its images."""
    place = place or numbered(origin)
    if given:
        check_finite(values, place)
    ground = _Ground.of(values)
    found = given or _from_ground(ground, _find_scale(values, place))
    if not given and ground.plain and (odd := np.count_nonzero(ground.side == -ground.usual_side)):
        warn(
            f"{origin}: {odd / len(ground.side):.0%} of the images look like negatives of the others, and stay so. "
            "If that is a mistake, invert them in the source."
        )
    levels = Levels(*(round(level, 3) for level in found.read(Levels.of(values))))
    on_a_ground = np.count_nonzero(ground.side) * 2 > len(ground.side)
    return replace(found, levels=levels, pictures="writing" if on_a_ground else "whole")


def recognise(values: Array, known: PixelFormat, origin: object, many: bool, place: Place | None = None) -> PixelFormat:
    """The format of images that come after the training images, whose format is `known`.

    They may be in that format, or converted already (to 255 or to 1): the reading that makes them most
    like the training images wins. Failing that, images on a plain ground can show a format of their own.
    """
    seen = Levels.of(values)
    find_scale = partial(_find_scale, values, place or numbered(origin))
    if values.dtype != np.uint8 or seen.most <= 16:  # no byte can stray from 0 to 255, and looking takes time
        find_scale()
    expected = np.array(known.levels or Levels())
    on_a_ground = abs(expected[1]) < 0.1
    ends: list[tuple[int, ...]] = [(0, 255), (0, 1)]
    if not (on_a_ground or (many and len(values) >= 100)):
        # Too little to show that they are inverted already, or scaled to 1 and not just dull.
        ends = [pair[:: 1 if known.ink > known.background else -1] for pair in ends]
        ends = ends if abs(known.ink - known.background) > 16 else ends[:1]
    readings = [(known, expected), *((replace(known, background=b, ink=i), expected.clip(0, 1)) for b, i in ends)]
    offsets = [(reading, reading.read(seen) - levels) for reading, levels in readings]
    doubt = 0.2 * (known.ink < known.background and not on_a_ground)  # a negative may have much the same levels
    best, offset = min(offsets, key=lambda pair: np.abs(pair[1]).sum() + doubt * (pair[0].ink > pair[0].background))
    least, border, _, most = offset
    too_wide = least < -0.5 or most > 0.5
    too_faint = many and known.levels is not None and most - least < -0.5 * (expected[3] - expected[0])

    plain = on_a_ground and (known.uniform or many)
    if plain and (too_wide or too_faint or abs(border) > 0.05) and (ground := _Ground.of(values)).plain:
        own = _from_ground(ground, find_scale())
        if known.levels or too_wide or own.ink < own.background:  # else its own ground may have been grey
            return replace(known, background=own.background, ink=own.ink)
    if too_wide or (too_faint and most < -0.75 * expected[3]):
        raise MnistnnError(
            f"{origin} has values from {values.min():g} to {values.max():g}, but the training images had {known}. "
            "Give the scale with --pixels LOW..HIGH (in Python, pixels=)."
        )
    if known.uniform and 0 < best.read(seen).most < 0.1:
        warn(f"{origin} is very faint for {best}. If its scale is another, give --pixels (in Python, pixels=).")
    return best


def rows_are_transposed(values: Array) -> bool:
    """For rows that are expected to be. Many may show otherwise, since writing is taller than it is wide."""
    sample = scattered(values).astype(np.float32)
    ink = np.abs(sample - median(border_of(sample))[:, None, None]).sum(axis=0) + 1e-9
    height, width = (np.cov(np.arange(len(profile)), aweights=profile, ddof=0) for profile in (ink.sum(1), ink.sum(0)))
    return len(values) < MANY or bool(height < 1.1 * width)


class _Scale(NamedTuple):
    ends: tuple[float, float]  # 0 and 255, or the like
    usual: tuple[float, float]  # the least and the greatest value, leaving out the most extreme images


def _find_scale(values: Array, place: Place) -> _Scale:
    """Most images decide, so that one stray value cannot. It is refused if it lies outside their scale."""
    lows, highs = (extreme(values, axis=(1, 2)).astype(float) for extreme in (np.min, np.max))
    if not np.isfinite(highs - lows).all():
        check_finite(values, place)
    drawn = highs > lows if (highs > lows).any() else slice(None)  # a blank image says nothing
    odd = math.ceil(len(lows[drawn]) / 100) if len(lows[drawn]) >= MANY else 0
    low = float(np.sort(lows[drawn])[odd])
    high = float(np.sort(highs[drawn])[-1 - odd])
    fitting = (top for top in _USUAL_TOPS if -0.003 * top <= low and top / 4 < high <= 1.003 * top)
    ends = next(((0, top) for top in fitting), None)
    slack = 0.003 * ends[1] if ends else high - low  # on a scale of the data's own, only what is far out is stray
    bottom, top = ends or (low, high)
    stray = (lows < bottom - slack) | (highs > top + slack)
    if ends == (0, 255) and values.dtype.kind == "f" and (faint := (highs > 0) & (highs <= 1)).any():
        stray[faint] |= (values[faint] % 1).any(axis=(1, 2))  # an image of 0 to 1 among those of 0 to 255
    for image in np.flatnonzero(stray)[:1]:
        flat = values[image].ravel().astype(float)
        outside = (flat < bottom - slack) | (flat > top + slack)
        pixel = int((outside if outside.any() else flat % 1 > 0).argmax())
        raise MnistnnError(
            f"{place(image, pixel)}: `{flat[pixel]:g}` is not on the others' scale of {bottom:g} to {top:g}. "
            "Mend that value, or give the scale with --pixels LOW..HIGH."
        )
    if ends:
        return _Scale(ends, (low, high))
    least = float(lows.min())
    most = float(highs.max())
    return _Scale((least, most if most > least else least + 1), (low, high))


class _Ground(NamedTuple):
    """What a sample of images lies on. Each field has one value for each image that is not blank."""

    level: Array  # the median of its border
    contrast: Array  # its greatest value less its least
    side: Array  # 1 if it is light on a plain dark ground, -1 if dark on a plain light one, and otherwise 0

    @classmethod
    def of(cls, values: Array) -> _Ground:
        sample = scattered(values).astype(np.float64)
        sample = sample[np.ptp(sample, axis=(1, 2)) > 0]
        border = border_of(sample)
        least = sample.min(axis=(1, 2))
        contrast = np.ptp(sample, axis=(1, 2))
        level = median(border)
        flat = (np.abs(border - level[:, None]) < 0.1 * contrast[:, None]).mean(axis=1) > 0.6
        height = (level - least) / contrast
        return cls(level, contrast, flat * ((height < 1 / 3).astype(int) - (height > 2 / 3)))

    @property
    def usual_side(self) -> int:
        return 1 if self.side.sum() >= 0 else -1

    @property
    def plain(self) -> bool:
        """Whether nearly all have a plain ground, and most the same way round. Photos and X-rays do not."""
        count = len(self.side)
        return bool(np.count_nonzero(self.side) > 0.9 * count and (self.side == self.usual_side).sum() > 0.75 * count)


def _from_ground(ground: _Ground, scale: _Scale) -> PixelFormat:
    """A plain ground becomes the background, and the far end of the values the ink."""
    if not ground.plain:
        return PixelFormat(*scale.ends, uniform=False)
    side = ground.usual_side
    background, ink = scale.ends[::side]
    darkest_ink = scale.usual[::side][1]
    if (ground.side == -side).any():
        return PixelFormat(background, ink, uniform=False)
    # The typical ground, unless that would take much from an image whose own lies further from the ink.
    level = side * float(min(median(side * ground.level), (side * ground.level + ground.contrast / 4).min()))
    span = abs(ink - background)
    if abs(level - background) > 0.003 * span or abs(darkest_ink - ink) > span / 4:
        background = level
        ink = darkest_ink
    alike = ground.side.all() and np.ptp(ground.level) < 0.1 * abs(ink - background)
    return PixelFormat(background, ink, uniform=bool(alike))
