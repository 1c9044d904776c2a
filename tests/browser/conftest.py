import os

import pytest
from hosts import launch_chromium
from playwright.sync_api import Error, expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            browser = launch_chromium(playwright)
        except Error:
            how = "No browser: install Chromium, or set CHROMIUM to the path of one."
            (pytest.fail if os.environ.get("CI") else pytest.skip)(how)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test on any error in the console, and on any request that leaves this machine."""
    page = browser.new_page(viewport={"width": 1400, "height": 1400})
    page.set_default_timeout(90_000)
    page.problems = problems = []
    local = ("http://127.0.0.1", "ws://127.0.0.1", "file:", "data:", "blob:")
    page.on("console", lambda note: note.type == "error" and problems.append(note.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))
    yield page
    found = list(problems)
    page.close()
    assert found == []
