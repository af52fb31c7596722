"""Layers, losses and optimizers against finite differences and plain loops."""

from itertools import product

import msgspec
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage

from mnistnn.data.augmentation import affine_maps, augment, thicken, warp
from mnistnn.model.model import build_network
from mnistnn.model.recipe import Augment, Recipe
from mnistnn.nn.batchnorm import BatchNorm, RunningStatistics
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Dense, Dropout, batch_last
from mnistnn.nn.losses import CrossEntropy, SquaredError
from mnistnn.nn.optimizers import SGD, AdamW, Muon
from mnistnn.nn.pooling import AvgPool, MaxPool
from mnistnn.nn.schedules import lr_factor
from mnistnn.nn.sequential import Sequential
from mnistnn.nn.winograd import WinogradConvolution

small = st.integers(1, 4)
STACKS = {
    "dense": [
        {"type": "dense", "units": 5},
        {"type": "tanh"},
        {"type": "dropout"},
        {"type": "dense", "units": 4},
        {"type": "relu"},
    ],
    "conv": [
        {"type": "conv", "filters": 3, "kernel": [2, 4], "padding": "same"},
        {"type": "relu"},
        {"type": "maxpool", "window": [2, 3]},
        {"type": "conv", "filters": 2, "kernel": 3, "padding": [2, 1], "stride": 2},
        {"type": "sigmoid"},
        {"type": "dropout", "rate": 0.2},
        {"type": "maxpool", "window": [2, 1]},
    ],
    "resnet": [
        {"type": "conv", "filters": 3, "kernel": 3, "bias": False},
        {"type": "batchnorm"},
        {
            "type": "residual",
            "layers": [
                {"type": "tanh"},
                {"type": "conv", "filters": 3, "kernel": 3, "padding": "same"},
                {"type": "residual", "layers": [{"type": "sigmoid"}, {"type": "batchnorm"}]},
            ],
        },
        {"type": "relu"},
        {"type": "avgpool", "window": [2, 3]},
        {"type": "dense", "units": 4},
        {"type": "residual", "layers": [{"type": "dense", "units": 4}, {"type": "tanh"}, {"type": "batchnorm"}]},
    ],
    "lesson": [
        {"type": "conv", "fixed": [[[1, 0], [0, 1]], [[0, 1], [1, 1]]]},
        {"type": "maxpool", "window": 4},
        {"type": "separate-maps"},
    ],
}


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("loss", [CrossEntropy(), CrossEntropy(0.1), SquaredError(0.05)], ids=str)
@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize("tied", [False, True])
def test_gradients_match_finite_differences(stack, loss, batch, tied):
    rng = np.random.default_rng(1)
    recipe = msgspec.convert({"layers": [*STACKS[stack], {"type": "dense"}], "init": "book"}, Recipe)
    network, size = build_network(recipe, (11, 13), 3, rng, np.float64)
    images = rng.uniform(0, 255, (batch, 11, 13))
    if tied:  # a flat region: its windows' maxima stay tied however the weights move
        images[:, :8] = 120
    labels = rng.integers(0, 3, batch).repeat(size.votes)

    def measure():
        outputs, backward = network.forward(batch_last(images), np.random.default_rng(2))
        losses, dy = loss.loss_and_grad(outputs, labels)
        return losses.sum(), backward, dy

    _, backward, dy = measure()
    _, gradients = backward(dy, need_dx=False)
    checks = [(array, gradients[name]) for name, array in network.parameters.items()]
    if not tied:
        checks.append((batch_last(images), backward(dy)[0]))
    for array, gradient in checks:
        direction = rng.normal(size=array.shape) * 1e-6
        array += direction
        above = measure()[0]
        array -= 2 * direction
        below = measure()[0]
        array += direction
        assert (gradient * direction).sum() == pytest.approx((above - below) / 2, rel=1e-5, abs=1e-14)


@given(
    st.tuples(small, small, small, small),
    st.tuples(*[st.integers(0, 3)] * 4),
    st.integers(1, 3),
    st.integers(1, 7),
    st.integers(1, 7),
    small,
)
def test_convolution_matches_plain_loops(shape, padding, stride, height, width, batch):
    check_against_plain_loops(Convolution, shape, padding, stride, height, width, batch)


@given(small, small, st.tuples(*[st.integers(0, 2)] * 4), small, st.integers(1, 20), st.integers(15, 17))
def test_winograd_matches_plain_loops(filters, channels, padding, height, width, batch):
    check_against_plain_loops(WinogradConvolution, (filters, channels, 3, 3), padding, 1, height, width, batch)


@pytest.mark.parametrize("width", [3, 11, 14, 32])
def test_winograd_loses_little_precision_in_float32(width):
    rng = np.random.default_rng(0)
    weight, x = rng.normal(size=(16, 32, 3, 3)), rng.uniform(size=(5, 32, width, 16))
    exact, rounded = Convolution(weight)(x), WinogradConvolution(weight.astype(np.float32))(x.astype(np.float32))
    assert rounded.dtype == np.float32
    assert abs(rounded - exact).max() < 1e-5 * abs(exact).max()


