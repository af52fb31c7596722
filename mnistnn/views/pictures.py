"""Arrays as pictures, in the colours that the plots and the pages share."""

import io
import math
from base64 import b64encode

import numpy as np
from PIL import Image

from mnistnn.nn.layers import Array

INK, MUTED, FAINT = "#1b2430", "#5d6878", "#dde2e9"
BLUE, RED, GREEN = "#2563b0", "#c8372d", "#1f8a5b"
# Colour scales: pixels from background to ink, amounts from zero up, and from negative to positive.
PAPER = ("#f3f5f8", INK)
AMOUNT = ("#f3f5f8", "#f0b48c", RED, "#5e1220")
SIGNED = ("#12305e", BLUE, "#9cc0e6", *AMOUNT)
_SHADES = 255  # of a PNG's palette; the one entry left is transparent


def mosaic(tiles: Array, aspect: float = 1.0, columns: int | None = None) -> Array:
    """Tiles (count, height, width) as one array about `aspect` times as wide as high, with nan between."""
    count, height, width = tiles.shape
    columns = columns or columns_for(count, aspect * height / width)
    rows = -(-count // columns)
    sheet = np.full((rows * columns, height + 1, width + 1), np.nan, np.float32)
    sheet[:count, :height, :width] = tiles
    joined = sheet.reshape(rows, columns, height + 1, width + 1).swapaxes(1, 2)
    return joined.reshape(rows * (height + 1), -1)[:-1, :-1]


def columns_for(count: int, aspect: float) -> int:
    """How many columns make a grid of about that aspect, with a full last row if that is near."""
    ideal = math.sqrt(count * aspect)
    return min(range(1, count + 1), key=lambda n: abs(math.log(n / ideal)) + 0.4 * bool(count % n))


def reach(values: Array) -> float:
    """Where a colour scale around zero should end: past all but a few outliers."""
    sizes = np.abs(values[np.isfinite(values)])
    if not sizes.any():
        return 1.0
    return float((sizes.size > 1000 and np.quantile(sizes, 0.998)) or sizes.max())


def signed_png(values: Array) -> str:
    """Blue below zero and red above, as a data address. Where a value is nan, the page shows through."""
    return _png(values / reach(values) / 2 + 0.5, SIGNED)


def paper_png(pixels: Array) -> str:
    """Pixels of 0 to 255 as ink on paper, as a data address."""
    return _png(pixels / np.float32(255), PAPER)


def _png(shares: Array, scale: tuple[str, ...]) -> str:
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in scale])
    places = np.linspace(0, len(scale) - 1, _SHADES)
    palette = np.stack([np.interp(places, range(len(scale)), channel) for channel in stops.T], axis=1)
    shades = np.nan_to_num(np.rint(shares.clip(0, 1) * (_SHADES - 1)), nan=_SHADES)
    picture, file = Image.fromarray(shades.astype(np.uint8)), io.BytesIO()
    picture.putpalette(palette.round().astype(np.uint8).tobytes() + bytes(3))
    picture.save(file, "png", transparency=_SHADES, compress_level=3)
    return "data:image/png;base64," + b64encode(file.getvalue()).decode()
