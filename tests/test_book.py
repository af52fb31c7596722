"""The block form against the textbook's own loop."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

import mnistnn
from mnistnn import Dataset, MnistnnError, NeuralNetwork
from mnistnn.nn import book
from mnistnn.parallel.pool import Pool
from mnistnn.training import book_pipeline


def plain_loop(W, V, inputs, targets, rate):
    W, V, errors = np.array(W, float, order="C"), np.array(V, float), []
    for image, t in zip(inputs, targets, strict=True):
        x = np.append(image, 1.0)
        h = np.append(1 / (1 + np.exp(-np.dot(W, x))), 1.0)
        y = 1 / (1 + np.exp(-np.dot(V, h)))
        e = t - y
        b = np.dot(V.T, e)
        V += rate * np.outer(e * y * (1 - y), h)
        W += np.outer(rate * (b * h * (1 - h))[:-1], x)
        errors.append(e)
    return W, V, np.array(errors)


@pytest.fixture(scope="module")
def samples(mnist):
    first = mnist.train.take(slice(2000))
    return first.images.reshape(-1, 784) / 255 * 0.99 + 0.01, np.eye(10)[first.labels] * 0.98 + 0.01


@pytest.fixture(scope="module")
def expected(samples):
    fresh = NeuralNetwork(784, 200, 10, 0.1)
    return plain_loop(fresh.W, fresh.V, *samples, 0.1)


@pytest.mark.parametrize("block", [1, 7, 32, 50, 300])
def test_blocks_give_the_plain_loops_weights(samples, expected, block):
    fresh = NeuralNetwork(784, 200, 10, 0.1)
    W, V = fresh.W, fresh.V
    book.learn(W, V, np.column_stack([samples[0], np.ones(2000)]), samples[1], 0.1, block)
    for found, wanted in zip((W, V), expected[:2], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-10)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 64, 500])
def test_the_pipeline_gives_them_too_with_fresh_overlaps_and_with_kept_ones(mnist, samples, count):
    fresh, images = NeuralNetwork(784, 200, 10, 0.1), mnist.train.images[:count].reshape(count, -1)
    expected = plain_loop(fresh.W, fresh.V, *(np.tile(each[:count], (2, 1)) for each in samples), 0.1)
    first, V = book_pipeline.FirstLayer(fresh.W, 0.99 / 255, np.full(784, 0.01), 600, images.dtype), fresh.V
    learn = partial(book_pipeline.learn, first, V, images, samples[1][:count], 0.1, Pool(1))
    errors = [learn()]
    kept = first.overlaps.copy()
    first.overlaps[:] = np.nan
    errors.append(learn(kept))
    for found, wanted in zip((first.W, V, np.concatenate(errors)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("rate", "count"), [(1, 300), (3, 60), (10, 60)])
def test_large_rates_give_the_plain_loops_weights_too(samples, rate, count):
    # Few images, because the rule is chaotic here: at rate 3, the last bit of W moves it by 1e-10 after 120.
    inputs, targets = (each[:count] for each in samples)
    network = NeuralNetwork(784, 200, 10, rate)
    W, V, _ = plain_loop(network.W, network.V, inputs, targets, rate)
    network.train(inputs, targets)
    np.testing.assert_allclose(network.W, W, rtol=0, atol=1e-10)
    np.testing.assert_allclose(network.V, V, rtol=0, atol=1e-10)


@pytest.mark.parametrize("together", [1, 300, 2000])
def test_the_class_learns_the_same_from_one_sample_or_many(samples, expected, together):
    network = NeuralNetwork(784, 200, 10, 0.1)
    for start in range(0, 2000, together):
        x, t = (np.squeeze(each[start : start + together]) for each in samples)
        network.train(x.tolist() if start == 0 else x, t)
        if start % 700 == 3:
            network.evaluate(x)
    np.testing.assert_allclose(network.W, expected[0], rtol=0, atol=1e-10)
    outputs = network.evaluate(samples[0])
    assert (outputs.argmax(axis=1) == samples[1].argmax(axis=1)).mean() > 0.8
    np.testing.assert_allclose(network.evaluate(samples[0][5]), outputs[5])


def test_a_new_rate_and_a_reused_array_do_not_reach_back_into_the_queue():
    rng = np.random.default_rng(0)
    inputs, targets = rng.random((2100, 3)), rng.random((2100, 2))  # more than the queue holds
    network, reused = NeuralNetwork(3, 4, 2, 0.3), np.empty(3)
    W, V, _ = plain_loop(network.W, network.V, inputs, targets, 0.3)
    for reused[:], t in zip(inputs, targets, strict=True):
        network.train(reused, t)
    network.rate = 0.05
    network.train(inputs[:9], targets[:9])
    np.testing.assert_allclose(network.V, plain_loop(W, V, inputs[:9], targets[:9], 0.05)[1], rtol=0, atol=1e-10)


def test_the_book_recipe_is_that_rule_on_that_scaling(mnist, samples):
    data = Dataset("mnist", lambda: mnist.train.take(slice(150)))
    training = mnistnn.Training.prepare("book", data, epochs=2, balance=False)
    arrays = training.model.network.arrays

    def matrices():
        return [np.column_stack([arrays[f"dense{n}.weight"], arrays[f"dense{n}.bias"]]) for n in (1, 2)]

    W, V = matrices()
    assert (W.shape, V.shape) == ((200, 785), (10, 201))
    assert (W.std(), W[:, -1].std(), V.std()) == pytest.approx((784**-0.5, 784**-0.5, 200**-0.5), rel=0.15)
    wanted = plain_loop(W, V, *(np.tile(each[:150], (2, 1)) for each in samples), 0.1)
    list(training.run())
    for found, expected in zip(matrices(), wanted[:2], strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "targets"), [([1, 2], [1]), ([1, 2, np.nan], [1]), ([[1, 2, 3]] * 2, [1]), ("abc", [1])]
)
def test_the_class_refuses_wrong_samples(inputs, targets):
    with pytest.raises(MnistnnError):
        NeuralNetwork(3, 2, 1, 0.1).train(inputs, targets)


def test_a_readers_own_matrices_become_a_weights_file_for_every_command(cli, mnist, expected):
    wih, who = expected[0][:, :-1], expected[1][:, :-1]
    np.save("wih.npy", wih)
    assert 'numpy.load("wih.npy")' in cli("evaluate", "wih.npy", status=1).stderr
    network = NeuralNetwork(784, 200, 10, 0.1)
    network.train(np.ones(784), np.ones(10))  # still in the queue: it must not reach the new weights
    network.W, network.V = wih, who
    network.save("mine.npz")

    x = mnist.test.images.reshape(-1, 784) / 255 * 0.99 + 0.01
    right = (expit(x @ wih.T) @ who.T).argmax(axis=1) == mnist.test.labels
    assert f"performance = {right.mean():.4f}" in cli("evaluate", "mine.npz").stdout
    cli("visualize", "mine.npz")
    cli("export", "mine.npz", "-o", "mine.onnx")
    cli("train", "--from", "mine.npz", "--per-class", 20, "--epochs", 1)


def test_loading_makes_a_network_or_fills_one(weights, mnist):
    x, model = mnist.test.images[:5].reshape(5, -1) / 255 * 0.99 + 0.01, mnistnn.load_model(weights("book"))
    filled = NeuralNetwork(2, 3, 4, 0.5)
    filled.load(weights("book"))
    for network in (filled, NeuralNetwork.load(weights("book"))):
        np.testing.assert_allclose(network.evaluate(x), model.scores(mnist.test.images[:5]), atol=1e-5)
    assert filled.rate == 0.5
    with pytest.raises(MnistnnError, match="not the book's network"):
        NeuralNetwork.load(weights("fast"))


def test_backquery_draws_each_digit_like_its_own_mean_image(mnist, expected):
    network = NeuralNetwork(784, 200, 10, 0.1)
    network.W, network.V = expected[:2]
    drawn = network.backquery(np.eye(10) * 0.98 + 0.01)
    means = np.array([mnist.test.images[mnist.test.labels == digit].mean(axis=0).ravel() for digit in range(10)])
    assert np.corrcoef(drawn, means - means.mean(axis=0))[:10, 10:].argmax(axis=1).tolist() == list(range(10))
    np.testing.assert_allclose(network.backquery(np.eye(10)[3] * 0.98 + 0.01), drawn[3])


def test_the_books_own_names_are_not_silently_ignored():
    network = NeuralNetwork(3, 2, 1, 0.1)
    for name, ours in (("wih", "`W`"), ("who", "`V`"), ("lr", "`rate`"), ("speed", "W, V and rate")):
        with pytest.raises(AttributeError, match=ours):
            setattr(network, name, 0)
        with pytest.raises(AttributeError, match=ours):
            getattr(network, name)
    with pytest.raises(MnistnnError, match="Transpose"):
        network.W = np.zeros((3, 2))
    assert pickle.loads(pickle.dumps(network)).W.tolist() == network.W.tolist()
