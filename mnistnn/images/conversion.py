"""From any image to the network's bytes, by the model's format and that image alone.

Each image takes the first of these that applies:

1. A usual scale, the training images' own first, on which it looks like one of them.
2. Its own ground and ink, if it lies on a plain ground, as the training images did.
3. A usual scale that it fills, or else the training images' own, if that holds its values.

Otherwise it is refused.
"""

import math
from typing import NamedTuple

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.images.changes import Changes
from mnistnn.images.pixels import BYTES, Images, PixelFormat, Place, Scale
from mnistnn.images.shapes import border_of
from mnistnn.nn.layers import Array

# How far an image may depart from the training images and still look like one. All are shares of full ink.
_GROUND_SLACK = 0.05
_RANGE_SLACK = 0.5  # values so far beyond the scale are clipped
_UNNOTICED = 0.02  # clipping so little is not worth a word
_FAINTER = 0.5  # of the faintest training image's contrast

_NEAR_THE_GROUND = 0.2  # of an image's contrast
_LONE_VALUE = 3  # a value so many times as strong as any other is no ink but a fault, if it is also rare
_RARE = 0.02  # of an image's pixels
_OTHER_SCALES = (BYTES, Scale(0, 1), Scale(0, 65535))
_CHUNK = 1 << 20  # values converted at a time, so that the memory needed stays constant


class Levels(NamedTuple):
    """Three values of each image."""

    least: Array
    most: Array
    ground: Array  # the median of its four corners

    @classmethod
    def of(cls, values: Array, place: Place) -> Levels:
        least = values.min(axis=(1, 2)).astype(float)
        most = values.max(axis=(1, 2)).astype(float)
        if not (np.isfinite(least).all() and np.isfinite(most).all()):
            image, pixel = divmod(int(np.isfinite(values).argmin()), values[0].size)
            value = values[image].flat[pixel]
            raise MnistnnError(f"{place(image, pixel)}: `{value}` is not a number. Mend that value.")
        corners = np.sort(values[:, [0, 0, -1, -1], [0, -1, 0, -1]]).astype(float)
        return cls(least, most, (corners[:, 1] + corners[:, 2]) / 2)

    @property
    def contrast(self) -> Array:
        return np.asarray(self.most - self.least)

    def take(self, chosen: Array) -> Levels:
        return Levels(*(level[chosen] for level in self))

    def on(self, scale: Scale) -> Levels:
        """As shares of full ink."""
        least, most, ground = map(scale.share, self)
        return Levels(np.minimum(least, most), np.maximum(least, most), ground)

    def within(self, slack: float | Array) -> Array:
        return np.asarray((self.least >= -slack) & (self.most <= 1 + slack))

    @property
    def ink_side(self) -> Array:
        """1 where the ground is in the lowest third of the values, -1 in the highest, and 0 between."""
        above = self.most - self.ground
        below = self.ground - self.least
        is_low = above > 2 * below
        is_high = below > 2 * above
        return np.asarray(is_low.astype(int) - is_high)


def polarity(values: Array, levels: Levels) -> Array:
    """1 for each image that is light on a plain ground, -1 if dark on one, and 0 for any other.

    A ground is plain if most of the border is near it.
    """
    distances = np.abs(border_of(values) - levels.ground[:, None])
    near = distances <= _NEAR_THE_GROUND * levels.contrast[:, None]
    return np.asarray(levels.ink_side * (near.mean(axis=1) > 0.5))


def convert(values: Array, known: PixelFormat, place: Place, changes: Changes, converted: bool = False) -> Array:
    """`values` are (count, height, width). If they are `converted` already, bytes are their likeliest scale."""
    levels = Levels.of(values, place)
    scales = _usual_scales(known, converted)
    ends = np.full((len(values), 2), np.nan)  # each image's background and ink, once they are chosen

    def choose(scale: Scale, fits: Array) -> Array:
        chosen: Array = fits & np.isnan(ends[:, 0])
        ends[chosen] = scale
        if chosen.any():
            changes.clipped += _count(chosen & _loses_ink(levels.on(scale), known))
        return chosen

    for scale in scales:
        choose(scale, _looks_trained(levels.on(scale), known))
        if not np.isnan(ends).any():
            return to_bytes(values, ends)
    if known.grounds:
        (unlike,) = np.isnan(ends[:, 0]).nonzero()
        ends[unlike] = _own_ends(values, unlike, levels.take(unlike), known, place, changes)
    for scale in scales:
        choose(scale, _fills(levels.on(scale), known))
    shares = levels.on(scales[0])
    faint = choose(scales[0], shares.within(_UNNOTICED * shares.contrast))
    changes.faint += _count(faint & (levels.contrast > 0))

    for image in np.flatnonzero(np.isnan(ends[:, 0]))[:1].tolist():
        pixel = int(np.abs(values[image] - levels.ground[image]).argmax())
        raise MnistnnError(
            f"{place(image, pixel)}: the values run from {levels.least[image]:g} to {levels.most[image]:g}, but the "
            f"training images had {known}. Give the scale with --pixels LOW..HIGH (in Python, pixels=)."
        )
    return to_bytes(values, ends)


