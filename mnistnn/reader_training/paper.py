"""Ink, paper and camera: from the points that a pen passes to a grey photo."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick

Canvas = tuple[int, int]

_FINE = 3  # ink is drawn this many times too large, for smooth edges


def inked(points: Array, pen: float, shape: Canvas, rng: Rng) -> Array:
    """From 0 to 1. The points and the pen's width are in pixels."""
    radius = max(pen * _FINE / 2, 1)
    rim = math.ceil(1.3 * radius)
    height = shape[0] * _FINE + 2 * rim
    width = shape[1] * _FINE + 2 * rim
    x = (points.real * _FINE + rim).astype(int)
    y = (points.imag * _FINE + rim).astype(int)
    dots = np.zeros(height * width, np.uint8)
    dots[(y * width + x)[(x >= 0) & (x < width) & (y >= 0) & (y < height)]] = 255
    # The nib is an ellipse. Stamp it by shifting the whole sheet once for each of its pixels.
    offsets = np.arange(-rim, rim + 1)
    nib = (offsets + 1j * offsets[:, None]) * np.exp(1j * rng.uniform(0, np.pi))
    flat = rng.uniform(1, 1.3)
    rows, columns = (np.hypot(nib.real * flat, nib.imag / flat) <= radius).nonzero()
    ink = np.zeros_like(dots)
    length = len(dots) - 2 * rim * (width + 1)
    for start in (rows * width + columns).tolist():
        np.maximum(ink[:length], dots[start : start + length], out=ink[:length])
    fine = Image.fromarray(ink.reshape(height, width)[: -2 * rim, : -2 * rim])
    return np.asarray(fine.reduce(_FINE), np.float32) / 255


def ruling(shape: Canvas, size: float, middle: float, gaps: list[float], turn: float, rng: Rng) -> Array:
    """Printed lines from 0 to 1, for writing `size` pixels high along row `middle`. Columns part at `gaps`."""
    kind = rng.random()
    step = size * rng.uniform(1.15, 2.4)
    rows = np.array([middle + size * rng.uniform(0.3, 0.85)])
    columns = np.array([])
    if kind < 0.25:  # squared paper
        step = size * log_uniform(0.35, 1.8, rng)
        rows, columns = (np.arange(rng.uniform(0, step) - 40, side + 40, step) for side in shape)
    elif kind < 0.8:  # lined paper, or a table
        below = rng.uniform(0.3, 0.6) if rng.random() < 0.8 else rng.random()  # not everyone writes between the lines
        rows = np.arange((middle + step * below) % step - 2 * step, shape[0] + 40, step)
        columns = np.array(gaps if kind < 0.62 else [])
    sheet = Image.new("L", (2 * shape[1], 2 * shape[0]))
    draw = ImageDraw.Draw(sheet)
    centre = complex(shape[1] / 2, middle)
    spin = np.exp(1j * (turn + rng.normal(0, 0.02)))
    far = max(shape)
    lines = [(1j * row - far, 1j * row + 2 * far) for row in rows]
    lines += [(column - 1j * far + rng.normal(0, 2), column + 2j * far) for column in columns]
    thickness = round(log_uniform(0.7, 2 if kind < 0.25 else 4.5, rng))
    for line in lines:
        ends = [2 * (centre + (end - centre) * spin) for end in line]
        draw.line([(end.real, end.imag) for end in ends], int(rng.integers(170, 256)), thickness)
    darkness = rng.uniform(0.1, 0.6) if kind < 0.25 else rng.uniform(0.2, 1.4)
    worn = (1 + pick([0, 0.1, 0.4], rng) * _clouds(shape, 3, rng)).clip(0, 1.3)
    return np.asarray(np.asarray(sheet.reduce(2), np.float32) * worn * (darkness / 255))


def shapes(shape: Canvas, size: float, places: list[complex], rng: Rng) -> Array:
    """Discs, boxes and polygons, as printed on forms: from 0 to 1."""
    sheet = Image.new("L", (2 * shape[1], 2 * shape[0]))
    draw = ImageDraw.Draw(sheet)
    for place in places:
        circle = (2 * place.real, 2 * place.imag, size * rng.uniform(0.7, 1.5))
        shade = int(255 * rng.random() ** 2)
        edge = pick([shade, 255, 255], rng) if shade > 60 else 255
        draw.regular_polygon(
            circle, pick([3, 4, 4, 5, 8, 32, 32], rng), pick([0, 0, 45, 20], rng), shade, edge, int(rng.integers(1, 4))
        )
        if rng.random() < 0.4:
            draw.regular_polygon((*circle[:2], circle[2] / 2.5), pick([3, 4, 24], rng), fill=0)
    return np.asarray(sheet.reduce(2), np.float32) / 255


def blots(shape: Canvas, rng: Rng) -> Array:
    """Stains and crumbs, from 0 to 1."""
    size = log_uniform(2, 9, rng)
    noise = _clouds(shape, size, rng) + _clouds(shape, 1.7 * size, rng)
    return np.asarray(3 * (noise - rng.uniform(0.5, 2.5))).clip(0, 1)


