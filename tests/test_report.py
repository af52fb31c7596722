import html
import re
import subprocess
import tomllib
from base64 import b64decode
from pathlib import Path

import numpy as np
import pytest
from browsing import brightness, chromium, firefox, fits_its_window, visit
from msgspec.structs import replace
from odd_contexts import AWKWARD, many, odd_context
from PIL import Image
from playwright.sync_api import expect

import mnistnn
from mnistnn.model.recipe import load_recipe, recipe_names
from mnistnn.scoring.evaluation import Evaluation
from mnistnn.views.context import ViewContext
from mnistnn.views.report import report
from mnistnn.views.training_record import recipe_in_effect

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program) as opened:
        yield opened


@pytest.fixture(scope="module")
def tab(program, tmp_path_factory):
    with firefox(program, tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


@pytest.fixture(scope="module")
def small(mnist):
    return mnistnn.Dataset("mnist", lambda: mnist.train.take(slice(500)), lambda: mnist.test.take(slice(200)))


@pytest.fixture(scope="module")
def book(weights, tmp_path_factory):
    context = ViewContext(mnistnn.load_model(weights("book")), "book.npz")
    return context, saved(context, tmp_path_factory.mktemp("report"))


def saved(context, folder=Path()):
    path = (folder / "report.html").resolve()
    path.write_text(report(context), encoding="utf-8")
    return path.as_uri()


def told(model, data=None):
    """The report's words, as far as the learning curves."""
    page = report(ViewContext(model, "w.npz", data)).split("<body>")[1].split("Every image")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def shows_image(canvas, image):
    pixels = canvas.evaluate("canvas => [...canvas.getContext('2d').getImageData(0, 0, 28, 28).data]")
    return np.corrcoef(pixels[::4], image.ravel())[0, 1] < -0.999


def test_the_command_writes_a_small_report_and_keeps_an_earlier_one(cli, weights):
    Path("report.html").write_text("mine")
    cli("visualize", weights("fast"))
    assert Path("report.1.html").read_text() == "mine"
    assert Path("report.html").stat().st_size < 5_000_000
    score = cli("evaluate", weights("fast")).stdout.splitlines()[-1]
    assert score in Path("report.html").read_text(encoding="utf-8")


def test_the_report_names_no_folder_and_calls_training_images_that(cli, mnist):
    folder = Path("private folder").resolve()
    folder.mkdir()
    np.savez(folder / "mine.npz", x_train=mnist.train.images[:80], y_train=mnist.train.labels[:80])
    mnistnn.train("book", folder / "mine.npz", hidden=20, epochs=20).save(folder / "w.npz")
    cli("visualize", folder / "w.npz", "-o", "out.html")
    page = Path("out.html").read_text(encoding="utf-8")
    assert "80 TRAINING images of mine.npz" in page
    assert "Test score" not in page
    assert "private folder" not in page


def test_marks_match_the_answers(book, mnist):
    context, _ = book
    right = context.model.positions(mnist.test.images) == mnist.test.labels
    assert re.findall("[□■]", report(context)) == ["□" if hit else "■" for hit in right]


def test_no_mistakes_and_no_history():
    page = report(odd_context(all_right=True))
    assert "There are no mistakes" in page
    assert "no record of their training" in page


@pytest.mark.parametrize(
    "odd",
    [
        {"classes": many(62), "shape": (8, 8), "count": 100_000, "hidden": 8},
        {"classes": many(3000), "shape": (8, 8)},
        {"shape": (150, 200), "hidden": 16},
    ],
)
def test_the_report_stays_small(odd):
    assert len(report(odd_context(**odd)).encode()) < 5_000_000


def test_the_books_run_is_told_as_it_was(small):
    model = mnistnn.train("book", small, classes=[0, 1], per_class=20, epochs=30, hidden=10)
    words = told(model, small)
    assert "40 images of mnist classes 0, 1 length 30 epochs: 1,200 samples in 1,200 updates" in words
    assert "of mnist (only the classes 0, 1)" in words
    assert "squared error" in words
    assert not re.search("cross-entropy|momentum", words)


def test_a_run_that_reached_its_goal_gives_its_own_length(weights):
    model = mnistnn.load_model(weights("lines"))
    words = told(model)
    assert f"{model.metadata.history[-1].samples:,} samples" in words
    assert "every training sample was right" in words
    assert "epochs =" not in words


def test_every_run_is_told_with_its_ending_and_diagnosis(small):
    stalled = mnistnn.train("lines", small, input_scale=1, samples=400)
    training = mnistnn.Training.prepare(None, small, start=stalled, samples=4000, classes=[4, 5], per_class=5)
    next(progress for progress in training.run() if progress.samples == 80)
    first, second = re.split("Run . of 2", told(training.model, small))[1:]
    assert all(words in first for words in ("400 samples", "ran to its end", "saturated"))
    assert all(words in second for words in ("2 epochs: 80 samples", "STOPPED EARLY"))


def test_without_a_record_of_runs_only_the_curves_are_believed(small):
    model = mnistnn.train("book", small, epochs=2, hidden=50)
    model.metadata = replace(model.metadata, runs=(), recipe=model.metadata.recipe.changed({"epochs": 9}))
    words = told(model, small)
    assert "cover 1,000 samples in 2 epochs" in words
    assert words.index("may be more than was done") < words.index("epochs = 9")
    assert "First came 1,000 samples" in told(mnistnn.train(data=small, start=model, epochs=1), small)
    model.metadata = replace(model.metadata, history=())
    assert not re.search("epochs|lr =|optimizer", told(model, small))


@pytest.mark.parametrize("name", recipe_names())
def test_the_recipe_that_is_shown_can_be_trained_again(name):
    Path("shown.toml").write_text(recipe_in_effect(load_recipe(name)), encoding="utf-8")
    assert load_recipe("shown.toml") == load_recipe(name)
    assert ("loss" in tomllib.loads(Path("shown.toml").read_text("utf-8"))) == (name != "book")


def test_the_charts_are_those_of_the_plots(small):
    model = mnistnn.train("book", small, epochs=2, hidden=50, validation=100)
    charts = re.findall('svg\\+xml;base64,([^"]*)', report(ViewContext(model, "w.npz", small)))
    assert [b">validation<" in b64decode(chart) for chart in charts] == [True, True, False, False, False]


@pytest.mark.parametrize("how", ["hover", "tap", "keys"])
def test_a_mark_shows_its_image(browser, book, mnist, how):
    context, address = book
    answers = context.model.positions(mnist.test.images)
    wrong = np.flatnonzero(answers != mnist.test.labels)
    place = 1 if how == "keys" else len(wrong) - 1
    with visit(browser, address, 360 if how == "tap" else 1280, has_touch=how == "tap") as page:
        mark, number = page.locator(".marks b").nth(place), wrong[place]
        if how == "keys":
            page.locator(".marks").press("ArrowRight")
            page.keyboard.press("ArrowRight")
        else:
            getattr(mark, how)()
        expect(page.locator("#peek")).to_be_in_viewport(ratio=1)
        expect(page.locator("#peek")).to_have_text(f"#{number}: {mnist.test.labels[number]} read as {answers[number]}")
        assert shows_image(page.locator("#peek canvas"), mnist.test.images[number])
        assert mark.bounding_box()["height"] >= (15 if how == "tap" else 10)


def test_a_cell_opens_the_images_behind_it(browser, book, mnist):
    context, address = book
    behind = np.flatnonzero((mnist.test.labels == 4) & (context.model.positions(mnist.test.images) == 9))
    with visit(browser, address) as page:
        cell = page.locator(".matrix tbody tr").nth(4).locator("td").nth(9).get_by_role("button")
        expect(cell).to_have_text(str(len(behind)))
        cell.press("Enter")
        expect(page.locator("dialog h2")).to_have_text("4 read as 9")
        shown = page.locator("dialog figcaption").all_text_contents()
        assert len(shown) >= min(len(behind), 20)
        assert shown == [f"#{number}" for number in behind[: len(shown)]]
        assert shows_image(page.locator("dialog canvas").last, mnist.test.images[behind[len(shown) - 1]])
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_arrows_move_in_the_matrix_and_close_stays_in_sight(browser):
    with visit(browser, saved(odd_context(classes=("a", "b"), shape=(8, 8), count=800)), 360) as page:
        cells = page.locator(".matrix tbody td > *, .matrix tbody td:empty")
        cells.first.focus()
        for key, place in [("ArrowUp", 0), ("ArrowRight", 1), ("ArrowDown", 3), ("ArrowLeft", 2)]:
            page.keyboard.press(key)
            expect(cells.nth(place)).to_be_focused()
        assert page.locator(".matrix [tabindex='0']").count() == 1
        max(page.locator(".matrix button:not(.right)").all(), key=lambda cell: int(cell.text_content())).click()
        page.locator("dialog figure").last.scroll_into_view_if_needed()
        expect(page.locator("dialog figure").first).not_to_be_in_viewport()
        expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)


