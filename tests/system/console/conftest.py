import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import program

PATIENCE_MS = 180_000


# Not for the whole session: Playwright keeps an event loop running, which other tests would meet.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_console(browser):
    """Opens a server's console. A script error, a policy breach or a foreign request fails."""
    contexts, faults = [], []

    def note(message):
        # The browser logs every 4xx, and the console is expected to meet some.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def start(server, path="", page_path="/", **options):
        # A zone far from UTC shows up any time that is read in the browser's zone.
        contexts.append(browser.new_context(timezone_id="Asia/Tokyo", **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", note)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
        page.goto(f"{server.url}{page_path}#/{path}")
        return page

    yield start
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="session")
def api(sqlite_server):
    return sqlite_server.api


@pytest.fixture(scope="session")
def model(sqlite_server):
    return sqlite_server.api.trained_model()


@pytest.fixture
def visit(open_console, sqlite_server):
    return lambda path="", **options: open_console(sqlite_server, path, **options)
