import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from export_models import ODD_RECIPES, random_model

from mnistnn import Training
from mnistnn.data.dataset import Dataset
from mnistnn.export.onnx import to_onnx
from mnistnn.model.recipe import recipe_names


def run(content, images):
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options)
    return session.run(["scores"], {"pixels": images[:, None].astype(np.float32)})[0]


@pytest.mark.parametrize("recipe", recipe_names())
def test_onnx_runtime_gives_our_scores(recipe, mnist):
    small, images = Dataset("mnist", lambda: mnist.train.take(slice(1500))), mnist.test.images[:2000]
    training = Training.prepare(recipe, small, epochs=1, validation=0, drawn=0)
    list(training.run())
    model = training.model
    np.testing.assert_allclose(run(to_onnx(model), images), model.scores(images), rtol=0, atol=1e-4)


@pytest.mark.parametrize("recipe", ODD_RECIPES)
@pytest.mark.parametrize("count", [1, 7])
def test_every_layer_and_option(recipe, count):
    model = random_model(**ODD_RECIPES[recipe])
    images = np.random.default_rng(1).integers(0, 256, (count, 13, 10), np.uint8)
    np.testing.assert_allclose(run(to_onnx(model.in_float64()), images), model.scores(images), atol=1e-5)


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
