"""Made-up photos of handwriting: MNIST's test digits, which no model has trained on, put on paper."""

import io
import re
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

import mnistnn

SHEET = [
    ["12", "7", "305", "-4"],
    ["8", "", "41", "16"],
    ["", "", "", ""],
    ["250", "9.5", "", "3"],
    ["6", "38", "72", "10"],
    ["47", "5", "", "29"],
]


@cache
def _digits():
    """Only digits that are clear in themselves, so that a misreading is the page's doing.

    Their ten nearest training images agree with them, and they are in the half of their class that lies nearest.
    """
    mnist = mnistnn.load_data("mnist")
    test, train = mnist.test.take(slice(2000)), mnist.train.take(slice(10_000))
    ours, theirs = (split.images.reshape(len(split), -1).astype(np.float32) for split in (test, train))
    distances = (ours**2).sum(axis=1)[:, None] - 2 * ours @ theirs.T + (theirs**2).sum(axis=1)
    nearest = np.argpartition(distances, 10)[:, :10]
    clear = (train.positions[nearest] == test.positions[:, None]).all(axis=1)
    oddness = np.take_along_axis(distances, nearest, axis=1).mean(axis=1)
    classes = [test.positions == digit for digit in range(10)]
    return [test.images[own & clear & (oddness < np.median(oddness[own]))] for own in classes]


def digit_ink(digit, height, rng, pen=0.07):
    """A cropped image of mode L, rewritten with a pen of that share of its height."""
    if digit in " .-":
        sign, thick = Image.new("L", (int(height * {" ": 0.9, ".": 0.12, "-": 0.5}[digit]), height)), pen * height
        top = height - 1.5 * thick if digit == "." else height / 2
        if digit != " ":
            ImageDraw.Draw(sign).rounded_rectangle((0, top, sign.width, top + thick * (1 + (digit == ".") / 2)), 3, 255)
        return sign
    choices = _digits()[int(digit)]
    shape = np.asarray(Image.fromarray(choices[rng.integers(len(choices))]).resize((140, 140), Image.BICUBIC)) > 110
    depth = ndimage.distance_transform_edt(shape)
    # The ridge of the depth is the path that the pen took.
    smooth = ndimage.gaussian_filter(depth, 1.5)
    ridge = shape & (ndimage.laplace(smooth) < -0.2) & (smooth > 0.6 * ndimage.maximum_filter(smooth, 9))
    ink = Image.fromarray((ndimage.distance_transform_edt(~ridge) <= max(50 * pen - 1.5, 0)) * np.uint8(255))
    ink = ink.crop(ink.getbbox())
    return ink.resize((max(1, ink.width * height // max(ink.size)), ink.height * height // max(ink.size)), Image.BOX)


def written(text, rng, size=(640, 480), height=80, pen=0.07, gap=0.25, slope=0, lean=0, spacing=1.6):
    """Ink from 0 to 1, and each digit's box. Lines run at `slope` degrees, and digits lean by `lean`."""
    inks = [
        [digit_ink(digit, int(height * rng.uniform(0.88, 1.08)), rng, pen) for digit in line]
        for line in text.split("\n")
    ]
    length = max(sum(ink.width + gap * height for ink in line) for line in inks) - gap * height
    page, boxes, turn = Image.new("L", size), [], np.exp(1j * np.radians(slope))
    for row, line in enumerate(inks):
        along = -length / 2
        for ink in line:
            down = (row - (len(inks) - 1) / 2) * spacing * height + rng.normal(0, 0.04 * height)
            centre = complex(along + ink.width / 2, down) * turn + complex(*size) / 2
            along += ink.width + gap * height
            turned = ink.rotate(-lean, Image.BILINEAR, expand=True)
            left, top = round(centre.real - turned.width / 2), round(centre.imag - turned.height / 2)
            page.paste(255, (left, top), turned)
            boxes.append([left, top, left + turned.width, top + turned.height])
    return np.asarray(page) / np.float32(255), boxes


def ruling(size, rng, step, squared=False, width=2, tilt=4):
    """Lines from 0 to 1, askew and a little in perspective."""
    lines = Image.new("L", (2 * size[0], 2 * size[1]))
    draw, slope, far = ImageDraw.Draw(lines), np.radians(rng.uniform(-tilt, tilt)), 2 * max(size)
    fan = rng.uniform(-0.006, 0.006) * tilt
    for place in np.arange(-far / 4 + rng.uniform(0, 2 * step), far * 1.25, 2 * step):
        rise = far * fan * place / far
        draw.line([(0, place), (far, place + rise + slope * far)], 255, 2 * width)
        if squared:
            draw.line([(place, 0), (place + rise - slope * far, far)], 255, 2 * width)
    return np.asarray(lines.reduce(2)) / np.float32(255)


def photo(
    ink,
    rng,
    pen=(25, 30, 70),
    paper=(225, 222, 210),
    lines=None,
    line_colour=(130, 160, 200),
    light=1.0,
    grain=3,
    blur=0.7,
):
    pixels = np.ones((*ink.shape, 3), np.float32) * np.float32(paper)
    for layer, colour in (lines, line_colour), (ink, pen):
        if layer is not None:
            pixels += layer[..., None] * (np.float32(colour) - pixels)
    pixels *= np.atleast_3d(light)
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(blur))
    noisy = np.asarray(image) + grain * rng.standard_normal((*ink.shape, 1), np.float32)
    return Image.open(io.BytesIO(encoded(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), "JPEG", quality=85)))


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def drawing(ink):
    return Image.fromarray(np.uint8(255 - 255 * ink))


def _places(ink):
    return np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in ink.shape), indexing="ij")


