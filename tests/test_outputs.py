"""No output loses a file of the user's, and no weights file gives away its training images or its maker's folders."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from files_for_tests import write_table
from PIL import Image

import mnistnn
from mnistnn.export import answers
from mnistnn.export.answers import Cell
from mnistnn.views.context import ViewContext
from mnistnn.views.report import report

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")


@pytest.fixture
def digit(mnist):
    Image.fromarray(mnist.test.images[0]).save("digit.png")
    return Path("digit.png").read_bytes()


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("predict digit.png -o", "labels.csv", b"file,label\na.png,7\n"),
        ("predict digit.png --show", "photo.png", None),
        ("visualize handwriting --show filters -o", "photo.png", None),
        ("evaluate handwriting -o", "gym.csv", b"day,weights,runs\n1,20,3\n"),
        ("evaluate handwriting --answers", "labels.csv", b"image,label\na.png,7\n"),
        ("visualize handwriting -o", "index.html", b"<h1>My page</h1>"),
        ("export handwriting -o", "theirs.onnx", b"\x08\x07\x12\x07pytorch"),
    ],
)
def test_a_users_file_is_refused_and_an_earlier_output_is_not(cli, digit, command, name, content):
    Path(name).write_bytes(content or digit)
    assert "would be lost" in cli(*command.split(), name, status=1).stderr
    assert Path(name).read_bytes() == (content or digit)
    if "html" not in name and "handwriting -o" not in command:
        Path(name).unlink()
        for _ in range(2):
            cli(*command.split(), name)
        assert len(list(Path().glob(f"{Path(name).stem}*"))) == 1


@pytest.mark.parametrize("table", [[], ["--table"]])
def test_a_corrected_table_of_answers_is_kept(cli, digit, table):
    cli("predict", "digit.png", *table, "-o", "answers.csv")
    corrected = Path("answers.csv").read_text().replace("7", "1").replace(",", ";")
    Path("answers.csv").write_text(corrected)
    assert "Moved the earlier answers.csv" in cli("predict", "digit.png", *table, "-o", "answers.csv").stderr
    assert Path("answers.1.csv").read_text() == corrected


def test_rows_that_one_sheet_cannot_hold_go_on_in_the_next(monkeypatch):
    monkeypatch.setattr(answers, "_SHEET_ROWS", 4)
    answers.save_answers([[Cell("id")], *([Cell(str(n))] for n in range(7))], Path("a.xlsx"), "id")
    sheets = [[value for (value,) in sheet.values] for sheet in openpyxl.load_workbook("a.xlsx")]
    assert sheets == [["id", 0, 1, 2], ["id", 3, 4, 5], ["id", 6]]


INTERRUPTED = """
import signal, mnistnn.cli, mnistnn.cli.predict as predict
real = predict._print
predict._print = lambda lines, go_on: signal.raise_signal(signal.SIGINT) if "3.png" in lines[0] else real(lines, go_on)
mnistnn.cli.main()
"""


def test_an_interrupted_predict_keeps_the_answers_that_it_has(digit):
    names = [shutil.copy("digit.png", f"{n}.png") for n in range(6)]
    assert subprocess.run([sys.executable, "-c", INTERRUPTED, "predict", *names, "-o", "a.csv"]).returncode == 130
    assert [row[:2] for row in csv.reader(Path("a.csv").read_text().splitlines())][1:] == [
        [name, "7"] for name in names[:4]
    ]


@pytest.fixture
def project(mnist):
    """A model of 100 rows, and a table of 40 of those and 60 others."""
    folder = Path("secret client", "project")
    (folder / "data").mkdir(parents=True)
    write_table(folder / "data" / "train.csv", mnist.train.take(slice(100)))
    write_table(folder / "mixed.csv", mnist.train.take(slice(60, 160)))
    mnistnn.train("dense", folder / "data" / "train.csv", epochs=3).save(folder / "w.npz")
    return folder


def test_a_weights_file_holds_nothing_for_each_image_and_only_the_way_to_its_data(project, tmp_path):
    with np.load(project / "w.npz") as file:
        assert set(file) == {"mnistnn", *mnistnn.load_model(project / "w.npz").network.arrays}
        description = str(file["mnistnn"])
    assert json.loads(description)["source"] == "./data/train.csv"
    assert not any(folder in description for folder in ("secret", "project", tmp_path.name))
    project.rename("moved")
    assert mnistnn.evaluate(mnistnn.load_model("moved/w.npz"), "moved/mixed.csv").exam.seen == 40


def test_training_images_are_left_out_while_their_source_is_at_hand(project, cli, mnist):
    def evaluated():
        return cli("evaluate", project / "w.npz", "--data", project / "mixed.csv", "--marks", 0).stdout

    assert "Left out 40 images" in evaluated()
    write_table(project / "data" / "train.csv", mnist.train.take(slice(110)))
    assert "has changed since" in evaluated()
    shutil.copy(project / "mixed.csv", "whole.csv")
    shutil.rmtree(project / "data")
    assert "train.csv, is not at hand" in evaluated()

    write_table("copy.csv", mnist.train.take(slice(100)))
    assert mnistnn.evaluate(mnistnn.load_model(project / "w.npz"), "copy.csv").exam.kind == "training"


def test_a_mistake_is_named_by_its_line(project, cli, mnist):
    arguments = ["evaluate", project / "w.npz", "--data", project / "mixed.csv"]
    mistakes = json.loads(cli(*arguments, "--json", "--answers", "a.csv").stdout)["mistakes"]
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [row["image"] for row in rows] == [f"line {line}" for line in range(42, 102)]
    assert [row["label"] for row in rows] == mnist.train.names[100:160].tolist()
    wrong = [(row["image"], row["label"], row["answer"]) for row in rows if row["label"] != row["answer"]]
    assert wrong == [(each["image"], each["label"], each["answer"]) for each in mistakes] != []

    model = mnistnn.load_model(project / "w.npz")
    assert wrong[0][0] in report(ViewContext(model, "w", project / "mixed.csv"))
    figure = mnistnn.plot("mistakes", model, project / "mixed.csv")
    assert wrong[0][0] in [text.get_text().strip() for axes in figure.axes for text in axes.texts]
