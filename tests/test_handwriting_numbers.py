"""Signs, spaces, words and turned pages."""

import json

import numpy as np
import pages
import pytest
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from mnistnn import load_model, read_picture
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.handwriting.spelling import words_of
from mnistnn.handwriting.symbols import Guesses


def printed(text):
    """In a font that the networks have not learned from."""
    font = ImageFont.load_default(60) if text.isascii() else ImageFont.truetype(str(findfont("DejaVu Sans")), 56)
    image = Image.new("L", (700, 140), 255)
    ImageDraw.Draw(image).text((20, 30), text, 0, font)
    return image


def test_a_point_is_shown_as_solid_ink():
    _, point, _ = read_picture(printed("3.5")).symbols
    assert point.image[10:18, 10:18].min() > 200


def test_a_large_page_reads_the_same_on_any_number_of_threads():
    photo = pages.sheet(pages.SHEET, np.random.default_rng(0))
    alone, shared = (read_picture(photo, threads=threads).symbols for threads in (1, 4))
    assert len(alone) > 20
    assert [(each.box, each.confidence) for each in alone] == [(each.box, each.confidence) for each in shared]


@pytest.mark.parametrize(
    "text", ["-3.5", "+4,25", "12:05", "3/4", "12/25/96", "(555) 123-4567", "50%", "$1,200.75", "12  45", "7  8  -9"]
)
def test_signs_and_spaces_in_print(text):
    reading = read_picture(printed(text))
    assert reading.text == text.replace("  ", " ")
    assert [digit.label for digit in reading.digits] == [symbol for symbol in text if symbol.isdigit()]


@pytest.mark.parametrize("text", ["25°", "20×30", "3+4=7", "€12,50", "£4.99", "6½", "3·83"])
def test_signs_beyond_ascii(text):
    assert read_picture(printed(text)).text == text.replace("·", ".")


@pytest.mark.parametrize(
    ("text", "number"), [("5kg", "5"), ("8oz", "8"), ("250ml", "250"), ("#42", "42"), ("37µ", "37"), ("¥900", "900")]
)
def test_a_unit_or_an_unknown_sign_is_no_digit_and_hides_no_number(text, number):
    reading = read_picture(printed(text))
    assert reading.text == number
    assert reading.confidence < 0.9


def test_a_page_of_prose_holds_no_number_and_is_not_called_illegible():
    prose = "Some birds sing loudly in spring so that others will stay away from their own bit of the garden"
    image = Image.new("L", (900, 700), 255)
    lines = "\n".join(" ".join(np.roll(prose.split(), 3 * row)[:9]) for row in range(12))
    ImageDraw.Draw(image).text((30, 30), lines, 0, ImageFont.load_default(34), spacing=18)
    reading = read_picture(image)
    assert (reading.text, reading.illegible) == ("", False)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_page_reads_as_it_does_upright(degrees):
    ink, boxes = pages.written("4725\n3058\n2741", np.random.default_rng(0), height=60)
    reading = read_picture(pages.drawing(np.rot90(ink, degrees // 90)))
    assert (reading.text, reading.turned) == ("4725\n3058\n2741", degrees)
    # Boxes stay where they are in the picture as it lies.
    first = np.zeros_like(ink)
    first[boxes[0][1] : boxes[0][3], boxes[0][0] : boxes[0][2]] = 1
    rows, columns = np.rot90(first, degrees // 90).nonzero()
    expected = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(reading.digits[0].box, expected, atol=5)


@pytest.mark.parametrize("text", ["6", "9", "66", "906"])
def test_what_reads_either_way_up_is_taken_as_it_lies(text):
    reading = read_picture(pages.drawing(pages.written(text, np.random.default_rng(0))[0]))
    assert (reading.text, reading.turned) == (text, 0)


@pytest.mark.parametrize("text", ["-3.5", "12 45", "60.25 -8", "7 3 9"])
def test_signs_and_spaces_by_hand(text):
    rng = np.random.default_rng(0)
    assert read_picture(pages.photo(pages.written(text, rng, (800, 300), 60)[0], rng)).text == text


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("SOS", ""),
        ("Hello world", ""),
        ("BOSS IS OK", ""),
        ("Total: 45.50", "45.50"),
        ("12  kg", "12"),
        ("Room 12 and 7", "12 7"),
    ],
)
def test_words_are_left_out(text, numbers):
    assert read_picture(printed(text)).text == numbers


def test_drawings_are_left_out():
    image = Image.new("L", (600, 200), 255)
    draw = ImageDraw.Draw(image)
    draw.regular_polygon((100, 100, 50), 3, outline=0, width=4)
    draw.rectangle((250, 60, 330, 140), outline=0, width=4)
    draw.circle((480, 100), 40, 60)
    assert read_picture(image).text == ""


def test_a_users_model_reads_the_digits_and_the_signs_stay(weights):
    assert read_picture(printed("-3.5  20%"), load_model(weights("fast"))).text == "-3.5 20%"


def test_writing_that_is_too_small_is_said_to_be_so(cli):
    rng = np.random.default_rng(0)
    text = "\n".join("".join(map(str, rng.integers(10, size=12))) for _ in range(8))
    pages.drawing(pages.written(text, rng, (1600, 1200), 60, pen=0.14)[0]).reduce(20).save("far.png")
    result = cli("predict", "far.png", "--json", status=1)
    assert "too small or too crowded" in result.stderr
    assert (json.loads(result.stdout)["illegible"], json.loads(result.stdout)["confidence"]) == (True, 0)


@pytest.mark.parametrize(("text", "meant"), [("12?", "121"), ("1?2", "1/2"), ("?25", "125")])
def test_a_doubtful_stroke_is_a_slash_only_where_a_slash_makes_sense(text, meant):
    probs = np.zeros((3, len(SYMBOLS)))
    for place, symbol in enumerate(text):
        for name, probability in ({"/": 0.7, "1": 0.3} if symbol == "?" else {symbol: 1}).items():
            probs[place, SYMBOLS.index(name)] = probability
    boxes = np.array([[20.0 * place, 0, 20 * place + 18, 30] for place in range(3)])
    (word,) = words_of(Guesses(probs, boxes, spaces=np.zeros(3)), height=30)
    assert "".join(SYMBOLS[symbol] for symbol in word.probs.argmax(axis=1)) == meant
