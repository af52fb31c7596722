"""Brings the description in a weights file of format 1 or 2 up to today's. Keys that they only lack have defaults."""

from typing import Any

import msgspec

from mnistnn.images.pixels import Pictures

_ON_A_GROUND = 0.1  # of full ink: a border this near to the background
_UNEVEN_GROUNDS = (0, 0.25)


class _OldPixels(msgspec.Struct):
    """Format 2 kept the levels of a typical image, where format 3 keeps the range of them all."""

    background: float = 0
    ink: float = 255
    transposed: bool = False
    levels: tuple[float, float, float, float] | None = (0, 0, 0.13, 1)  # least, border, mean and most
    uniform: bool = True
    pictures: Pictures = "writing"


class _OldStats(msgspec.Struct):
    pixels: _OldPixels | None = None  # not in format 1


class _OldMetadata(msgspec.Struct):
    classes: list[str]
    style: _OldStats


def migrated(table: dict[str, Any]) -> dict[str, Any]:
    old = msgspec.convert(table, _OldMetadata)
    pixels = old.style.pixels or _OldPixels()
    least, border, _, most = pixels.levels or (0, 0, 0, 1)
    grounds: tuple[float, float] | None = None
    if pixels.uniform:
        grounds = (0, 0)
    elif abs(border) < _ON_A_GROUND and pixels.pictures != "whole":
        grounds = _UNEVEN_GROUNDS
    new_pixels = {
        "background": pixels.background,
        "ink": pixels.ink,
        "transposed": pixels.transposed,
        "grounds": grounds,
        "faintest": 1 if pixels.levels == _OldPixels().levels else (most - least) / 2,  # MNIST's are all alike
        "pictures": pixels.pictures,
        "digits": all(name.isdigit() for name in old.classes),
    }
    return table | {"style": table["style"] | {"pixels": new_pixels}}