def test_long_names_stay_apart_and_in_order(browser):
    classes = tuple(f"{'שלום ' * 20}{letter}" for letter in "אבג")
    with visit(browser, saved(odd_context(classes=classes))) as page:
        assert len(set(page.locator(".matrix tbody th").all_text_contents())) == 3
        assert len(set(page.locator("#mistakes div > bdi").all_text_contents())) > 1
    with visit(browser, saved(odd_context(classes=("אב", "גד")))) as page:
        names = page.locator("#mistakes figure").first.locator("div bdi").all()
        true, answer = (name.bounding_box() for name in names)
        assert true["x"] < answer["x"]


@pytest.fixture(scope="module")
def crowded(tmp_path_factory, weights):
    """A long recipe, and a matrix of 47 classes with a count in nearly every cell."""
    context = odd_context("resnet", tuple(f"c{n}" for n in range(47)), (24, 24), 3000)
    history = mnistnn.load_model(weights("book")).metadata.history
    context.model.metadata = replace(context.model.metadata, history=history)
    rng = np.random.default_rng(0)
    context.evaluation = Evaluation(context.eval_set, rng.integers(0, 47, 3000))
    return saved(context, tmp_path_factory.mktemp("crowded"))


@pytest.mark.parametrize(
    "engine", ["browser", pytest.param("tab", marks=pytest.mark.slow)], ids=["chromium", "firefox"]
)
def test_nothing_is_lost_in_print(request, program, crowded, engine):
    opened = request.getfixturevalue(engine)
    if engine == "tab":
        opened.goto(crowded)
        Path("a.pdf").write_bytes(opened.pdf())
    else:
        with visit(opened, crowded) as page:
            page.pdf(path="a.pdf", format="A4")
    text = subprocess.check_output([program("pdftotext"), "-layout", "a.pdf", "-"], encoding="utf-8")
    pages = text.split("\f")[:-1]
    assert all(words in text for words in ('name = "resnet"', "elastic = 0.3", "2900", "Made by mnistnn"))
    for page_text in pages:  # none ends with a heading and its one line
        assert not re.search(r"(Every image|What is taken for what|The worst mistakes|Weights)\n+.*\s*$", page_text)
    (number,) = (number for number, words in enumerate(pages, 1) if "What is taken for what" in words)
    rows = re.findall(r"^ *c\d+ ([\s\d]+)$", pages[number - 1], re.MULTILINE)  # pdftotext may wrap a row
    assert (len(rows), sum(map(int, " ".join(rows).split()))) == (47, 3000)
    subprocess.run([program("pdftoppm"), "-r", "40", "-f", str(number), "-singlefile", "a.pdf", "page"], check=True)
    with Image.open("page.ppm") as picture:
        red, green, _ = np.asarray(picture, int).T
    assert (red - green > 30).mean() > 0.1


