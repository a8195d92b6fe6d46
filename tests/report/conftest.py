import pytest

from store import Store
from tests.report import chromium, logs
from tests.shared import unavailable


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, which other tests' `asyncio.run` refuses."""
    if not chromium.PATH:
        unavailable("Chromium is not on PATH")
    with chromium.launched() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a conversation's report. The test fails if the page raises, breaks its own policy or asks for anything."""
    page, troubles, path = browser.new_page(viewport={"width": 1280, "height": 900}), [], tmp_path / "report.html"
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
