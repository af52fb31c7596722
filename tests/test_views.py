import io
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.text import Text
from msgspec.structs import replace
from odd_contexts import AWKWARD, many, odd_context
from PIL import Image
from scipy import ndimage, special
from sklearn.decomposition import PCA

import mnistnn
from mnistnn.cli.visualize import VIEWS as DESCRIBED
from mnistnn.core.errors import MnistnnError, MnistnnWarning
from mnistnn.model.metadata import Point
from mnistnn.model.recipe import recipe_names
from mnistnn.views import backwards, robustness
from mnistnn.views.context import ViewContext
from mnistnn.views.figure import new_figure, save_figure
from mnistnn.views.labels import format_confidence, short_names
from mnistnn.views.layers import layer_activations, weight_heatmaps
from mnistnn.views.pictures import BLUE, RED, signed_png
from mnistnn.views.plots import VIEWS, inside

pytestmark = pytest.mark.filterwarnings("error:constrained_layout not applied")


@pytest.fixture
def context(weights):
    return lambda recipe, **more: ViewContext(mnistnn.load_model(weights(recipe)), "w.npz", **more)


def draw(view, context):
    return mnistnn.plot(view, {context.name: context.model}, context.data, image=context.image)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def pictures(figure):
    return [np.ma.filled(image.get_array(), 0) for axes in figure.axes for image in axes.images]


def svg_text(figure):
    save_figure(figure, Path("view.svg"))
    return "\n".join(ElementTree.parse("view.svg").getroot().itertext())


def test_the_help_describes_every_view():
    assert set(DESCRIBED) == set(VIEWS)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", recipe_names())
def test_every_recipe_has_the_views_of_its_insides(recipe):
    odd = odd_context(recipe, ("a", "b"), count=4)
    layers = set(odd.model.trace(odd.selected_image()[1])) - {"input", "maps1"}
    if odd.model.size.votes > 1:
        layers = layers - {"dense2"} | {"votes"}
    assert layers <= {text.split("\n")[0] for text in texts(draw("activations", odd))}
    for view in ("weights", "backquery", "saliency"):
        assert any(picture.any() for picture in pictures(draw(view, odd)))


@pytest.mark.parametrize("view", sorted(set(VIEWS) - {"curves"}))
@pytest.mark.slow
def test_every_view_draws_62_awkward_classes_on_oblong_images(view):
    odd = odd_context("vit" if view == "attention" else "lines", many(62), (20, 33), count=12)
    assert ("$\\oops$" if view == "data" else "$odd<i>.npz") in svg_text(draw(view, odd))


@pytest.mark.parametrize(
    ("view", "reason"), [("filters", "no convolution"), ("votes", "one vote"), ("curves", "no record")]
)
def test_a_view_that_cannot_be_drawn_says_why(view, reason):
    with pytest.raises(MnistnnError, match=reason):
        draw(view, odd_context())


@pytest.mark.parametrize("view", ["weights", "filters", "activations", "saliency"])
def test_the_smallest_network_can_be_drawn(view):
    layers = [{"type": "conv", "filters": 3, "kernel": 1}, {"type": "dense"}]
    assert pictures(draw(view, odd_context(shape=(1, 1), count=1, layers=layers)))


def test_class_names_stay_text():
    assert all(name[:13] in svg_text(draw("confusion", odd_context())) for name in AWKWARD[:3])


def test_shortened_names_stay_apart():
    assert short_names(["specimen_number_01", "specimen_number_02"], 6) == ["spe…01", "spe…02"]
    assert len(set(short_names([f"{'x' * 20}{n}{'x' * 20}" for n in range(3)], 8))) == 3


def test_a_letter_without_a_font_is_spelt_out(monkeypatch):
    monkeypatch.setattr("mnistnn.views.figure._font_with", lambda letter: None)
    figure = new_figure(3, 2)
    figure.subplots().set_xticks([0, 1], ["お", "b"])
    with pytest.warns(MnistnnWarning, match="No installed font has お"):
        save_figure(figure, Path("a.png"))
    assert "U+304A" in texts(figure)


@pytest.mark.parametrize("count", [1, 333, 100_000])
def test_marks_has_every_image_in_order(count):
    odd = odd_context(shape=(2, 2), count=count)
    figure, split = draw("marks", odd), odd.eval_set.split
    drawn = figure.axes[0].images[0].get_array().compressed()
    assert np.array_equal(drawn, odd.model.positions(split.images) != split.positions)
    assert f"of {count:,} right" in svg_text(figure)


