"""A training set's format is settled once. Every later image is converted by itself, and changes are said."""

import re
import warnings

import numpy as np
import pytest
from files_for_tests import write_table
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import mnistnn
from mnistnn import Dataset, MnistnnError, load_data
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.dataset import Split

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")
FORMS = {
    "bytes": lambda x: x,
    "0 to 1": lambda x: x / 255,
    "the book's": lambda x: x / 255 * 0.99 + 0.01,
    "0 to 16": lambda x: x / 255 * 16,
    "percent": lambda x: x / 2.55,
    "-1 to 1": lambda x: x / 127.5 - 1,
    "standardised": lambda x: (x / 255 - 0.1307) / 0.3081,
    "16 bits": lambda x: x * np.uint16(257),
    "dark on light": lambda x: ~x,
    "dark on light, 0 to 1": lambda x: 1 - x / 255,
    "grey paper": lambda x: 180 - x / 255 * 160,
    "dim paper": lambda x: 110 - x / 255 * 100,
    "colour": lambda x: np.stack([x] * 3, axis=-1),
    "colour first": lambda x: np.stack([x.reshape(-1, 28, 28) / 255] * 3, axis=1),
    "flat objects": lambda x: x.reshape(*x.shape[:-2], 784).astype(object),
}


@pytest.fixture(scope="module")
def some(mnist):
    return mnist.train.take(slice(200))


@pytest.fixture(scope="module")
def xrays():
    """No plain ground, and borders from black to white."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(200, 28, 28)), (0, 4, 4)) * 500
    return (smooth + rng.uniform(40, 230, (200, 1, 1))).clip(0, 255).astype(np.uint8)


def assert_read_as(model, form, images):
    """On a scale that the model does not know, an image's own strongest pixel is full ink: 254 becomes 255."""
    exact = form in ("bytes", "0 to 1", "16 bits", "colour", "colour first", "flat objects") or "dark" in form
    np.testing.assert_allclose(model.prepare(FORMS[form](images)), images * 1.0, atol=0 if exact else 3)


def untrained(data):
    """Saved and opened again, so that what it keeps is in its file."""
    mnistnn.Training.prepare("dense", data, epochs=1, validation=0).model.save("model.npz")
    return mnistnn.load_model("model.npz")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_images_in_training_and_later(some, form):
    values = FORMS[form](some.images)
    data = Dataset.from_arrays(values, some.labels)
    assert np.array_equal(data.train.images, some.images)
    own, of_mnist = untrained(data), untrained(Dataset.from_arrays(some.images, some.labels))
    # 0 to 1 cannot be told from the book's own 0.01 to 1.
    for later in values, np.array(some.images), *[some.images / 255] * (form != "the book's"):
        assert np.array_equal(own.prepare(later), some.images)
        assert np.array_equal(np.concatenate([own.prepare(later[n : n + 1]) for n in range(20)]), some.images[:20])
    assert np.array_equal(own.prepare(FORMS[form](some.images[0])), some.images[:1])
    assert_read_as(of_mnist, form, some.images)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_of_format_1_reads_every_form(some, form, request):
    model = mnistnn.load_model(request.path.parent / "format1" / "cnn.npz")
    assert_read_as(model, form, some.images)


@given(st.floats(-1e4, 1e4), st.floats(0.01, 1e4), st.sampled_from([1, -1]))
def test_any_linear_scale_is_undone(some, offset, span, sign):
    values = offset + sign * span * (some.images[:20] / 255)
    found = Dataset.from_arrays(values, some.labels[:20]).train.images
    # A scale that nearly fills one of the usual ones is taken for it, which dims the ink by a quarter at most.
    assert found.max() > 190
    assert np.abs(found * (255 / found.max()) - some.images[:20]).max() < 2


