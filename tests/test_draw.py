import io
import mimetypes
import re
import signal
import socket
import subprocess
import sys
import threading
from base64 import b64decode
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import numpy as np
import pages
import pytest
import requests
from browsing import brightness, chromium, firefox, fits_its_window, visit
from odd_contexts import AWKWARD, odd_context
from PIL import ExifTags, Image, ImageDraw
from pillow_heif import register_heif_opener
from playwright.sync_api import expect

import mnistnn
from mnistnn.core import limits
from mnistnn.views.drawing import make_app, open_server

SEVEN = [(0.35, 0.25), (0.65, 0.25), (0.47, 0.8)]  # as shares of the drawing area
ONE = [(0.15, 0.25), (0.15, 0.8)]


def picture_of(*strokes):
    picture, file = Image.new("L", (800, 600), 255), io.BytesIO()
    for stroke in strokes:
        ImageDraw.Draw(picture).line([(800 * x, 600 * y) for x, y in stroke], 0, 24, "curve")
    picture.save(file, "png")
    return file.getvalue()


@contextmanager
def serving(model, name="w.npz", port=0, before=lambda: None):
    app = make_app(model, name, f"mnistnn draw {name}")
    app.before_request(before)
    server = open_server(app, port)
    connections = []
    server.verify_request = lambda connection, _: connections.append(connection) or True
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        server.server_close()
        for connection in connections:  # as when its process ends: a browser keeps spare ones open
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def model():
    return mnistnn.load_model()


@pytest.fixture
def client(model):
    return make_app(model, "w.npz").test_client()


@pytest.fixture(scope="module")
def address(model):
    with serving(model) as served:
        yield served


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program) as opened:
        yield opened


def on_pad(page, stroke):
    box = page.locator("#pad").bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in stroke]


def draw(page, stroke, lift=True):
    first, *others = on_pad(page, stroke)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=4)
    if lift:
        page.mouse.up()


def test_the_server_reads_as_predict_does(client, model):
    picture = picture_of(ONE, SEVEN)
    answer, reading = client.post("/read", data=picture).json, mnistnn.read_picture(picture, model)
    assert answer["text"] == reading.text == "17"
    for sent, digit in zip(answer["digits"], reading.digits, strict=True):
        assert [bar["probability"] for bar in sent["bars"]] == pytest.approx(list(digit.probabilities))
        assert b64decode(sent["pixels"]) == digit.image.tobytes()
    assert [layer["name"] for layer in answer["activations"]["layers"]] == list(model.trace(digit.image))[1:]
    assert client.post("/activations", data=digit.image.tobytes()).json == answer["activations"]


def test_without_weights_it_answers_as_predict_does():
    photo = pages.encoded(pages.CONDITIONS["black rules"]("47.05", np.random.default_rng(0)), "PNG")
    answer = make_app(None, "handwriting").test_client().post("/read", data=photo).json
    reading = mnistnn.read_picture(photo)
    assert (answer["text"], answer["table"]) == (reading.text, None)
    for sent, digit in zip(answer["digits"], reading.digits, strict=True):
        assert [bar["probability"] for bar in sent["bars"]] == pytest.approx(list(digit.probabilities))


def test_a_sheet_is_shown_as_a_table_whose_cells_lead_to_the_photo(browser):
    rows = [["name", "12", "305"], ["Anna", "", "47"]]
    pages.sheet(rows, np.random.default_rng(0), ruled=True).save("sheet.png")
    with serving(None) as address, visit(browser, address) as page:
        page.set_input_files("#photo", "sheet.png")
        texts = [re.compile(each) for each in (r"^\?$", "12", "305", r"^\?$", "^$", "47")]
        expect(page.locator("#table td")).to_have_text(texts)
        expect(page.locator("#table td:first-child .doubtful")).to_have_count(2)
        page.locator("#table").get_by_text("47").click()
        pad, marked = (page.locator(name).bounding_box() for name in ("#pad", "#cell"))
        across = (marked["x"] + marked["width"] / 2 - pad["x"]) / pad["width"]
        assert across == pytest.approx(580 / 760, abs=0.04)
        assert marked["y"] > pad["y"] + pad["height"] / 2
        expect(page.locator("#closeup")).to_be_visible()
        page.click("#clear")
        expect(page.locator("#sheet")).to_be_hidden()
        expect(page.locator("#cell")).to_be_hidden()


@pytest.mark.parametrize("recipe", ["book", "lines", "learned-filters"])
def test_any_weights_work(weights, recipe):
    model = mnistnn.load_model(weights(recipe))
    answer = make_app(model, "w.npz").test_client().post("/read", data=picture_of(SEVEN)).json
    assert answer["text"] in model.classes
    assert answer["activations"]["layers"][-1]["name"] == "dense2"