@pytest.mark.slow
def test_the_report_works_in_firefox(tab, book, mnist):
    context, address = book
    answers = context.model.positions(mnist.test.images)
    number = np.flatnonzero(answers != mnist.test.labels)[0]
    tab.goto(address, 500)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tab.drag(".marks b")
    tab.expect_text("#peek", f"#{number}: {mnist.test.labels[number]} read as {answers[number]}")
    tab.evaluate("$('.matrix button').focus()")
    for key in "\ue014\ue015\ue006":  # right, down and Enter
        tab.press(key)
    tab.expect_text("dialog h2", "1 read as 1")


def test_names_stay_text(browser):
    with visit(browser, saved(odd_context()), width=360) as page:
        expect(page.locator("h1")).to_have_text("$odd<i>.npz")
        assert [name.get_attribute("title") for name in page.locator(".matrix tbody th").all()] == list(AWKWARD)
        page.locator(".matrix tbody tr").nth(1).locator("button").first.click()
        expect(page.locator("dialog h2")).to_contain_text(AWKWARD[1])
        assert page.locator("#injected").count() == 0
        assert fits_its_window(page)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_it_fits_the_window_and_follows_the_theme(browser, book, width, scheme):
    with visit(browser, book[1], width, color_scheme=scheme) as page:
        assert fits_its_window(page)
        assert (brightness(page) < 128) == (scheme == "dark")


