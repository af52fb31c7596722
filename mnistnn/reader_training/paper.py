"""Ink, paper and camera: from the points that a pen passes to a grey photo."""

import io
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from mnistnn.handwriting.networks import Ruled
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick, pick_by_share
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.scenes import Ruling, Scene
from mnistnn.reader_training.writing import Writing

Canvas = tuple[int, int]

# In percent.
_CLUTTER = {"photo": 50, "grain": 18, "blots": 12, "shapes": 20}
_RULES = {"double": 12, "heavy": 13, "usual": 75}
_PATTERNS = {"waves": 45, "net": 30, "dots": 12, "grain across": 6.5, "grain down": 6.5}
_SHADES = {"band": 25, "shadow": 60, "desk": 15}
_FLAWS = {"blurred": 35, "enlarged": 13, "sharpened": 8, "none": 44}

# How often.
_PRINTED_SHAPES = 0.1
_SHAPE_WITH_A_HOLE = 0.4
_TWO_PHOTOS = 0.5  # there are few photos, but many pairs of them
_CUT_CARELESSLY = 0.3
_EVEN_RULING = 0.6
_DOTTED_RULING = 0.08
_DRAWN_ON_A_SCREEN = 0.19
_PRESSURE_VARIES = 0.6
_PATTERNED_PAPER = 0.4
_BACK_SHOWS_THROUGH = 0.05
_SPECKS = 0.15
_ANOTHER_SHADE = 0.22
_JPEG = 0.12


class View(NamedTuple):
    """From a scene to a picture. All three are in pixels, as x + iy."""

    middle: complex
    across: complex  # one height of a digit, along the line
    down: complex

    @property
    def size(self) -> float:
        """The height of a digit."""
        return (self.down / self.across).imag * abs(self.across)

    def __call__(self, points: Array) -> Array:
        return np.asarray(points.real * self.across + points.imag * self.down + self.middle)

    def seen(self, writing: Writing) -> Writing:
        return replace(writing, points=self(writing.points))

    def in_scene(self, pixels: Array) -> Array:
        turned = (pixels - self.middle) / self.across
        down = self.down / self.across
        y = turned.imag / down.imag
        return np.asarray(turned.real - y * down.real + 1j * y)


def picture_of(scene: Scene, view: View, shape: Canvas, rng: Rng) -> Array:
    """Dark ink on some paper in some light, as uint8."""
    ink: Array = np.zeros(shape, np.float32)
    for number, hand in enumerate(dict.fromkeys(writing.hand for writing in scene.writings)):
        points = view(np.concatenate([writing.points for writing in scene.writings if writing.hand is hand]))
        layer = inked(points, hand.pen * view.size, view.size, shape, rng)
        ink = np.maximum(ink, layer * (log_uniform(0.5, 2, rng) if number else 1))
    printed = np.zeros(shape, np.float32)
    for ruling in scene.rulings:
        printed = np.maximum(printed, ruled(ruling, view, shape, rng))
    if rng.random() < _PRINTED_SHAPES:
        printed += shapes(shape, view.size, _free_places(scene, view, shape, rng), rng)
    return photographed(ink / max(ink.max(), 0.5), printed, view.size, rng)


def clutter(shape: Canvas, alphabet: Alphabet, rng: Rng) -> Array:
    """A picture with no writing, as uint8: part of a photo, blank paper, stains, or a heap of shapes."""
    kind = pick_by_share(_CLUTTER, rng)
    if kind == "photo" and alphabet.photos:
        part = _part_of(pick(alphabet.photos, rng), shape, rng)
        if rng.random() < _TWO_PHOTOS:
            share = pick([np.array(rng.random()), _clouds(shape, 60, rng) > 0], rng)
            other = _part_of(pick(alphabet.photos, rng), shape, rng)
            part = np.asarray(share * part + (1 - share) * other, np.uint8)
        return part
    if kind in ("photo", "grain"):
        return _grain(shape, rng)
    if kind == "blots":
        printed = blots(shape, rng)
    else:
        places = [complex(*place) for place in rng.uniform(0, shape[::-1], (pick([0, 1, 3, 10, 30], rng), 2))]
        printed = shapes(shape, log_uniform(4, 30, rng), places, rng)
    return photographed(np.zeros(shape, np.float32), printed, 20, rng)


