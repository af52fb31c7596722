import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from export_models import ODD_RECIPES, random_model
from onnx.reference import ReferenceEvaluator

import mnistnn
from mnistnn import Training
from mnistnn.data.dataset import Dataset
from mnistnn.export.onnx import to_onnx
from mnistnn.model.recipe import recipe_names

# ONNX Runtime has no build for Python 3.15 yet, so it lives in an environment of its own. `.ci/run` names it.
RUNTIME_PYTHON = os.environ.get("ONNXRUNTIME_PYTHON")
IN_RUNTIME = """
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("net.onnx", options)
numpy.save("scores.npy", session.run(["scores"], {"pixels": numpy.load("pixels.npy")})[0])
"""


def assert_scores(content, images, expected, atol):
    onnx.checker.check_model(content, full_check=True)
    pixels = np.asarray(images[:, None], np.float32)
    (scores,) = ReferenceEvaluator(content).run(["scores"], {"pixels": pixels[:3]})  # it is very slow
    np.testing.assert_allclose(scores, expected[:3], rtol=0, atol=atol)
    if RUNTIME_PYTHON:
        Path("net.onnx").write_bytes(content)
        np.save("pixels.npy", pixels)
        subprocess.run([RUNTIME_PYTHON, "-c", IN_RUNTIME], check=True)
        np.testing.assert_allclose(np.load("scores.npy"), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("recipe", recipe_names())
def test_the_graph_gives_our_scores(recipe, mnist):
    small, images = Dataset("mnist", lambda: mnist.train.take(slice(600))), mnist.test.images[:500]
    training = Training.prepare(recipe, small, epochs=1, validation=0, drawn=0)
    list(training.run())
    assert_scores(to_onnx(training.model), images, training.model.scores(images), atol=1e-4)


@pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")
@pytest.mark.parametrize(
    ("change", "pixels"),
    [
        (lambda x: 255 - x, None),
        (lambda x: x / 255, None),
        (lambda x: 180 - x * 0.6, None),
        (lambda x: x.swapaxes(1, 2) / 16, "0..16,transposed"),
    ],
)
def test_the_graph_takes_what_the_training_data_held(mnist, change, pixels):
    data = Dataset.from_arrays(change(mnist.train.images[:600]), mnist.train.labels[:600], pixels=pixels)
    model, images = mnistnn.train("dense", data, epochs=5, batch_size=50, validation=50), change(mnist.test.images[:50])
    assert (model.predict(images) == mnist.test.labels[:50]).mean() > 0.7
    assert_scores(to_onnx(model), images, model.scores(images), atol=5e-3)  # a pixel may be rounded the other way


TOKENS = [
    {"type": "conv", "filters": 2, "kernel": 2},
    {"type": "layernorm"},
    {"type": "patches", "size": 4, "units": 6},
    {"type": "residual", "layers": [{"type": "layernorm"}, {"type": "attention", "heads": 3}]},
    {"type": "dense", "units": 4},
    {"type": "gelu"},
    {"type": "batchnorm"},
    {"type": "avgpool", "window": "global"},
    {"type": "layernorm"},
    {"type": "dense"},
]
RECIPES = ODD_RECIPES | {"tokens": {"layers": TOKENS}}


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("count", [1, 7])
def test_every_layer_and_option(recipe, count):
    model = random_model(**RECIPES[recipe])
    images = np.random.default_rng(1).integers(0, 256, (count, 13, 10), np.uint8)
    expected = model.scores(images, pixels="0..255")  # noise is unlike the training images, and might be converted
    assert_scores(to_onnx(model.in_float64()), images, expected, atol=1e-5)


def test_the_command_writes_the_interface_and_the_class_names(cli):
    random_model(classes=["お", "a,b", '"']).save("w.npz")
    cli("export", "w.npz", "-o", "net.ONNX")
    exported = onnx.load("net.ONNX", format="protobuf")
    assert [onnx.helper.printable_value_info(end) for end in [*exported.graph.input, *exported.graph.output]] == [
        "%pixels[FLOAT, Nx1x13x10]",
        "%scores[FLOAT, Nx3]",
    ]
    assert json.loads(exported.metadata_props[0].value) == ["お", "a,b", '"']


def test_a_missing_extra_names_the_remedy(cli, tmp_path):
    random_model().save("w.npz")
    Path("onnx.py").write_text("raise ModuleNotFoundError('onnx')")
    result = cli("export", "w.npz", "-o", "net.onnx", status=1, env={"PYTHONPATH": str(tmp_path)})
    assert 'pip install ".[onnx]"' in result.stderr
    assert not Path("net.onnx").exists()