@pytest.mark.parametrize("change", [{}, {"stride": 2}, {"kernel": [3, 2]}, {"padding": [3, 0]}, {"padding": "same"}])
def test_an_image_gets_the_same_answer_alone_and_among_many(change):
    layers = [{"type": "conv", "filters": 16, "kernel": 3} | more for more in ({}, change)]
    recipe = msgspec.convert({"layers": [*layers, {"type": "dense"}]}, Recipe)
    network, _ = build_network(recipe, (11, 13), 3, np.random.default_rng(0), np.float64)
    x = batch_last(np.random.default_rng(1).uniform(0, 255, (20, 11, 13)))
    np.testing.assert_allclose(network(x)[:, :1], network(x[..., :1]), atol=1e-12)


def check_against_plain_loops(kind, shape, padding, stride, height, width, batch):
    rng, (filters, channels, tall, wide), (top, left, bottom, right) = np.random.default_rng(0), shape, padding
    assume(height + top + bottom >= tall and width + left + right >= wide)
    weight, x = rng.normal(size=shape), rng.normal(size=(height, channels, width, batch))
    y, back = kind(weight, padding, stride, name="conv").forward(x)

    padded = np.pad(x, ((top, bottom), (0, 0), (left, right), (0, 0)))
    rows, columns = range(0, len(padded) - tall + 1, stride), range(0, padded.shape[2] - wide + 1, stride)
    assert y.shape == (len(rows), filters, len(columns), batch)
    dy, d_padded, d_weight = rng.normal(size=y.shape), np.zeros_like(padded), np.zeros_like(weight)
    for i, f, j, n in np.ndindex(y.shape):
        patch = np.s_[rows[i] : rows[i] + tall, :, columns[j] : columns[j] + wide, n]
        assert abs(y[i, f, j, n] - (padded[patch].swapaxes(0, 1) * weight[f]).sum()) < 1e-12
        d_padded[patch] += dy[i, f, j, n] * weight[f].swapaxes(0, 1)
        d_weight[f] += dy[i, f, j, n] * padded[patch].swapaxes(0, 1)
    np.testing.assert_allclose(back(dy)[0], d_padded[top : top + height, :, left : left + width], atol=1e-12)
    np.testing.assert_allclose(back(dy)[1]["conv.weight"], d_weight, atol=1e-12)


