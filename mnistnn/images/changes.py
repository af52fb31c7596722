"""Whatever is done to a user's images on their way to the network is counted here, and then said."""

from dataclasses import dataclass, fields
from typing import Self

from mnistnn.core.errors import warn

_WHAT_WAS_DONE = {
    "made_grey": "made {} grey, since the networks see no colour",
    "cropped": "cropped and centred {}",
    "resized": "resized {}",
    "inverted": "inverted {}",
    "stretched": "stretched the contrast of {}",
    "clipped": "clipped values beyond the scale in {}",
    "faint": "found {} far fainter than the training images",
}


@dataclass
class Changes:
    """Numbers of images."""

    made_grey: int = 0
    cropped: int = 0
    resized: int = 0
    inverted: int = 0
    stretched: int = 0
    clipped: int = 0
    faint: int = 0

    def __iadd__(self, other: Changes) -> Self:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(other, field.name))
        return self

    def say(self, origin: object, images: int, scale: object = "0..255") -> None:
        """`scale` is the one that would take the images as they are."""
        counts = {name: count for name, count in vars(self).items() if count}
        if not counts:
            return
        out_of = "1 image" if images == 1 else f"{{:,}} of {images:,} images"
        done = "; ".join(_WHAT_WAS_DONE[name].format(out_of.format(count)) for name, count in counts.items())
        remedy = ""
        if self.cropped or self.inverted or self.stretched:
            remedy = f' To take them as they are, add --pixels {scale} (in Python, pixels="{scale}").'
        elif self.clipped or self.faint:
            remedy = " If their scale is another, give it with --pixels LOW..HIGH (in Python, pixels=)."
        if self.resized:
            remedy += " Pictures that all have the network's size keep it."
        warn(f"{origin}: {done}.{remedy}")
