"""The public `nn`: a user's own layer, loss and optimizer, and networks that are built by hand."""

import copy
import json
from dataclasses import dataclass

import numpy as np
import pytest

import mnistnn
from mnistnn import Dataset, MnistnnError, nn
from mnistnn.export.onnx import to_onnx
from mnistnn.views.context import ViewContext
from mnistnn.views.report import report


@dataclass(eq=False)
class PReLU(nn.Layer):
    slope: np.ndarray
    dx_factor: float = 1
    slope_factor: float = 1

    def forward(self, x, rng=None):
        steepness = np.where(x > 0, 1, self.slope[:, None])
        return steepness * x, self.derivatives(
            dx=lambda dy: self.dx_factor * dy * steepness,
            slope=lambda dy: self.slope_factor * (dy * np.minimum(x, 0)).sum(axis=1),
        )


class Block(nn.Layer):
    """No dataclass. It has layers within, a constant, a tuple and a function, and it changes the shape."""

    constants = ("mask",)

    def __init__(self, function=np.negative):
        self.inner = nn.Sequential([nn.dense(20, 12, np.random.default_rng(0)), nn.batch_norm(12), nn.ReLU()])
        self.mask = np.arange(12.0)[:, None] % 3
        self.order = np.arange(12)[::-1]
        self.sizes = (20, 12)
        self.function = function

    def forward(self, x, rng=None):
        y, inner_backward = self.inner.forward(x, rng)

        def backward(dy, need_dx=True):
            return inner_backward(self.function(dy[self.order]) * self.mask)

        return self.function(y * self.mask)[self.order], backward


@pytest.fixture(scope="module")
def small(mnist):
    return Dataset("mnist", lambda: mnist.train.take(slice(2000)), lambda: mnist.test.take(slice(500)))


def train(data, layer=None, **more):
    layers = [{"type": "dense", "units": 20}, layer or {"type": "relu"}, {"type": "dense"}]
    return mnistnn.train(
        "dense", data, layers=layers, **{"epochs": 5, "batch_size": 50, "lr": 0.01, "validation": 100} | more
    )


def test_the_check_names_the_derivative_that_is_wrong():
    nn.check_gradients(PReLU(np.full(20, 0.1)), shape=(20,))
    nn.check_gradients(Block(), shape=20)
    with pytest.raises(nn.GradientError, match=r"^PReLU: `slope` is wrong: it has the wrong sign\.$"):
        nn.check_gradients(PReLU(np.full(20, 0.1), slope_factor=-1), shape=(20,))
    with pytest.raises(nn.GradientError, match=r"^PReLU: `dx` is wrong: it is 1\.001 times what it should be\.$"):
        nn.check_gradients(PReLU(np.full(20, 0.1, np.float32), dx_factor=1.001), shape=(20,))
    inside = nn.Sequential([nn.dense(3, 20), PReLU(np.zeros(20), slope_factor=0, name="odd"), nn.dense(20, 2)])
    with pytest.raises(nn.GradientError, match=r"^Sequential: `odd\.slope` is wrong[^`]*$"):
        nn.check_gradients(inside, shape=(3,))


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x, rng: (x + self.a, self.derivatives(dx=lambda dy: dy)), "no derivative for a"),
        (
            lambda self, x, rng: (x + self.a, self.derivatives(dx=lambda dy: dy, a=lambda dy: dy)),
            r"`a` has the shape \(4, 5\)",
        ),
        (lambda self, x, rng: (np.maximum(x, 0, out=x), self.derivatives(dx=lambda dy: dy)), "in place"),
        (
            lambda self, x, rng: (x * self.a, self.derivatives(dx=lambda dy: dy, a=lambda dy: np.nan * self.a)),
            "`dx`.*`a`",
        ),
    ],
)
def test_the_check_explains_other_slips(forward, message):
    layer = type("Slip", (nn.Layer,), {"forward": forward})()
    layer.a = np.ones((4, 1))
    with pytest.raises(nn.GradientError, match=message):
        nn.check_gradients(layer, shape=(4,))


def test_an_own_layer_trains_is_plotted_and_is_saved(small):
    layer = PReLU(np.full(20, 0.1))
    model = train(small, layer)
    assert (layer.slope == 0.1).all()
    assert layer.name == ""
    assert np.abs(model.network.arrays["prelu1.slope"] - 0.1).max() > 0.05
    assert mnistnn.evaluate(model, small).performance > 0.8
    for view in "activations", "weights", "gradients", "saliency", "embedding":
        assert mnistnn.plot(view, model, small).axes
    assert "prelu1.slope" in report(ViewContext(model, "mine", small))

    model.save("mine.npz")
    again = mnistnn.load_model("mine.npz", layers=[PReLU])
    assert np.array_equal(again.scores(small.test.images), model.scores(small.test.images))
    assert "test_own_layers" not in str(np.load("mine.npz")["mnistnn"])
    with pytest.raises(MnistnnError, match=r"layers=\[PReLU\]"):
        mnistnn.load_model("mine.npz")
    further = mnistnn.train(data=small, start=again, epochs=1, lr=1e-9, validation=0, per_class=1000)
    np.testing.assert_allclose(further.network.arrays["prelu1.slope"], model.network.arrays["prelu1.slope"], atol=1e-5)


