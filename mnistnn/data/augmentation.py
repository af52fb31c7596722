"""Random distortions, so that the network never sees quite the same image twice."""

from functools import cache
from typing import Any

import numpy as np

from mnistnn.model.recipe import Augment
from mnistnn.nn.layers import Array

_KNOTS = 5  # elastic distortion moves a 5×5 grid of points at random, and the image follows smoothly


def augment(images: Array, settings: Augment, rng: np.random.Generator) -> Array:
    """Images (batch, height, width), each distorted by its own random amounts, up to `settings`."""
    if settings.mirror:
        images = np.where(rng.random((len(images), 1, 1)) < 0.5, images[:, :, ::-1], images)
    if settings.rotate or settings.scale or settings.shear or settings.shift or settings.elastic:
        turn, stretch_y, stretch_x, slant, down, right = rng.uniform(-1, 1, (6, len(images)))
        maps = affine_maps(
            turn * settings.rotate,
            (1 + stretch_y * settings.scale, 1 + stretch_x * settings.scale),
            slant * settings.shear,
            (down * settings.shift, right * settings.shift),
        )
        if settings.elastic:
            maps = np.concatenate([maps, rng.normal(0, settings.elastic, (2, len(images), _KNOTS**2))], axis=2)
        images = warp(images, maps)
    if settings.thicken:
        images = thicken(images, rng.uniform(-settings.thicken / 2, settings.thicken, len(images)))
    return images


def affine_maps(degrees: Array, stretch: tuple[Array, Array], shear: Array, shift: tuple[Array, Array]) -> Array:
    """(2, batch, 3): the row and the column that a pixel comes from, as multiples of (y, x, 1)."""
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    rows = cos / stretch[0], sin / stretch[0], -shift[0]
    columns = (shear * cos - sin) / stretch[1], (cos + shear * sin) / stretch[1], -shift[1]
    return np.array([rows, columns]).swapaxes(1, 2)


def warp(images: Array, maps: Array) -> Array:
    """Looks every pixel up where `maps` says it comes from, blending the four pixels around that place."""
    count, height, width = images.shape
    # A frame of background, so that places outside the image need no special case.
    framed = np.zeros((count, height + 3, width + 3), np.float32)
    framed[:, 1:-2, 1:-2] = images
    places = maps.astype(np.float32) @ _basis(height, width)[: maps.shape[2]]  # (2, batch, pixels)
    for place, size in zip(places, (height, width), strict=True):
        place += (size + 1) / 2
        place.clip(0, size + 1, out=place)
    corner = np.floor(places)
    down, right = places - corner
    index = (corner[0] * (width + 3) + corner[1]).astype(np.intp)
    index += np.arange(0, framed.size, framed[0].size)[:, None]

    def blend(first: Array, second: Array, share: Array) -> Array:
        second -= first
        second *= share
        second += first
        return second

    a, b, c, d = (framed.ravel()[step:].take(index, mode="wrap") for step in (0, 1, width + 3, width + 4))
    return blend(blend(a, b, right), blend(c, d, right), down).reshape(images.shape)


def thicken(images: Array, amounts: Array) -> Array:
    """Moves each stroke's edges outwards by up to a pixel, or inwards for a negative amount."""
    # Turned negative, the same maximum thins a stroke.
    sign = np.where(amounts < 0, -1, 1).astype(np.float32)[:, None, None]
    signed = images * sign
    grown = signed.copy()
    neighbours: list[Any] = [(np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:, :, :-1], np.s_[:, :, 1:])]
    for before, after in neighbours:
        np.maximum(grown[before], signed[after], out=grown[before])
        np.maximum(grown[after], signed[before], out=grown[after])
    result: Array = images + (grown - signed) * amounts.astype(np.float32)[:, None, None]
    return result


@cache
def _basis(height: int, width: int) -> Array:
    """(3 + knots, pixels): y and x from the centre, 1, and a smooth bump around each knot."""
    y, x = np.indices((height, width)).reshape(2, -1) - np.array([[height - 1], [width - 1]]) / 2
    knots = np.linspace(-0.5, 0.5, _KNOTS)[:, None]
    across, along = (np.exp(-(((place - knots) * (_KNOTS - 1)) ** 2)) for place in (y / height, x / width))
    bumps = (across[:, None] * along).reshape(_KNOTS**2, -1)
    return np.vstack([y, x, np.ones_like(y), bumps / np.linalg.norm(bumps, axis=0)]).astype(np.float32)
