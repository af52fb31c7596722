"""Teaching the line reader from corrected answers."""

import csv
import json
from pathlib import Path

import numpy as np
import openpyxl
import pages
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

import mnistnn
from mnistnn import MnistnnError
from mnistnn.core.errors import MnistnnWarning
from mnistnn.reader_training.alignment import corrected_words
from mnistnn.reader_training.corrections import find_corrections
from mnistnn.reader_training.teaching import Teaching


def in_a_strange_hand(text, rng):
    """Its writer makes a 2 like a 4 that stands on its head. Nobody could know that untaught."""
    image = Image.new("L", (60 * len(text) + 80, 140))
    for place, digit in enumerate(text):
        ink = pages.digit_ink("4" if digit == "2" else digit, 56, rng)
        ink = ink.transpose(Image.FLIP_TOP_BOTTOM) if digit == "2" else ink
        image.paste(ink, (70 + 55 * place - ink.width // 2, 40 + int(rng.integers(-4, 5))))
    return pages.photo(np.asarray(image) / 255, rng)


def strange_numbers(count, rng):
    texts = ["".join(rng.permutation([*rng.choice(list("0134579"), 3), "2"])) for _ in range(count)]
    return [(text, in_a_strange_hand(text, rng)) for text in texts]


def blank_pictures(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (9, 9), 255).save(name)


def texts_in(folder, *tables):
    return {each.picture.name: each.text for each in find_corrections(Path(folder), list(map(Path, tables)))}


def teaching_from(folder):
    return Teaching(mnistnn.load_model("reader"), find_corrections(Path(folder), []), Path(folder), threads=1)


@pytest.mark.slow
def test_a_corrected_table_teaches_a_new_hand_and_the_rest_is_kept(cli):
    rng = np.random.default_rng(0)
    Path("mine").mkdir()
    taught, new = strange_numbers(24, rng), strange_numbers(20, rng)
    for number, (_, picture) in enumerate(taught):
        picture.save(f"mine/{number:02}.png")
    cli("predict", "mine", "-o", "mine/answers.csv")
    header, *rows = csv.reader(Path("mine/answers.csv").read_text("utf-8-sig").splitlines(keepends=True))
    corrected = [[row[0], text, row[2]] for row, (text, _) in zip(rows, taught, strict=True)]
    with Path("mine/answers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *corrected])

    result = cli("train", "--from", "reader", "--data", "mine", "--set", "samples=1000", "-o", "mine.npz")
    assert "in 24 pictures" in result.stderr

    def right(model):
        return sum(mnistnn.read_picture(picture, model).text == text for text, picture in new)

    assert right(None) < 8
    assert right(mnistnn.load_model("mine.npz")) >= 17

    signs = Image.new("L", (900, 140), 255)
    ImageDraw.Draw(signs).text((20, 30), "-3.5   12:45   (80%)   4/7", 0, ImageFont.load_default(60))
    signs.save("signs.png")
    answer = json.loads(cli("predict", "signs.png", "--weights", "mine.npz", "--json").stdout)
    assert answer["text"] == "-3.5 12:45 (80%) 4/7"
    untaught = [digit.box for digit in mnistnn.read_picture(signs).digits]
    np.testing.assert_allclose([digit["box"] for digit in answer["digits"]], untaught, atol=5)
    assert str(Path.cwd()).encode("utf-32-le") not in Path("mine.npz").read_bytes()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_sheet_beside_its_corrected_table(cli, suffix):
    Path("sheets").mkdir()
    pages.sheet(pages.SHEET, np.random.default_rng(0), ruled=True).save("sheets/marks.jpg")
    table = Path(f"sheets/marks{suffix}")
    cli("predict", "sheets/marks.jpg", "--table", "-o", table)
    if suffix == ".csv":
        table.write_text(table.read_text().replace("305", "365").replace(",", ";"))
    else:
        book = openpyxl.load_workbook(table)
        book.active["C1"] = 365
        book.save(table)
    examples = teaching_from("sheets").examples
    expected = [cell.replace("305", "365") for row in pages.SHEET for cell in row if cell]
    assert [each.text for each in examples] == expected
    assert [each.read for each in examples if each.read != each.text] == ["305"]


@pytest.mark.parametrize(
    ("words", "text", "expected"),
    [
        (["12", "45"], "17 45", ["17", "45"]),
        (["12", "45"], "123 45", ["123", "45"]),
        (["12", "45"], "12 645", ["12", "645"]),
        (["12", "45"], "1245", ["12", "45"]),
        (["1245"], "12 45", ["1245"]),
        (["12", "45"], "12 888 45", ["12", "45"]),  # a number that was not found
        (["12", "888", "45"], "12 45", ["12", "", "45"]),  # one that the table leaves out
        (["?", "5?", "1?3"], "5 123", ["?", "5?", "123"]),
        (["007", "3.50"], "7 3.5", ["007", "3.50"]),  # as a spreadsheet saves them
        ([], "12", []),
    ],
)
def test_each_word_gets_its_part_of_the_text(words, text, expected):
    assert corrected_words(words, text) == expected


@given(
    st.lists(st.text("0123456789", min_size=1, max_size=5), min_size=1, max_size=8), st.text("123456789", max_size=6)
)
def test_a_right_reading_stays_and_a_lone_word_takes_the_whole_text(words, text):
    assert corrected_words(words, " ".join(words)) == words
    assert corrected_words([words[0].replace("0", "1")], text) == [text]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('file,text,confidence\nscans/a.png,"12,5\n3",0.9\nscans/B.png,\'-4€,\n', "utf-8-sig"),
        ('Mine;;\r\n\r\nFile;Text;Confidence\r\nscans\\a.png;"12,5\r\n3";0,9\r\n;;\r\nb.PNG;-4€;\r\n', "cp1252"),
        ("text\tfile\n12,5 3?\ta.png\n−4€\tb\n", "utf-16"),
    ],
)
def test_the_table_as_people_save_it(content, encoding):
    blank_pictures("scans/a.png", "scans/B.png")
    Path("scans/answers.csv").write_bytes(content.encode(encoding))
    assert texts_in("scans") == {"a.png": "12,5 3", "B.png": "-4€"}


def test_two_tables_that_differ_are_refused_and_one_can_be_named():
    blank_pictures("scans/a.png")
    Path("scans/answers.csv").write_text("file,text\na.png,12\n")
    Path("scans/answers.1.csv").write_text("file,text\na.png,17\ngone.png,3\n")
    with pytest.raises(MnistnnError, match=r"two texts.*--labels"), pytest.warns(MnistnnWarning, match="gone.png"):
        texts_in("scans")
    assert texts_in("scans", "scans/answers.csv") == {"a.png": "12"}


def test_texts_that_belong_to_other_pictures_are_refused():
    rng = np.random.default_rng(0)
    Path("scans").mkdir()
    for number in range(12):
        pages.drawing(pages.written("30527", rng, (400, 140), 50)[0]).save(f"scans/{number}.png")
    Path("scans/answers.csv").write_text("file,text\n" + "".join(f"{number}.png,91846\n" for number in range(12)))
    with pytest.raises(MnistnnError, match="beside its own picture"):
        teaching_from("scans")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train --from reader", 2, "--data FOLDER"),
        ("train --from reader --data scans", 1, "mnistnn predict scans -o"),
        ("train --from reader --data scans --hidden 5", 2, "--hidden does not apply"),
        ("evaluate reader", 1, "reads whole lines"),
        ("export reader -o reader.onnx", 1, "reads whole lines"),
        ("predict scans --weights reader --weights reader", 1, "one line reader at most"),
    ],
)
def test_what_the_reader_is_not_for(cli, arguments, status, message):
    blank_pictures("scans/a.png")
    assert message in cli(*arguments.split(), status=status).stderr