def _part_of(grey: Array, shape: Canvas, rng: Rng) -> Array:
    photo = Image.fromarray(np.rot90(grey, pick(range(4), rng)))
    down = min(log_uniform(0.3, 5, rng), photo.height / shape[0])
    across = min(down * log_uniform(0.5, 2, rng), photo.width / shape[1])
    left = rng.random() * max(photo.width - across * shape[1], 0)
    top = rng.random() * max(photo.height - down * shape[0], 0)
    box = left, top, min(left + across * shape[1], photo.width), min(top + down * shape[0], photo.height)
    part = np.array(photo.resize(shape[::-1], box=box))
    return pick([part, ~part], rng)


def _grain(shape: Canvas, rng: Rng) -> Array:
    """Blank paper from close up: a camera's noise, and the blotches that JPEG makes of it."""
    zoom = log_uniform(0.4, 3, rng)
    taken = round(shape[0] / zoom), round(shape[1] / zoom)
    noise = _clouds(taken, log_uniform(1, 6, rng), rng) * rng.random() + _clouds(taken, 1, rng) * rng.random()
    image = Image.fromarray((128 + noise * log_uniform(1, 18, rng)).clip(0, 255).astype(np.uint8))
    return np.array(_compressed(image, rng).resize(shape[::-1], Image.Resampling.BICUBIC))


def _compressed(image: Image.Image, rng: Rng) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 90)))
    return Image.open(file)


def carelessly_cut(part: Array, size: float, rng: Rng) -> Array:
    """A picture that is cut out of a form or a photo, now and then with some of the lines or the desk around it."""
    part = part.copy()
    if rng.random() < _CUT_CARELESSLY:
        paper = float(np.median(part))
        shade = paper - (paper - part.min()) * rng.uniform(0.4, 1.4)
        for side in rng.permutation(4)[: rng.integers(1, 4)].tolist():
            turned = np.rot90(part, side)
            reach = min(size * log_uniform(0.03, 0.3, rng), len(turned) / 8)
            depth = reach + rng.normal(0, 0.03) * (np.arange(turned.shape[1]) - turned.shape[1] / 2)
            covered = (depth - np.arange(len(turned))[:, None]).clip(0, 1)
            darker = np.minimum(turned, shade) - turned
            turned[:] = (turned + covered * darker).clip(0, 255)
    return part


def crop_around(writings: list[Writing], size: float, shape: Canvas, rng: Rng) -> tuple[slice, slice]:
    """The rows and columns of a picture that ends close around these, which are in pixels."""
    boxes = np.concatenate([writing.boxes() for writing in writings])
    margins = size * rng.uniform(-0.03, pick([0.25, 0.25, 0.8, 0.8, 2.5], rng), 4)
    left, top = (boxes[:, :2].min(axis=0) - margins[:2]).clip(0, np.array(shape[::-1]) - 2).astype(int)
    right, bottom = (boxes[:, 2:].max(axis=0) + margins[2:] + 1).astype(int)
    return slice(top, max(bottom, top + 2)), slice(left, max(right, left + 2))