def convert_as_given(values: Array, given: PixelFormat, place: Place) -> Array:
    """Every image on the one scale that the user gave."""
    if values.dtype.kind == "f":
        Levels.of(values, place)  # refuses what is no number
    return to_bytes(values, np.broadcast_to(given.scale, (len(values), 2)))


def to_bytes(values: Array, ends: Array) -> Array:
    """`ends` has each image's background and ink. Values beyond them are clipped."""
    if values.dtype == np.uint8 and (ends == BYTES).all():
        return values.view(Images)
    images = np.empty(values.shape, np.uint8)
    step = max(1, _CHUNK // math.prod(values.shape[1:]))
    dtype = np.result_type(values, np.float32)
    for start in range(0, len(values), step):
        chunk = slice(start, start + step)
        background, ink = ends[chunk].T[:, :, None, None]
        inked = np.subtract(values[chunk], background.astype(dtype), dtype=dtype)
        inked *= (255 / (ink - background)).astype(dtype)
        images[chunk] = np.rint(inked, out=inked).clip(0, 255, out=inked)
    return images.view(Images)


def _usual_scales(known: PixelFormat, converted: bool) -> list[Scale]:
    """In the order in which they are tried. Without a plain ground, nothing shows that an image is a negative."""
    scales = [BYTES, known.scale] if converted else [known.scale]
    if known.grounds or not known.scale.is_inverted:
        scales += _OTHER_SCALES
    if known.scale.is_inverted:
        scales += [Scale(scale.ink, scale.background) for scale in _OTHER_SCALES]
    return list(dict.fromkeys(scales))


def _fills(shares: Levels, known: PixelFormat) -> Array:
    return shares.within(_RANGE_SLACK) & (shares.contrast >= _FAINTER * known.faintest)


def _looks_trained(shares: Levels, known: PixelFormat) -> Array:
    if known.grounds is None:
        return _fills(shares, known)
    lowest, highest = known.grounds
    on_the_ground = (shares.ground >= lowest - _GROUND_SLACK) & (shares.ground <= highest + _GROUND_SLACK)
    is_blank = shares.contrast == 0
    return on_the_ground & (is_blank | _fills(shares, known))


def _loses_ink(shares: Levels, known: PixelFormat) -> Array:
    """To clipping. What lies beyond a plain ground is only its grain."""
    return np.asarray(shares.most > 1 + _UNNOTICED) if known.grounds else ~shares.within(_UNNOTICED)


def _own_ends(
    values: Array, chosen: Array, levels: Levels, known: PixelFormat, place: Place, changes: Changes
) -> Array:
    """The ends that give each chosen image the training images' ground, and full ink; nan if it shows none."""
    assert known.grounds
    images = values[chosen]
    side = polarity(images, levels)
    side[levels.contrast == 0] = -1 if known.scale.is_inverted else 1
    ink = np.where(side > 0, levels.most, levels.least)
    ink = np.where(levels.contrast == 0, levels.ground + side * (1 + np.abs(levels.ground)), ink)
    ink[np.abs(ink) < _GROUND_SLACK * np.abs(levels.ground)] = 0  # so that a plain negative is undone exactly
    _refuse_lone_values(images, levels.ground, ink, lambda image, pixel: place(int(chosen[image]), pixel))

    usual_ground = np.clip(known.grounds[0], 0, 0.5)
    background = levels.ground - (ink - levels.ground) * usual_ground / (1 - usual_ground)
    is_negative = side == (1 if known.scale.is_inverted else -1)
    changes.inverted += _count(is_negative)
    changes.stretched += _count((side != 0) & ~is_negative)
    return np.where(side[:, None] != 0, np.column_stack([background, ink]), np.nan)


def _refuse_lone_values(images: Array, ground: Array, ink: Array, place: Place) -> None:
    """A code such as 9999 must not pass for an image's ink, beside which all the real ink would vanish."""
    for image in np.flatnonzero(np.abs(ink) > 255).tolist():
        is_strongest = images[image] == ink[image]
        others = np.abs(images[image][~is_strongest] - ground[image])
        is_rare = np.mean(is_strongest) < _RARE
        if is_rare and 0 < _LONE_VALUE * others.max(initial=0) < abs(ink[image] - ground[image]):
            raise MnistnnError(
                f"{place(image, int(is_strongest.argmax()))}: `{ink[image]:g}` is far from the image's other values. "
                "Mend that value, or give the scale with --pixels LOW..HIGH."
            )


def _count(marks: Array) -> int:
    return int(np.count_nonzero(marks))
