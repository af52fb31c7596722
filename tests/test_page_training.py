"""The generator of pages, and what trains the detector and the recogniser on it."""

import gzip
import io
import json
import os
import string
import subprocess
import sys
import tarfile
from itertools import groupby, islice, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageFont

from mnistnn import load_model, load_recipe
from mnistnn.handwriting import networks
from mnistnn.model.model import PACKAGED
from mnistnn.model.recipe import FOLDER
from mnistnn.nn.ctc import ctc
from mnistnn.nn.layers import batch_last
from mnistnn.reader_training import losses, sources
from mnistnn.reader_training.glyphs import own_alphabet
from mnistnn.reader_training.paper import inked
from mnistnn.reader_training.run import TASKS, GeneratedTraining, as_batch
from mnistnn.reader_training.sources import read_unipen
from mnistnn.reader_training.writing import random_hand, write

ROOT = Path(__file__).parents[1]
PEN = "".join(
    f'.SEGMENT DIGIT {n} ? "{n}"\n.COMMENT 1\n.PEN_DOWN\n 10 90\n 60 90\n 30 10\n.PEN_UP\n.PEN_DOWN\n 20 50\n.PEN_UP\n'
    for n in range(10)
)


@pytest.fixture(scope="module")
def pen_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pen") / "digits.gz").write_bytes(gzip.compress(PEN.encode()))
    return path


@pytest.fixture(scope="module")
def alphabet(mnist):
    some = mnist.train.take(slice(300))
    return own_alphabet(some.images, some.positions, 20, np.random.default_rng(0))


def recipe_of(name, **settings):
    return load_recipe(FOLDER / "reader" / f"{name}.toml", **settings)


def examples(name, count, alphabet, rng):
    return as_batch([TASKS[name].example(alphabet, rng) for _ in range(count)], count)


def test_pen_paths_are_read_with_y_downwards(pen_file):
    digit, strokes = list(read_unipen(Path(pen_file)))[7]
    assert (digit, [stroke.tolist() for stroke in strokes]) == ("7", [[10 - 90j, 60 - 90j, 30 - 10j], [20 - 50j]])


@given(st.lists(st.integers(1, 2), max_size=3), st.integers(1, 5), st.integers(0, 99))
def test_ctc_is_the_sum_over_every_path(text, frames, seed):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(3), frames)
    total, by_class = 0, np.zeros((frames, 3))
    for path in product(range(3), repeat=frames):
        if [symbol for symbol, _ in groupby(path) if symbol] == text:
            total += (probability := probabilities[range(frames), path].prod())
            by_class[range(frames), path] += probability
    states = np.zeros((1, 9), int)  # padded, as beside a longer text
    states[0, 1 : 2 * len(text) : 2] = text
    (loss,), shares = ctc(probabilities[:, states], states, np.array([len(text)]))
    assert loss == pytest.approx(-np.log(total or 1))
    np.testing.assert_allclose(shares[:, 0] @ np.eye(3)[states[0]], by_class / (total or 1), atol=1e-9)


