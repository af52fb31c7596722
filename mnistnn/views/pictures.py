"""Arrays as pictures, in the colours that the plots and the pages share."""

import io
import math
from base64 import b64encode
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from mnistnn.nn.layers import Array

INK = "#1b2430"
MUTED = "#5d6878"
FAINT = "#dde2e9"
BLUE = "#2563b0"
RED = "#c8372d"
GREEN = "#1f8a5b"
COLOURS = (BLUE, RED, GREEN, "#b7791f", "#7a4fb0", "#1596a8", "#d6569e", "#7d8a1e", "#7b4a2d", INK)  # for series
# Colour scales: pixels from background to ink, amounts from zero up, and from negative to positive.
PAPER = ("#f3f5f8", INK)
AMOUNT = ("#f3f5f8", "#f0b48c", RED, "#5e1220")
SIGNED = ("#12305e", BLUE, "#9cc0e6", *AMOUNT)


def mosaic(tiles: Array, aspect: float = 1.0, columns: int | None = None) -> Array:
    """Tiles (count, height, width) as one array about `aspect` times as wide as high.

    A line of nan parts the tiles, unless they are single cells.
    """
    count, height, width = tiles.shape
    columns = columns or _columns_for(count, aspect * height / width)
    rows = -(-count // columns)
    gap = int(height * width > 1)
    framed = np.full((rows * columns, height + gap, width + gap), np.nan, np.float32)
    framed[:count, :height, :width] = tiles
    joined = framed.reshape(rows, columns, height + gap, width + gap).swapaxes(1, 2).reshape(rows * (height + gap), -1)
    return joined[:-1, :-1] if gap else joined


def _columns_for(count: int, aspect: float) -> int:
    """How many columns make a grid of about that aspect, with a full last row if that is near."""
    ideal = math.sqrt(count * aspect)
    return min(range(1, count + 1), key=lambda n: abs(math.log(n / ideal)) + 0.2 * bool(count % n))


def thumbnails(images: Array, side: int) -> Array:
    """The images, shrunk by a whole factor if they are larger than `side`."""
    factor = -(-max(images.shape[1:]) // side)
    return images if factor == 1 else np.array([Image.fromarray(image).reduce(factor) for image in images])


def colour_limit(values: Array) -> float:
    """Where a colour scale around zero should end: past all but a few outliers."""
    sizes = np.abs(values[np.isfinite(values)])
    if not sizes.any():
        return 1.0
    return float((sizes.size > 1000 and np.quantile(sizes, 0.998)) or sizes.max())


def signed_png(values: Array) -> str:
    """Blue below zero and red above, as a data URL. Where a value is nan, the page shows through."""
    return _png(values / colour_limit(values) / 2 + 0.5, SIGNED, 255)


def paper_png(pixels: Array, shades: int = 255) -> str:
    """Pixels of 0 to 255 as ink on paper, as a data URL. Fewer shades make it smaller."""
    return _png(pixels / np.float32(255), PAPER, shades)


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def picture_url(picture: Image.Image, file_format: str, **options: Any) -> str:
    file = io.BytesIO()
    picture.save(file, file_format, **options)
    return data_url(file.getvalue(), f"image/{file_format}")


def _png(levels: Array, scale: tuple[str, ...], shades: int) -> str:
    indices = np.nan_to_num(np.rint(levels.clip(0, 1) * (shades - 1)), nan=shades)
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(_palette(scale, shades) + bytes(3))  # one more entry, which is transparent
    return picture_url(picture, "png", transparency=shades, compress_level=3)


@cache
def _palette(scale: tuple[str, ...], shades: int) -> bytes:
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in scale])
    places = np.linspace(0, len(scale) - 1, shades)
    palette = np.stack([np.interp(places, range(len(scale)), channel) for channel in stops.T], axis=1)
    return palette.round().astype(np.uint8).tobytes()
