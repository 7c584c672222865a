"""Browser fixtures. A console error, or a request to another host, fails the test."""

import pytest
from browser_session import launch_browser, record_page_errors, serve_directory, wait_for_render
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch_browser(playwright)


@pytest.fixture(scope="session")
def server_url(browser, study, studies_directory):
    """The URL of a server for `studies_directory`, which contains at least the simulated study."""
    with serve_directory(studies_directory) as url:
        yield url


@pytest.fixture
def open_page(browser, request):
    """A function that opens a path in an isolated browser context and waits for it to render.

    The default `origin` is `server_url`, whose server starts only if a test needs it.
    """
    errors_by_page = {}

    def open_page(path, origin=None, width=1280, **options):
        origin = origin or request.getfixturevalue("server_url")
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        errors_by_page[page] = record_page_errors(page, origin)
        page.goto(origin + path)
        wait_for_render(page)
        return page

    yield open_page
    for page, errors in errors_by_page.items():
        page.close()
        assert errors == []