def test_one_stray_value_changes_nothing_or_is_named(some):
    values, model = some.images / 255, untrained(Dataset.from_arrays(some.images, some.labels))
    values[7, 14, 14] = 1.0000001
    assert np.array_equal(np.delete(model.prepare(values), 7, 0), np.delete(some.images, 7, 0))
    for stray in 200, 9999, -1, np.nan:
        values[7, 14, 14] = stray
        with pytest.raises(MnistnnError, match="image 8: "):
            Dataset.from_arrays(values, some.labels)
        if stray != 200:  # by itself, that image is a dot on a scale of 0 to 255
            with pytest.raises(MnistnnError, match="image 8: "):
                model.prepare(values)


@pytest.mark.parametrize("code", [9999, 999, -1, -99, -9999])
@pytest.mark.parametrize("share", [0.02, 0.3, 1])
def test_a_code_for_missing_values_never_sets_the_scale(some, code, share):
    values = some.images.astype(int)
    values[: int(200 * share), 10, 10] = code
    with pytest.raises(MnistnnError, match=f"image 1: `{code}` is not on the others' scale of 0 to 255"):
        Dataset.from_arrays(values, some.labels)


@pytest.mark.parametrize("pixels", [None, (0, 255)])
def test_images_without_a_plain_ground_are_never_inverted(xrays, pixels):
    data = Dataset.from_arrays(xrays, np.arange(200) % 2, pixels=pixels)
    assert np.array_equal(data.train.images, xrays)
    model = untrained(data)
    for values in xrays, xrays / 255:
        assert np.array_equal(np.concatenate([model.prepare(image) for image in values]), xrays)
    with pytest.raises(MnistnnError, match="--pixels"):
        model.predict(xrays * 16.0)
    assert np.array_equal(model.prepare(xrays * 16.0, pixels="0..4080"), xrays)


@pytest.mark.parametrize("change", [lambda x: x / 127.5 - 1, lambda x: x / 255 - 0.5, lambda x: x * np.uint16(16)])
def test_other_scales_without_a_plain_ground(xrays, change):
    data = Dataset.from_arrays(change(xrays), np.arange(200) % 2)
    assert np.array_equal(data.train.images, xrays)
    model = untrained(data)
    assert np.array_equal(np.concatenate([model.prepare(image) for image in change(xrays)]), xrays)


def test_negatives_without_a_plain_ground_are_inverted_once(xrays):
    data = Dataset.from_arrays(xrays, np.arange(200) % 2, pixels="255..0")
    model = untrained(data)
    for values in xrays, data.train.images:
        assert np.array_equal(np.concatenate([model.prepare(image) for image in values]), ~xrays)
        for start in range(0, 200, 20):
            assert np.array_equal(model.prepare(values[start : start + 20]), ~xrays[start : start + 20])


@pytest.fixture(scope="module")
def models(some, xrays):
    """Of digits, of dark ink on uneven paper (worked out, and given), and of images without a ground."""
    paper = np.linspace(-30, 30, 28) + np.random.default_rng(0).uniform(170, 220, (200, 1, 1))
    on_paper = np.uint8(paper * (1 - some.images / 290))
    sets = {
        "digits": (some.images, None),
        "paper": (on_paper, None),
        "paper, given": (on_paper, "255..0"),
        "x-rays": (xrays, None),
    }
    data = {name: Dataset.from_arrays(values, some.labels, pixels=pixels) for name, (values, pixels) in sets.items()}
    return {name: (mnistnn.Training.prepare("dense", data[name]).model, sets[name][0], data[name]) for name in sets}


def prepared(model, images):
    """The network's input or None for a refusal, and what was said."""
    with warnings.catch_warnings(record=True, action="always") as said:
        try:
            return model.prepare(images), " ".join(str(each.message) for each in said)
        except MnistnnError:
            return None, ""


forms = st.tuples(
    st.sampled_from([1 / 255, 0.05, 1 / 8, 0.6, 1, 4, 257]), st.booleans(), st.sampled_from([0, 0, -1, 40])
)


@given(st.sampled_from(["digits", "paper", "paper, given", "x-rays"]), st.lists(forms, min_size=1, max_size=40))
def test_an_images_input_does_not_depend_on_its_company(models, name, each_form):
    model, source, _ = models[name]
    batch = np.array(
        [
            (255.0 - x if negative else x * 1.0) * gain + offset
            for x, (gain, negative, offset) in zip(source, each_form, strict=False)
        ]
    )
    alone = [prepared(model, image)[0] for image in batch]
    taken = [image is not None for image in alone]
    if any(taken):
        assert np.array_equal(prepared(model, batch[taken])[0], np.concatenate([x for x in alone if x is not None]))
    assert all(taken) or prepared(model, batch)[0] is None


