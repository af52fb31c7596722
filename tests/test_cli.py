"""`train` and `evaluate`, as a person or a script meets them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import write_idx_folder, write_table

import mnistnn
from mnistnn.data.dataset import Split


@pytest.fixture
def small(mnist):
    write_idx_folder("小さい data", mnist.train.take(slice(300)), splits=["train"])
    return write_idx_folder("小さい data", mnist.test.take(slice(300)), splits=["t10k"])


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_main_job(cli, mnist):
    trained = cli("train", "--hidden", 200, "--epochs", 5, "--seed", 123)
    time, score = trained.stdout.splitlines()[-2:]
    assert re.fullmatch(r"Computation time: \d+\.\d{3} sec", time)
    assert 0.970 <= float(score.removeprefix("performance = ")) <= 0.978
    assert "\r" not in trained.stderr  # no progress bar without a terminal

    # The same answers from the file alone, with nothing but NumPy.
    with np.load("weights.npz") as saved:
        x = mnist.test.images.reshape(-1, 784) / 255 * 0.99 + 0.01
        h = 1 / (1 + np.exp(-x @ saved["dense1.weight"].T - saved["dense1.bias"]))
        right = (h @ saved["dense2.weight"].T + saved["dense2.bias"]).argmax(axis=1) == mnist.test.labels
    marks = "".join("□" if hit else "■" for hit in right)
    (found,) = objects(cli("evaluate", "weights.npz", "--json"))
    assert (found["marks"], found["correct"], found["total"]) == (marks, right.sum(), 10000)

    shown = cli("evaluate", "weights.npz").stdout
    rows = re.findall(r"^ *(\d+) ([□■ ]+)$", shown, re.MULTILINE)
    assert [int(number) for number, _ in rows] == list(range(0, 500, 50))
    assert "".join(row for _, row in rows).replace(" ", "") == marks[:500]
    assert re.search(rf"^1 +1135 +{right[mnist.test.labels == 1].sum()} ", shown, re.MULTILINE)
    assert shown.splitlines()[-1] == score


@pytest.mark.parametrize(("encoding", "mark"), [("cp1252", "."), ("cp437", "."), ("cp932", "□")])
def test_marks_and_names_suit_the_console(cli, weights, small, encoding, mark):
    shown = cli("evaluate", weights("dense"), "--data", small, "--marks", "all", encoding=encoding).stdout
    assert re.search(rf"^ +250 .*{re.escape(mark * 3)}", shown, re.MULTILINE)


def test_min_score_sets_the_exit_status(cli, weights):
    cli("evaluate", weights("dense"), "--min-score", 0.5)
    assert "below --min-score" in cli("evaluate", weights("dense"), "--min-score", 0.999, status=1).stderr


def test_models_are_compared_on_the_same_images(cli, weights):
    assert "could be noise" in cli("evaluate", weights("fast"), weights("fast")).stdout
    assert "worse (p < 0.0001)" in cli("evaluate", weights("book"), weights("fast")).stdout


def test_an_ensemble_averages_the_probabilities(cli, weights, mnist):
    paths = weights("dense"), weights("fast")
    mean = sum(mnistnn.load_model(path).probabilities(mnist.test.images) for path in paths)
    last = objects(cli("evaluate", *paths, "--ensemble", "--json"))[-1]
    assert (last["weights"], last["correct"]) == ("ensemble", (mean.argmax(axis=1) == mnist.test.labels).sum())


def test_an_earlier_weights_file_moves_aside(cli, small):
    Path("weights.npz").write_bytes(b"second")
    Path("weights.1.npz").write_bytes(b"first")
    result = cli("train", "--data", small, "--epochs", 2, "--json")
    assert "weights.2.npz" in result.stderr
    assert [Path(f"weights.{n}.npz").read_bytes() for n in (1, 2)] == [b"first", b"second"]
    (report,) = objects(result)
    assert (report["weights"], report["samples"]) == ("weights.npz", 600)


def test_weights_replace_neither_a_table_nor_the_model_that_they_go_on_from(cli, small, weights):
    Path("k.csv").write_text("label,pixel0\n")
    np.savez("data.npz", x_train=np.zeros((2, 8, 8)))
    for name in ("k.csv", "data.npz"):
        assert "would be lost" in cli("train", "-o", name, status=1).stderr
    Path("m.npz").write_bytes(weights("dense").read_bytes())
    cli("train", "--from", "m.npz", "--data", small, "--epochs", 1, "-o", "m.npz")
    assert Path("m.1.npz").read_bytes() == weights("dense").read_bytes() != Path("m.npz").read_bytes()


def test_set_changes_any_key_and_the_file_records_the_run(cli, small):
    settings = ["dropout=0.25", "hidden=20,10", "layers.1.units=30", "rotate=5", "optimizer.type=sgd", "classes=4,5"]
    cli(
        "train",
        "--config",
        "dense",
        "--data",
        small,
        "--epochs",
        3,
        "--validation",
        8,
        *(f"--set={s}" for s in settings),
    )
    model = mnistnn.load_model("weights.npz")
    recipe, (run,), last = model.metadata.recipe, model.metadata.runs, model.metadata.history[-1]
    assert model.outline() == "dense 30, relu, dropout 0.25, dense 10, relu, dropout 0.25, dense"
    assert (recipe.augment.rotate, recipe.optimizer.type) == (5, "sgd")
    train, held_out = mnistnn.load_data(small).train.matched_to(["4", "5"]).hold_out(8)
    assert (run.images, run.epochs, run.updates, run.classes, run.ending) == (len(train), 3, 3, ("4", "5"), "finished")
    targets = np.eye(2)[held_out.positions] * 0.8 + 0.1  # the recipe's smoothing
    assert last.validation_loss == pytest.approx(-(targets * np.log(model.scores(held_out.images))).sum() / 8, abs=1e-5)


def test_training_images_are_never_passed_off_as_a_test(cli, mnist):
    write_table("train.csv", mnist.train.take(slice(200)))
    write_table("copy.csv", mnist.train.take(slice(200)))
    write_table("other.csv", mnist.test.take(slice(100)))
    assert objects(cli("train", "--data", "train.csv", "--epochs", 2, "--json"))[0]["performance"] is None
    assert "no test split" in cli("evaluate", "weights.npz", status=1).stderr
    assert "TRAINING images" in cli("evaluate", "weights.npz", "--data", "copy.csv").stdout
    assert objects(cli("evaluate", "weights.npz", "--data", "other.csv", "--json"))[0]["split"] == "all"

    (trained,) = objects(cli("train", "--data", "train.csv", "--validation", 50, "-o", "held.npz", "--json"))
    (scored,) = objects(cli("evaluate", "held.npz", "--json"))
    assert (scored["split"], scored["total"], scored["performance"]) == ("validation", 50, trained["validation"])


def test_labels_are_matched_by_name(cli, weights, mnist):
    some = mnist.test.take(slice(300)).matched_to(["9", "3"])
    write_table("some.csv", some)
    right = mnistnn.load_model(weights("fast")).predict(some.images).astype(str) == some.names
    assert objects(cli("evaluate", weights("fast"), "--data", "some.csv", "--json"))[0]["correct"] == right.sum()
    write_table("words.csv", Split(some.images, some.positions, ("nine", "three")))
    assert "matched by name" in cli("evaluate", weights("fast"), "--data", "words.csv", status=1).stderr


def test_the_lesson_reports_its_counts_and_votes(cli):
    report = cli("train", "--config", "lines", "--classes", "0,1", "--per-class", 3).stdout
    assert re.search(
        r"First 24 right in a row: .*\nAll 24 maps right with frozen weights: after [\d,]+ samples", report
    )
    assert re.search(r"map 4 +mean\n0 +1 +(\d \(\d+%\) *){5}\n", cli("evaluate", "weights.npz").stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        ("train --lr nan", 2, "--lr"),
        ("train --hidden 0", 2, "--hidden"),
        ("train --hidden 100,50", 1, "--config dense"),
        ("train --config fsat", 1, "`fast`"),
        ("train --set dropout=0.2", 1, "--config dense"),
        ("train --set layers.2.rate=0.2", 1, "1 dense, 2 sigmoid"),
        ("train --set layers.0.units=2", 1, "from 1 to 4"),
        ("train --set scale=2", 1, "input.scale, augment.scale"),
        ("train --set lr", 2, "--set"),
        ("train --classes 4,x", 1, "no class `x`"),
        ("train --classes 4", 1, "two classes"),
        ("train --validation 60000", 1, "--validation"),
        ("train --data kmnist", 1, "mnistnn download kmnist"),
        ("train -o nowhere/w.npz", 1, "nowhere"),
        ("train -o .", 1, "folder"),
        ("train --data weights.npz -o weights.npz", 1, "also an input"),
        ("train --from weights.npz", 1, "not an .npz file"),
        ("evaluate missing.npz", 1, "missing.npz"),
        ("evaluate weights.npz --marks some", 2, "--marks"),
        ("trian", 2, "`train`"),
    ],
)
def test_bad_input_is_refused_before_training_and_harms_nothing(cli, arguments, status, named):
    Path("weights.npz").write_bytes(b"precious")
    result = cli(*arguments.split(), status=status)
    assert named in result.stderr
    assert result.stderr.startswith("Error: ")
    assert (result.stdout, len(result.stderr.splitlines()) <= 2) == ("", True)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"weights.npz": b"precious"}


def test_a_diverging_run_stops_with_advice_and_keeps_the_earlier_file(cli, small):
    Path("weights.npz").write_bytes(b"precious")
    result = cli("train", "--config", "dense", "--data", small, "--lr", 1e30, status=1)
    assert "--lr" in result.stderr
    assert "Warning" not in result.stderr
    assert [path.read_bytes() for path in Path().glob("*.npz")] == [b"precious"]


def test_a_command_imports_only_what_it_uses(weights):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "mnistnn", *arguments]
        return set(re.findall(r"\| +(\w+)", subprocess.run(command, capture_output=True, text=True, check=True).stderr))

    assert {"click", "numpy"} & imported("--help") == {"click"}
    heavy = {"numpy", "scipy", "matplotlib", "PIL", "requests", "tqdm", "flask", "joblib"}
    assert heavy & imported("evaluate", weights("book")) == {"numpy"}


def test_version_and_shell_completion(cli):
    assert cli("--version").stdout == f"mnistnn {mnistnn.__version__}\n"
    for typed, offered in (
        ("mnistnn ev", "plain,evaluate"),
        ("mnistnn train --config fas", "plain,fashion\nplain,fashion-resnet\nplain,fast"),
    ):
        shell = {"_MNISTNN_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        assert cli(env=shell).stdout.strip() == offered


def test_weights_find_their_data_from_any_folder_without_naming_the_user(cli, small):
    home = {"HOME": str(Path.cwd())}
    cli("train", "--data", small, "--epochs", 1, env=home)
    with np.load("weights.npz") as saved:
        assert Path.cwd().name not in str(saved["mnistnn"])
    assert objects(cli("evaluate", "../weights.npz", "--json", cwd=small, env=home))[0]["total"] == 300
