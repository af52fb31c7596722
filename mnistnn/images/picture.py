"""Opening a picture as a viewer shows it: upright, opaque, and no larger than needed."""

import io
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError
lazy from pillow_heif import HeifImageFile

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, needing_extra
from mnistnn.images.filters import ink_box
from mnistnn.images.pdf import PdfFile, is_pdf

PictureSource = str | Path | bytes | Image.Image

PIXELS = 3_000_000  # a picture is shrunk to about this many, unless its writing proves too small
_USUAL = ".png", ".jpg", ".jpeg", ".heic", ".heif"
_NO_PICTURES = "EPS", "MPEG", "HDF5", "GRIB", "BUFR", "WMF"  # Pillow knows these, but cannot read them by itself
_QUARTER_TURNS = 5, 6, 7, 8  # among the EXIF orientations
_LIFTING = threading.Lock()
_HEIC_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # of mode L or RGB
    size: tuple[int, int]  # the width and height of the upright original
    source: PictureSource
    frame: int = 0
    deep: Image.Image | None = None  # of mode F: its own values, if it has more than 8 bits

    def reopened(self, pixels: int) -> Picture:
        """With more of the original's detail, if it has any."""
        return self if self.image.size == self.size else open_picture(self.source, pixels, self.frame)


def is_picture(path: Path) -> bool:
    """By its name."""
    if (suffix := path.suffix.lower()) in _USUAL:  # spares loading all of Pillow's formats
        return True
    kind = Image.registered_extensions().get(suffix)
    return kind in Image.OPEN and kind not in _NO_PICTURES


def has_pages(path: Path) -> bool:
    """By its name: whether the reader takes it."""
    return is_picture(path) or path.suffix.lower() == ".pdf"


def page_frames(source: Path | bytes, suffix: str) -> list[int]:
    """The frames that are pages. Only a TIFF or a PDF has several: in other files they are previews or a film."""
    if suffix.lower() == ".pdf":
        with _blaming(source), _file(source) as file:
            return list(range(PdfFile(file, _name(source)).pages))
    if suffix.lower() not in (".tif", ".tiff"):
        return [0]
    with _opened(source) as image:
        if not isinstance(tags := getattr(image, "tag_v2", None), Mapping):
            return [0]
        previews: list[int] = []
        try:
            previews.extend(tags.get(ExifTags.Base.NewSubfileType, 0) & 1 for _ in ImageSequence.Iterator(image))
        except TypeError, ValueError, OSError, SyntaxError:
            raise OSError(f"it is damaged or cut short after page {len(previews)}") from None
    return [frame for frame, preview in enumerate(previews) if not preview] or [0]


def open_picture(source: PictureSource, pixels: int = PIXELS, frame: int = 0) -> Picture:
    with _opened(source, frame) as image:
        width, height = image.size
        if not 0 < width * height <= limits.PICTURE_PIXELS or max(width, height) > limits.PICTURE_SIDE:
            raise Image.DecompressionBombError
        shrink = math.sqrt(width * height / pixels)
        if shrink > 1 and image is not source:  # JPEG can decode straight to a half, quarter or eighth
            image.draft(None, (math.ceil(0.8 * width / shrink), math.ceil(0.8 * height / shrink)))
        # Pillow turns a TIFF upright as it loads, and the size above is the upright one.
        image.load()
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        small = _flattened(image, max(1, round(math.sqrt(image.width * image.height / pixels))))
    if orientation != 1:
        small.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(small, in_place=True)
    size = (height, width) if orientation in _QUARTER_TURNS else (width, height)
    if small.mode == "F":
        return Picture(_stretched(small), size, source, frame, deep=small)
    return Picture(small, size, source, frame)


def _stretched(deep: Image.Image) -> Image.Image:
    """To look at. A deep file does not say how much of its range it uses: 12 bits of the 16 are common."""
    values = np.nan_to_num(np.asarray(deep), posinf=0, neginf=0).astype(np.float64)
    values -= min(values.min(), 0)
    return Image.fromarray(np.rint(values * 255 / (values.max() or 1)).astype(np.uint8))


@contextmanager
def _opened(source: PictureSource, frame: int = 0) -> Iterator[Image.Image]:
    with _blaming(source):
        if isinstance(source, Image.Image):
            yield source
            return
        with _file(source) as file:
            if is_pdf(file):
                yield PdfFile(file, _name(source)).picture(frame)
                return
            image = _identified(file, _name(source))
            if frame:
                image.seek(frame)
            yield image


def _file(source: str | Path | bytes) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")


def _name(source: PictureSource) -> object:
    return source if isinstance(source, str | Path) else "The file"


@contextmanager
def _blaming(source: PictureSource) -> Iterator[None]:
    """Whatever goes wrong meanwhile is put down to the file."""
    name = _name(source)
    try:
        yield
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        most = f"{limits.PICTURE_PIXELS:,} pixels, or {limits.PICTURE_SIDE:,} on a side"
        raise MnistnnError(f"{name} is empty or past the limit of {most}. Save a smaller copy.") from None
    except UnidentifiedImageError:
        raise MnistnnError(f"{name} is not a picture that can be read. Save it as PNG or JPEG.") from None
    except MemoryError, MnistnnError:
        raise
    except Exception as error:  # each decoder has its own ideas of what to raise
        reason = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        raise MnistnnError(f"{name} cannot be read ({reason}). Check the name, or use another copy.") from None


def _identified(file: IO[bytes], name: object) -> Image.Image:
    start = file.read(32)
    if start[4:8] == b"ftyp" and any(brand in start for brand in _HEIC_BRANDS):
        file.seek(0)
        with needing_extra("heic", f"{name} is HEIC, which"):
            return HeifImageFile(file)
    try:
        image = Image.open(file)
    except Image.DecompressionBombError:
        # Pillow's limit is below the largest phone cameras'. Lift it just for the header: ours is checked next.
        with _LIFTING:
            limit = Image.MAX_IMAGE_PIXELS
            Image.MAX_IMAGE_PIXELS = None
            try:
                image = Image.open(file)
            finally:
                Image.MAX_IMAGE_PIXELS = limit
    if image.format in _NO_PICTURES:
        raise UnidentifiedImageError
    return image


def _flattened(image: Image.Image, shrink: int) -> Image.Image:
    """As L, RGB or F, smaller by a whole factor, with nothing transparent."""
    if image.mode.startswith(("I", "F")):
        return image.convert("F").reduce(shrink)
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
