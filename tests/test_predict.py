import csv
import json
import os
import re
import subprocess
import sys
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
    *lines, digit = cli("predict", "two lines.png", "blank.png", "数字.png").stdout.splitlines()
    assert lines == ["two lines.png: 20", "               37", "blank.png: no digit"]
    assert re.fullmatch(r"数字.png: 3 \(>?99\.\d%\)", digit)


def test_between_a_four_and_a_nine_the_answer_names_both(cli):
    four = np.array([34, 15, 32, 22, 30, 34, 28, 50, 45, 52, 62, 50, 62, 18, 62, 48, 60, 85])
    nine = np.array([62, 20, 46, 14, 32, 24, 32, 40, 46, 46, 61, 36, 62, 20, 62, 48, 60, 85])
    for step, share in enumerate(np.linspace(0, 1, 21)):
        picture = Image.new("L", (100, 100), 255)
        ImageDraw.Draw(picture).line((four + share * (nine - four)).tolist(), 0, 4)
        picture.save(f"{step:02}.png")
    first, *between, last = (line.split(": ")[1] for line in cli("predict", ".").stdout.splitlines())
    assert (first[0], last[0], " or " in first + last) == ("4", "9", False)
    assert any(re.fullmatch(r"[49] \([\d.]+%\) or [49] \([\d.]+%\)", answer) for answer in between)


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
    assert blank == {"file": "b.png", "text": "", "confidence": 1, "digits": []}
    assert all(name in line for name, line in zip(bad, result.stderr.splitlines(), strict=True))


def test_a_large_folder_is_read_in_order_with_the_model_given(cli, mnist, weights):
    Path("scans/.hidden").mkdir(parents=True)
    for index, image in enumerate(mnist.test.images[:150]):
        Image.fromarray(image).save(f"scans/{index:03}.png")
    for name in "notes.txt", ".hidden/a.png", "._000.png", "050 bad.png":
        Path("scans", name).write_text("no picture")
    result = cli("predict", "scans", "--json", "--weights", weights("dense"), status=1)
    expected = mnistnn.load_model(weights("dense")).probabilities(mnist.test.images[:150])
    assert [row["text"] for row in objects(result)] == [str(label) for label in expected.argmax(axis=1)]
    assert [row["digits"][0]["confidence"] for row in objects(result)] == pytest.approx(expected.max(axis=1), abs=1e-3)
    assert [re.findall(r"\w+\.(?:txt|png)", line) for line in result.stderr.splitlines()] == [
        ["notes.txt"],
        ["bad.png"],
    ]


def test_answers_as_csv_hold_no_formula(cli):
    save("=1+1.png", "07\n2")
    save("a;=2.png", "")
    cli("predict", "=1+1.png", "a;=2.png", "-o", "answers.csv")
    header, first, second = rows_of("answers.csv")
    assert (header, first[:2], second) == (["file", "text", "confidence"], ["'=1+1.png", "07\n2"], ["a;=2.png", "", ""])
    assert 0.9 < float(first[2]) <= 1
    assert '"a;=2.png"' in Path("answers.csv").read_text()


def test_a_folder_gives_every_page_and_names_what_is_no_picture(cli):
    for text in "12", "34", "56":
        save(f"{text}.png", text)
    Path("scans").mkdir()
    Image.open("12.png").save("scans/a.avif")
    Image.open("34.png").save("scans/b.TIF", save_all=True, append_images=[Image.open("56.png")])
    Path("scans/c.docx").write_text("no picture")
    result = cli("predict", "scans", "--json", "-o", "out.csv", "--show", "seen.png")
    assert [(row.get("page"), row["text"]) for row in objects(result)] == [(None, "12"), (1, "34"), (2, "56")]
    assert rows_of("out.csv")[3][:2] == [f"{Path('scans/b.TIF')}, page 2", "56"]
    assert "c.docx" in result.stderr


def test_japanese_names_are_marked_as_utf8_for_excel(cli):
    save("数字.png", "3")
    cli("predict", "数字.png", "-o", "out.csv")
    assert Path("out.csv").read_bytes().startswith("\ufefffile,text,confidence\n数字.png,3,".encode())


def test_the_file_is_written_when_nobody_listens():
    save("a.png", "1")
    save("b.png", "2")
    closed, pipe = os.pipe()
    os.close(closed)
    subprocess.run(
        [sys.executable, "-m", "mnistnn", "predict", "a.png", "b.png", "-o", "x.csv"], stdout=pipe, check=True
    )
    os.close(pipe)
    assert [row[1] for row in rows_of("x.csv")] == ["text", "1", "2"]


def test_several_weights_give_the_mean_of_their_probabilities(cli, table, weights):
    files = weights("book"), weights("dense")
    expected = np.mean([mnistnn.load_model(file).probabilities(table) for file in files], axis=0)
    Image.fromarray(table[0]).save("first.png")
    result = cli("predict", "test.csv", "first.png", "--weights", files[0], "--weights", files[1], "--json")
    confidences = [row["digits"][0]["confidence"] for row in objects(result)]
    assert confidences == pytest.approx([*expected.max(axis=1), expected[0].max()], abs=1e-3)
    refused = cli("predict", "first.png", "--weights", files[0], "--weights", weights("lines"), status=1)
    assert "same classes" in refused.stderr


def test_a_table_gives_a_kaggle_submission(cli, table, weights):
    expected = mnistnn.load_model(weights("dense")).predict(table).astype(str).tolist()
    result = cli("predict", "test.csv", "--weights", weights("dense"), "-o", "out.csv", "--json", "--show", "a.png")
    assert rows_of("out.csv") == [["ImageId", "Label"], *([str(i), name] for i, name in enumerate(expected, 1))]
    assert [row["text"] for row in objects(result)] == expected


def test_output_never_costs_a_table(cli, table):
    before = Path("test.csv").read_bytes()
    Path("train.csv").write_bytes(before)
    assert "also an input" in cli("predict", "test.csv", "-o", "test.csv", status=1).stderr
    assert "would be lost" in cli("predict", "-o", "test.csv", "train.csv", status=1).stderr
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
    assert "would be lost" in cli("predict", "--show", "a.png", "b.png", status=1).stderr
    assert "also an input" in cli("predict", "a.png", "--show", "a.png", status=1).stderr
    assert Path("a.png").read_bytes() == before
