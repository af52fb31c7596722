"""The training workbooks, against back-propagation written out again in plain NumPy."""

import io
import re
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from spreadsheets import assert_same_results, changed, recalculated, stored, values

from mnistnn import MnistnnError, Training, load_model, train
from mnistnn.data.dataset import Dataset
from mnistnn.export.workbook.replay import is_own_run, replay
from mnistnn.export.workbook.training import count_steps, training_workbook
from mnistnn.nn.descent import shuffled_batches

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")  # openpyxl and data bars

ODD_FILTERS = [
    {"type": "conv", "filters": 2, "kernel": [2, 3], "bias": False, "padding": 1},
    {"type": "maxpool", "window": [10, 7]},
    {"type": "dense", "units": 1},
    {"type": "sigmoid"},
    {"type": "dense"},
]
ODD_FIXED = [
    {"type": "conv", "fixed": [[[1, -1, 0.5]], [[-2, 0, 1]]], "padding": [1, 2], "stride": 2},
    {"type": "maxpool", "window": [3, 5]},
    {"type": "separate-maps"},
    {"type": "dense", "units": 6},
    {"type": "sigmoid"},
    {"type": "dense"},
]
RUNS = {  # recipe, settings, steps
    "lines": ("lines", {}, 90),
    "other lines": ("lines", {"classes": [7, 1, 3], "hidden": 2, "per_class": 30}, 20),
    "strided lines": ("lines", {"layers": ODD_FIXED}, 12),
    "filters": ("learned-filters", {}, 12),
    "other filters": ("learned-filters", {"classes": [0, 1, 2], "layers": ODD_FILTERS}, 12),
}
CHANGES = {
    "lines": (0.2, 1),
    "other lines": (0.7, 0.002),
    "strided lines": (0.5, 0.003),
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


STEP = 7  # the one that the changed workbooks show on One step
NEW_FILTERS = np.random.default_rng(0).integers(-4, 5, (4, 1, 5, 5)) / 4


def pool(image, F, conv, window):
    """The pooled maps (filters, values), and the patch of pixels under each value."""
    padded = np.pad(image, [conv.padding[::2], conv.padding[1::2]])
    patches = sliding_window_view(padded, F.shape[2:])[:: conv.stride, :: conv.stride]
    (height, width), winners = window, []
    for f in F[:, 0]:
        for top in range(0, patches.shape[0] - height + 1, height):
            for left in range(0, patches.shape[1] - width + 1, width):
                zone = patches[top : top + height, left : left + width].reshape(-1, *f.shape)
                winners.append(zone[(zone * f).sum(axis=(1, 2)).argmax()])
    winners = np.reshape(winners, (len(F), -1, *F.shape[2:]))
    return (winners * F).sum(axis=(2, 3)), winners


def reference(training, steps, rate, scale):
    """The weights after `steps` updates, each step's loss, and the numbers of the last by their names on One step."""
    arrays = {key: training.model.network.arrays[key].astype(float) for key in HEADINGS}
    F, W, b, V, c = arrays.values()
    window, votes = training.model.network.layers[2].window, training.model.size.votes
    conv, losses = training.model.network.layers[1], []
    for sample in np.concatenate(list(shuffled_batches(training.plan.per_epoch, 1, steps, training.rng))):
        maps, winners = pool(training.plan.train.images[sample // votes] * float(scale), F, conv, window)
        x = maps[sample % votes] if votes > 1 else maps.ravel()
        h = 1 / (1 + np.exp(-(W @ x + b)))
        p = np.exp(V @ h + c) / np.exp(V @ h + c).sum()
        label = training.plan.train.positions[sample // votes]
        losses.append(-np.log(p[label]))
        dz = p - np.eye(len(p))[label]
        dh = V.T @ dz * h * (1 - h)
        page = {"Inputs": np.append(x, 1), "Hidden weights": np.c_[W, b], "Sums": W @ x + b, "Activations": h}
        page |= {"Slopes": h * (1 - h), "Softmax": p, "Loss": losses[-1:], "Errors": dz, "Hidden deltas": dh}
        page |= {"Output gradients": np.outer([*h, 1], dz), "Hidden gradients": np.outer(dh, [*x, 1])}
        if votes == 1:
            page["Input deltas"] = W.T @ dh
            page["Filter gradients"] = np.einsum("fz,fzab->fab", (W.T @ dh).reshape(maps.shape), winners)
            F[:, 0] -= rate * page["Filter gradients"]
        V -= rate * np.outer(dz, h)
        c -= rate * dz
        W -= rate * np.outer(dh, x)
        b -= rate * dh
    page |= {"New output weights": np.c_[V, c].T, "New hidden weights": np.c_[W, b], "New filter": F[:, 0]}
    z = V @ (1 / (1 + np.exp(-(W @ x + b)))) + c
    page |= {"New sums": z, "Loss afterwards": [np.log(np.exp(z).sum()) - z[label]]}
    return {key: arrays[key] for key in training.model.network.parameters}, losses, page


def columns(book, heading):
    """The numbers under one heading of the Training sheet: (steps, columns)."""
    rows = list(book["Training"].iter_rows(min_row=4, values_only=True))
    first = rows[0].index(heading)
    last = next((i for i in range(first + 1, len(rows[0])) if rows[0][i]), None)
    return np.array([row[first:last] for row in rows[3:]], float)


def on_page(book, name, occurrence=0):
    """The numbers beside a name on One step, down to the next name or gap: (rows, columns)."""
    rows = list(book["One step"].iter_rows(values_only=True))
    first = [number for number, row in enumerate(rows) if row[0] == name][occurrence]
    last = next((i for i in range(first + 1, len(rows)) if rows[i][0] or rows[i][3] is None), None)
    return np.array([[value for value in row[3:] if value not in (None, "bias")] for row in rows[first:last]], float)


def row_of(book, name):
    """The number of the first row of One step that has this name."""
    return next(cell.row for cell in book["One step"]["A"] if cell.value == name)


def assert_page(book, expected, filter_index=None):
    """Picks from whole layers the inputs and units that the page says it shows. A bias comes last."""
    inputs, units = (on_page(book, name)[0].astype(int) - 1 for name in ("Input", "Hidden unit"))
    picks = {"Inputs": np.s_[[*inputs, -1],], "Input deltas": inputs}
    picks |= dict.fromkeys(["Sums", "Activations", "Slopes", "Hidden deltas"], units)
    picks |= dict.fromkeys(["Hidden weights", "Hidden gradients", "New hidden weights"], np.ix_(units, [*inputs, -1]))
    picks |= dict.fromkeys(["Output gradients", "New output weights"], np.s_[[*units, -1],])
    picks |= dict.fromkeys(["Filter gradients", "New filter"], filter_index)
    for name, whole in expected.items():
        if name != "New filter" or filter_index is not None:
            wanted = np.atleast_2d(np.asarray(whole)[picks.get(name, ...)])
            np.testing.assert_allclose(on_page(book, name), wanted, rtol=0, atol=1e-9, err_msg=name)


def typed_over(content, sheet, **typed):
    """Types rows of values into a sheet, each from the cell of that address."""
    book, file = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    for address, rows in typed.items():
        corner = book[sheet][address]
        for place, value in np.ndenumerate(np.array(rows, object)):
            corner.offset(*place).value = value
    book.save(file)
    return file.getvalue()


@pytest.fixture(scope="module")
def small(mnist):
    return Dataset("mnist", lambda: mnist.train.take(slice(400)), lambda: mnist.test.take(slice(60)))


def prepare(name, data):
    recipe, settings, _ = RUNS[name]
    return Training.prepare(recipe, data, seed=5, **settings)


@pytest.fixture(scope="module")
def textbook(small):
    return train("book", small, hidden=7, epochs=1)


@pytest.fixture(scope="module")
def exports(small, textbook):
    made = {name: training_workbook(prepare(name, small).model, small, RUNS[name][2]) for name in RUNS}
    return made | {"book": training_workbook(textbook, small)}


@pytest.fixture(scope="module")
def fresh(exports, program, tmp_path_factory):
    contents = {(name, "untouched"): exports[name] for name in ("lines", "filters")}
    for name, (rate, scale) in CHANGES.items():
        second_filter = {"FilterNumber": 2} if "filters" in name else {}
        contents[name] = changed(exports[name], LearningRate=rate, InputScale=scale, StepNumber=STEP, **second_filter)
    filters = dict(zip(["D5", "J5", "P5", "V5"], NEW_FILTERS[:, 0], strict=True))
    contents["new filters"] = typed_over(exports["lines"], "conv1 weights", **filters)
    contents["book", "untouched"] = exports["book"]
    others = changed(exports["book"], LearningRate=0.3, InputScale=0.002, Sample="sample 3 (1)", TrueClass="8")
    row = row_of(stored(exports["book"]), "Input")
    choices = {f"D{row}": [[784, 1, 29, 300]], f"C{row + 2}": [[7], [1], [4], [6]]}
    contents["book"] = typed_over(others, "One step", **choices)
    contents["book", "stalled"] = changed(exports["book"], InputScale=1000, Sample="sample 3 (1)")
    return recalculated(program("soffice"), tmp_path_factory.mktemp("calc"), contents)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_another_rate_and_scale_train_as_numpy_does(name, fresh, small):
    book, training, (rate, scale) = fresh[name], prepare(name, small), CHANGES[name]
    weights, losses, _ = reference(training, RUNS[name][2], rate, scale)
    np.testing.assert_allclose(columns(book, "Loss")[:, 0], losses, rtol=0, atol=1e-9)
    model = training.model.in_float64()
    for key, expected in weights.items():
        np.testing.assert_allclose(columns(book, HEADINGS[key])[-1], expected.ravel(), rtol=0, atol=1e-9)
        model.network.arrays[key][...] = expected
    model.network.layers[0].factor = scale
    np.testing.assert_allclose(values(book, "Scores"), model.scores(values(book, "Pixels"))[0], atol=1e-9)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_one_step_shows_the_chosen_update(name, fresh, small):
    *_, expected = reference(prepare(name, small), STEP, *CHANGES[name])
    assert_page(fresh[name], expected, 1 if "filters" in name else None)


@pytest.mark.parametrize("name", ["lines", "filters"])
@pytest.mark.slow
def test_one_step_sets_out_its_inputs_as_their_map(name, fresh, small):
    *_, expected = reference(prepare(name, small), STEP, *CHANGES[name])
    shown = on_page(fresh[name], "Pooled map")
    first = shown.size if name == "filters" else 0  # the second filter is chosen
    assert shown.shape[0] == shown.shape[1] > 1
    np.testing.assert_allclose(shown.ravel(), expected["Inputs"][first : first + shown.size], rtol=0, atol=1e-9)


@pytest.mark.slow
def test_one_step_draws_the_picked_image(fresh, small):
    sheet = fresh["book"]["One step"]
    top = row_of(fresh["book"], "The image") + 1
    drawn = [[letter == "█" for letter in sheet[f"D{row}"].value[::2]] for row in range(top, top + 28)]
    assert np.array_equal(drawn, small.test.images[2] > 127.5)


@pytest.mark.slow
def test_one_step_follows_the_books_rule(fresh, textbook, small):
    book, arrays = fresh["book"], textbook.in_float64().network.arrays
    assert (on_page(book, "Input")[0, :4].tolist(), on_page(book, "Hidden unit").tolist()) == (
        [784, 1, 29, 300],
        [[7, 1, 4, 6]],
    )
    W, V = (np.c_[arrays[f"{name}.weight"], arrays[f"{name}.bias"]] for name in ("dense1", "dense2"))
    x = np.append(small.test.images[2] * 0.002 + arrays["input.offset"], 1)
    h = np.append(1 / (1 + np.exp(-W @ x)), 1)
    y = 1 / (1 + np.exp(-V @ h))
    e = np.eye(10)[8] * 0.98 + 0.01 - y
    expected = {"Inputs": x, "Sums": W @ x, "Slopes": h * (1 - h), "Outputs": y, "Errors": e, "Loss": [e @ e / 2]}
    expected["New output weights"] = (V + 0.3 * np.outer(e * y * (1 - y), h)).T
    expected["New hidden weights"] = W + 0.3 * np.outer((V.T @ e * h * (1 - h))[:-1], x)
    new_h = np.append(1 / (1 + np.exp(-expected["New hidden weights"] @ x)), 1)
    new_e = e + y - 1 / (1 + np.exp(-new_h @ expected["New output weights"]))
    expected["Loss afterwards"] = [new_e @ new_e / 2]
    assert_page(book, expected)


@pytest.mark.slow
def test_the_true_class_follows_the_picked_sample_and_no_sum_overflows(fresh):
    book = fresh["book", "stalled"]
    assert on_page(book, "Targets").argmax() == 1
    assert on_page(book, "Sums").min() < -710
    assert not on_page(book, "Hidden gradients").any()


@pytest.mark.slow
def test_a_changed_filter_changes_the_training(fresh, small):
    training = prepare("lines", small)
    training.model.network.arrays["conv1.weight"][...] = NEW_FILTERS
    _, losses, _ = reference(training, RUNS["lines"][2], 0.2, 0.001)
    np.testing.assert_allclose(columns(fresh["new filters"], "Loss")[:, 0], losses, rtol=0, atol=1e-9)


def test_one_step_prints_as_one_page_with_the_usual_sigmoid(exports, program, tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(exports["filters"]))
    activation = next(row[3] for row in book["One step"].values if row[0] == "Activations")
    assert re.search(r"1/\(1\+EXP\(-D\d+\)\)", activation)
    book = stored(exports["filters"])
    for name in set(book.sheetnames) - {"One step"}:
        del book[name]
    book.save("page.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run([program("soffice"), profile, "--headless", "--convert-to", "pdf", "page.xlsx"], check=True)
    assert len(re.findall(rb"/Type ?/Page\b", Path("page.pdf").read_bytes())) == 1


@pytest.mark.parametrize("name", ["lines", "filters", "book"])
@pytest.mark.slow
def test_every_stored_result_is_true(name, exports, fresh):
    assert_same_results(stored(exports[name]), fresh[name, "untouched"])


@pytest.mark.slow
def test_a_scale_of_1_stalls(fresh):
    assert not columns(fresh["lines"], "Gradients: hidden weights").any()
    assert columns(fresh["lines", "untouched"], "Gradients: hidden weights").all(axis=1).any()
    assert on_page(fresh["lines"], "Sums").mean() > 1000
    assert not on_page(fresh["lines"], "Slopes").any()


def test_lines_replays_the_models_own_run(small):
    training = Training.prepare("lines", small, seed=3, samples=300)
    list(training.run())
    run = replay(training.model, small, 300)
    assert is_own_run(training.model, small, run)
    for key, array in training.model.network.arrays.items():
        np.testing.assert_allclose(run.model.network.arrays[key], array, atol=1e-4)
    continued = Training.prepare(start=training.model, data=small).model
    assert not is_own_run(continued, small, replay(continued, small, 5))
    other = Dataset("mnist", lambda: small.train.take(slice(100, None)))
    assert not is_own_run(training.model, other, replay(training.model, other, 5))


def test_weights_of_format_1_replay_their_own_run(mnist):
    model = load_model(Path(__file__).parent / "format1/lines.npz")
    assert is_own_run(model, mnist, replay(model, mnist, 1))
    run = replay(model, mnist, model.metadata.history[-1].samples)
    for key, array in model.network.arrays.items():
        np.testing.assert_allclose(run.model.network.arrays[key], array, atol=1e-3)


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
        ("book", {"hidden": 5}, 5, "a single update"),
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