@pytest.mark.parametrize("name", TASKS)
def test_gradients_match_finite_differences(name, alphabet, monkeypatch):
    rng = np.random.default_rng(0)
    loss = TASKS[name].loss
    batch = examples(name, 8, alphabet, rng)
    outputs = rng.normal(size=networks.packaged(name)(batch_last(batch.inputs)).shape)
    scores = networks.SYMBOL_SCORES.stop if name == "recogniser" else networks.MEASURES.start
    for channels in slice(scores, None), slice(scores):
        if channels.stop:  # the errors of boxes and spaces are not meant to steer the classes
            monkeypatch.setattr(losses, "_huber", lambda error: (0 * error, 0 * error))
            monkeypatch.setattr(losses, "_SPACE_WEIGHT", 0)
        step = np.zeros_like(outputs)
        step[:, channels] = rng.normal(0, 1e-6, step[:, channels].shape)
        ahead, behind = (loss.loss_and_grad(outputs + side * step, batch.labels)[0].sum() for side in (1, -1))
        expected = (loss.loss_and_grad(outputs, batch.labels)[1] * step).sum()
        assert expected != 0
        assert (ahead - behind) / 2 == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_a_run_learns_and_when_resumed_ends_with_the_same_weights(name, alphabet):
    recipe = recipe_of(name, samples=160, batch_size=16)
    whole = GeneratedTraining(recipe, Path("whole.npz"))
    held_out = examples(name, 16, alphabet, np.random.default_rng(0))
    pixels = batch_last(held_out.inputs)

    def loss():
        outputs, _ = whole.model.network.forward(pixels, np.random.default_rng(0))
        return TASKS[name].loss.loss_and_grad(outputs, held_out.labels)[0].mean()

    before = loss()
    list(whole.run(alphabet, threads=1))
    assert loss() < 0.9 * before
    np.testing.assert_allclose(whole.model.for_inference(pixels), whole.model.network(pixels), atol=1e-3)

    stopped = GeneratedTraining(recipe, Path("stopped.npz"))
    list(islice(stopped.run(alphabet, threads=2), 4))
    stopped.save_checkpoint()
    resumed = GeneratedTraining(recipe, Path("stopped.npz"))
    assert len(list(resumed.run(alphabet, threads=2))) == 6
    np.testing.assert_equal(resumed.model.network.arrays, whole.model.network.arrays)


def test_the_boxes_of_written_symbols_hold_their_ink(alphabet):
    rng = np.random.default_rng(0)
    for _ in range(20):
        writing = write("7", random_hand(alphabet, rng), alphabet, rng).moved(30 + 30j, 20)
        rows, columns = (inked(writing.points[: writing.ends[-1]], 1, 20, (60, 90), rng) > 0).nonzero()
        extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(writing.boxes()[0], extent, atol=1.7)


@pytest.mark.parametrize("name", TASKS)
def test_examples_are_finite_and_repeatable(name, alphabet):
    first, again = (examples(name, 100, alphabet, np.random.default_rng(0)).inputs for _ in range(2))
    assert np.abs(first).max() < 1
    np.testing.assert_array_equal(first, again)


def test_what_is_packaged_is_small_and_has_its_recipes_layers():
    assert sum(path.stat().st_size for path in PACKAGED.parent.glob("*.npz")) < 6_000_000
    for name in TASKS:
        assert load_model(PACKAGED.with_stem(name)).metadata.recipe.layers == recipe_of(name).layers


def test_make_model_on_a_little_data(program, pen_file, tmp_path):
    for folder in "data/pendigits", "data/glyphs", "build/fonts", "made":
        Path(folder).mkdir(parents=True)
    pen_file.copy("data/pendigits/pendigits-orig.tra.gz")
    names = [*string.ascii_letters, *sources._ODD_SIGNS.split(), *" ".join(sources._KNOWN_SIGNS.values()).split()]
    paths = "".join(json.dumps({"symbol": name, "strokes": [[[0, 0], [90, 200], [150, 30]]]}) + "\n" for name in names)
    Path("data/glyphs/pen-paths.jsonl.gz").write_bytes(gzip.compress(paths.encode()))
    wave = np.abs(np.arange(64)[:, None] - 32 - 20 * np.sin(np.arange(256) / 6)) < 4
    np.savez("data/glyphs/words.npz", ink=np.packbits([wave] * 3, -1), text=["mum"] * 3)
    font = ImageFont.load_default(20).font_bytes
    with tarfile.open("build/fonts/one.tgz", "w:gz") as archive:
        entry = tarfile.TarInfo("package/files/one-latin-400-normal.woff")
        entry.size = len(font)
        archive.addfile(entry, io.BytesIO(font))

    settings = {"BIN": Path(sys.executable).parent, "SHARE": 0.0001}
    settings |= {"DIGITS": "--per-class 20 --epochs 1 --validation 50 --set drawn=50"}
    settings |= {"DATA": tmp_path / "data", "BUILD": tmp_path / "build", "INTO": tmp_path / "made"}
    command = [program("make"), "model", "--old-file", ".venv/has-model", *(f"{k}={v}" for k, v in settings.items())]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"MAKEFLAGS": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    made = {path.stem: load_model(path).classes for path in Path("made").iterdir()}
    assert made == {path.stem: load_model(path).classes for path in PACKAGED.parent.glob("*.npz")}