def test_a_blank_picture_has_no_answer(client):
    answer = client.post("/read", data=picture_of()).json
    assert (answer["text"], answer["digits"]) == ("", [])


@pytest.mark.parametrize("path", ["/read", "/activations"])
@pytest.mark.parametrize("content", [b"", b"no picture", picture_of(SEVEN)[:200]], ids=["empty", "text", "cut"])
def test_bad_input_gets_a_message(client, path, content):
    response = client.post(path, data=content)
    assert response.status_code == 400
    assert response.json["error"]


@pytest.mark.parametrize("path", ["/", "/static/draw.js"])
def test_foreign_hosts_are_refused(client, path):
    for host, status in [("localhost:8228", 200), ("other.example", 400), ("localhost.other.example", 400)]:
        with client.get(path, headers={"Host": host}) as response:
            assert response.status_code == status


def test_other_sites_cannot_post(client):
    assert client.post("/read", data=picture_of(), headers={"Origin": "http://other.example"}).status_code == 403


def test_oversized_uploads_are_refused(client, address):
    response = client.post("/read", data=bytes(limits.UPLOAD_BYTES + 1))
    assert response.status_code == 413
    assert "limit of 40 MiB" in response.json["error"]
    without_length = iter([picture_of(SEVEN), bytes(limits.UPLOAD_BYTES)])
    assert requests.post(address + "read", data=without_length, timeout=30).status_code == 413


def test_the_command_takes_a_free_port_and_stops_on_a_signal():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-m", "mnistnn", "draw", "--no-browser", "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                found = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())
                assert int(found[1]) != port
                assert '"name": "handwriting"' in requests.get(found[0], timeout=30).text
            finally:
                process.send_signal(signal.SIGTERM)
            assert process.stderr.read().splitlines()[0].startswith(f"Port {port} is not free")
    assert process.returncode == 130


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_a_seven_is_read_while_it_is_drawn(browser, address, width, scheme):
    with visit(browser, address, width, color_scheme=scheme) as page:
        layer = page.locator("#layers img").first
        expect(layer).to_have_css("opacity", "0.12")
        blank = layer.get_attribute("src")
        draw(page, SEVEN, lift=False)
        expect(page.locator("#answer")).to_have_text("7")
        expect(page.locator(".bar.best span").first).to_have_text("7")
        expect(layer).not_to_have_attribute("src", blank)
        page.mouse.up()
        assert fits_its_window(page)
        assert (brightness(page) < 128) == (scheme == "dark")

        draw(page, ONE)
        expect(page.locator("#answer")).to_have_text("17")
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#answer")).to_have_text("7")
        page.get_by_role("button", name="Clear").press("Enter")
        expect(page.locator("#answer")).to_have_text("")
        expect(layer).to_have_css("filter", "contrast(0)")
        page.keyboard.press("Control+z")
        expect(page.locator("#answer")).to_have_text("7")


def test_a_finger_draws(browser, address):
    with visit(browser, address, 360, has_touch=True) as page:
        screen = page.context.new_cdp_session(page)
        for kind, (x, y) in zip(["touchStart", "touchMove", "touchMove"], on_pad(page, SEVEN), strict=True):
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        expect(page.locator("#answer")).to_have_text("7")


def test_the_keyboard_draws(browser, address):
    with visit(browser, address) as page:
        to_start = ["Tab", *["ArrowUp"] * 5, *["ArrowLeft"] * 3]
        for key in [
            *to_start,
            "Space",
            *["ArrowRight"] * 7,
            *(["ArrowDown"] * 3 + ["ArrowLeft"]) * 4,
            "Space",
        ]:
            page.keyboard.press(key)
        expect(page.locator("#answer")).to_have_text("7")
        page.keyboard.press("Escape")
        expect(page.locator("#answer")).to_have_text("")


def test_a_dropped_photo_is_read_and_each_digit_can_be_looked_into(browser, address):
    with visit(browser, address) as page:
        transfer = page.evaluate_handle(
            """bytes => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([new Uint8Array(bytes)], "photo.png"));
                return transfer;
            }""",
            list(picture_of(ONE, SEVEN)),
        )
        page.dispatch_event("#pad", "drop", {"dataTransfer": transfer})
        expect(page.locator("#answer")).to_have_text("17")
        seven = page.locator("#prepared").get_attribute("src")
        box, corners = page.locator("#boxes .selected").bounding_box(), np.array(on_pad(page, SEVEN))
        assert np.allclose([box["x"], box["y"]], corners.min(axis=0), atol=12)
        assert np.allclose([box["width"], box["height"]], np.ptp(corners, axis=0), atol=24)

        page.get_by_role("button", name="1", exact=True).press("Enter")
        expect(page.locator(".bar.best span").first).to_have_text("1")
        expect(page.locator("#prepared")).not_to_have_attribute("src", seven)

        page.mouse.click(*on_pad(page, SEVEN)[0])
        expect(page.locator(".bar.best span").first).to_have_text("7")
        expect(page.locator("#answer")).to_have_text("17")
        draw(page, SEVEN)
        expect(page.locator("#answer")).to_have_text("7")
        page.keyboard.press("Control+z")
        expect(page.locator("#answer")).to_have_text("17")