def photographed(ink: Array, printed: Array | float, size: float, rng: Rng) -> Array:
    """Dark ink on some paper in some light, as uint8. `size` is the height of the writing, in pixels."""
    shape = ink.shape[0], ink.shape[1]
    if rng.random() < 0.2:  # drawn on a screen
        return np.asarray(255 - np.maximum(ink, printed).clip(0, 1) * rng.uniform(60, 255), np.uint8)
    if rng.random() < 0.6:  # the pressure varies
        ink = ink * (1 + rng.uniform(0.05, 0.3) * _clouds(shape, log_uniform(2, 20, rng), rng)).clip(0.3, 1.2)
    ink = np.maximum(ink / max(ink.max(), 0.5), printed)
    if rng.random() < 0.45:
        ink = ink + (1 - ink.clip(0, 1)) * _pattern(shape, rng) * log_uniform(0.08, 0.55, rng)
    if rng.random() < 0.15:  # specks
        ink[rng.integers(shape[0], size=9), rng.integers(shape[1], size=9)] += rng.uniform(0, 0.7, 9)
    contrast = rng.uniform(0.18, 0.9)
    grey = (1 - contrast * ink) * _light(shape, rng) * rng.uniform(110, 250)
    grey += _clouds(shape, pick([1, 1, 1.5, 2, 3, 5], rng), rng) * (contrast * log_uniform(1, 14, rng))
    image = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    if (flaw := rng.random()) < 0.35:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.01, 0.05) * min(size, 25)))
    elif flaw < 0.47 and size > 12:  # enlarged from too few pixels
        scale = rng.uniform(9, min(size, 17)) / size
        small = image.resize((round(shape[1] * scale), round(shape[0] * scale)), Image.Resampling.BOX)
        image = small.resize(image.size, Image.Resampling.BICUBIC)
    elif flaw < 0.55:  # as phones and scanners do
        image = image.filter(ImageFilter.UnsharpMask(rng.uniform(1, 2.5), int(rng.integers(50, 200)), 0))
    if rng.random() < 0.12:
        image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 80)))
        image = Image.open(file)
    return np.array(image)


def _clouds(shape: Canvas, size: float, rng: Rng, stretch: float = 1) -> Array:
    """Smooth noise, with blotches of about `size` pixels."""
    coarse = rng.standard_normal((int(shape[0] / size) + 2, int(shape[1] / size / stretch) + 2), np.float32)
    return np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BILINEAR))


def _axes(shape: Canvas, angle: float) -> tuple[Array, Array]:
    x = np.arange(shape[1], dtype=np.float32)
    y = np.arange(shape[0], dtype=np.float32)[:, None]
    return x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)


def _pattern(shape: Canvas, rng: Rng) -> Array:
    """From 0 to 1: the wavy lines, nets and dots of security paper, or the grain of wood."""

    def waves(angle: float) -> Array:
        along, across = _axes(shape, angle)
        length = log_uniform(2.5, 25, rng)
        across += np.sin(along / length + rng.uniform(0, 7)) * (length * rng.uniform(0, 0.7))
        across += _clouds(shape, 30, rng) * rng.uniform(0, 4)
        period = log_uniform(2.2, 10, rng)
        return np.asarray((0.5 + 0.5 * np.sin(across * (2 * math.pi / period))) ** max(1, round(period / 2)))

    kind = rng.random()
    angle = rng.normal(0, pick([0.1, 0.5, 1.2], rng))
    if kind < 0.45:
        return waves(angle)
    if kind < 0.75:
        return np.asarray(np.maximum(waves(angle), waves(angle + rng.uniform(0.4, 2.6))))
    if kind < 0.87:
        return np.asarray(1 - waves(angle) * waves(angle + math.pi / 2))
    if rng.random() < 0.5:
        return (0.5 + 0.3 * _clouds(shape, rng.uniform(1, 4), rng, log_uniform(1, 20, rng))).clip(0, 1)
    return (0.5 + 0.3 * _clouds(shape[::-1], rng.uniform(1, 4), rng, log_uniform(1, 20, rng))).clip(0, 1).T


def _light(shape: Canvas, rng: Rng) -> Array:
    """Uneven, and sometimes with the edge of a shadow, a shaded column or the desk."""
    light = 1 + rng.uniform(0, 0.08) * _clouds(shape, 50, rng)
    while rng.random() < 0.22:
        along, _ = _axes(shape, pick([0, 0.5, 1, 1.5, 2 * rng.random()], rng) * math.pi + rng.normal(0, 0.04))
        edge = np.tanh((along - rng.uniform(along.min(), along.max())) / log_uniform(0.4, 10, rng))
        shade = (1 + edge) / 2
        if (kind := rng.random()) < 0.25:  # a band: the shadow of a pen, or a strip of the desk
            shade = (8 * shade * (1 - shade)).clip(0, 1)
        light = light * (1 - rng.uniform(0.05, 0.5 if kind < 0.85 else 0.8) * shade)
    return light
