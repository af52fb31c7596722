"""The training workbooks, against back-propagation written out again in plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from spreadsheets import assert_same_results, changed, recalculated, stored, values

from mnistnn import MnistnnError, Training, load_model
from mnistnn.data.dataset import Dataset
from mnistnn.export.workbook.replay import replay
from mnistnn.export.workbook.training import count_steps, training_workbook
from mnistnn.training.loop import shuffled_batches

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")  # openpyxl and data bars

ODD_FILTERS = [
    {"type": "conv", "filters": 2, "kernel": [2, 3], "bias": False},
    {"type": "maxpool", "window": [10, 7]},
    {"type": "dense", "units": 1},
    {"type": "sigmoid"},
    {"type": "dense"},
]
RUNS = {  # recipe, settings, steps
    "lines": ("lines", {}, 90),
    "other lines": ("lines", {"classes": [7, 1, 3], "hidden": 2, "per_class": 30}, 20),
    "filters": ("learned-filters", {}, 12),
    "other filters": ("learned-filters", {"classes": [0, 1, 2], "layers": ODD_FILTERS}, 12),
}
CHANGES = {
    "lines": (0.2, 1),
    "other lines": (0.7, 0.002),
    "filters": (0.3, 0.002),
    "other filters": (1, 0.01),
}
HEADINGS = {
    "conv1.weight": "New filters",
    "dense1.weight": "New hidden weights",
    "dense1.bias": "New hidden biases",
    "dense2.weight": "New output weights",
    "dense2.bias": "New output biases",
}


def pool(image, F, window):
    """The pooled maps (filters, values), and the patch of pixels under each value."""
    patches = sliding_window_view(image, F.shape[2:])
    (height, width), winners = window, []
    for f in F[:, 0]:
        for top in range(0, patches.shape[0] - height + 1, height):
            for left in range(0, patches.shape[1] - width + 1, width):
                zone = patches[top : top + height, left : left + width].reshape(-1, *f.shape)
                winners.append(zone[(zone * f).sum(axis=(1, 2)).argmax()])
    winners = np.reshape(winners, (len(F), -1, *F.shape[2:]))
    return (winners * F).sum(axis=(2, 3)), winners


def reference(training, steps, rate, scale):
    """The weights after `steps` updates, and each step's loss."""
    arrays = {key: training.model.network.arrays[key].astype(float) for key in HEADINGS}
    F, W, b, V, c = arrays.values()
    window, votes = training.model.network.layers[2].window, training.model.size.votes
    losses = []
    for sample in np.concatenate(list(shuffled_batches(training.plan.per_epoch, 1, steps, training.rng))):
        maps, winners = pool(training.plan.train.images[sample // votes] * float(scale), F, window)
        x = maps[sample % votes] if votes > 1 else maps.ravel()
        h = 1 / (1 + np.exp(-(W @ x + b)))
        p = np.exp(V @ h + c) / np.exp(V @ h + c).sum()
        label = training.plan.train.labels[sample // votes]
        losses.append(-np.log(p[label]))
        dz = p - np.eye(len(p))[label]
        dh = V.T @ dz * h * (1 - h)
        if votes == 1:
            F[:, 0] -= rate * np.einsum("fz,fzab->fab", (W.T @ dh).reshape(maps.shape), winners)
        V -= rate * np.outer(dz, h)
        c -= rate * dz
        W -= rate * np.outer(dh, x)
        b -= rate * dh
    return {key: arrays[key] for key in training.model.network.parameters}, losses


def columns(book, heading):
    """The numbers under one heading of the Training sheet: (steps, columns)."""
    rows = list(book["Training"].iter_rows(min_row=4, values_only=True))
    first = rows[0].index(heading)
    last = next((i for i in range(first + 1, len(rows[0])) if rows[0][i]), None)
    return np.array([row[first:last] for row in rows[3:]], float)


@pytest.fixture(scope="module")
def small(mnist):
    return Dataset("mnist", lambda: mnist.train.take(slice(400)), lambda: mnist.test.take(slice(60)))


def prepare(name, data):
    recipe, settings, _ = RUNS[name]
    return Training.prepare(recipe, data, seed=5, **settings)


@pytest.fixture(scope="module")
def exports(small):
    return {name: training_workbook(prepare(name, small).model, small, RUNS[name][2]) for name in RUNS}


@pytest.fixture(scope="module")
def fresh(exports, program, tmp_path_factory):
    contents = {(name, "untouched"): exports[name] for name in ("lines", "filters")}
    for name, (rate, scale) in CHANGES.items():
        contents[name] = changed(exports[name], LearningRate=rate, InputScale=scale)
    return recalculated(program("soffice"), tmp_path_factory.mktemp("calc"), contents)


@pytest.mark.parametrize("name", RUNS)
def test_another_rate_and_scale_train_as_numpy_does(name, fresh, small):
    book, training, (rate, scale) = fresh[name], prepare(name, small), CHANGES[name]
    weights, losses = reference(training, RUNS[name][2], rate, scale)
    np.testing.assert_allclose(columns(book, "Loss")[:, 0], losses, rtol=0, atol=1e-9)
    model = training.model.in_float64()
    for key, expected in weights.items():
        np.testing.assert_allclose(columns(book, HEADINGS[key])[-1], expected.ravel(), rtol=0, atol=1e-9)
        model.network.arrays[key][...] = expected
    model.network.layers[0].factor = scale
    np.testing.assert_allclose(values(book, "Scores"), model.scores(values(book, "Pixels"))[0], atol=1e-9)


@pytest.mark.parametrize("name", ["lines", "filters"])
def test_every_stored_result_is_true(name, exports, fresh):
    assert_same_results(stored(exports[name]), fresh[name, "untouched"])


def test_a_scale_of_1_stalls(fresh):
    assert not columns(fresh["lines"], "Gradients: hidden weights").any()
    assert columns(fresh["lines", "untouched"], "Gradients: hidden weights").all(axis=1).any()


def test_lines_replays_the_models_own_run(small):
    training = Training.prepare("lines", small, seed=3, samples=300)
    list(training.run())
    run = replay(training.model, small, 300)
    assert run.is_own_run
    for key, array in training.model.network.arrays.items():
        np.testing.assert_allclose(run.model.network.arrays[key], array, atol=1e-4)
    continued = Training.prepare(start=training.model, data=small).model
    assert not replay(continued, small, 5).is_own_run


@pytest.mark.parametrize("recipe", ["lines", "learned-filters"])
def test_the_usual_number_of_steps_is_enough_to_see_learning(recipe, weights, mnist):
    model = load_model(weights(recipe))
    loss, right = map(replay(model, mnist, count_steps(model, None)).record.get, ["loss", "right"])
    tenth = len(loss) // 10
    assert loss[-tenth:].mean() < 0.6 * loss[:tenth].mean()
    assert right[-tenth:].mean() > 0.8


@pytest.mark.parametrize(
    ("recipe", "settings", "steps", "message"),
    [
        ("lines", {"hidden": [3, 3]}, 5, "one hidden layer"),
        ("lines", {"loss.smoothing": 0.1}, 5, "lines or learned-filters"),
        ("lines", {"input.offset": 1}, 5, "lines or learned-filters"),
        ("lines", {}, 10**6, r"use --steps \d+ or fewer"),
        ("learned-filters", {"hidden": 300}, 5, "smaller --hidden"),
    ],
)
def test_what_cannot_be_written_is_refused(recipe, settings, steps, message, small):
    with pytest.raises(MnistnnError, match=message):
        training_workbook(Training.prepare(recipe, small, **settings).model, small, steps)


def test_training_needs_its_data(small):
    model = Training.prepare("lines", Dataset("gone", small.read_train)).model
    with pytest.raises(MnistnnError, match="--data"):
        training_workbook(model)
