"""Training through the Python interface."""

import numpy as np
import pytest
from scipy import stats

import mnistnn
from mnistnn import Dataset, MnistnnError, Training, load_recipe
from mnistnn.core.errors import MnistnnWarning
from mnistnn.nn.descent import shuffled_batches
from mnistnn.scoring.metrics import paired_test, seeds_test, wilson_interval


@pytest.fixture(scope="module")
def few(mnist):
    return Dataset("few", lambda: mnist.train.take(slice(1100)), lambda: mnist.test.take(slice(1000)))


def same_weights(first, second):
    return all(np.array_equal(array, second.network.arrays[name]) for name, array in first.network.arrays.items())


@pytest.mark.parametrize(
    "recipe",
    [
        "book",
        "dense",
        "fast",
        "accurate",
        pytest.param("fashion", marks=pytest.mark.slow),
        pytest.param("resnet", marks=pytest.mark.slow),
    ],
)
def test_weights_depend_on_the_seed_and_not_on_the_threads(few, recipe):
    def trained(**settings):
        training = Training.prepare(recipe, few, epochs=1, **settings)
        list(training.run())
        return training.model

    one, three, sixteen = (trained(threads=count) for count in (1, 3, 16))
    assert same_weights(one, three)
    assert same_weights(one, sixteen)
    assert not same_weights(one, trained(seed=1))