def choose_file(page, content):
    page.locator("#photo").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": content})


def test_a_refused_file_or_a_folder_costs_no_work(browser, address, tmp_path):
    with visit(browser, address) as page:
        draw(page, SEVEN)
        choose_file(page, b"no")
        expect(page.locator("#error")).to_contain_text("a.png")
        expect(page.locator("#answer")).to_have_text("7")
        drag = {"x": 200, "y": 200, "data": {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}}
        screen = page.context.new_cdp_session(page)
        for kind in ("dragEnter", "dragOver", "drop"):
            screen.send("Input.dispatchDragEvent", {"type": kind, **drag})
        expect(page.locator("#error")).to_contain_text("is a folder")
        draw(page, ONE)
        expect(page.locator("#answer")).to_have_text("17")
        expect(page.locator("#error")).to_be_empty()


@pytest.mark.parametrize("kind", ["tiff", "webp", "heif"])
def test_any_photo_shows_upright_under_its_boxes(browser, address, kind):
    register_heif_opener()
    turned, exif, file = Image.open(io.BytesIO(picture_of(SEVEN))).rotate(90, expand=True), Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    turned.save(file, kind, exif=exif.tobytes())
    with visit(browser, address) as page:
        choose_file(page, file.getvalue())
        expect(page.locator("#answer")).to_have_text("7")
        box = page.locator("#boxes div").bounding_box()
        assert np.allclose([box["x"], box["y"]], np.min(on_pad(page, SEVEN), axis=0), atol=12)
        shade = "(pad, [x, y]) => pad.getContext('2d').getImageData(x * pad.width, y * pad.height, 1, 1).data[0]"
        assert all(page.locator("#pad").evaluate(shade, point) < 100 for point in [(0.4, 0.25), (0.56, 0.525)])


def test_a_tab_outlives_its_server(browser, model, weights):
    with ExitStack() as first_server:
        address = first_server.enter_context(serving(model, "old.npz"))
        port = urlsplit(address).port
        with visit(browser, address) as page:
            draw(page, ONE)
            draw(page, SEVEN)
            expect(page.locator("#answer")).to_have_text("17")
            expect(page.locator("body")).to_have_attribute("aria-busy", "false")
            first_server.close()
            with serving(mnistnn.load_model(weights("lines")), "new.npz", port):
                page.get_by_role("button", name="1", exact=True).click()
                expect(page.locator("#model")).to_have_text("Model: new.npz. It knows 4, 5.")
                expect(page.locator(".bar :first-child")).to_have_text(["4", "5"])
                expect(page.locator("#layers b")).to_have_text(["conv1", "pool1", "dense1", "dense2"])
            draw(page, ONE)
            expect(page.locator("#error")).to_contain_text(f"mnistnn draw new.npz --port {port}")
            expect(page.locator("#answer")).to_have_text("")


def test_no_old_answer_stays_while_the_server_is_suspended(browser, model):
    awake = threading.Event()
    awake.set()
    with serving(model, before=lambda: awake.wait(30) and None) as address, visit(browser, address) as page:
        page.clock.install()
        draw(page, SEVEN)
        expect(page.locator("#answer")).to_have_text("7")
        awake.clear()
        draw(page, ONE)
        expect(page.locator("#answer")).to_have_text("")
        page.clock.fast_forward(5000)
        expect(page.locator("#error")).to_contain_text("suspended")
        awake.set()
        expect(page.locator("#answer")).to_have_text("17")
        expect(page.locator("#error")).to_be_empty()


@pytest.mark.parametrize("width", [360, 720, 1100, 1400])
def test_no_answer_is_cut(browser, address, width):
    measure = """async text => {
        const { blank } = JSON.parse(document.body.dataset.settings);
        const digits = [{ bars: blank.blankBars }];
        (await import("./static/display.js")).showAnswer({ ...blank, text, digits }, null, null);
        const [answer, range] = [document.querySelector("#answer"), new Range()];
        range.selectNodeContents(answer);
        const [letters, room] = [range.getBoundingClientRect(), answer.getBoundingClientRect()];
        const lines = new Set([...range.getClientRects()].map(({ top }) => top)).size;
        return [letters.right <= room.right + 1 && letters.bottom <= room.bottom + 1, lines];
    }"""
    with visit(browser, address, width) as page:
        for text in ("2027", "-1 234.50", "12\n34\n56", "1\n" * 11 + "2"):
            assert page.evaluate(measure, text) == [True, text.count("\n") + 1]
        assert page.evaluate(measure, "1234567890" * 9)[0]


