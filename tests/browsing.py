"""Real Chromium for the tests of both pages."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# Without these, Chromium calls home as it starts.
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET) as browser,
    ):
        yield browser


@contextmanager
def visit(browser, address, width=1280, **options):
    """A page that must raise no script error and ask for nothing from elsewhere."""
    with browser.new_context(viewport={"width": width, "height": 800}, **options) as context:
        page, errors, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
    assert not errors
    assert all(url.startswith((address, "data:")) for url in requests)


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def brightness(page):
    """Of the page's background, 0 to 255."""
    return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")