def vignette(ink):
    y, x = _places(ink)
    return 1 - 0.35 * (x * x + y * y)


def shadow(ink, rng, softness, bar=False):
    y, x = _places(ink)
    angle = rng.uniform(0, 2 * np.pi)
    across = x * np.cos(angle) + y * np.sin(angle) + rng.uniform(-0.3, 0.3)
    return 0.75 + 0.25 * np.tanh((np.abs(across) - 0.15 if bar else across) / softness)


def on_desk(image, rng, margins=(-0.04, 0.13)):
    """With a desk of grained wood showing along some of its sides."""
    width, height = image.size
    grain = ndimage.gaussian_filter(rng.standard_normal((height, width)), rng.permutation([1.5, 25]))
    wood = (1 + 0.12 * grain / grain.std())[..., None] * np.array([150, 105, 70]) * rng.uniform(0.2, 1.1)
    sheet = Image.new("L", image.size)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    inset = corners + (1 - 2 * corners) * rng.uniform(*margins, (4, 2))
    ImageDraw.Draw(sheet).polygon((inset * image.size).ravel().tolist(), 255)
    desk = Image.fromarray(wood.clip(0, 255).astype(np.uint8))
    return Image.composite(image, desk, sheet.filter(ImageFilter.GaussianBlur(1)))


def pencil(ink, rng):
    pressure = ndimage.gaussian_filter(rng.standard_normal(ink.shape), 12)
    return ink * np.clip(0.75 + 0.12 * pressure / pressure.std() + rng.normal(0, 0.15, ink.shape), 0, 1)


