"""What `predict` saw: each picture with its boxes, beside the images that the network received."""

import io
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from mnistnn.core.outputs import MAKER, write_output
from mnistnn.handwriting.results import Reading, Symbol
from mnistnn.images.picture import Picture
from mnistnn.views.labels import format_confidence
from mnistnn.views.pictures import BLUE, FAINT, INK, MUTED, RED

_MOST_TILES = 120
_MARGIN = 16
_HEADING = 34
_TILE = 84
_CAPTION = 44
_COLUMNS = 6
_PICTURE = 560, 640


class Panel(NamedTuple):
    name: str
    reading: Reading
    picture: Picture | None  # None for the rows of a table


def save_panels(panels: Iterable[Panel], path: Path) -> None:
    drawn = [_draw_panel(panel) for panel in panels]
    sheet = Image.new("RGB", (max(each.width for each in drawn), sum(each.height for each in drawn)), "white")
    top = 0
    for each in drawn:
        sheet.paste(each, (0, top))
        top += each.height
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", MAKER)
    file = io.BytesIO()
    sheet.save(file, "png", pnginfo=notes, compress_level=3)
    write_output(path, file.getvalue())


def _draw_panel(panel: Panel) -> Image.Image:
    digits = panel.reading.symbols[:_MOST_TILES]
    step = _TILE + _MARGIN
    photo = _with_boxes(panel.picture, panel.reading) if panel.picture else Image.new("RGB", (0, 0))
    left = _MARGIN + (photo.width and photo.width + _MARGIN)
    columns = _COLUMNS if len(digits) <= 4 * _COLUMNS else 2 * _COLUMNS
    rows = -(-len(digits) // columns)
    height = _HEADING + max(photo.height + _MARGIN, rows * (_TILE + _CAPTION))
    image = Image.new("RGB", (max(left + min(len(digits), columns) * step, 480), height), "white")
    image.paste(photo, (_MARGIN, _HEADING))
    draw = ImageDraw.Draw(image)
    some = f" (the first {len(digits)} shown)" * (len(digits) < len(panel.reading.symbols))
    answer = f": {panel.reading.text or 'no digit'}".replace("\n", " / ") if panel.picture else ""
    _write(draw, (_MARGIN, 8), panel.name + some + answer, 17, INK, image.width - 2 * _MARGIN)
    for index, digit in enumerate(digits):
        x = left + index % columns * step
        y = _HEADING + index // columns * (_TILE + _CAPTION)
        tile = ImageOps.contain(Image.fromarray(digit.image), (_TILE, _TILE), Image.Resampling.NEAREST)
        image.paste(tile, (x, y))
        _write(
            draw,
            (x, y + _TILE + 3),
            f"{digit.label} ({format_confidence(digit.confidence)})",
            15,
            _colour(digit),
            step - 4,
        )
        if digit.doubtful:
            second = f"or {digit.runner_up} ({digit.runner_up_confidence:.0%})"
            _write(draw, (x, y + _TILE + 21), second, 13, MUTED, step - 4)
    return image


def _with_boxes(picture: Picture, reading: Reading) -> Image.Image:
    few = len(reading.symbols) < 2
    photo = ImageOps.contain(picture.image.convert("RGB"), (280, 200) if few else _PICTURE)
    draw = ImageDraw.Draw(photo)
    scale = photo.width / picture.size[0]
    draw.rectangle((0, 0, photo.width - 1, photo.height - 1), outline=FAINT)
    for digit in reading.symbols:
        box = [edge * scale for edge in digit.box]
        draw.rectangle(box, outline=_colour(digit), width=2 if box[3] - box[1] > 30 else 1)
    return photo


def _colour(digit: Symbol) -> str:
    return RED if digit.doubtful else BLUE


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, since Pillow's own has no € or ½. It is found without the wait for importing Matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin  # noqa: PT018
    return ImageFont.truetype(Path(spec.origin).with_name("mpl-data") / "fonts" / "ttf" / "DejaVuSans.ttf", size - 1)


def _write(draw: ImageDraw.ImageDraw, place: tuple[int, int], text: str, size: int, colour: str, room: int) -> None:
    font = _font(size)
    text = text[:200].encode("cp1252", "backslashreplace").decode("cp1252")  # the font lacks many scripts
    text = " ".join(text.splitlines())
    while len(text) > 4 and font.getlength(text) > room:
        text = text[:-4] + "..."
    draw.text(place, text, colour, font)