@given(small, small, st.integers(4, 9), st.integers(4, 9), st.integers(0, 99))
def test_pooling_sends_each_windows_gradient_once_to_a_maximum(tall, wide, height, width, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-1, 2, (height, 2, width, 3)).astype(float)  # full of ties
    y, back = MaxPool((tall, wide)).forward(x)
    dy = rng.uniform(1, 2, y.shape)
    dx = back(dy)[0]
    assert y.shape == (height // tall, 2, width // wide, 3)
    assert np.count_nonzero(dx) == dy.size
    for i, c, j, n in np.ndindex(y.shape):
        window = np.s_[i * tall : (i + 1) * tall, c, j * wide : (j + 1) * wide, n]
        assert y[i, c, j, n] == x[window].max() == x[window].flat[dx[window].argmax()]
        assert dx[window].sum() == dy[i, c, j, n]


@given(small, small, st.integers(4, 9), st.integers(4, 9))
def test_average_pooling_matches_plain_loops(tall, wide, height, width):
    x = np.random.default_rng(0).normal(size=(height, 2, width, 3))
    y = AvgPool((tall, wide))(x)
    assert y.shape == (height // tall, 2, width // wide, 3)
    for i, c, j, n in np.ndindex(y.shape):
        assert y[i, c, j, n] == pytest.approx(x[i * tall : (i + 1) * tall, c, j * wide : (j + 1) * wide, n].mean())


@pytest.mark.parametrize("shape", [(3, 10), (4, 3, 5, 10)])
def test_batchnorm_uses_the_batch_while_training_and_what_it_has_seen_afterwards(shape):
    rng, others = np.random.default_rng(0), (0, 2, 3) if len(shape) == 4 else 1
    layer = BatchNorm(rng.normal(size=3), rng.normal(size=3), np.zeros(3), np.ones(3), name="norm")
    x = rng.normal(100, 3, shape)
    mean, variance = x.mean(axis=others, keepdims=True), x.var(axis=others, keepdims=True)
    wanted = (x - mean) / np.sqrt(variance + 1e-5) * layer.weight.reshape(mean.shape) + layer.bias.reshape(mean.shape)
    np.testing.assert_allclose(layer.forward(x, rng)[0], wanted, atol=1e-10)

    micro_batches = x[..., :3], x[..., 3:]
    RunningStatistics(layer).step(sum(layer.forward(part, rng)[1](part)[1]["norm.moments"] for part in micro_batches))
    np.testing.assert_allclose(layer(x[..., :1]), wanted[..., :1], atol=1e-8)
    dx, _ = layer.forward(x)[1](np.ones(shape))
    np.testing.assert_allclose(dx, layer(x + 1) - layer(x), atol=1e-10)


def test_two_arrays_cannot_share_a_name_however_deep_they_lie():
    first, second = (Dense(np.eye(2), name="dense1") for _ in range(2))
    with pytest.raises(ValueError, match=r"dense1\.weight"):
        Sequential([first, Sequential([second])])


def test_pooling_early_changes_no_output():
    recipe = msgspec.convert({"layers": [*STACKS["conv"], {"type": "dense"}], "init": "book"}, Recipe)
    network, _ = build_network(recipe, (11, 13), 3, np.random.default_rng(0), np.float64)
    x = batch_last(np.random.default_rng(1).uniform(0, 255, (4, 11, 13)))
    np.testing.assert_allclose(network(x), list(network.trace(x))[-1][1], atol=1e-14)


def test_dropout_keeps_the_mean_and_rests_while_answering():
    x = np.ones((1000, 100))
    y, _ = Dropout(0.3).forward(x, np.random.default_rng(0))
    assert ((y == 0).mean(), y.mean()) == pytest.approx((0.3, 1), abs=0.01)
    assert (Dropout(0.3).forward(x)[0] == 1).all()


def test_cross_entropy_survives_huge_outputs():
    losses, dy = CrossEntropy().loss_and_grad(np.array([[1e4], [-1e4]], np.float32), np.array([1]))
    assert losses.tolist() == [2e4]
    assert dy.tolist() == [[1], [-1]]


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 3, 3)])
@pytest.mark.parametrize("kind", ["sgd", "adamw", "muon"])
def test_optimizers_follow_their_published_formulas(kind, shape):
    rng = np.random.default_rng(0)
    weight = rng.normal(size=shape)
    expected, m, v = weight.copy(), 0, 0
    optimizer = {"sgd": SGD, "adamw": lambda *rest: AdamW(*rest, 0.95), "muon": Muon}[kind](weight, 0.2, 0.8, 0.1)
    for t in range(1, 6):
        g = rng.normal(size=shape)
        if kind == "adamw":
            m, v = 0.8 * m + 0.2 * g, 0.95 * v + 0.05 * g**2
            change = m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.95**t)) + 1e-8)
        else:
            change = m = 0.8 * m + g
        if kind == "muon":  # the polynomial, applied to the singular values themselves
            left, s, right = np.linalg.svd((g + 0.8 * m).reshape(shape[0], -1), full_matrices=False)
            s /= np.linalg.norm(s)
            for _ in range(3):
                s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
            change = (left * s @ right).reshape(shape) * max(1, shape[0] ** 2 / g.size) ** 0.5
        expected -= 0.1 * (0.1 * expected + change)
        optimizer.step(g, lr_factor=0.5)
        np.testing.assert_allclose(weight, expected, atol=1e-9)


def test_schedules():
    assert [lr_factor(at, "linear", 0.2) for at in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])
    assert [lr_factor(at, "cosine", 0) for at in (0, 1 / 3, 1)] == pytest.approx([1, 0.75, 0])
    assert lr_factor(0.9, "constant", 0) == 1


def test_warp_matches_scipy():
    rng = np.random.default_rng(0)
    images, centre = rng.integers(0, 256, (4, 9, 12), np.uint8), np.array([4, 5.5])
    turn, a, b, c, d, e = rng.uniform(-1, 1, (6, 4))
    maps = affine_maps(40 * turn, (1 + a / 4, 1 + b / 4), c / 4, (6 * d, 6 * e))
    for image, found, each in zip(images, warp(images, maps), maps.swapaxes(0, 1), strict=True):
        offset = centre - each[:, :2] @ centre + each[:, 2]
        wanted = ndimage.affine_transform(image.astype(float), each[:, :2], offset, order=1, mode="grid-constant")
        np.testing.assert_allclose(found, wanted, atol=0.01)


def test_thicken_matches_scipy():
    image = np.random.default_rng(0).integers(0, 256, (7, 8), np.uint8)
    cross = ndimage.generate_binary_structure(2, 1)
    thick, thin = thicken(np.stack([image, image]), np.array([1, -1]))
    assert (thick == ndimage.grey_dilation(image, footprint=cross)).all()
    assert (thin == ndimage.grey_erosion(image, footprint=cross)).all()


@pytest.mark.parametrize(("key", "axis"), list(product(["shift", "elastic"], [0, 1])))
def test_distortions_move_ink_by_the_stated_pixels(key, axis):
    dots = np.zeros((400, 29, 29), np.uint8)
    dots[:, 13:16, 13:16] = 255
    moved = augment(dots, Augment(**{key: 1.0}), np.random.default_rng(0))
    places = np.array([ndimage.center_of_mass(image)[axis] for image in moved]) - 14
    assert places.std() == pytest.approx(3**-0.5 if key == "shift" else 1, rel=0.15)
