"""The user's input is kept while the server responds late or not at all."""

import re

import pytest
from browser_session import serve_directory, wait_for_render
from page_actions import HeldCallback
from playwright.sync_api import expect

from nicheboard.analysis import table

CALLBACK_PATTERN = re.compile("_dash-update-component")
GET_WIDTH = """() => {
    const [left, right] = document.querySelector('.js-plotly-plot').layout.xaxis.range;
    return right - left;
}"""
IS_DRAWN_AT = (
    """left => document.querySelector('.js-plotly-plot').layout?.meta.viewport.left == left"""
)
GET_FIGURE = """() => {
    const { data, layout } = document.querySelector('.js-plotly-plot');
    return JSON.stringify({ data, layout });
}"""
DRAW_FIGURE = """async text => {
    await Plotly.react(document.querySelector('.js-plotly-plot'), JSON.parse(text));
}"""
GET_WINDOW = "new URLSearchParams(location.search).get('window').split(',').map(Number)"


def test_name_form_saves_offline_edits_after_reconnecting(browser, study_copy):
    failures = {
        "First try": lambda route: route.abort(),
        "Follicle": lambda route: route.fulfill(status=502),  # as a reverse proxy answers
    }
    with serve_directory(study_copy.directory) as url, browser.new_page() as page:
        page.goto(f"{url}/study/{study_copy.name}/names?k=5")
        wait_for_render(page)
        for name, fail_request in failures.items():
            page.route(CALLBACK_PATTERN, fail_request)
            with page.expect_request(CALLBACK_PATTERN):
                page.get_by_label("Name of CN 2").fill(name)
                page.keyboard.press("Enter")
            expect(page.locator("#offline")).to_be_visible()
        for name in ("Reverted", ""):
            page.get_by_label("Name of CN 1").fill(name)
            page.keyboard.press("Enter")
        page.unroute(CALLBACK_PATTERN)
        expect(page.locator("#offline")).to_be_hidden()
        names = table(study_copy.directory, "names", k=5)["name"]
        assert names[1] == "CN 2 · Follicle"
        assert "Reverted" not in names[0]


def test_tissue_zoom_survives_a_late_redraw(open_page):
    page = open_page("/study/simulated/tissue")
    figure = page.locator(".figure")
    full_width = page.evaluate(GET_WIDTH)
    figure.press("+")
    page.wait_for_function(
        f"location.search.includes('window') && ({IS_DRAWN_AT})({GET_WINDOW}[0])"
    )
    wait_for_render(page)
    stale_figure = page.evaluate(GET_FIGURE)
    # Block the server's next responses, and draw a figure that is one key press behind instead.
    page.route(CALLBACK_PATTERN, lambda route: None)
    figure.press("+")
    page.evaluate(DRAW_FIGURE, stale_figure)
    figure.press("+")
    left, _, right, _ = page.evaluate(GET_WINDOW)
    # Each key press zooms by a factor of 1.5; the URL rounds the edges.
    assert right - left == pytest.approx(full_width / 1.5**3, rel=0.01)
    assert page.evaluate(GET_WIDTH) == pytest.approx(right - left, rel=0.01)


def test_control_change_survives_a_concurrent_redraw(open_page):
    page = open_page("/study/simulated/tissue")
    redraw = HeldCallback(page, "top-bar.children")
    page.locator(".figure").press("+")
    redraw.wait_for_request()
    change = HeldCallback(page, "refused-value")
    page.get_by_role("combobox", name="Neighbourhoods").select_option("11")
    change.wait_for_request()
    redraw.release()
    expect(page.locator("#top-bar .active")).to_have_attribute("href", re.compile("window="))
    change.release()
    expect(page).to_have_url(re.compile("k=11"))