def inked(points: Array, pen: float, size: float, shape: Canvas, rng: Rng) -> Array:
    """From 0 to 1. The points, the pen's width and the writing's size are in pixels."""
    fine = 3 if size < 28 else 2 if size < 50 else 1  # ink is drawn this many times too large, for smooth edges
    radius = max(pen * fine / 2, 1)
    rim = math.ceil(1.3 * radius)
    height = shape[0] * fine + 2 * rim
    width = shape[1] * fine + 2 * rim
    x = (points.real * fine + rim).astype(int)
    y = (points.imag * fine + rim).astype(int)
    dots = np.zeros(height * width, np.uint8)
    dots[(y * width + x)[(x >= 0) & (x < width) & (y >= 0) & (y < height)]] = 255
    # The nib is an ellipse. Stamp it by shifting the whole sheet once for each of its pixels.
    offsets = np.arange(-rim, rim + 1)
    nib = (offsets + 1j * offsets[:, None]) * np.exp(1j * rng.uniform(0, np.pi))
    flat = rng.uniform(1, 1.3)
    rows, columns = (np.hypot(nib.real * flat, nib.imag / flat) <= radius).nonzero()
    ink = np.zeros_like(dots)
    length = len(dots) - 2 * rim * (width + 1)
    stamped = ink[:length]
    for start in (rows * width + columns).tolist():
        np.maximum(stamped, dots[start : start + length], out=stamped)
    large = Image.fromarray(ink.reshape(height, width)[: -2 * rim, : -2 * rim])
    return np.asarray(large.reduce(fine), np.float32) / 255


def ruled(ruling: Ruling, view: View, shape: Canvas, rng: Rng) -> Array:
    """The lines, from 0 to about 1. Some are heavy or double, and some rulings are worn or dotted."""
    left, top, right, bottom = np.clip(ruling.extent, -max(shape) / view.size, max(shape) / view.size)
    starts = np.append(ruling.columns + 1j * top, left + 1j * ruling.rows)
    ends = np.append(ruling.columns + 1j * bottom, right + 1j * ruling.rows)
    is_plain = ruling.kind == Ruled.SQUARES or rng.random() < _EVEN_RULING
    shake = 0 if is_plain else rng.uniform(0, 0.25)  # as when drawn by hand
    lean = (1 + 1j) * rng.normal(0, shake, len(starts))
    thickness = log_uniform(0.7, 2.2 if ruling.kind == Ruled.SQUARES else 4.5, rng) * max(view.size / 25, 1)
    sheet = Image.new("L", (2 * shape[1], 2 * shape[0]))
    draw = ImageDraw.Draw(sheet)
    for start, end in zip((2 * view(starts + lean)).tolist(), (2 * view(ends - lean)).tolist(), strict=True):
        kind = "usual" if is_plain else pick_by_share(_RULES, rng)
        shade = int(rng.integers(170, 256))
        for shift in [-thickness - 1, thickness + 1] if kind == "double" else [0]:
            line = start.real + shift, start.imag + shift, end.real + shift, end.imag + shift
            draw.line(line, shade, round(thickness * (2 if kind == "heavy" else 1)))
    worn = (1 + pick([0, 0, 0.1, 0.4], rng) * _clouds(shape, 3, rng)).clip(0, 1.3)
    if ruling.kind == Ruled.BORDER and rng.random() < _DOTTED_RULING:
        worn = worn * (np.sin(_axes(shape, math.pi / 4)[0] * rng.uniform(1, 2.8)) > 0)
    return np.asarray(np.asarray(sheet.reduce(2), np.float32) * worn * (ruling.darkness / 255))


def _free_places(scene: Scene, view: View, shape: Canvas, rng: Rng) -> list[complex]:
    written = view(np.concatenate([np.zeros(0, complex), *(writing.points[::20] for writing in scene.writings)]))
    places = [complex(*place) for place in rng.uniform(0, shape[::-1], (3, 2))]
    return [place for place in places if np.abs(written - place).min(initial=np.inf) > view.size]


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
        if rng.random() < _SHAPE_WITH_A_HOLE:
            draw.regular_polygon((*circle[:2], circle[2] / 2.5), pick([3, 4, 24], rng), fill=0)
    return np.asarray(sheet.reduce(2), np.float32) / 255


def blots(shape: Canvas, rng: Rng) -> Array:
    """Stains and crumbs, from 0 to 1."""
    size = log_uniform(2, 9, rng)
    noise = _clouds(shape, size, rng) + _clouds(shape, 1.7 * size, rng)
    return np.asarray(3 * (noise - rng.uniform(0.5, 2.5))).clip(0, 1)


