"""Signs, spaces, words and tables."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pages
import pytest
from PIL import Image, ImageDraw, ImageFont

from mnistnn import load_model, read_picture
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.handwriting.results import Number, Reading, Symbol
from mnistnn.handwriting.spelling import words_of
from mnistnn.handwriting.symbols import Guesses
from mnistnn.handwriting.table import as_table

SHEET = [
    ["12", "7", "305", "-4"],
    ["8", "", "41", "16"],
    ["", "", "", ""],
    ["250", "9.5", "", "3"],
    ["6", "38", "72", "10"],
    ["47", "5", "", "29"],
]


def printed(text):
    """In Pillow's own font, which the networks have not learned from."""
    image = Image.new("L", (700, 140), 255)
    ImageDraw.Draw(image).text((20, 30), text, 0, ImageFont.load_default(60))
    return image


def cells(reading):
    return [[number.text if number else "" for number in row] for row in as_table(reading)]


def test_a_point_is_shown_as_solid_ink():
    _, point, _ = read_picture(printed("3.5")).symbols
    assert point.image[10:18, 10:18].min() > 200


def test_a_large_page_reads_the_same_on_any_number_of_threads():
    photo = pages.sheet(SHEET, np.random.default_rng(0))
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
        ("3+4=7", "3+4 7"),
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


@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize("angle", [0, 4, -7])
def test_a_sheet_gives_its_cells_in_their_places(ruled, angle):
    assert cells(read_picture(pages.sheet(SHEET, np.random.default_rng(0), ruled, angle))) == SHEET


def test_one_row_one_column_and_nothing():
    for rows in [["14", "2", "36"]], [["14"], ["2"], ["36"]]:
        assert cells(read_picture(pages.sheet(rows, np.random.default_rng(0)))) == rows
    assert cells(read_picture(pages.sheet([[""]], np.random.default_rng(0), ruled=True))) == []


def test_a_sheet_as_csv_and_as_a_workbook(cli):
    image = Image.new("L", (900, 330), 255)
    for row, texts in enumerate([["007", "-2.5", "3/4"], ["12", "", "45kg"]]):
        for column, text in enumerate(texts):
            ImageDraw.Draw(image).text((40 + 290 * column, 50 + 130 * row), text, 0, ImageFont.load_default(60))
    image.save("sheet.png")
    expected = "007,-2.5,3/4\n12,,45?\n"  # digits that run into letters are doubtful
    assert cli("predict", "sheet.png", "--table").stdout == expected
    assert "with 1 doubtful cell" in cli("predict", "sheet.png", "--table", "-o", "a.csv").stderr
    assert Path("a.csv").read_text() == expected
    cli("predict", "sheet.png", "--table", "-o", "a.xlsx")
    sheet = openpyxl.load_workbook("a.xlsx").active
    assert list(sheet.values) == [("007", -2.5, "3/4"), (12, None, 45)]
    assert [cell.coordinate for row in sheet for cell in row if cell.fill.fill_type] == ["C2"]


@pytest.mark.parametrize(("confidence", "columns"), [(0.6, 2), (0.99, 3)])
def test_a_few_doubtful_digits_beside_a_sheet_are_its_headings(confidence, columns):
    def number(row, column, confidence=0.99):
        box = [100 * column, 60 * row, 100 * column + 20, 60 * row + 30]
        return Number([Symbol("0", confidence, "6", 0.01, box, np.zeros(10), None)])

    lines = [[number(row, 0, confidence)] * (row % 3 == 0) + [number(row, 1), number(row, 2)] for row in range(6)]
    assert np.shape(as_table(Reading(lines))) == (6, columns)


@pytest.mark.parametrize(("text", "meant"), [("12?", "121"), ("1?2", "1/2"), ("?25", "125")])
def test_a_doubtful_stroke_is_a_slash_only_where_a_slash_makes_sense(text, meant):
    probs = np.zeros((3, len(SYMBOLS)))
    for place, symbol in enumerate(text):
        for name, probability in ({"/": 0.7, "1": 0.3} if symbol == "?" else {symbol: 1}).items():
            probs[place, SYMBOLS.index(name)] = probability
    boxes = np.array([[20.0 * place, 0, 20 * place + 18, 30] for place in range(3)])
    (word,) = words_of(Guesses(probs, boxes), SimpleNamespace(height=30, angle=0))
    assert "".join(SYMBOLS[symbol] for symbol in word.probs.argmax(axis=1)) == meant
