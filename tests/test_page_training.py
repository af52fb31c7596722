"""The generator of pages, and what trains the detector and the recogniser on it."""

import gzip
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageFont

from mnistnn.handwriting import networks
from mnistnn.nn.ctc import ctc
from mnistnn.reader_training import losses
from mnistnn.reader_training.glyphs import gather_alphabet, read_unipen
from mnistnn.reader_training.paper import inked
from mnistnn.reader_training.patches import random_patches
from mnistnn.reader_training.run import CONFIGS, folded, train_network
from mnistnn.reader_training.strips import random_strips
from mnistnn.reader_training.writing import random_hand, write

PEN = "".join(
    f'.SEGMENT DIGIT {n} ? "{n}"\n.COMMENT 1\n.PEN_DOWN\n 10 90\n 60 90\n 30 10\n.PEN_UP\n.PEN_DOWN\n 20 50\n.PEN_UP\n'
    for n in range(10)
)


@pytest.fixture(scope="module")
def pen_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pen") / "digits.gz").write_bytes(gzip.compress(PEN.encode()))
    return path


@pytest.fixture(scope="module")
def alphabet(mnist, pen_file):
    some, font = mnist.train.take(slice(300)), ImageFont.load_default(20).font_bytes
    return gather_alphabet(some.images, some.positions, [pen_file], [font], 20, np.random.default_rng(0))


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


@pytest.mark.parametrize("name", CONFIGS)
def test_gradients_match_finite_differences(name, alphabet, monkeypatch):
    rng, config = np.random.default_rng(0), CONFIGS[name]
    examples = np.fromiter(config.generate(6, alphabet, rng), object)
    pixels = np.stack([example.pixels for example in examples], axis=-1)[:, None]
    outputs = rng.normal(size=config.build(None)(pixels).shape)
    scores = len(networks.SYMBOLS if name == "recogniser" else networks.Found)
    for channels in slice(scores, None), slice(scores):
        if channels.stop:  # the boxes' errors are not meant to steer the classes
            monkeypatch.setattr(losses, "_huber", lambda error: (0 * error, 0 * error))
        step = np.zeros_like(outputs)
        step[:, channels] = rng.normal(0, 1e-6, step[:, channels].shape)
        ahead, behind = (config.loss.loss_and_grad(outputs + side * step, examples)[0].sum() for side in (1, -1))
        expected = (config.loss.loss_and_grad(outputs, examples)[1] * step).sum()
        assert expected != 0
        assert (ahead - behind) / 2 == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", CONFIGS)
def test_training_lowers_the_loss_and_folding_keeps_the_outputs(name, alphabet):
    rng, config = np.random.default_rng(0), CONFIGS[name]._replace(examples=48 * 12)
    held_out = np.fromiter(config.generate(16, alphabet, rng), object)
    pixels, network = np.stack([example.pixels for example in held_out], axis=-1)[:, None], config.build(rng)

    def loss():
        return config.loss.loss_and_grad(network.forward(pixels, rng)[0], held_out)[0].mean()

    before = loss()
    list(train_network(network, config, alphabet, rng))
    assert loss() < 0.95 * before
    plain, arrays = config.build(None), folded(network.arrays)
    assert arrays.keys() == plain.arrays.keys()
    for key, array in plain.arrays.items():
        array[...] = arrays[key]
    np.testing.assert_allclose(plain(pixels), network(pixels), atol=1e-3)


def test_the_boxes_of_written_symbols_hold_their_ink(alphabet):
    rng = np.random.default_rng(0)
    for _ in range(20):
        writing = write("7", random_hand(alphabet, rng), alphabet, rng)
        points = writing.points[: writing.ends[-1]] * 20 + 30 + 30j
        rows, columns = (inked(points, 1, (60, 90), rng) > 0).nonzero()
        extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(writing.boxes(points)[0], extent, atol=1.7)


def test_examples_are_finite_and_repeatable(alphabet):
    def pixels(seed):
        rng = np.random.default_rng(seed)
        patches = [patch for _ in range(30) for patch in random_patches(4, alphabet, rng)]
        return np.concatenate([example.pixels.ravel() for example in [*random_strips(100, alphabet, rng), *patches]])

    first = pixels(0)
    assert np.abs(first).max() < 1
    np.testing.assert_array_equal(first, pixels(0))


def test_what_is_packaged_is_small():
    assert 0 < sum(path.stat().st_size for path in networks.FOLDER.glob("*.npz")) < 5_000_000