def test_mistakes_are_the_surest_wrong_answers(context, mnist):
    book = context("book")
    shares, labels = book.model.probabilities(mnist.test.images), mnist.test.labels
    worst = np.argmax(shares.max(axis=1) * (shares.argmax(axis=1) != labels))
    figure = draw("mistakes", book)
    assert np.array_equal(pictures(figure)[0], mnist.test.images[worst])
    assert figure.axes[0].get_title() == f"{labels[worst]} → {shares[worst].argmax()}"


@pytest.mark.parametrize("view", ["mistakes", "confusion"])
def test_no_mistakes(view):
    assert "No mistakes" in svg_text(draw(view, odd_context(all_right=True)))


def test_confusion_has_true_classes_as_rows(context, mnist):
    book = context("book")
    answers = book.model.positions(mnist.test.images)
    cells = {text.get_position(): int(text.get_text()) for text in draw("confusion", book).axes[0].texts}
    assert sum(cells.values()) == 10_000
    assert all(n == ((mnist.test.labels == y) & (answers == x)).sum() for (x, y), n in cells.items())


def test_of_thousands_of_classes_the_most_confused_are_shown():
    odd = odd_context(classes=many(2000), shape=(4, 4))
    shown, counts = odd.confusion()
    assert counts.shape == (64, 64)
    assert np.bincount(odd.evaluation.answers).argmax() in shown


def test_curves_follow_the_history(context):
    book = context("book")
    loss, accuracy = (axes.lines[0].get_ydata() for axes in draw("curves", book).axes)
    assert list(zip(loss, accuracy, strict=True)) == [(p.loss, p.accuracy) for p in book.model.metadata.history]


def overfitted(*validation_losses):
    model = odd_context().model
    points = [Point(100 * n, n, 1 / n, 0.9, 0.8, loss) for n, loss in enumerate(validation_losses, 1)]
    model.metadata = replace(model.metadata, history=tuple(points))
    return model


def test_curves_compare_models_and_ring_the_lowest_validation_loss():
    figure = mnistnn.plot("curves", {"plain": overfitted(0.9, 0.4, None, 0.7), "_dropout": overfitted(0.8, 0.3)})
    lines = figure.axes[0].lines
    assert [line.get_xydata().tolist() for line in lines[1:3]] == [[[1, 0.9], [2, 0.4], [4, 0.7]], [[2, 0.4]]]
    assert lines[4].get_xydata().tolist() == [[1, 0.8], [2, 0.3]]
    legend = figure.axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["plain", "_dropout"]
    assert [key.get_color() for key in legend.legend_handles] == [lines[1].get_color(), lines[4].get_color()]
    assert lines[1].get_color() != lines[4].get_color()


def test_files_of_one_name_are_told_apart(cli):
    for folder in map(Path, "ab"):
        folder.mkdir()
        overfitted(0.5, 0.4).save(folder / "w.npz")
    cli("visualize", "a/w.npz", "b/w.npz", "--show", "curves", "-o", "c.svg")
    assert {str(Path("a/w.npz")), str(Path("b/w.npz"))} <= set(ElementTree.parse("c.svg").getroot().itertext())


@pytest.mark.parametrize("classes", [10, 62])
def test_each_logit_is_in_the_row_of_its_class(classes):
    odd = odd_context(classes=tuple(f"c{n}" for n in range(classes)))
    odd.model.metadata = replace(odd.model.metadata, temperature=0.125)
    logits, figure = odd.model.trace(odd.selected_image()[1])["dense2"], draw("activations", odd)
    rows = {}
    for text in (text for text in figure.axes[-1].texts if type(text) is Text):  # not the headings
        rows.setdefault(text.get_position()[1], set()).add(text.get_text())
    softmax = special.softmax(logits)
    for n in np.argsort(-logits)[:10]:
        assert {f"c{n}", f"{logits[n]:.2f}", format_confidence(softmax[n])} in rows.values()
    assert "temperature" not in " ".join(texts(figure))


