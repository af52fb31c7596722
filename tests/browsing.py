"""Real browsers for the tests of both pages: Chromium through Playwright, and Firefox through WebDriver BiDi."""

import json
import re
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from itertools import count

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

# Without these, the browsers call home as they start.
_QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_QUIET_FIREFOX = {
    "network.dns.disabled": True,  # the tests need only 127.0.0.1
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
}


@contextmanager
def chromium(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET_CHROMIUM) as browser,
    ):
        yield browser


@contextmanager
def visit(browser, address, width=1280, script="", height=800, **options):
    """A page that must raise no script error and ask for nothing from elsewhere. `script` runs before it loads."""
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        page, errors, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        if script:
            page.add_init_script(script)
        page.goto(address)
        yield page
    assert not errors
    assert all(url.startswith((address, "data:")) for url in requests)


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def brightness(page):
    """Of the page's background, 0 to 255."""
    return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")


@contextmanager
def firefox(program, profile):
    """Playwright needs a Firefox of its own, so the system's is driven through the standard protocol."""
    (profile / "user.js").write_text(
        "".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _QUIET_FIREFOX.items())
    )
    command = [program("firefox-esr", "firefox"), "--headless", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()


class FirefoxTab:
    """Any error in a page's script fails the call during which it is reported."""

    def __init__(self, socket):
        self.socket, self.ids = socket, count()
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(60)))["type"] == "event":
            assert message["params"]["level"] != "error", message
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, address, width=1280):
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": 800})
        self.send("browsingContext.navigate", context=self.context, url=address, wait="complete")

    def evaluate(self, expression):
        """`$` is querySelector."""
        script = f"($ => JSON.stringify(({expression}) ?? null))(selector => document.querySelector(selector))"
        outcome = self.send("script.evaluate", expression=script, target={"context": self.context}, awaitPromise=False)
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def expect_text(self, selector, text):
        deadline = time.monotonic() + 20
        while (found := self.evaluate(f"$('{selector}').textContent")) != text and time.monotonic() < deadline:
            time.sleep(0.05)
        assert found == text

    def drag(self, selector, *places):
        """Through places given as fractions of the element. With none, a click in its middle."""
        box = self.evaluate(
            f"$('{selector}').scrollIntoView({{block: 'center'}}), $('{selector}').getBoundingClientRect()"
        )
        first, *others = (
            {"type": "pointerMove", "x": round(box["x"] + x * box["width"]), "y": round(box["y"] + y * box["height"])}
            for x, y in places or [(0.5, 0.5)]
        )
        self._act("pointer", first, {"type": "pointerDown", "button": 0}, *others, {"type": "pointerUp", "button": 0})

    def press(self, key):
        self._act("key", {"type": "keyDown", "value": key}, {"type": "keyUp", "value": key})

    def pdf(self):
        return b64decode(self.send("browsingContext.print", context=self.context, shrinkToFit=False)["data"])

    def _act(self, kind, *actions):
        self.send(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )
