"""Reading made-up pages under each condition that real ones come in."""

import re
from difflib import SequenceMatcher

import numpy as np
import pages
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import mnistnn
from mnistnn.data.dataset import Dataset
from mnistnn.handwriting import detection
from mnistnn.handwriting.reading import read_picture
from mnistnn.images.filters import maximum_filter
from mnistnn.images.stats import ImageStats, stroke_width
from mnistnn.model.model import PACKAGED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sketch(*strokes, pen=10):
    image = Image.new("L", (280, 280), 255)
    for stroke in strokes:
        ImageDraw.Draw(image).line(stroke, 0, pen, joint="curve")
    return image


@pytest.mark.parametrize("condition", pages.CONDITIONS)
def test_digits_numbers_and_lines(condition, rng):
    texts = ["1", "4", "7", "8", "50362", "9471\n28650\n139"]
    readings = [read_picture(pages.CONDITIONS[condition](text, rng)) for text in texts]
    # The edge of a shadow may pass for a sign, but only once, and never for a sure one.
    assert [each.doubtful for reading in readings for each in reading.symbols if each.is_sign] in ([], [True])
    read = [re.sub(r"[^\d\s]", "", reading.text) for reading in readings]
    # Every digit is found and in its line. One of the 21 may be too oddly written to be read.
    assert [list(map(len, text.split())) for text in read] == [list(map(len, text.split())) for text in texts]
    assert sum(a != b for a, b in zip("".join(read), "".join(texts), strict=True)) <= 1, read


@pytest.mark.parametrize("condition", pages.CONDITIONS)
def test_a_blank_page_gives_no_digit(condition, rng):
    reading = read_picture(pages.CONDITIONS[condition]("", rng))
    assert (reading.text, reading.digits) == ("", [])


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 1), (3, 2), (28, 28), (300, 200)])
@pytest.mark.parametrize(("shade", "grain"), [(0, 0), (255, 0), (128, 25), (12, 4)])
def test_plain_and_noisy_pictures_give_no_digit(size, shade, grain, rng):
    pixels = rng.normal(shade, grain, size).clip(0, 255).astype(np.uint8)
    assert read_picture(Image.fromarray(pixels)).text == ""


def test_specks_and_textures_give_no_digit(rng):
    specks = ndimage.maximum_filter(rng.random((480, 640)) < 3e-4, 3)
    blotches = ndimage.gaussian_filter(rng.standard_normal((300, 400)), 3) > 0.09
    chequers = (np.indices((200, 300)) // 9).sum(axis=0) % 2
    assert [read_picture(pages.drawing(ink)).text for ink in (specks, blotches, chequers)] == [""] * 3
    assert read_picture(pages.drawing(np.maximum(specks, pages.written("4071", rng)[0]))).text == "4071"


def test_a_full_page(rng):
    text = "\n".join("".join(map(str, rng.integers(10, size=12))) for _ in range(8))
    ink = pages.written(text, rng, (800, 640), 36, slope=4, lean=4)[0]
    read = read_picture(pages.photo(ink, rng, lines=pages.ruling((800, 640), rng, 58))).text
    assert sum(a != b for a, b in zip(read, text, strict=True)) <= 2


def test_a_page_of_a_thousand_digits(mnist):
    rows = ~mnist.test.images[:1000].reshape(25, 40, 28, 28).swapaxes(1, 2).reshape(700, 1120)
    read = read_picture(Image.fromarray(np.pad(rows, 30, constant_values=255))).text.replace(" ", "").split("\n")
    wanted = ["".join(row) for row in mnist.test.names[:1000].reshape(25, 40)]
    matchers = [SequenceMatcher(None, a, b) for a, b in zip(read, wanted, strict=True)]
    assert np.mean([matcher.ratio() for matcher in matchers]) >= 0.98


@pytest.mark.slow
def test_several_rows_of_ones_are_not_taken_for_a_pattern(mnist):
    counts = {"0": 100, "1": 500, "2": 100}
    images = np.concatenate([mnist.train.images[mnist.train.names == name][:count] for name, count in counts.items()])
    page = Image.fromarray(images.reshape(7, 100, 28, 28).swapaxes(1, 2).reshape(196, 2800))
    assert 475 <= read_picture(page.resize((2000, 140), Image.BOX)).text.count("1") <= 505


def test_boxes_of_a_form(rng):
    assert [read_picture(pages.boxed(text, rng)).text for text in ("", "7", "10413")] == ["", "7", "10413"]


def test_tiny_crops_with_box_edges(rng):
    assert sum(read_picture(pages.cell(digit, rng)).text == digit for digit in "0123456789" * 4) >= 39


def test_a_large_digit_out_of_focus_on_squared_paper(mnist):
    grid = np.where((np.indices((600, 600)) % 55 < 2).any(axis=0), 0.7, 1)
    right = 0
    for index in np.flatnonzero(mnist.test.positions != 1)[:20]:
        blurred = ndimage.gaussian_filter(ndimage.zoom(mnist.test.images[index] / 255, 600 / 28, order=1), 14)
        picture = Image.fromarray(((200 - 130 * blurred) * grid).astype(np.uint8))
        right += read_picture(picture).text == mnist.test.names[index]
    assert right >= 19


def test_most_touching_digits_are_parted():
    right = 0
    for number in range(10, 100):
        for gap in np.arange(0, -0.62, -0.04):  # closer until they touch
            ink, _ = pages.written(str(number), np.random.default_rng(number), size=(320, 200), gap=gap)
            if ndimage.label(ink > 0.5)[1] == 1:
                break
        right += read_picture(pages.drawing(ink)).text == str(number)
    assert right >= 0.72 * 90


@pytest.mark.parametrize(
    ("text", "strokes"),
    [
        ("4", [[110, 50, 75, 150, 160, 150], [180, 60, 176, 235]]),
        ("5", [[105, 70, 95, 135, 150, 128, 180, 160, 172, 205, 130, 225, 88, 208], [125, 55, 200, 50]]),
        ("7", [[80, 60, 195, 58, 125, 230], [105, 150, 200, 146]]),
        ("1", [[100, 110, 150, 50, 148, 208], [100, 226, 198, 224]]),
        ("1", [[80, 150, 165, 45, 160, 235]]),
        ("11", [[110, 60, 106, 220], [170, 62, 165, 222]]),
        ("71", [[50, 60, 160, 55, 100, 230], [172, 100, 160, 232]]),
    ],
)
@pytest.mark.parametrize("pen", [2, 12])
def test_separate_strokes_and_national_hands(text, strokes, pen):
    assert read_picture(sketch(*strokes, pen=pen)).text == text


def test_print_with_punctuation_in_a_grid():
    image = Image.new("L", (420, 320), 255)
    ImageDraw.Draw(image).text((30, 20), "1  2  3.\n4  5  6\n7, 8  9 - 0", 0, ImageFont.load_default(70), spacing=25)
    assert read_picture(image).text.replace(" ", "") == "123.\n456\n7,89-0"


def test_a_column_is_read_downwards(rng):
    assert read_picture(pages.drawing(pages.written("3\n1\n1\n8", rng)[0])).text == "3\n1\n1\n8"


@pytest.mark.parametrize(("size", "height"), [((640, 480), 80), ((4000, 3000), 500), ((4000, 3000), 45)])
def test_boxes_are_in_the_originals_pixels(size, height, rng):
    ink, boxes = pages.written("2084", rng, size, height)
    reading = read_picture(pages.encoded(pages.drawing(ink), "JPEG"))
    assert reading.text == "2084"
    np.testing.assert_allclose([digit.box for digit in reading.digits], boxes, atol=3 + height / 50)


def test_the_answer_is_the_models_for_the_image_shown(rng, weights):
    picture = pages.CONDITIONS["pencil"]("306", rng)
    for model in mnistnn.load_model(), mnistnn.load_model(weights("fast")):
        digits = read_picture(picture, model).digits
        expected = model.probabilities(np.array([digit.image for digit in digits]))
        np.testing.assert_allclose([digit.probabilities for digit in digits], expected, atol=1e-5)
        assert [digit.label for digit in digits] == list("306")
        assert [digit.runner_up for digit in digits] == [str(row.argsort()[-2]) for row in expected]


@pytest.mark.parametrize("pen", [0.01, 0.06, 0.1])
def test_any_pen_comes_out_like_mnist(pen, rng):
    ink = pages.written("02357", rng, (1400, 500), 200, pen)[0]
    images = np.array([digit.image for digit in read_picture(pages.drawing(ink)).digits])
    style = ImageStats.of(images)
    assert (style.extent, style.stroke) == (20 / 28, pytest.approx(0.14, abs=0.025))
    np.testing.assert_allclose([ndimage.center_of_mass(image) for image in images], 14, atol=0.51)


def test_confidence_is_calibrated_and_low_for_what_is_no_digit(mnist):
    probabilities = mnistnn.load_model().probabilities(mnist.test.images)
    right = probabilities.argmax(axis=1) == mnist.test.positions
    assert right.mean() > 0.993
    assert probabilities.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.005)
    assert read_picture(sketch([60, 140, 220, 140], [140, 60, 140, 220])).digits == []