def test_a_residual_block_says_what_it_adds():
    dense = {"type": "dense", "units": 6}
    inner = {"type": "residual", "layers": [dense, {"type": "batchnorm"}]}
    odd = odd_context(layers=[dense, {"type": "residual", "layers": [dense, inner]}, {"type": "dense"}])
    layers = {layer.name: layer for layer in layer_activations(odd.model, odd.selected_image()[1])}
    assert [name for name, layer in layers.items() if not layer.in_block] == ["dense1", "dense4"]
    for name in ("residual1", "residual2"):
        first, second = layers[name].description.split(" + ")
        assert np.allclose(layers[first].values + layers[second].values, layers[name].values)
    assert "batchnorm1" in [heatmap.name for heatmap in weight_heatmaps(odd.model)]


def test_positive_is_red_in_plots_and_pages():
    odd = odd_context("lines", ("a", "b"))
    in_plots = draw("filters", odd).axes[0].images[0]
    with Image.open(io.BytesIO(b64decode(signed_png(np.array([[2, -2, 3]])).split(",")[1]))) as picture:
        in_pages = np.asarray(picture.convert("RGB"))[0, :2] / 255
    for colours in (in_plots.cmap([5 / 6, 1 / 6])[:, :3], in_pages):
        assert np.allclose(colours, [mpl.colors.to_rgb(RED), mpl.colors.to_rgb(BLUE)], atol=0.03)


def test_rounding_never_makes_a_confidence_certain():
    assert [format_confidence(p) for p in (0, 0.005, 0.87, 0.994, 0.995, 1)] == [
        "<1%",
        "<1%",
        "87%",
        "99%",
        ">99%",
        ">99%",
    ]
    assert [format_confidence(p, 1) for p in (0.9994, 0.9996)] == ["99.9%", ">99.9%"]