@pytest.mark.parametrize("hardest", [1, 0.5])
def test_parts_and_a_short_last_batch_add_up_to_the_plain_gradient(mnist, hardest):
    images, labels = mnist.train.images[:1700], mnist.train.labels[:1700]
    settings = {"layers": [{"type": "dense"}], "optimizer": {"type": "sgd", "momentum": 0}, "schedule": {}, "loss": {}}
    recipe = load_recipe("dense", **settings, input={}, hardest=hardest, epochs=20, batch_size=1536, lr=0.5)
    training, twin = (Training.prepare(recipe, Dataset.from_arrays(images, labels)) for _ in range(2))
    images, labels = twin.plan.train.images, twin.plan.train.labels
    W, b = (twin.model.network.arrays[f"dense1.{role}"].astype(float) for role in ("weight", "bias"))
    batches, left_out = list(shuffled_batches(1700, 1536, 20 * 1700, twin.rng)), 0
    assert sorted(np.concatenate(batches[:2])) == list(range(1700))
    for batch in batches:
        x, wanted = images[batch].reshape(-1, 784) / 255, labels[batch]
        p = np.exp(x @ W.T + b)
        p /= p.sum(axis=1, keepdims=True)
        error = (p - np.eye(10)[wanted]) / 1536
        for part in np.array_split(np.arange(len(batch)), max(1, len(batch) // 384)):  # each is mined by itself
            kept = max(np.ceil(hardest * len(part)), 4 * (p[part].argmax(axis=1) != wanted[part]).sum())
            easy = part[np.argsort(p[part, wanted[part]])[int(kept) :]]
            error[easy], left_out = 0, left_out + len(easy)
        W, b = W - 0.5 * error.T @ x, b - 0.5 * error.sum(axis=0)
    assert (left_out > 0) == (hardest < 1)
    list(training.run())
    np.testing.assert_allclose(training.model.network.arrays["dense1.weight"], W, atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "settings"), [("book", {}), ("dense", {"batch_size": 32}), ("dense", {"hardest": 1})]
)
def test_augmentation_reaches_the_network(mnist, recipe, settings):
    """Only a network that was shown mirrored digits can read them."""
    data, test = Dataset("some", lambda: mnist.train.take(slice(4000))), mnist.test.take(slice(1000))
    plain, mirrored = (
        mnistnn.train(recipe, data, epochs=2, **settings, **{"augment.mirror": mirror}) for mirror in (False, True)
    )
    scores = [(model.positions(test.images[:, :, ::-1]) == test.labels).mean() for model in (plain, mirrored)]
    assert scores[0] < 0.5 < 0.7 < scores[1]


@pytest.mark.parametrize(
    ("recipe", "settings", "floor"),
    [
        ("dense", {}, 0.979),
        ("fast", {}, 0.988),
        ("learned-filters", {}, 0.99),
        pytest.param("learned-filters", {"classes": [], "hidden": 32}, 0.94, marks=pytest.mark.slow),
    ],
)
def test_recipes_reach_their_scores_and_mean_their_confidence(mnist, recipe, settings, floor):
    model = mnistnn.train(recipe, mnist, seed=11, **settings)
    result = mnistnn.evaluate(model)
    assert result.performance >= floor
    assert model.probabilities(result.exam.split.images).max(axis=1).mean() == pytest.approx(
        result.performance, abs=0.015
    )


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_lesson_ends_with_all_forty_maps_right(mnist, seed):
    training = Training.prepare("lines", mnist, seed=seed)
    list(training.run())
    model, ten = training.model, training.plan.train
    assert (model.votes(ten.images).argmax(axis=2) == ten.positions[:, None]).sum() == 40
    assert training.goal.streak_at < training.goal.all_right_at == training.samples <= 30_000
    assert mnistnn.evaluate(model).performance >= 0.7


def test_the_lessons_maps_are_the_hand_computed_ones(mnist):
    training = Training.prepare("lines", mnist)
    firsts = np.sort(np.concatenate([np.flatnonzero(mnist.train.labels == digit)[:5] for digit in (4, 5)]))
    windows = np.lib.stride_tricks.sliding_window_view(mnist.train.images[firsts].astype(int), (5, 5), axis=(1, 2))
    lines = [windows[..., 2], windows[..., 2, :], windows.diagonal(0, 3, 4), windows[..., ::-1].diagonal(0, 3, 4)]
    pooled = np.stack([line.sum(axis=-1).reshape(10, 3, 8, 3, 8).max(axis=(2, 4)) for line in lines], axis=1)
    np.testing.assert_allclose(training.plan.task.inputs, pooled.reshape(40, 9) / 1000, rtol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "settings", "words"),
    [
        (
            "lines",
            {"input_scale": 1, "samples": 400},
            ["chance level", "saturated", "zero", "1,275", "--input-scale 0.001"],
        ),
        ("book", {"input_scale": 100, "epochs": 1}, ["saturated", "--input-scale"]),
        ("dense", {"lr": 1e-9, "optimizer.adam_lr": 1e-9, "batch_size": 32}, ["chance level", "--lr"]),
        ("fast", {"batch_size": 400, "epochs": 1}, ["too short: 3 update", "--epochs"]),
    ],
)
def test_a_run_that_fails_to_learn_says_why(few, recipe, settings, words):
    with pytest.warns(MnistnnWarning) as caught:
        mnistnn.train(recipe, few, **settings)
    said = " ".join(str(each.message) for each in caught)
    assert [word for word in words if word not in said] == []


def test_dead_relus_are_named(few):
    training = Training.prepare("dense", few, epochs=1)
    training.model.network.arrays["dense1.bias"][:] = -100
    list(training.run())
    assert "100% of the ReLUs in dense1 are dead" in " ".join(training.finish())


@pytest.mark.filterwarnings("error")
def test_going_on_with_validation_images_that_the_weights_have_seen_is_told(few):
    start = Training.prepare("dense", few, validation=100).model
    Training.prepare(data=few, start=start, validation=100)
    with pytest.warns(MnistnnWarning, match="have seen the validation images"):
        leaky = Training.prepare(data=few, start=start, validation=200).model
    with pytest.warns(MnistnnWarning, match="have seen the validation images"):
        Training.prepare(data=few, start=leaky, validation=200)
    half = Dataset.from_arrays(few.train.images[::2], few.train.labels[::2])  # the same images in another file
    with pytest.warns(MnistnnWarning, match="have seen the validation images"):
        Training.prepare(data=half, start=start, validation=50)


