import re
from pathlib import Path

import numpy as np
import pytest
from browsing import brightness, chromium, fits_its_window, visit
from odd_contexts import AWKWARD, many, odd_context
from playwright.sync_api import expect

import mnistnn
from mnistnn.views.charts import Chart, Line
from mnistnn.views.context import ViewContext
from mnistnn.views.report import report


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program) as opened:
        yield opened


@pytest.fixture(scope="module")
def book(weights, tmp_path_factory):
    context = ViewContext(mnistnn.load_model(weights("book")), "book.npz")
    return context, saved(context, tmp_path_factory.mktemp("report"))


def saved(context, folder=Path()):
    path = (folder / "report.html").resolve()
    path.write_text(report(context), encoding="utf-8")
    return path.as_uri()


def test_the_command_writes_a_small_report_and_keeps_an_earlier_one(cli, weights):
    Path("report.html").write_text("mine")
    run = cli("visualize", weights("fast"), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "matplotlib" not in run.stderr  # importing it would take longer than the report does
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
    right = context.model.labels(mnist.test.images) == mnist.test.labels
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


def test_a_chart_puts_points_where_its_ticks_say():
    chart = Chart("Loss", "epochs", [Line("a", [1, 4], [0.5, 2.5])], shares=False)
    across, up = ({label: place for place, label in ticks} for ticks in (chart.x_ticks, chart.y_ticks))
    assert chart.lines["a"] == [(across["1"], up["0.5"]), (across["4"], up["2.5"])]
    assert up["2.5"] < up["0.5"]


def test_a_cell_opens_the_images_behind_it(browser, book, mnist):
    context, address = book
    behind = np.flatnonzero((mnist.test.labels == 4) & (context.model.labels(mnist.test.images) == 9))
    with visit(browser, address) as page:
        cell = page.get_by_title(f"4 read as 9: {len(behind)}", exact=True)
        cell.press("Enter")
        expect(page.locator("dialog h2")).to_have_text("4 read as 9")
        shown = page.locator("dialog figcaption").all_text_contents()
        assert len(shown) >= min(len(behind), 20)
        assert shown == [f"#{number}" for number in behind[: len(shown)]]
        pixels = page.locator("dialog canvas").last.evaluate(
            "canvas => [...canvas.getContext('2d').getImageData(0, 0, 28, 28).data]"
        )
        assert np.corrcoef(pixels[::4], mnist.test.images[behind[len(shown) - 1]].ravel())[0, 1] < -0.999
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_names_stay_text(browser):
    with visit(browser, saved(odd_context()), width=360) as page:
        expect(page.locator("h1")).to_have_text("$odd<i>.npz")
        assert page.locator("tbody th").all_text_contents()[:3] == list(AWKWARD[:3])
        page.locator("tbody tr").nth(1).locator("button").first.click()
        expect(page.locator("dialog h2")).to_contain_text(AWKWARD[1])
        assert page.locator("#injected").count() == 0
        assert fits_its_window(page)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_it_fits_the_window_and_follows_the_theme(browser, book, width, scheme):
    with visit(browser, book[1], width, color_scheme=scheme) as page:
        assert fits_its_window(page)
        assert (brightness(page) < 128) == (scheme == "dark")
