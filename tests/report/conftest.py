import shutil

import pytest

from store import Store
from tests.report import logs
from tests.shared import unavailable

_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, which other tests' `asyncio.run` refuses."""
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        unavailable("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=[*_OFFLINE, "--no-first-run", "--disable-sync"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a conversation's report. The test fails if the page raises, breaks its own policy or asks for anything."""
    page, troubles, path = browser.new_page(viewport={"width": 1280, "height": 900}), [], tmp_path / "report.html"
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: troubles.append(error.stack))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith((path.as_uri(), "data:")) or troubles.append(sent.url))

    def visit(chat, at=None):
        path.write_text(logs.html(chat), "ascii")
        page.goto("about:blank")
        page.goto(path.as_uri() + (f"#{at}" if at else ""))
        return page

    yield visit
    page.close()
    assert troubles == []


@pytest.fixture
def owner(sqlite_url):
    """For tests of the page, which knows nothing of the database."""
    with Store(sqlite_url) as db:
        yield db.user("alice")