@pytest.mark.parametrize("name", ["digits", "paper", "paper, given", "x-rays"])
@pytest.mark.parametrize("count", [1, 15, 200])
def test_the_source_and_any_copy_of_a_datasets_images_give_the_input_of_training(models, name, count):
    model, source, data = models[name]
    images = data.train.images[:count]
    for later in source[:count], images, images.copy(), np.array(images), images.tolist():
        assert np.array_equal(model.prepare(later), images)


@given(st.lists(st.sampled_from(["same", "negative", "faint"]), min_size=1, max_size=40))
def test_every_change_is_counted_and_the_advice_stops_it(models, kinds):
    model, source, _ = models["digits"]
    changes = {"same": lambda x: x, "negative": lambda x: 255 - x, "faint": lambda x: x // 8}
    batch = source[: len(kinds)].copy()  # changed in place, so it keeps the type of converted images
    for image, kind in zip(batch, kinds, strict=True):
        image[...] = changes[kind](image)
    found, said = prepared(model, batch)
    assert np.abs(found - source[: len(kinds)].astype(int)).max() < 10
    for kind, words in ("negative", "inverted"), ("faint", "stretched the contrast of"):
        assert (f"{words} {kinds.count(kind)} " in said) == (kind in kinds)
    if said:
        assert np.array_equal(model.prepare(batch, pixels=re.search('pixels="(.*)"', said)[1]), batch)


def test_lost_colour_is_said(models):
    model, source, _ = models["digits"]
    colour = np.stack([source[:5]] * 3, axis=-1)
    assert not prepared(model, colour)[1]
    colour[:2, :, :, 2] = 0
    assert "made 2 of 5 images grey" in prepared(model, colour)[1]


def test_what_the_classes_differ_in_is_kept(some):
    for odd in some.images // 5, ~some.images:
        values = np.where(np.arange(200)[:, None, None] % 2, odd, some.images)
        data = Dataset.from_arrays(values, np.arange(200) % 2)
        assert np.array_equal(data.train.images, values)
        assert np.array_equal(untrained(data).prepare(values), values)


def test_several_images_are_all_traced(models):
    model, source, _ = models["digits"]
    assert np.array_equal(model.trace(source[:3])["dense1"], [model.trace(image)["dense1"] for image in source[:3]])


def test_a_few_negatives_in_a_training_set_are_inverted_and_uneven_grounds_lose_no_ink(some):
    mixed = np.concatenate([~some.images[:40], some.images[40:]])
    with pytest.warns(MnistnnWarning, match="inverted 40 of 200 images"):
        data = Dataset.from_arrays(mixed, some.labels)
    assert np.array_equal(data.train.images, some.images)
    assert np.array_equal(untrained(data).prepare(mixed), some.images)
    on_grey = some.images * 0.4 + np.where(np.arange(200) < 9, 140, 90)[:, None, None]
    found = Dataset.from_arrays(on_grey, some.labels).train.images
    assert (found.max(axis=(1, 2)) > found[:, 0, 0]).all()


def test_a_test_split_is_read_as_a_model_of_its_training_split_reads_it(some):
    test = np.concatenate([~(some.images[:100] // 20), ~np.uint8(some.images[100:] * 0.7)])
    np.savez("data.npz", x_train=~some.images, y_train=some.labels, x_test=test, y_test=some.labels)
    data = load_data("data.npz")
    assert np.array_equal(data.test.images[100:], ~test[100:])
    assert np.array_equal(data.test.images, untrained(data).prepare(test))


def test_pixels_settles_it_in_each_command(cli, some):
    write_table("dim.csv", Split(some.images // 4, some.labels, some.classes))
    told = cli("train", "--data", "dim.csv", "--pixels", "0..126", "--epochs", 1, "--validation", 20).stderr
    assert "200 images of 28x28 in 10 classes from dim.csv: pixels 0..126" in told
    assert "pixels 0..126" in cli("evaluate", "weights.npz").stdout
    assert "pixels 63..0 (dark" in cli("evaluate", "weights.npz", "--data", "dim.csv", "--pixels", "63..0").stdout
    for wrong in "16", "5..5", "0..nan":
        assert (
            "such as 0..16" in cli("evaluate", "weights.npz", "--pixels", wrong, "--data", "dim.csv", status=1).stderr
        )


def test_a_model_of_transposed_rows_reads_later_rows_so(some):
    write_table("emnist-digits-train.csv", Split(some.images.swapaxes(1, 2), some.labels, some.classes))
    model = untrained("emnist-digits-train.csv")
    rows = np.array(some.images).swapaxes(1, 2).reshape(-1, 784)
    for later in rows, rows[:1], np.array(some.images), some.images[:1], some.images.reshape(-1, 784):
        assert np.array_equal(model.prepare(later), some.images[: len(later)])


def test_a_model_notices_shifted_labels_and_transposed_images(mnist, weights):
    model, test = mnistnn.load_model(weights("fast")), mnist.test.take(slice(100))
    with pytest.warns(MnistnnWarning) as told:
        mnistnn.evaluate(model, Dataset.from_arrays(test.images, test.labels + 1))
    assert "labels look shifted" in str(told[-1].message)
    with pytest.warns(MnistnnWarning, match=r"--pixels 0\.\.255,transposed"):
        mnistnn.evaluate(model, Dataset.from_arrays(test.images.swapaxes(1, 2), test.labels))
    mended = Dataset.from_arrays(test.images.swapaxes(1, 2), test.labels, pixels="0..255,transposed")
    assert mnistnn.evaluate(model, mended).performance > 0.8


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([[4], [5], [4]], "4 5 4"),
        ([[4, 5, 4]], "4 5 4"),
        ([[-1, 1], [1, -1], [-1, 1]], "1 0 1"),
        ([-1.0, 1.0, -1.0], "-1 1 -1"),
        (["01", "1", "02"], "1 1 2"),
        (["007", "b", " b"], "007 b b"),
        (["KA", "NA", "MA"], "KA NA MA"),
        (np.array([b"5.0", 5, "x"], object), "5 5 x"),
    ],
)
def test_labels(some, labels, names):
    assert Dataset.from_arrays(some.images[:3], labels).train.names.tolist() == names.split()


@pytest.mark.parametrize("missing", ["NA", "#DIV/0!", "#N/A", "", None, np.nan, "<NA>"])
@pytest.mark.parametrize("others", [(1, 2), ("cat", "dog")])
def test_a_missing_label_is_no_class(some, others, missing):
    with pytest.raises(MnistnnError, match=r"image 3: .* is not a label"):
        Dataset.from_arrays(some.images[:3], np.array([*others, missing], object))


def test_row_numbers_and_several_marks_are_no_labels(some):
    for labels, message in (np.arange(200), "row numbers"), (np.ones((200, 14)), "one mark each"):
        with pytest.raises(MnistnnError, match=message):
            Dataset.from_arrays(some.images, labels)


@pytest.mark.parametrize("classes", [(0, 1), (4, 5), (26, 1), ("cat", "dog")])
def test_answers_can_be_compared_with_the_labels(mnist, classes):
    two = mnist.train.take(slice(1000)).matched_to(["0", "1"])
    x, y = two.images, np.array(classes)[two.positions]
    np.savez("two.npz", x_train=x[:150], y_train=y[:150], x_test=x[150:], y_test=y[150:])
    data = load_data("two.npz")
    model = mnistnn.train("dense", data, epochs=5, batch_size=10, validation=20)
    answers = model.predict(data.test.images)
    assert (answers == y[150:]).mean() > 0.95
    assert np.array_equal(data.test.names if "cat" in classes else data.test.labels, y[150:])
    assert mnistnn.evaluate(model, data).performance == (answers == y[150:]).mean()
