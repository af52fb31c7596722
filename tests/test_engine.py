"""Layers, losses and optimizers against finite differences and plain loops."""

from dataclasses import dataclass
from itertools import product

import msgspec
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage, special, stats

from mnistnn import Training, nn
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
    "transformer": [
        {"type": "conv", "filters": 2, "kernel": 2},
        {"type": "layernorm"},
        {"type": "patches", "size": 4, "units": 6},
        {"type": "residual", "layers": [{"type": "layernorm"}, {"type": "attention", "heads": 2}]},
        {"type": "dense", "units": 4},
        {"type": "gelu"},
        {"type": "batchnorm"},
        {"type": "avgpool", "window": "global"},
        {"type": "layernorm"},
    ],
    "flattened tokens": [{"type": "patches", "size": 5, "units": 3}, {"type": "attention"}, {"type": "dropout"}],
    "lesson": [
        {"type": "conv", "fixed": [[[1, 0], [0, 1]], [[0, 1], [1, 1]]]},
        {"type": "maxpool", "window": 4},
        {"type": "separate-maps"},
    ],
}


def network_of(stack):
    recipe = msgspec.convert({"layers": [*STACKS[stack], {"type": "dense"}], "init": "book"}, Recipe)
    return build_network(recipe.changed({"input.scale": 1}), (11, 13), 3, np.random.default_rng(1), np.float64)[0]


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("batch", [1, 5])
def test_gradients_match_finite_differences(stack, batch):
    nn.check_gradients(network_of(stack), (1, 11, 13), batch=batch)


@dataclass(eq=False)
class FlatTop(nn.Layer):
    """Makes a flat region, whose windows' maxima stay tied however the weights move."""

    def forward(self, x, rng=None):
        is_kept = np.arange(len(x))[:, None, None, None] >= 8
        return np.where(is_kept, x, 0.5), self.derivatives(dx=lambda dy: dy * is_kept)


@pytest.mark.parametrize("stack", STACKS)
def test_gradients_are_right_where_maxima_are_tied(stack):
    nn.check_gradients(Sequential([FlatTop(), network_of(stack)]), (1, 11, 13))


@pytest.mark.parametrize("stack", STACKS)
def test_sparing_dx_changes_no_gradient(stack):
    y, backward = network_of(stack).forward(
        np.random.default_rng(0).normal(size=(11, 1, 13, 4)), np.random.default_rng(0)
    )
    all_of_them, spared = backward(np.sin(y))[1], backward(np.sin(y), need_dx=False)[1]
    assert all(np.array_equal(spared[name], gradient) for name, gradient in all_of_them.items())


@pytest.mark.parametrize("loss", [CrossEntropy(), CrossEntropy(0.1), SquaredError(0.05)], ids=str)
def test_the_gradients_of_the_losses(loss):
    nn.check_gradients(loss, (7,))


def test_label_smoothing_spreads_its_share_over_all_classes():
    outputs = np.random.default_rng(0).normal(size=(4, 1))
    wanted = np.array([[0.05], [0.85], [0.05], [0.05]])
    losses, dy = CrossEntropy(0.2).loss_and_grad(outputs, np.array([1]))
    assert losses == pytest.approx(-(wanted * special.log_softmax(outputs)).sum())
    np.testing.assert_allclose(dy, special.softmax(outputs) - wanted)
    np.testing.assert_allclose(SquaredError(0.2).loss_and_grad(outputs, np.array([1]))[1], outputs - wanted)


@pytest.mark.parametrize("kind", ["sgd", "adamw", "muon"])
def test_a_recipes_smoothing_and_decay_reach_the_training(mnist, kind):
    def after_one_step(**settings):
        settings |= {"optimizer.type": kind, "schedule.type": "constant", "warmup": 0, "adam_lr": 0.1, "lr": 0.1}
        training = Training.prepare("dense", mnist, per_class=2, samples=20, **settings)
        before = training.model.network.arrays["dense1.weight"].copy()
        list(training.run())
        return before, training.model.network.arrays

    before, plain = after_one_step(decay=0, smoothing=0)
    _, decayed = after_one_step(decay=0.5, smoothing=0)
    np.testing.assert_allclose(plain["dense1.weight"] - decayed["dense1.weight"], 0.1 * 0.5 * before, atol=1e-6)
    assert np.array_equal(plain["dense1.bias"], decayed["dense1.bias"])
    assert not np.allclose(after_one_step(decay=0, smoothing=0.5)[1]["dense1.weight"], plain["dense1.weight"])


def test_batchnorms_statistics_forget_old_batches():
    layer = nn.batch_norm(1, np.float64)
    statistics, rng = RunningStatistics(layer), np.random.default_rng(0)
    for mean in [100] * 50 + [0] * 50:
        x = rng.normal(mean, 1, (1, 100))
        statistics.step(layer.forward(x, rng)[1](x)[1][layer.full_name("moments")])
    assert layer.mean[0] == pytest.approx(100 * 0.9**50, abs=0.1)


@given(small, small, small, st.integers(1, 3))
def test_attention_matches_plain_loops(heads, per_head, tokens, batch):
    rng, features = np.random.default_rng(0), heads * per_head
    Q, K, V, out = rng.normal(size=(4, features, features))
    x = rng.normal(size=(features, tokens, batch))
    y = nn.Attention(*map(nn.TokenDense, (Q, K, V, out)), heads)(x)
    for token, n in np.ndindex(tokens, batch):
        gathered = []
        for rows in np.arange(features).reshape(heads, per_head):
            matches = [(Q[rows] @ x[:, token, n]) @ (K[rows] @ x[:, other, n]) for other in range(tokens)]
            gathered.extend(V[rows] @ x[:, :, n] @ special.softmax(np.array(matches) / per_head**0.5))
        np.testing.assert_allclose(y[:, token, n], out @ gathered, atol=1e-10)


@given(small, st.integers(4, 9), st.integers(4, 9))
def test_patches_match_plain_loops(size, height, width):
    x = np.random.default_rng(0).normal(size=(height, 2, width, 3))
    padded = np.pad(x, ((0, size), (0, 0), (0, size), (0, 0)))
    corners = product(range(0, height, size), range(0, width, size))
    wanted = [padded[top : top + size, :, left : left + size].swapaxes(0, 1).reshape(-1, 3) for top, left in corners]
    assert np.array_equal(nn.Patches(size)(x), np.stack(wanted, axis=1))


@pytest.mark.parametrize(("shape", "axis"), [((5, 3), 0), ((5, 4, 3), 0), ((2, 5, 4, 3), 1)])
def test_layer_norm_and_gelu_match_scipy(shape, axis):
    x = np.random.default_rng(0).normal(7, 3, shape)
    np.testing.assert_allclose(nn.layer_norm(5, np.float64)(x), stats.zscore(x, axis), atol=1e-4)
    np.testing.assert_allclose(nn.GELU()(x - 7), (x - 7) * stats.norm.cdf(x - 7), atol=5e-4)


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