def test_a_figure_shows_itself_in_a_notebook_and_leaves_its_settings_alone():
    with mpl.rc_context({"font.size": 31, "text.parse_math": True}):
        before = dict(mpl.rcParams)
        shown, _ = DisplayFormatter().format(draw("confusion", odd_context(classes=AWKWARD[:2])))
        assert dict(mpl.rcParams) == before
    assert shown["image/png"].startswith(b"\x89PNG")


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[1] / "docs/views.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert Path("eight.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["curve", "w.npz"], "Did you mean `curves`"),
        (["weights"], "needs a model"),
        ([object(), "marks"], "view first"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(arguments, message):
    with pytest.raises(MnistnnError, match=message):
        mnistnn.plot(*arguments)


def test_the_data_view_has_each_classs_images_and_counts():
    labels, images = np.array([7] * 30 + [3] * 2), np.arange(32, dtype=np.uint8).repeat(25).reshape(32, 5, 5) + 10
    np.savez("d.npz", x_train=images, y_train=labels, x_test=images[:3], y_test=[7, 9, 9])
    figure, data = mnistnn.plot("data", data="d.npz"), mnistnn.load_data("d.npz")
    assert texts(figure)[2:] == ["test", "training", "3", "0", "2", "7", "1", "30", "9", "2", "0"]
    for row, split, name in zip(pictures(figure), (data.train, data.train, data.test), "379", strict=True):
        assert row.any()
        assert set(row[0, ::6]) - {0} <= set(split.images[split.names == name, 0, 0])


def test_no_input_is_replaced(cli, weights, mnist):
    for number in range(4):
        Path(f"pictures/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(mnist.test.images[number]).save(f"pictures/{number % 2}/{number}.png")
    mnistnn.train("book", "pictures", epochs=30).save("w.png")
    before = {path: path.read_bytes() for path in Path().rglob("*.png")}
    for arguments in (
        ["--data", "pictures", "-o", "pictures/1/3.png"],
        [weights("book"), "--show", "weights", "--data", "pictures", "-o", "pictures/1/../0/0.png"],
        ["w.png", "--show", "marks", "-o", "pictures/0/2.png"],
        [weights("book"), "w.png", "--show", "curves", "-o", "w.png"],
    ):
        assert "also an input" in cli("visualize", *arguments, status=1).stderr
    assert {path: path.read_bytes() for path in before} == before
    assert cli("visualize", "--data", "pictures").stdout == "Wrote data.png\n"


def test_weights_are_laid_out_as_the_image(context):
    model = context("book").model
    second_tile = weight_heatmaps(model)[0].values[:28, 29:57]
    assert np.array_equal(second_tile.ravel(), model.network.arrays["dense1.weight"][1])


def test_learned_filters_stand_beside_the_hand_made_ones(context):
    learned = context("learned-filters")
    drawn = pictures(draw("filters", learned))
    assert np.array_equal(drawn[2], np.eye(5))
    assert np.array_equal(drawn[4:], learned.model.network.arrays["conv1.weight"][:, 0])


def test_the_lesson_shows_the_chosen_image_its_maps_and_their_pooling(context):
    lines = context("lines", image=3)
    image, drawn = lines.eval_set.split.images[3], pictures(draw("activations", lines))
    diagonal = ndimage.correlate(image / 1000, np.eye(5))[2:-2, 2:-2]
    for wanted in (image, diagonal, diagonal.reshape(3, 8, 3, 8).max(axis=(1, 3))):
        assert any(got.shape == wanted.shape and np.allclose(got, wanted, atol=1e-5) for got in drawn)


def test_votes_gives_each_maps_accuracy(context):
    lines = context("lines")
    split, shown = lines.eval_set.split, texts(draw("votes", lines))
    for votes in lines.model.votes(split.images).swapaxes(0, 1):
        assert f"{np.mean(votes.argmax(axis=1) == split.positions):.1%} right" in shown


def test_saliency_matches_finite_differences():
    model = odd_context("lenet5").model.in_float64()
    image = np.random.default_rng(1).uniform(0, 255, (1, 28, 28))
    nudge = np.random.default_rng(2).normal(0, 1e-5, image.shape)

    def evidence(pixels):
        outputs = model.network(pixels.reshape(28, 1, 28, 1))[:, 0]
        return outputs[2] - outputs.mean()

    slope = (backwards.saliency(model, image, np.array([2])) * nudge).sum()
    assert slope == pytest.approx((evidence(image + nudge) - evidence(image - nudge)) / 2, rel=1e-4)


@pytest.mark.parametrize("recipe", ["dense", "fast"])
def test_the_network_recognises_its_own_idea_of_each_class(context, recipe):
    model = context(recipe).model
    assert model.positions(backwards.activation_maximization(model, np.arange(10))).tolist() == list(range(10))


def test_the_books_backquery_resembles_the_digits(context, mnist):
    ideas = backwards.book_backquery(context("book").model, np.arange(10)).reshape(10, -1)
    means = np.array([mnist.test.images[mnist.test.labels == n].mean(axis=0).ravel() for n in range(10)])
    assert np.corrcoef(ideas, means - means.mean(axis=0))[:10, 10:].argmax(axis=1).tolist() == list(range(10))


def test_disturbances_match_scipy(mnist):
    images = mnist.test.images[:4]
    for image, moved, way in zip(images, robustness.shift(images, 3), [(0, 3), (0, -3), (3, 0), (-3, 0)], strict=True):
        assert np.array_equal(moved, ndimage.shift(image, way, order=0))
    turned = [ndimage.rotate(images[0] / 1, angle, reshape=False, order=1) for angle in (20, -20)]
    ours = robustness.rotate(images[[0, 0]], 20)
    assert np.allclose(ours, turned, atol=0.01) or np.allclose(ours[::-1], turned, atol=0.01)


def test_accuracy_falls_with_disturbance(context, mnist):
    book = context("book")
    for perturbation in robustness.measure_robustness(book.model, mnist.test)[0]:
        assert perturbation.intervals[0][0] < book.evaluation.performance < perturbation.intervals[0][1]
        assert perturbation.accuracies[-1] < perturbation.accuracies[0] - 0.05


def test_training_images_are_named_as_such(mnist):
    data = mnistnn.Dataset.from_arrays(mnist.train.images[:60], mnist.train.labels[:60])
    seen = ViewContext(mnistnn.train("book", data, hidden=20, epochs=20), "w.npz", data)
    for view in ("marks", "mistakes", "confusion", "robustness"):
        assert "TRAINING" in " ".join(texts(draw(view, seen)))


def test_the_command_writes_each_format_and_keeps_an_earlier_default(cli, weights):
    Path("curves.png").write_text("mine")
    cli("visualize", weights("book"), "--show", "curves")
    assert Path("curves.1.png").read_text() == "mine"
    with Image.open("curves.png") as picture:
        assert picture.width > 1500
    cli("visualize", weights("lines"), "--show", "activations", "--image", 2, "-o", "a b.PDF")
    assert Path("a b.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["other.npz"], 2, "go with --show curves"),
        (["-o", "a.png"], 2, "add --show"),
        (["--show", "marks", "-o", "a.html"], 2, "leave out --show"),
        (["--show", "marks", "--image", 1], 2, "--image goes with"),
        (["--show", "saliency", "--image", 10_000], 1, "Choose 0 to 9999"),
        (["-o", "nowhere/a.html"], 1, "does not exist"),
    ],
)
def test_wrong_usage(cli, weights, arguments, status, message):
    assert message in cli("visualize", weights("book"), *arguments, status=status).stderr
    assert not list(Path().glob("*.*"))


def test_gradients_are_shown_from_the_runs_own_first_weights(mnist):
    layers = [*[{"type": "dense", "units": 16}, {"type": "sigmoid"}] * 6, {"type": "dense"}]
    training = mnistnn.Training.prepare("dense", mnist, seed=5, layers=layers, samples=600)
    first = training.model.network.arrays["dense3.weight"].copy()
    list(training.run())
    assert np.array_equal(training.model.untrained().network.arrays["dense3.weight"], first)
    before, after = (line.get_ydata() for line in mnistnn.plot("gradients", training.model, mnist).axes[1].lines)
    assert (len(before), len(after)) == (7, 7)
    assert before[0] < before[-1] / 1000


def test_the_embedding_is_scikit_learns_pca(mnist, context):
    vectors = np.array(mnist.test.images[:500]).reshape(500, -1)
    points, share = inside.principal_plane(vectors)
    pca = PCA(2, svd_solver="full")
    np.testing.assert_allclose(np.abs(points), np.abs(pca.fit_transform(vectors)), atol=1)
    assert share == pytest.approx(pca.explained_variance_ratio_.sum(), abs=1e-4)
    model = context("fast").model
    assert any(text.startswith("After pool2: 600") for text in texts(mnistnn.plot("embedding", model, layer="pool2")))
    with pytest.raises(MnistnnError, match="It has: input, conv1"):
        mnistnn.plot("embedding", model, layer="nothing")


@pytest.mark.parametrize("recipe", ["book", "fast", "lines"])
def test_a_flip_changes_the_answer_where_noise_of_its_size_does_not(mnist, context, recipe):
    model, rng = context(recipe).model, np.random.default_rng(0)
    images = mnist.test.matched_to(model.classes).images[:6]
    flipped = np.array([backwards.smallest_flip(model, image) for image in images])
    assert (model.positions(flipped) != model.positions(images)).all()
    scrambled = images + rng.permuted((flipped - images.astype(int)).reshape(6, -1), axis=1).reshape(images.shape)
    assert (model.positions(scrambled.clip(0, 255).astype(np.uint8)) == model.positions(images)).sum() >= 5


def test_attention_maps_are_shares_of_the_patches(mnist, context):
    maps = inside.attention_maps(context("vit").model, mnist.test.images[0])
    assert {name: shares.shape for name, shares in maps.items()} == {"attention1": (4, 4, 4), "attention2": (4, 4, 4)}
    np.testing.assert_allclose(maps["attention2"].sum(axis=(1, 2)), 1, atol=1e-5)


def test_robustness_compares_models_on_the_same_images(context):
    figure = mnistnn.plot("robustness", {name: context(name).model for name in ("dense", "fast")})
    assert [len(axes.lines) for axes in figure.axes[:3]] == [2, 2, 2]
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == ["dense", "fast"]


@pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")
def test_each_run_has_its_own_curve_and_its_own_lowest_loss(mnist):
    some = mnistnn.Dataset("mnist", lambda: mnist.train.take(slice(1000)))
    first = mnistnn.train("dense", some, classes=[0, 1], validation=50, epochs=3)
    second = mnistnn.train(data=some, start=first, validation=100, epochs=3, classes=list(range(10)))
    loss = mnistnn.plot("curves", second).axes[0]
    assert [line.get_xdata()[0] for line in loss.lines if line.get_linewidth() == 1] == [3]  # the end of the first
    assert all(max(line.get_xdata()) <= 3 or min(line.get_xdata()) > 3 for line in loss.lines)
