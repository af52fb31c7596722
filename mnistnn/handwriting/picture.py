"""Opening a picture as a viewer shows it: upright, opaque, 8 bits deep, and no larger than needed."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.handwriting.filters import ink_box

PictureSource = str | Path | bytes | Image.Image

SUFFIXES = ".png .jpg .jpeg .jfif .bmp .gif .webp .tif .tiff .heic .heif .pbm .pgm .ppm".split()  # noqa: SIM905
PIXELS = 800_000  # a picture is shrunk to about this many, unless its writing proves too small
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM"]  # Pillow loads these quickly, and the rest all together

Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, limits.PICTURE_PIXELS)
# Size is checked here against our own limit, and damaged metadata does no harm to the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # of mode L or RGB
    size: tuple[int, int]  # the width and height of the upright original
    source: PictureSource


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def pictures_in(folder: Path) -> list[Path]:
    """At any depth, leaving out what is hidden and what archivers add."""
    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if not path.is_dir():
            found += [path] * is_picture(path)
        elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
            found += pictures_in(path)
    return found


def open_picture(source: PictureSource, pixels: int = PIXELS) -> Picture:
    name = source if isinstance(source, str | Path) else "The file"
    try:
        with _opened(source) as image:
            width, height = image.size
            if not 0 < width * height <= limits.PICTURE_PIXELS:
                raise Image.DecompressionBombError
            shrink = math.sqrt(width * height / pixels)
            if shrink > 1 and image is not source:  # JPEG can decode straight to a half, quarter or eighth
                image.draft(None, (math.ceil(0.8 * width / shrink), math.ceil(0.8 * height / shrink)))
            # Pillow turns a TIFF upright as it loads, and the size above is the upright one.
            image.load()
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            small = _flattened(image, max(1, round(math.sqrt(image.width * image.height / pixels))))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise MnistnnError(
            f"{name} is empty or past the limit of {limits.PICTURE_PIXELS:,} pixels. Save a smaller copy."
        ) from None
    except UnidentifiedImageError:
        raise MnistnnError(f"{name} is not a PNG, JPEG, BMP, WebP, TIFF or HEIC picture.") from None
    except MemoryError:
        raise
    except Exception as error:  # each decoder has its own ideas of what to raise
        reason = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        raise MnistnnError(f"{name} cannot be read ({reason}). Check the name, or use another copy.") from None
    small.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(small, in_place=True)
    return Picture(small, (height, width) if orientation in (5, 6, 7, 8) else (width, height), source)


@contextmanager
def _opened(source: PictureSource) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source
        return
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        formats = [*_FORMATS, "TIFF", "WEBP"]
        if file.read(8)[4:] == b"ftyp":
            from pi_heif import register_heif_opener

            register_heif_opener()
            formats = ["HEIF"]
        yield Image.open(file, formats=formats)


def _flattened(image: Image.Image, shrink: int) -> Image.Image:
    """As L or RGB, smaller by a whole factor, with nothing transparent."""
    if image.mode.startswith(("I", "F")):
        # Such a file does not say how much of its range it uses: 12 bits of the 16 are common.
        deep = np.nan_to_num(np.asarray(image.convert("F").reduce(shrink)), posinf=0, neginf=0)
        deep = deep.astype(np.float64) - min(deep.min(), 0)
        return Image.fromarray(np.rint(deep * 255 / (deep.max() or 1)).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    small = (image if image.mode == mode else image.convert(mode)).reduce(shrink)
    small.info.clear()
    if mode != "RGBA":
        return small
    alpha = small.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return small.convert("RGB")
    flat = Image.new("RGB", small.size, _backdrop(small))
    flat.paste(small, mask=alpha)
    return flat


def _backdrop(image: Image.Image) -> tuple[int, ...]:
    """The colour to put behind transparent parts: the paper's if there is any, else the ink's opposite."""
    pixels = np.asarray(image)
    opaque = pixels[..., 3] > pixels[..., 3].max() // 2
    if not opaque.any():
        return 255, 255, 255
    colours = pixels[opaque][:, :3]
    usual = np.median(colours[:: 1 + len(colours) // 1000], axis=0).astype(int)
    if opaque[ink_box(opaque)].mean() > 0.6 and np.ptp(colours[:, 1]) > 100 and opaque.mean() > 0.25:
        return tuple(usual.tolist())
    return (0, 0, 0) if usual.mean() > 127 else (255, 255, 255)