def photographed(ink: Array, printed: Array | float, size: float, rng: Rng) -> Array:
    """As uint8. `size` is the height of the writing, in pixels."""
    shape = ink.shape[0], ink.shape[1]
    if rng.random() < _DRAWN_ON_A_SCREEN:
        return np.asarray(255 - np.maximum(ink, printed).clip(0, 1) * rng.uniform(60, 255), np.uint8)
    if rng.random() < _PRESSURE_VARIES:
        ink = ink * (1 + rng.uniform(0.05, 0.3) * _clouds(shape, log_uniform(2, 20, rng), rng)).clip(0.3, 1.2)
    ink = np.maximum(ink / max(float(ink.max()), 0.5), printed)
    if rng.random() < _PATTERNED_PAPER:
        strength = log_uniform(0.08, 0.45, rng)
        ink = ink + (1 - ink.clip(0, 1)) * _pattern(shape, rng) * strength
    if rng.random() < _BACK_SHOWS_THROUGH:
        ink = np.maximum(ink, np.roll(ink[:, ::-1], rng.integers(shape[0]), axis=0) * rng.uniform(0.05, 0.22))
    if rng.random() < _SPECKS:
        ink[rng.integers(shape[0], size=9), rng.integers(shape[1], size=9)] += rng.uniform(0, 0.7, 9)
    contrast = rng.uniform(0.18, 0.9)
    grey = (1 - contrast * ink) * _light(shape, rng) * rng.uniform(110, 250)
    noise = contrast * log_uniform(1, 13, rng)  # grey levels
    grey += _clouds(shape, pick([1, 1, 1.5, 2, 3, 5], rng), rng) * noise
    image = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    flaw = pick_by_share(_FLAWS, rng)
    if flaw == "blurred":
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.01, 0.05) * min(size, 25)))
    elif flaw == "enlarged" and size > 12:  # from too few pixels
        scale = rng.uniform(10, min(size, 17)) / size
        small = image.resize((round(shape[1] * scale), round(shape[0] * scale)), Image.Resampling.BOX)
        image = small.resize(image.size, Image.Resampling.BICUBIC)
    elif flaw == "sharpened":  # as phones and scanners do
        image = image.filter(ImageFilter.UnsharpMask(rng.uniform(1, 2.5), int(rng.integers(50, 200)), 0))
    return np.array(_compressed(image, rng) if rng.random() < _JPEG else image)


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

    kind = pick_by_share(_PATTERNS, rng)
    angle = rng.normal(0, pick([0.1, 0.5, 1.2], rng))
    if kind == "waves":
        return waves(angle)
    if kind == "net":
        return np.asarray(np.maximum(waves(angle), waves(angle + rng.uniform(0.4, 2.6))))
    if kind == "dots":
        return np.asarray(1 - waves(angle) * waves(angle + math.pi / 2))
    if kind == "grain across":
        return (0.5 + 0.3 * _clouds(shape, rng.uniform(1, 4), rng, log_uniform(1, 20, rng))).clip(0, 1)
    return (0.5 + 0.3 * _clouds(shape[::-1], rng.uniform(1, 4), rng, log_uniform(1, 20, rng))).clip(0, 1).T


def _light(shape: Canvas, rng: Rng) -> Array:
    """Uneven, and sometimes with the edge of a shadow, a shaded column or the desk."""
    light = 1 + rng.uniform(0, 0.08) * _clouds(shape, 50, rng)
    while rng.random() < _ANOTHER_SHADE:
        half_turns = pick([0, 0.5, 1, 1.5, 2 * rng.random(), 2 * rng.random()], rng)
        along, _ = _axes(shape, half_turns * math.pi + rng.normal(0, 0.04))
        edge = np.tanh((along - rng.uniform(along.min(), along.max())) / log_uniform(0.4, 10, rng))
        shade = (1 + edge) / 2
        kind = pick_by_share(_SHADES, rng)
        if kind == "band":  # the shadow of a pen, or a strip of the desk
            shade = (8 * shade * (1 - shade)).clip(0, 1)
        light = light * (1 - rng.uniform(0.05, 0.8 if kind == "desk" else 0.5) * shade)
    return light
