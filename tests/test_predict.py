import csv
import json
from pathlib import Path

import numpy as np
import pages
import pytest
from PIL import Image, ImageDraw

import mnistnn


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pages.drawing(pages.written(text, np.random.default_rng(0), (360, 280), 70)[0]).save(name)


def rows_of(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def table(mnist):
    header = ",".join(f"pixel{index}" for index in range(784))
    np.savetxt("test.csv", mnist.test.images[:30].reshape(30, -1), "%d", ",", header=header, comments="")
    return mnist.test.images[:30]


def test_plain_output(cli):
    save("two lines.png", "20\n37")
    save("blank.png", "")
    save("数字.png", "3")
    cross = Image.new("L", (100, 100), 255)
    ImageDraw.Draw(cross).line([20, 50, 80, 50, 50, 50, 50, 20, 50, 80], 0, 4)
    cross.save("cross.png")
    *lines, digit, doubtful = cli("predict", "two lines.png", "blank.png", "数字.png", "cross.png").stdout.splitlines()
    assert lines == ["two lines.png: 20", "               37", "blank.png: no digit"]
    assert digit.startswith("数字.png: 3 (99.")
    assert " or " not in digit
    assert "%) or " in doubtful


def test_unreadable_files_are_reported_and_the_rest_read(cli):
    save("a.png", "52")
    save("b.png", "")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:200])
    Path("words.jpg").write_text("hello")
    Path("empty").mkdir()
    bad = ["empty", "cut.png", "words.jpg", "missing.png"]
    result = cli("predict", *bad[:2], "a.png", *bad[2:], "b.png", "--json", status=1)
    first, blank = objects(result)
    assert (first["file"], first["text"], [digit["label"] for digit in first["digits"]]) == ("a.png", "52", ["5", "2"])
    assert first["digits"][0].keys() >= {"confidence", "box", "runner_up"}
    assert blank == {"file": "b.png", "text": "", "digits": []}
    assert all(name in line for name, line in zip(bad, result.stderr.splitlines(), strict=True))


def test_a_large_folder_is_read_in_order_with_the_model_given(cli, mnist, weights):
    Path("scans/.hidden").mkdir(parents=True)
    for index, image in enumerate(mnist.test.images[:100]):
        Image.fromarray(image).save(f"scans/{index:03}.png")
    for name in "notes.txt", ".hidden/a.png", "._000.png", "050 bad.png":
        Path("scans", name).write_text("no picture")
    result = cli("predict", "scans", "--json", "--weights", weights("dense"), status=1)
    expected = mnistnn.load_model(weights("dense")).probabilities(mnist.test.images[:100])
    assert [row["text"] for row in objects(result)] == [str(label) for label in expected.argmax(axis=1)]
    assert [row["digits"][0]["confidence"] for row in objects(result)] == pytest.approx(expected.max(axis=1), abs=1e-3)
    assert [("050 bad.png" in line) for line in result.stderr.splitlines()] == [True]


def test_answers_as_csv_hold_no_formula(cli):
    save("=1+1.png", "07\n2")
    save("a;=2.png", "")
    cli("predict", "=1+1.png", "a;=2.png", "-o", "answers.csv")
    header, first, second = rows_of("answers.csv")
    assert (header, first[:2], second) == (["file", "text", "confidence"], ["'=1+1.png", "07\n2"], ["a;=2.png", "", ""])
    assert 0.9 < float(first[2]) <= 1
    assert '"a;=2.png"' in Path("answers.csv").read_text()


def test_a_table_gives_a_kaggle_submission(cli, table, weights):
    expected = mnistnn.load_model(weights("dense")).predict(table).astype(str).tolist()
    result = cli("predict", "test.csv", "--weights", weights("dense"), "-o", "out.csv", "--json", "--show", "a.png")
    assert rows_of("out.csv") == [["ImageId", "Label"], *([str(i), name] for i, name in enumerate(expected, 1))]
    assert [row["text"] for row in objects(result)] == expected


def test_output_never_costs_a_table(cli, table):
    before = Path("test.csv").read_bytes()
    Path("train.csv").write_bytes(before)
    assert "also an input" in cli("predict", "test.csv", "-o", "test.csv", status=1).stderr
    assert "would overwrite" in cli("predict", "-o", "test.csv", "train.csv", status=1).stderr
    assert Path("test.csv").read_bytes() == before


def test_show_draws_what_the_network_received_and_can_be_repeated(cli):
    save("a.png", "6")
    for _ in range(2):
        assert [row["file"] for row in objects(cli("predict", ".", "--show", "seen.png", "--json"))] == ["a.png"]
    tile = mnistnn.read_picture("a.png").digits[0].image.repeat(3, 0).repeat(3, 1)
    with Image.open("seen.png") as image:
        seen = np.asarray(image.convert("L"))
    places = np.lib.stride_tricks.sliding_window_view(seen, tile.shape)
    assert any((places[y, x] == tile).all() for y, x in np.argwhere((places[:, :, 42] == tile[42]).all(axis=2)))


def test_show_never_costs_a_photo(cli):
    save("a.png", "1")
    save("b.png", "2")
    before = Path("a.png").read_bytes()
    assert "would overwrite" in cli("predict", "--show", "a.png", "b.png", status=1).stderr
    assert "also an input" in cli("predict", "a.png", "--show", "a.png", status=1).stderr
    assert Path("a.png").read_bytes() == before