def test_the_terminals_warnings_reach_the_report(small, mnist):
    first = mnistnn.train("dense", small, epochs=3)
    words = told(mnistnn.train(data=small, start=first, epochs=1, validation=100), small)
    assert "have seen the validation images" in words
    assert "held out" not in words
    turned = mnistnn.Dataset.from_arrays(mnist.test.images[:200].swapaxes(1, 2), mnist.test.labels[:200])
    assert "look transposed" in told(first, turned)


def test_the_record_tells_what_the_run_really_had(small):
    assert "500 images of mnist and 60 drawn digits" in told(mnistnn.train("dense", small, epochs=1, drawn=60), small)
    words = told(mnistnn.train("lines", small, samples=80), small)
    assert all(part in words for part in ("Each image gives 4 samples", "MISSED its goal"))
    tiny = mnistnn.Dataset.from_arrays(small.train.images[:, ::3, ::3], small.train.labels)
    assert "the recipe is shrunk to fit" in told(mnistnn.train("fast", tiny, epochs=1, validation=50), tiny)

    training = mnistnn.Training.prepare("dense", small, epochs=300, batch_size=50)
    next(progress for progress in training.run() if progress.samples == 1650)
    training.finish()
    assert training.model.metadata.history[-1].samples == training.model.metadata.runs[-1].samples == 1650


@pytest.mark.slow
def test_the_arrow_keys_go_on_while_the_mouse_rests_on_the_marks(browser, book):
    with visit(browser, book[1], width=700, height=400) as page:
        page.locator(".marks b").first.hover()
        page.locator(".marks").focus()
        page.locator(".marks b").first.hover()
        for _ in range(150):
            page.keyboard.press("ArrowRight")
            page.evaluate("new Promise(requestAnimationFrame)")
        assert page.evaluate("[...document.querySelectorAll('.marks b')].findIndex((b) => b.className)") == 150


def test_on_a_phone_the_matrix_shows_all_ten_columns(browser, book):
    with visit(browser, book[1], width=340, height=700) as page:
        assert page.evaluate("(box => box.scrollWidth <= box.clientWidth)(document.querySelector('.scroll'))")
        assert page.evaluate("getComputedStyle(document.querySelector('.matrix tbody th')).position") == "sticky"
