"""User actions and locators for the browser tests."""

import re
import time
from urllib.parse import parse_qs, urlsplit

from axe_playwright_python.sync_playwright import Axe
from browser_session import wait_for_render
from playwright.sync_api import expect

from nicheboard.dashboard.auth.middleware import CALLBACK_ROUTE


def navigate_to(page, title, tab=None):
    """Open the navbar section `title` and, optionally, its `tab`."""
    if not tab or page.locator("h1").inner_text() != title:
        page.locator("#top-bar").get_by_role("link", name=title, exact=True).click()
        expect(page.locator("h1")).to_have_text(title)
        wait_for_render(page)
    if tab:
        page.locator(".tabs").get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(".tabs .active")).to_have_text(tab)
        wait_for_render(page)


def locate_sentence(page, name):
    return page.locator(f"#panel-{name} .sentence")


def parse_query(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def select_option(page, field, option, typed=False, value=None):
    """Pick `option` in a dropdown, and wait until the URL has it, or `value`, for `field`."""
    page.locator(f".field-{field} .dash-dropdown").click()
    if typed:
        page.get_by_placeholder("write your own").fill(option)
    page.get_by_role("dialog").get_by_text(option, exact=True).click()
    page.keyboard.press("Escape")
    page.wait_for_function(
        "([field, value]) => new URLSearchParams(location.search).getAll(field).includes(value)",
        arg=[field, value or option],
    )
    wait_for_render(page)


def move_pointer_to(page, mark):
    """Move the pointer to the centre of `mark`, and return that position.

    Plotly listens on a layer above its marks, so Playwright cannot hover on a mark itself.
    """
    mark.evaluate("mark => mark.scrollIntoView({block: 'center', behavior: 'instant'})")
    box = mark.bounding_box()
    centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*centre, steps=3)
    return centre


def click_mark(page, mark):
    page.mouse.click(*move_pointer_to(page, mark), delay=100)


def download_panel(page, name, file_format):
    """Save a panel as "SVG", "PNG", "CSV" or "Excel", and return the download."""
    with page.expect_download() as download:
        page.locator(f"#panel-{name} .downloads").get_by_text(file_format).click()
    return download.value


def get_accessibility_violations(page):
    """Return axe-core's serious and critical findings."""
    violations = Axe().run(page).response["violations"]
    return [
        (rule["id"], node["html"][:160], node["failureSummary"][:240])
        for rule in violations
        if rule["impact"] in ("serious", "critical")
        for node in rule["nodes"][:3]
    ]


def upload_files(page, slot, files, kind="files"):
    with page.expect_file_chooser() as file_chooser:
        page.locator(f"#slot-{slot} .choose[value={kind}]").click()
    file_chooser.value.set_files(files)


class HeldCallback:
    """Delays the requests whose body contains `marker`, to force an order on their responses."""

    def __init__(self, page, marker):
        self.page, self.marker, self.routes, self.is_holding = page, marker, [], True
        page.route(re.compile(CALLBACK_ROUTE), self._handle_route)

    def wait_for_request(self):
        deadline = time.monotonic() + 30
        while not self.routes:
            assert time.monotonic() < deadline, f"no request contains {self.marker}"
            self.page.evaluate("new Promise(requestAnimationFrame)")

    def release(self):
        """Wait until the held requests have been answered and drawn, and hold no more."""
        self.wait_for_request()
        self.is_holding = False
        for route in self.routes:
            route.continue_()
            route.request.response().finished()
        for _ in range(2):
            self.page.evaluate("new Promise(requestAnimationFrame)")

    def _handle_route(self, route):
        if self.is_holding and self.marker in route.request.post_data:
            self.routes.append(route)
        else:
            route.fallback()
