"""Every way of saving a picture gives the same reading."""

import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pages
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mnistnn.core.errors import MnistnnError
from mnistnn.handwriting.reading import read_picture
from mnistnn.images.picture import open_picture

TEXT = "2736"
UNDO = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # for each EXIF orientation, the transposition that it undoes


@pytest.fixture(scope="module")
def page():
    ink, boxes = pages.written(TEXT, np.random.default_rng(0), (400, 160))
    return pages.drawing(ink), boxes


def check(source, boxes):
    reading = read_picture(source)
    assert reading.text == TEXT
    np.testing.assert_allclose([digit.box for digit in reading.digits], boxes, atol=3)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("1", "L", "P", "LA", "RGB", "RGBA")],
        *[("JPEG", mode) for mode in ("L", "RGB", "CMYK")],
        *[("TIFF", mode) for mode in ("1", "RGB", "CMYK", "I", "F")],
        *[("BMP", "RGB"), ("BMP", "P"), ("WEBP", "RGB"), ("GIF", "P"), ("PPM", "L"), ("AVIF", "RGB"), ("TGA", "L")],
    ],
)
def test_formats_and_modes(page, kind, mode):
    check(pages.encoded(page[0].convert(mode, dither=Image.Dither.NONE), kind), page[1])


@pytest.mark.parametrize(("kind", "order"), [("PNG", "<"), ("TIFF", "<"), ("TIFF", ">")])
@pytest.mark.parametrize("white", [4095, 65535])
def test_16_bits(page, kind, order, white):
    deep = ((0.2 + 0.8 * np.asarray(page[0]) / 255) * white).astype(f"{order}u2")
    check(pages.encoded(Image.fromarray(deep), kind), page[1])


@pytest.mark.parametrize("orientation", UNDO)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation(page, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    check(pages.encoded(page[0].transpose(UNDO[orientation]), kind, exif=exif), page[1])


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic(page, orientation, tmp_path):
    image = page[0].convert("RGB")
    stored = image.transpose(UNDO[orientation]) if orientation in UNDO else image
    exif = Image.Exif()
    exif[0x0112] = orientation
    pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save(tmp_path / "a.heic", exif=exif.tobytes())
    check(tmp_path / "a.heic", page[1])


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (200, 30, 30)])
def test_ink_on_nothing(page, colour):
    image = Image.new("RGB", page[0].size, colour)
    image.putalpha(page[0].point(lambda value: 255 - value))
    check(pages.encoded(image, "PNG"), page[1])


def test_a_transparent_palette_entry(page):
    image = Image.fromarray((np.asarray(page[0]) < 128).astype(np.uint8))
    image.putpalette([0] * 6)
    check(pages.encoded(image, "PNG", transparency=0), page[1])


def test_paper_with_a_transparent_margin(page):
    image = Image.new("RGBA", (480, 260))
    image.paste(page[0])
    check(image, page[1])


def test_a_size_past_the_limit_is_refused_from_the_header():
    png = bytearray(pages.encoded(Image.new("L", (8, 8)), "PNG"))
    for side in 15_000, 90_000:
        png[16:24] = struct.pack(">II", side, side)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        with pytest.raises(MnistnnError, match="past the limit"):
            read_picture(bytes(png))


def test_a_sliver_is_refused_or_read_without_a_wait():
    for size in (1, 5_000_000), (5_000_000, 1):
        with pytest.raises(MnistnnError, match="on a side"):
            read_picture(pages.encoded(Image.new("L", size), "PNG"))
    assert [read_picture(Image.new("L", size)).text for size in ((1, 100_000), (100_000, 7))] == ["", ""]


def test_pillows_limit_is_neither_changed_nor_in_the_way(page, monkeypatch):
    code = "from PIL import Image; n = Image.MAX_IMAGE_PIXELS; import mnistnn.handwriting.reading as r"
    subprocess.run([sys.executable, "-c", f"{code}; assert Image.MAX_IMAGE_PIXELS == n"], check=True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20_000)  # as the default is to a photo of 200 million
    assert open_picture(pages.encoded(page[0], "JPEG")).size == page[0].size
    assert Image.MAX_IMAGE_PIXELS == 20_000


def test_heic_names_its_extra(page, cli, tmp_path):
    pillow_heif.from_bytes("L", page[0].size, page[0].tobytes()).save("a.heic")
    Path("pillow_heif.py").write_text("raise ModuleNotFoundError('pillow_heif')")
    assert 'pip install ".[heic]"' in cli("predict", "a.heic", status=1, env={"PYTHONPATH": str(tmp_path)}).stderr


def test_postscript_is_never_run(page):
    with pytest.raises(MnistnnError, match="not a picture"):
        read_picture(pages.encoded(page[0], "EPS"))


@given(st.sampled_from(["PNG", "JPEG", "BMP", "WEBP", "TIFF"]), st.floats(0, 1), st.binary(max_size=2), st.booleans())
def test_a_damaged_file_gives_a_reading_or_our_error(page, kind, where, junk, cut):
    whole = pages.encoded(page[0].reduce(4), kind)
    place = int(where * len(whole))
    with suppress(MnistnnError):
        reading = read_picture(whole[:place] + junk + (b"" if cut else whole[place + len(junk) :]))
        assert all(digit.image.shape == (28, 28) for digit in reading.digits)
