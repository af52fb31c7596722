"""Scores: on which images they are taken, and many of them in one table."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import write_idx_folder

import mnistnn
from mnistnn import Dataset
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.dataset import Split


def rows(cli, *arguments, status=0):
    return [json.loads(line) for line in cli("evaluate", *arguments, "--json", status=status).stdout.splitlines()]


def joined(first, second):
    return Split(
        np.concatenate([first.images, second.images]), np.append(first.positions, second.positions), first.classes
    )


def test_a_score_does_not_depend_on_its_company_and_an_easier_task_wins_nothing(cli, weights, mnist):
    mnistnn.train("dense", mnist, classes=[0, 1], epochs=1).save("easy.npz")
    (alone,) = rows(cli, weights("dense"))
    for data in ([], ["--data", "mnist"]):
        easy, _, full = rows(cli, "easy.npz", "easy.npz", weights("dense"), *data)
        assert (full["performance"], full["total"], full["p_against_best"]) == (alone["performance"], 10_000, 1)
        assert (easy["total"], easy["left_out"]["unknown_classes"], easy["p_against_best"]) == (2115, 7885, None)
    shown = cli("evaluate", "easy.npz", weights("dense")).stdout
    assert shown.endswith(f"performance = {alone['performance']:.4f}\n")
    assert "Left out 7,885 images" in cli("evaluate", "easy.npz", "--min-score", 0.98).stdout
    assert "7,885 images" in cli("evaluate", "easy.npz", "--data", "mnist", "--min-score", 0.98, status=1).stderr


def test_test_images_that_were_trained_on_are_no_test(cli, mnist):
    write_idx_folder("leaky", joined(mnist.train.take(slice(500)), mnist.test.take(slice(100))), splits=["train"])
    write_idx_folder("leaky", mnist.test.take(slice(300)), splits=["t10k"])
    assert "Left out 100 images" in cli("train", "--data", "leaky", "--epochs", 3).stderr
    model, honest = mnistnn.load_model("weights.npz"), mnist.test.take(slice(100, 300))
    (row,) = rows(cli, "weights.npz")
    assert (row["total"], row["correct"]) == (200, (model.positions(honest.images) == honest.positions).sum())
    with pytest.warns(MnistnnWarning, match="Left out 100 images"):
        assert mnistnn.evaluate(model, mnist).total == 9900


def test_a_class_is_marked_in_one_table(cli, weights, mnist):
    shutil.copy(weights("fast"), "=花子.npz")
    shutil.copy(weights("fast"), "copy.npz")
    shutil.copy(weights("book"), "weak.npz")
    Path("cut.npz").write_bytes(Path("weak.npz").read_bytes()[:1000])
    everything = joined(mnist.test.take(slice(None, None, -1)), mnist.train.take(slice(100)))
    mnistnn.train("fast", Dataset("all.csv", lambda: everything), epochs=2).save("cheat.npz")

    names = ["cut.npz", "cheat.npz", "=花子.npz", "copy.npz", "weak.npz"]
    assert "cut.npz" in cli("evaluate", *names, "--data", "mnist", "-o", "marks.csv", status=1).stderr
    assert Path("marks.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    cut, cheat, best, copy, weak = csv.DictReader(Path("marks.csv").read_text("utf-8-sig").splitlines())
    assert (cut["performance"], "damaged" in cut["notes"]) == ("", True)
    assert float(cheat["performance"]) > float(best["performance"])
    assert (cheat["against_best"], cheat["notes"]) == ("other images", "TRAINED ON THESE IMAGES.")
    assert (best["weights"], best["against_best"], copy["notes"]) == (
        "'=花子.npz",
        "best",
        "Same weights as =花子.npz.",
    )
    assert (weak["against_best"], weak["layers"]) == ("worse", "dense 200, sigmoid, dense, sigmoid")
    assert weak["trained_on"] == "3,000 images of mnist for 1 epoch"
    assert float(weak["performance"]) == mnistnn.evaluate(mnistnn.load_model("weak.npz")).performance
    cli("evaluate", "weak.npz", "-o", "marks.csv")


def test_marks_never_replace_another_table(cli, weights):
    Path("train.csv").write_text("label,pixel0\n")
    assert "would be lost" in cli("evaluate", weights("book"), "-o", "train.csv", status=1).stderr


def test_a_model_and_an_evaluation_display_themselves(weights):
    model = mnistnn.load_model(weights("fast"))
    result = mnistnn.evaluate(model)
    for shown in (repr(model), model._repr_html_()):
        assert all(words in shown for words in ("3,000 images of mnist for 2 epochs", "8×24×24", "57,696"))
    for shown in (repr(result), result._repr_html_()):
        assert all(words in shown for words in (f"{result.performance:.4f}", "10,000 test images", "1135"))