def test_a_data_sets_own_images_go_through_unchanged(mnist):
    for image in mnist.test.images[:50]:
        for saved in image, ~image:
            np.testing.assert_array_equal(read_picture(Image.fromarray(saved)).digits[0].image, image)


def test_a_model_of_things_gets_one_whole_shaded_thing(rng):
    def thing(name, side):
        image = Image.new("L", (side, side))
        shape = ImageDraw.Draw(image).ellipse if name == "ball" else ImageDraw.Draw(image).rectangle
        shape((0, 0, side - 1, side - 1), int(rng.integers(150, 256)))
        ImageDraw.Draw(image).rectangle((side * 0.3, side * 0.3, side * 0.7, side * 0.7), 90)
        return image

    names = np.array(["ball", "crate"] * 40)
    data = Dataset.from_arrays(np.array([thing(name, 28) for name in names]), names)
    model = mnistnn.train("book", data, hidden=20)
    for name in "ball", "crate":
        photo = Image.new("L", (500, 400))
        photo.paste(thing(name, 220), (40, 120))
        (found,) = read_picture(Image.fromarray(~np.asarray(photo)), model).digits
        assert (found.label, found.box) == (name, [40, 120, 260, 340])
        assert 50 < found.image[14, 14] < 200


def test_the_packaged_model_is_small_and_made_by_its_recipe():
    assert PACKAGED.stat().st_size < 1_000_000
    assert mnistnn.load_model().metadata.recipe == mnistnn.load_recipe("handwriting")


@pytest.mark.parametrize("radius", [0, 1, 2, 7, 40])
def test_spread_agrees_with_scipy(radius, rng):
    values = rng.integers(256, size=(23, 31), dtype=np.uint8)
    np.testing.assert_array_equal(maximum_filter(values, radius), ndimage.maximum_filter(values, 2 * radius + 1))


def test_stroke_width_of_a_ring():
    distance = np.hypot(*np.indices((200, 200)) - 100)
    assert stroke_width((distance > 70) & (distance < 79)) == pytest.approx(9, rel=0.05)


@pytest.mark.parametrize("condition", ["drawing", "chalk", "ruled"])
def test_a_round_zero_on_its_own_is_no_ring(condition, rng):
    assert [read_picture(pages.CONDITIONS[condition]("0", rng)).text for _ in range(15)] == ["0"] * 15


def test_a_small_picture_of_one_digit_needs_no_detector_and_any_other_gets_it(monkeypatch):
    def thumbnail(text, size):
        image = Image.new("L", (90, 90), 255)
        ImageDraw.Draw(image).text((45, 45), text, 0, ImageFont.load_default(size), "mm", spacing=12)
        return image

    searched = []
    search = detection._search_levels
    monkeypatch.setattr(detection, "_search_levels", lambda page: searched.append(page) or search(page))
    assert [read_picture(thumbnail(digit, 80)).text for digit in "234567"] == list("234567")
    assert not searched
    for text, size in ("47", 70), ("2\n5", 36), ("38\n64", 34), ("5", 30):
        assert read_picture(thumbnail(text, size)).text == text
    assert len(searched) >= 4
