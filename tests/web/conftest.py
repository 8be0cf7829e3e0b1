import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.programs import require

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        chromium = playwright.chromium.launch(executable_path=program, args=flags)
        # Times must show in UTC, wherever the browser is.
        size = {"width": 1280, "height": 1000}
        yield chromium.new_context(timezone_id="Asia/Kolkata", viewport=size)


@pytest.fixture
def page(browser):
    """A test fails if its page opens a dialog, throws, breaks the policy or asks another host."""
    page, faults = browser.new_page(), []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" not in sent.url and faults.append(sent.url))
    yield page
    page.close()
    assert not faults