def test_validation_images_are_never_trained_on_and_are_the_same_for_every_seed(few):
    first, second = (Training.prepare("dense", few, seed=seed, validation=100).plan for seed in (0, 1))
    assert (len(first.train), len(first.validation)) == (1000, 100)
    assert not {image.tobytes() for image in first.train.images} & {
        image.tobytes() for image in first.validation.images
    }
    assert np.array_equal(first.validation.images, second.validation.images)


def test_image_size_and_classes_come_from_the_data():
    rng = np.random.default_rng(0)
    labels, images = rng.integers(0, 3, 600), rng.integers(0, 60, (600, 14, 19))
    images[np.arange(600), 2 + 4 * labels] = 255
    names = np.array(["top", "middle", "bottom"])[labels]
    model = mnistnn.train("fast", Dataset.from_arrays(images, names), epochs=8, batch_size=64)
    assert model.predict(images).tolist() == names.tolist()
    assert model.predict(images[0] / 255).tolist() == [names[0]]
    with pytest.raises(MnistnnError, match=r"28x28.*14x19"):
        model.predict(np.zeros((2, 28, 28)))


def test_going_on_keeps_what_was_learnt_and_matches_classes_by_name(mnist, weights):
    start, images = mnistnn.load_model(weights("fast")), mnist.test.images[:200]
    two = Dataset("two", lambda: mnist.train.take(slice(500)).matched_to(["7", "2"]))
    assert np.array_equal(Training.prepare(data=two, start=start).model.scores(images), start.scores(images))
    narrowed = Training.prepare(data=mnist, start=start, classes=[7, 2]).model
    assert np.array_equal(narrowed.positions(images), start.scores(images)[:, [7, 2]].argmax(axis=1))
    further = mnistnn.train(data=two, start=start, epochs=1)
    assert further.metadata.history[-1].samples == start.metadata.history[-1].samples + len(two.train)
    with pytest.raises(MnistnnError, match="other layers"):
        mnistnn.train("dense", mnist, start=start)


@pytest.mark.parametrize(("correct", "total"), [(0, 5), (9744, 10000), (40, 40)])
def test_the_interval_is_wilsons(correct, total):
    assert wilson_interval(correct, total) == pytest.approx(
        stats.binomtest(correct, total).proportion_ci(method="wilson"), abs=1e-6
    )


@pytest.mark.parametrize(("wins", "losses"), [(0, 6), (12, 12), (48, 70), (3000, 3100)])
def test_the_paired_test_is_the_exact_binomial(wins, losses):
    first = np.array([True] * wins + [False] * losses + [True, False])
    second = np.array([False] * wins + [True] * losses + [True, False])
    assert paired_test(first, second) == pytest.approx((wins, losses, stats.binomtest(wins, wins + losses).pvalue))


def test_the_seeds_test_rarely_sees_a_difference_that_is_not_there():
    rng = np.random.default_rng(0)

    def runs(accuracy):
        return rng.random((3, 2000)) < rng.normal(accuracy, 0.004, (3, 1))

    assert np.mean([seeds_test(runs(0.95), runs(0.95)) < 0.05 for _ in range(300)]) <= 0.05
    assert np.mean([seeds_test(runs(0.95), runs(0.90)) < 0.05 for _ in range(50)]) > 0.9


def test_a_dead_units_momentum_ends_at_zero_and_not_among_the_slow_subnormals(mnist):
    data = mnistnn.Dataset.from_arrays(mnist.train.images[:40], mnist.train.labels[:40])
    training = mnistnn.Training.prepare("dense", data, hidden=8, batch_size=4, epochs=40, balance=False)
    for progress in training.run():
        training.state.refresh()
        momentum = training.state.memory["optimizer.dense1.weight.0.m"][0]
        if progress.samples == 40:
            assert momentum.any()
            training.model.network.arrays["dense1.bias"][0] = -1e6
    assert not momentum.any()