def test_the_page_needs_neither_the_systems_media_types_nor_coalesced_events(browser, address, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("draw.js")[0] == "text/plain"
    with visit(browser, address, script="delete PointerEvent.prototype.getCoalescedEvents") as page:
        expect(page.locator("#frame")).to_have_css("position", "relative")
        draw(page, SEVEN)
        expect(page.locator("#answer")).to_have_text("7")


@pytest.mark.slow
def test_the_page_works_in_firefox(program, address, tmp_path):
    with firefox(program, tmp_path) as tab:
        tab.goto(address)
        tab.drag("#pad", *SEVEN)
        tab.expect_text("#answer", "7")
        tab.drag("#pad", *ONE)
        tab.expect_text("#answer", "17")
        tab.drag("#digits button")
        tab.expect_text(".bar.best span", "1")
        for button, answer in [("#clear", ""), ("#undo", "17"), ("#undo", "7")]:
            tab.drag(button)
            tab.expect_text("#answer", answer)


def test_class_names_stay_text(browser):
    with serving(odd_context(shape=(20, 30)).model) as address, visit(browser, address, 360) as page:
        expect(page.locator(".bar").nth(1)).to_contain_text(AWKWARD[1][:15])
        draw(page, SEVEN)
        expect(page.locator("#message")).to_contain_text("sure")
        assert page.locator("#injected").count() == 0
        assert fits_its_window(page)


def test_a_restarted_server_is_noticed_without_a_stroke(browser, model, weights):
    with ExitStack() as first_server:
        address = first_server.enter_context(serving(model, "old.npz"))
        with visit(browser, address) as page:
            expect(page.locator("#model")).to_contain_text("old.npz")
            first_server.close()
            with serving(mnistnn.load_model(weights("lines")), "new.npz", urlsplit(address).port):
                expect(page.locator("#model")).to_have_text("Model: new.npz. It knows 4, 5.")


def test_clear_and_undo_during_a_long_read(browser, model):
    awake = threading.Event()
    awake.set()
    with serving(model, before=lambda: awake.wait(30) and None) as address, visit(browser, address) as page:
        page.clock.install()
        draw(page, SEVEN)
        expect(page.locator("#answer")).to_have_text("7")
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        for button, message, answer in ("Undo", "sure", "7"), ("Clear", "Nothing drawn yet", ""):
            awake.clear()
            choose_file(page, picture_of(ONE))
            expect(page.locator("body")).to_have_attribute("aria-busy", "true")
            page.get_by_role("button", name=button).click()
            page.clock.fast_forward(1000)
            awake.set()
            expect(page.locator("body")).to_have_attribute("aria-busy", "false")
            expect(page.locator("#message")).to_contain_text(message)
            expect(page.locator("#answer")).to_have_text(answer)
        page.dispatch_event("body", "keydown", {"key": "Z", "ctrlKey": True})  # with Caps Lock
        expect(page.locator("#answer")).to_have_text("7")


def test_the_chosen_digit_stays_chosen_while_drawing_goes_on(browser, address):
    with visit(browser, address) as page:
        draw(page, ONE)
        draw(page, SEVEN)
        expect(page.locator("#answer")).to_have_text("17")
        page.get_by_role("button", name="1", exact=True).click()
        draw(page, SEVEN)
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#digits [aria-pressed=true]")).to_have_text("1")


def test_on_a_phone_messages_are_in_sight_and_a_photo_can_be_scrolled_over(browser, address):
    with visit(browser, address, width=360, height=500, has_touch=True) as page:
        choose_file(page, picture_of(ONE))
        expect(page.locator("#answer")).to_have_text("1")
        touch = page.context.new_cdp_session(page)
        for kind, points in ("touchStart", [250]), ("touchMove", [200]), ("touchMove", [150]), ("touchEnd", []):
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 180, "y": y} for y in points]})
        page.wait_for_function("() => scrollY > 0")
        expect(page.locator("#pad")).to_contain_class("photo")
        page.evaluate("scrollTo(0, 0)")
        choose_file(page, b"no picture")
        expect(page.locator("#error")).to_contain_text("not a picture")
        expect(page.locator("#error")).to_be_in_viewport(ratio=1)