def boxed(text, rng):
    """A form with one printed box for each digit."""
    cell, count = 90, max(len(text), 1)
    ink, lines = Image.new("L", (640, 240)), Image.new("L", (640, 240))
    for index in range(count):
        left = 320 - cell * count // 2 + index * cell
        ImageDraw.Draw(lines).rectangle((left, 70, left + cell + 1, 170), outline=255, width=2)
        for digit in text[index : index + 1]:
            one = digit_ink(digit, 68, rng)
            ink.paste(255, (left + (cell - one.width) // 2 + rng.integers(-8, 9), 86 + rng.integers(-14, 18)), one)
    angle = rng.uniform(-3, 3)
    ink, lines = (np.asarray(each.rotate(angle, Image.BILINEAR)) / 255 for each in (ink, lines))
    return photo(ink, rng, lines=lines, line_colour=(50, 50, 50))


def sheet(rows, rng, ruled=False, angle=0, box=(200, 90), squares=0):
    """A photo of a table whose numbers stand anywhere near the middle of their cells. A cell of letters is printed."""
    width, height = box
    size = width * len(rows[0]) + 160, height * len(rows) + 160
    ink, lines = Image.new("L", size), Image.new("L", size)
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            left, top = 80 + width * column, 80 + height * row
            ImageDraw.Draw(lines).rectangle((left, top, left + width + 1, top + height + 1), None, 255 * ruled, 2)
            if re.search("[a-z]", text):
                middle = left + width / 2, top + height / 2
                ImageDraw.Draw(ink).text(middle, text, 255, ImageFont.load_default(46), "mm")
                continue
            one = Image.fromarray(np.uint8(255 * written(text, rng, box, 42, gap=0.15)[0]))
            ink.paste(255, (left + rng.integers(-(width // 10), width // 10 + 1), top + rng.integers(-6, 7)), one)
    ink, lines = (np.asarray(each.rotate(angle, Image.BILINEAR)) / 255 for each in (ink, lines))
    if squares:
        return photo(ink, rng, lines=ruling(size, rng, squares, squared=True, tilt=0))
    return photo(ink, rng, lines=lines, line_colour=(50, 50, 50))


def cell(text, rng):
    """One box of a form, cut out carelessly at 28×28."""
    ink = written(text, rng, (112, 112), int(rng.uniform(55, 85)), pen=0.09)[0]
    lines = np.zeros_like(ink)
    for side in rng.permutation(4)[: rng.integers(1, 4)]:
        start = rng.integers(0, 10)
        np.rot90(lines, side)[start : start + 4] = rng.uniform(0.4, 1)
    ink = np.roll(ink, rng.integers(-9, 10, 2), (0, 1))
    return photo(ink, rng, lines=lines, line_colour=(60, 60, 70), blur=2).resize((28, 28), Image.BILINEAR)


def tight(image):
    return image.crop(image.point(lambda value: 255 - value).getbbox())


def _ink(text, rng, **options):
    return written(text, rng, **options)[0]


def _ruled(text, rng, step, squared=False, **options):
    return photo(_ink(text, rng), rng, lines=ruling((640, 480), rng, step, squared), **options)


def _lit(text, rng, light, **options):
    return photo(ink := _ink(text, rng), rng, light=light(ink), **options)


def _slanted(text, rng, leaning):
    slope = rng.choice([-1, 1]) * rng.uniform(15, 35)
    return photo(_ink(text, rng, height=60, gap=0.4, slope=slope, lean=slope * leaning), rng)


_GREY = (110, 110, 115)
CONDITIONS = {
    "drawing": lambda text, rng: drawing(_ink(text, rng)),
    "hairline": lambda text, rng: drawing(_ink(text, rng, size=(1400, 1000), height=180, pen=0.01)),
    "fat": lambda text, rng: drawing(_ink(text, rng, pen=0.18)),
    "tight crop": lambda text, rng: tight(drawing(_ink(text, rng, pen=rng.uniform(0.03, 0.16)))),
    "chalk": lambda text, rng: _lit(text, rng, vignette, pen=(225, 230, 220), paper=(40, 70, 55)),
    "yellow pen": lambda text, rng: photo(_ink(text, rng), rng, pen=(235, 205, 40), paper=(240, 240, 240)),
    "red on green": lambda text, rng: photo(_ink(text, rng), rng, pen=(190, 30, 40), paper=(130, 200, 130)),
    "pencil": lambda text, rng: photo(pencil(_ink(text, rng, pen=0.05), rng), rng, pen=(140, 140, 140)),
    "small": lambda text, rng: photo(_ink(text, rng, height=22, pen=0.1), rng),
    "noisy": lambda text, rng: _lit(text, rng, lambda ink: 0.5, grain=9),
    "vignette": lambda text, rng: _lit(text, rng, vignette),
    "soft shadow": lambda text, rng: _lit(text, rng, lambda ink: shadow(ink, rng, 0.08, bar=True), pen=_GREY),
    "hard shadow": lambda text, rng: _lit(text, rng, lambda ink: shadow(ink, rng, 0.01), pen=_GREY),
    "ruled": lambda text, rng: _ruled(text, rng, 70),
    "black rules": lambda text, rng: _ruled(text, rng, 128, line_colour=(40, 40, 40)),
    "squared": lambda text, rng: _ruled(text, rng, 40, squared=True),
    "pencil on squares": lambda text, rng: _ruled(text, rng, 48, squared=True, pen=_GREY, line_colour=(160, 175, 195)),
    "desk": lambda text, rng: on_desk(photo(_ink(text, rng, height=60), rng, pen=_GREY), rng),
    "scrap on a desk": lambda text, rng: on_desk(photo(_ink(text, rng, height=34), rng), rng, (0.2, 0.3)),
    "squares on a desk": lambda text, rng: on_desk(
        photo(_ink(text, rng, height=60), rng, lines=ruling((640, 480), rng, 36, True)), rng
    ),
    "slanted, upright": lambda text, rng: _slanted(text, rng, 0),
    "slanted, leaning": lambda text, rng: _slanted(text, rng, 1),
    "crowded": lambda text, rng: photo(_ink(text, rng, gap=0.04, spacing=1.3), rng),
}
