"""Whole sheets as tables: their cells, their workbooks, and scanners' PDF files."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pages
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pages import SHEET
from PIL import Image, ImageDraw, ImageFont

from mnistnn import MnistnnError, read_picture
from mnistnn.handwriting.detection import Line, Rules
from mnistnn.handwriting.grid import lanes, passed_over
from mnistnn.handwriting.layout import Spot, chains
from mnistnn.handwriting.levelling import Levelling
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.handwriting.numbers import numbers_in
from mnistnn.handwriting.page import enclosing
from mnistnn.handwriting.pieces import Piece
from mnistnn.handwriting.results import DOUBTFUL, Symbol
from mnistnn.handwriting.suppression import non_maximum_suppression
from mnistnn.handwriting.symbols import Guesses
from mnistnn.handwriting.words import Word

SUDOKU = [[cell.strip(".") for cell in row] for row in ["53..7....", "6..195...", ".98....6.", "." * 9, "4.2683.7."]]
SPARSE = [["12", "", "7"], ["", "45", ""], ["3", "", "86"], ["", "20", "9"]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cells(picture):
    """A cell of writing that is no number is ?."""
    return [[cell.text or "?" * cell.doubtful for cell in row] for row in read_picture(picture).table]


@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize("angle", [0, 4, -7])
def test_a_sheet_gives_its_cells_in_their_places(ruled, angle, rng):
    assert cells(pages.sheet(SHEET, rng, ruled, angle)) == SHEET


@pytest.mark.parametrize("side", [28, 40, 55])
def test_the_lines_of_squared_paper_part_no_cells(side, rng):
    assert cells(pages.sheet(SHEET, rng, squares=side)) == SHEET


@pytest.mark.parametrize("angle", [0, -5])
def test_one_ruled_box_is_one_cell_and_empty_ones_stay(angle, rng):
    assert cells(pages.sheet(SUDOKU, rng, ruled=True, angle=angle, box=(62, 62))) == SUDOKU


def test_a_sheet_in_perspective(rng):
    flat = pages.sheet(SUDOKU, rng, ruled=True, box=(70, 70))
    corners = np.array([[0, 0.08], [-0.08, 1], [1.06, 1.1], [0.97, -0.04]]) * flat.size
    photo = flat.transform(flat.size, Image.QUAD, corners.ravel(), Image.BILINEAR, fillcolor=(225, 222, 210))
    assert cells(photo) == SUDOKU


def test_a_sheet_on_its_side(rng):
    assert cells(pages.sheet(SHEET, rng, ruled=True).transpose(Image.ROTATE_270)) == SHEET


@pytest.mark.parametrize("turn", [Image.ROTATE_90, Image.ROTATE_180, Image.ROTATE_270])
def test_a_turned_sheet_with_more_words_than_numbers(turn, rng):
    rows = [
        ["Event", "Place", "Judge", "Votes"],
        ["Javelin", "Market", "Hannah", "23"],
        ["Hurdles", "Harbour", "Martha", "47"],
        ["Hammer", "Meadow", "Andrew", "5"],
        ["Archery", "Avenue", "Edward", ""],
    ]
    expected = [["?" if cell.isalpha() else cell for cell in row] for row in rows]
    assert cells(pages.sheet(rows, rng, ruled=True).transpose(turn)) == expected


def framed(rows, rng, between=()):
    """A sheet with a frame, and upright lines before some columns, but no lines between its rows."""
    photo = pages.sheet(rows, rng).convert("RGB")
    pen = ImageDraw.Draw(photo)
    pen.rectangle((70, 70, photo.width - 70, photo.height - 70), None, (50, 50, 50), 2)
    for column in between:
        pen.line((80 + 200 * column, 70, 80 + 200 * column, photo.height - 70), (50, 50, 50), 2)
    return photo


@pytest.mark.parametrize("between", [(), (1, 2)])
def test_a_frame_around_several_rows_and_columns_is_no_cell(between, rng):
    assert cells(framed(SPARSE, rng, between)) == SPARSE


@pytest.mark.parametrize("between", [(), (1, 2)])
def test_a_blot_in_a_frame_is_marked_in_its_own_cell_alone(between, rng):
    photo = framed(SPARSE, rng, between)
    ImageDraw.Draw(photo).ellipse((365, 118, 395, 132), (25, 30, 70))
    first, *others = read_picture(photo).table
    assert first[1].doubtful
    assert [[cell.text or "?" * cell.doubtful for cell in row] for row in others] == SPARSE[1:]


def test_a_wide_column_is_not_taken_for_an_empty_one_beside_it():
    rows = [["2", "5", "3", "7", "45672345"], ["4", "7", "2", "3", "23456723"], ["3", "2", "5", "4", "72345672"]]
    assert cells(printed_rows(rows, (900, 330), middles=(60, 170, 280, 390, 610))) == rows


def printed_rows(rows, size, middles=(220, 480, 740)):
    image = Image.new("L", size, 255)
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            ImageDraw.Draw(image).text((middles[column], 70 + 95 * row), text, 0, ImageFont.load_default(56), "mm")
    return image


def test_a_stray_dash_makes_no_column_and_a_column_of_dashes_stays():
    rows = [["23", "47", "52"], ["74", "35", "27"], ["42", "53", "73"], ["57", "24", "34"]]
    image = printed_rows(rows, (960, 430))
    ImageDraw.Draw(image).line((325, 357, 350, 357), 0, 5)
    assert [[text.strip("-") for text in row] for row in cells(image)] == rows
    dashes = cells(printed_rows([[first, "-", last] for first, _, last in rows], (960, 430)))
    assert [(row[0], row[-1]) for row in dashes] == [(first, last) for first, _, last in rows]


def test_the_edges_of_a_page_neither_add_a_column_nor_cut_its_table_in_two():
    rows = [["23", "47"], ["74", "35"], ["42", "53"], ["57", "24"], ["32", "75"], ["25", "43"]]
    image = printed_rows(rows, (800, 620))
    for x, top, bottom in (30, 0, 400), (100, 0, 400), (690, 400, 620), (770, 0, 620):  # as they come and go in shadow
        ImageDraw.Draw(image).line((x, top, x, bottom), 60, 2)
    assert cells(image) == rows


def test_a_title_takes_none_of_the_rows_of_the_table_below_it(rng):
    table = pages.sheet(SHEET, rng, ruled=True)
    photo = Image.new("RGB", (table.width + 160, table.height + 120), table.getpixel((5, 5)))
    photo.paste(table, (80, 120))
    pen = ImageDraw.Draw(photo)
    pen.text((170, 60), "Weekly record", (30, 30, 30), ImageFont.load_default(46))
    for x in 30, photo.width - 30:
        pen.line((x, 0, x, photo.height), (50, 50, 50), 2)
    title, *rows = cells(photo)
    assert set(title) <= {"?", ""}
    assert rows == SHEET


def test_a_few_small_spots_do_not_end_a_line():
    heights = [46] * 12 + [32, 26, 24, 22, 20, 20] + [48] * 12
    lines = chains([Spot(8 * n, 8 * n, 50, height) for n, height in enumerate(heights)], 0.25, 2.6, 1.8)
    assert any({0, len(heights) - 1} <= set(line) for line in lines)


def word_at(left, top, height, symbols):
    """Of sure 7s, on a line of its own."""
    edges = left + height * np.arange(symbols)
    boxes = np.column_stack([edges, np.full(symbols, top), edges + height, np.full(symbols, top + height)])
    middles = edges + (0.5 + 0.5j) * height + 1j * top
    line = Line(middles, np.ones(symbols), np.full(symbols, height), height, 0, 0, 1, False)
    guesses = Guesses(np.eye(len(SYMBOLS))[[SYMBOLS.index("7")] * symbols], boxes, np.zeros(symbols))
    return Word("7" * symbols, guesses, line, np.array(enclosing(boxes)))


def test_many_cells_outweigh_the_one_word_that_their_table_seems_from_afar():
    table = word_at(0, 0, 200, 2)
    small = [word_at(left, top, 20, 2) for left in range(0, 400, 80) for top in range(0, 200, 40)]
    assert list(map(id, non_maximum_suppression([table, *small]))) == list(map(id, small))
    (kept,) = non_maximum_suppression([table, *small[:2]])  # such as the loops of an 8
    assert kept is table


def test_a_thin_symbol_on_a_ruled_line_is_that_line_and_leaves_a_doubt():
    symbols = [Symbol(label, 1.0, "0", 0.0, [], np.zeros(10), None) for label in "25171"]
    piece = Piece(symbols, np.arange(5) - 0.3, np.arange(5) + 0.3, y=0)
    lines = np.array([2.05, 3.05])
    numbers = [number for part in piece.without_lines(lines).parted_at(lines) for number in numbers_in(part.symbols)]
    assert [(number.text, number.confidence < DOUBTFUL) for number in numbers] == [
        ("25", True),
        ("7", False),
        ("1", False),
    ]


@pytest.mark.parametrize("ruled", [False, True])
def test_names_and_headings_are_not_given_as_empty(ruled, rng):
    rows = [["name", "mark", "year"], ["Anna", "12", "2024"], ["Robert", "absent", "37"], ["Mary", "", "5"]]
    expected = [["?", "?", "?"], ["?", "12", "2024"], ["?", "?", "37"], ["?", "", "5"]]
    assert cells(pages.sheet(rows, rng, ruled)) == expected


def test_a_blot_in_a_box_is_marked(rng):
    photo = pages.sheet(SHEET, rng, ruled=True).convert("RGB")
    ImageDraw.Draw(photo).ellipse((340, 200, 420, 232), (25, 30, 70))
    number, blot, *_ = read_picture(photo).table[1]
    assert (number.text, number.doubtful, blot.doubtful) == ("8", False, True)


def test_one_row_one_column_and_nothing(rng):
    for rows in [["14", "2", "36"]], [["14"], ["2"], ["36"]]:
        assert cells(pages.sheet(rows, rng)) == rows
    assert cells(pages.sheet([[""]], rng, ruled=True)) == []


def test_a_sheet_as_csv_and_as_a_workbook(cli):
    image = Image.new("L", (1200, 330), 255)
    for row, texts in enumerate([["007", "-2.50", "3/4", "mean"], ["12", "", "45kg", "8"]]):
        for column, text in enumerate(texts):
            ImageDraw.Draw(image).text((40 + 290 * column, 50 + 130 * row), text, 0, ImageFont.load_default(60))
    image.save("=sheet.png")
    expected = "007,-2.50,3/4,?\n12,,45?,8\n"  # digits that run into letters are doubtful
    assert cli("predict", "=sheet.png", "--table").stdout == expected
    assert "with 2 doubtful cells" in cli("predict", "=sheet.png", "--table", "-o", "a.csv").stderr
    assert Path("a.csv").read_text() == expected

    cli("predict", "=sheet.png", "--table", "-o", "a.xlsx")
    sheet = openpyxl.load_workbook("a.xlsx").active
    assert list(sheet.values) == [("007", -2.5, "3/4", "?", None, "=sheet.png"), (12, None, 45, 8, None, None)]
    assert (sheet["F1"].data_type, sheet["B1"].number_format) == ("s", "0.00")
    assert [cell.coordinate for row in sheet for cell in row if cell.fill.fill_type] == ["D1", "C2"]
    pictures = {(each.anchor._from.row, each.anchor._from.col): Image.open(each.ref) for each in sheet._images}
    assert list(pictures) == [(0, 3), (1, 2)]
    assert read_picture(pictures[1, 2]).text == "45"


def test_every_page_of_a_pdf_is_read(cli, rng):
    first, second = (pages.drawing(pages.written(text, rng)[0]) for text in ("4071", "285"))
    Path("scans").mkdir()
    first.save("scans/scan.PDF", "pdf", save_all=True, append_images=[second], resolution=150)
    answers = [json.loads(line) for line in cli("predict", "scans", "--json").stdout.splitlines()]
    assert [(answer["page"], answer["text"]) for answer in answers] == [(1, "4071"), (2, "285")]
    assert read_picture(Path("scans/scan.PDF").read_bytes()).text == "4071"


def test_a_pdf_that_cannot_be_read_says_why():
    with pytest.raises(MnistnnError, match="cannot be read"):
        read_picture(b"%PDF-1.7 and no more")
    code = "import sys; sys.modules['pypdfium2'] = None; import mnistnn; mnistnn.read_picture(b'%PDF-')"
    assert 'pip install ".[pdf]"' in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@given(st.floats(-0.2, 0.2), st.floats(-0.12, 0.12), st.floats(-0.01, 0.01), st.floats(-0.01, 0.01))
def test_levelling_undoes_any_perspective(angle, shear, across, down):
    x, y = np.meshgrid(np.arange(-12, 13, 4.0), np.arange(-9, 10, 3.0))
    photo = 30 * np.exp(1j * angle) * (x + shear * y + 1j * y) / (1 + across * x + down * y) + 900 + 700j
    unruled = Rules(np.zeros(0), np.zeros((0, 3)))
    levelling = Levelling(photo.ravel(), unruled, unruled, angle + 0.03, height=30)
    level = levelling(photo)
    assert np.ptp(level.imag, axis=1).max() < 0.4
    assert np.ptp(level.real, axis=0).max() < 0.4
    np.testing.assert_allclose(levelling.on_page(level), photo)


def test_a_title_may_cross_a_lane():
    spans = np.array([[0, 9], [0, 2], [6, 8], [0.5, 2], [6, 9], [0, 1.5], [7, 8]])
    (lane,) = lanes(spans[:, 0], spans[:, 1], np.array([0, 1, 1, 2, 2, 3, 3]), in_a_box=False)
    assert 2 < lane < 6


def test_only_even_spacing_shows_an_empty_row():
    assert passed_over([0, 2, 4.1, 10, 12]) == [0, 0, 0, 2, 0]
    assert passed_over([0, 2, 4.1, 9, 11]) == [0] * 5


def test_a_ruled_box_is_parted_only_where_several_rows_have_words_on_both_sides():
    left, rows = np.array([0, 4, 0, 4, 0.0]), np.array([0, 0, 1, 1, 2])
    assert len(lanes(left, left + 1, rows, in_a_box=True)) == 1
    assert lanes(left[2:], left[2:] + 1, rows[2:], in_a_box=True) == []  # a stray mark beside one number