def test_a_layer_of_layers_is_saved_whole(small):
    model = train(small, Block())
    assert model.trace(small.test.images[0])["block1"].shape == (12,)
    assert mnistnn.evaluate(model, small).performance > 0.7
    model.save("mine.npz")
    with pytest.raises(MnistnnError, match=r"`function` of Block.*layers=\[Block\(\.\.\.\)\]"):
        mnistnn.load_model("mine.npz", layers=[Block])
    again = mnistnn.load_model("mine.npz", layers=[Block()])
    assert np.array_equal(again.scores(small.test.images), model.scores(small.test.images))
    assert again.network.layers[-3].sizes == (20, 12)


def test_a_misfit_is_explained_before_training(small):
    with pytest.raises(MnistnnError, match=r"layer 2 .* PReLU that fails on x of the shape \(20, 2\)"):
        train(small, PReLU(np.ones(7)))
    with pytest.raises(MnistnnError, match=r"write PReLU\(\.\.\.\)"):
        train(small, PReLU)


class Hinge(nn.Loss):
    def loss_and_grad(self, outputs, labels):
        signs = 2 * self.targets(outputs, labels) - 1
        shortfall = np.maximum(1 - signs * outputs, 0)
        return (shortfall**2).sum(axis=0), -2 * signs * shortfall


class SigmoidScores(Hinge):
    def scores(self, outputs):
        return nn.sigmoid(outputs)


class Sign(nn.Optimizer):
    def update(self, gradient, lr):
        return lr * np.sign(gradient)


def test_an_own_loss_and_optimizer(small):
    nn.check_gradients(Hinge(), shape=(10,))
    model = train(small, loss=Hinge(), optimizer=Sign)
    assert mnistnn.evaluate(model, small).performance > 0.75
    one_step = train(small, optimizer=Sign, samples=50, decay=0, warmup=0, **{"schedule.type": "constant"})
    np.testing.assert_allclose(np.abs(one_step.network.arrays["dense2.bias"]), 0.01, rtol=1e-5)
    model.save("mine.npz")
    assert np.array_equal(mnistnn.load_model("mine.npz").scores(small.test.images), model.scores(small.test.images))
    (run,) = json.loads(str(np.load("mine.npz")["mnistnn"]))["runs"]
    assert (run["own_loss"], run["own_optimizer"]) == ("Hinge", "Sign")

    model = train(small, loss=SigmoidScores())
    model.save("mine.npz")
    with pytest.raises(MnistnnError, match=r"loss=SigmoidScores\(\)"):
        mnistnn.load_model("mine.npz")
    again = mnistnn.load_model("mine.npz", loss=SigmoidScores())
    assert np.array_equal(again.scores(small.test.images), model.scores(small.test.images))


class Abs(nn.ReLU):
    def forward(self, x, rng=None):
        return np.abs(x), self.derivatives(dx=lambda dy: dy * np.sign(x))


class Doubled(nn.Sequential):
    def forward(self, x, rng=None):
        y, backward = super().forward(x, rng)
        return 2 * y, lambda dy, need_dx=True: backward(2 * dy, need_dx)


def test_a_subclass_is_never_taken_for_its_base(small):
    x = np.random.default_rng(0).normal(size=(4, 1, 4, 3))
    pool = nn.MaxPool((2, 2))
    network = nn.Sequential([Doubled([Abs(), pool])])
    for y in network(x), network.forward(x)[0], list(network.trace(x))[-1][1]:
        assert np.array_equal(y, 2 * pool(np.abs(x)))
    with pytest.raises(MnistnnError, match="does not know the Abs layer"):
        to_onnx(train(small, Abs(), epochs=1))


def test_replacing_a_layer_changes_every_answer(small):
    model, image = train(small), small.test.images[0]
    before = model.scores(image)
    place = [type(layer) for layer in model.network.layers].index(nn.ReLU)
    model.network.layers[place] = nn.Tanh(name="dense1")
    assert not np.allclose(model.scores(image), before)
    np.testing.assert_allclose(model.scores(image)[0], nn.softmax(model.trace(image)["dense2"]), atol=1e-6)


def test_a_network_by_hand_needs_no_names_and_may_share_or_copy_its_layers():
    rng = np.random.default_rng(0)
    shared = nn.dense(3, 3, rng)
    network = nn.Sequential([shared, nn.Tanh(), copy.deepcopy(shared), nn.batch_norm(3), shared, nn.dense(3, 2, rng)])
    assert len(network.parameters) == 8
    nn.check_gradients(network, shape=(3,))

    x = rng.normal(size=(3, 200))
    targets = np.array([x[0] + 5, x[1] - x[2]]) / 5
    optimizer = nn.optimizer_for(network, nn.AdamW, lr=0.02)
    for _ in range(300):
        y, backward = network.forward(x, rng)
        optimizer.step(backward(nn.SquaredError().loss_and_grad(y, targets)[1] / 200)[1])
    assert np.mean((network(x) - targets) ** 2) < 0.002


@pytest.mark.parametrize(("init", "deviation"), [("he", (2 / 784) ** 0.5), ("zeros", 0), (0.3, 0.3), (2, 2)])
def test_initial_weights(small, init, deviation):
    arrays = mnistnn.Training.prepare("dense", small, init=init).model.network.arrays
    assert arrays["dense1.weight"].std() == pytest.approx(deviation, rel=0.01)
    assert not arrays["dense1.bias"].any()
