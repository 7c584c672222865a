"""User journeys through the pages by pointer and keyboard, with axe-core accessibility checks."""

import io
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from browser_session import serve_directory, wait_for_render
from page_actions import (
    click_mark,
    download_panel,
    get_accessibility_violations,
    locate_sentence,
    move_pointer_to,
    navigate_to,
    parse_query,
)
from page_walk import MAX_RESPONSE_BYTES, build_expected_result, list_walked_pages
from PIL import Image
from playwright.sync_api import expect

from nicheboard.analysis import InputError
from nicheboard.analysis.core.errors import NotApplicableError
from nicheboard.dashboard.components.alerts import format_error
from nicheboard.dashboard.pages import PAGES_BY_PATH

# A job has a lower priority than the tests, so it can be slow on a busy machine.
JOB_TIMEOUT_MS = 300_000
WITHHOLD_FRAMES = """() => {
    const [requestFrame, callbacks] = [window.requestAnimationFrame, []];
    window.requestAnimationFrame = (callback) => callbacks.push(callback);
    window.resumeFrames = () => {
        window.requestAnimationFrame = requestFrame;
        callbacks.forEach((callback) => callback(performance.now()));
    };
}"""


def follow_finding_to_tissue(page):
    """Go from the first outcome finding to its curves, typical slides, slide and downloads."""
    expect(locate_sentence(page, "findings")).to_be_visible()
    wait_for_render(page)
    assert get_accessibility_violations(page) == []
    finding = page.locator("#panel-findings li", has_text="See its curves").first
    corrected_p = re.search(r"p_search [=<] [\d.]+\d", finding.inner_text())[0]
    finding.get_by_role("link").click()

    expect(locate_sentence(page, "kaplan-meier")).to_contain_text(corrected_p)
    wait_for_render(page)
    assert get_accessibility_violations(page) == []
    if not parse_query(page)["by"][0].startswith("CN"):  # a slide group has no tissue link
        page.get_by_label("Split patients by").select_option("CN 2")
    page.get_by_role("link", name="in tissue").click()

    name = parse_query(page)["by"][0]
    expect(locate_sentence(page, "typical-slides")).to_contain_text(f"{name} · ")
    wait_for_render(page)
    assert get_accessibility_violations(page) == []
    slide = re.search(
        r"most abundant on slide (\S+),", locate_sentence(page, "typical-slides").inner_text()
    )[1]
    click_mark(page, page.locator("#panel-typical-slides .barlayer .point").first)

    expect(locate_sentence(page, "tissue")).to_contain_text(f"Slide {slide} ")
    expect(page.locator("#panel-tissue .caveats")).to_contain_text(f"neighbourhood = {name} ")
    wait_for_render(page)
    assert get_accessibility_violations(page) == []
    cells = pd.read_excel(io.BytesIO(download_panel(page, "tissue", "Excel").path().read_bytes()))
    assert set(cells["slide"].astype(str)) == {slide}
    svg = ElementTree.parse(download_panel(page, "tissue", "SVG").path())
    assert len(svg.findall(".//{*}path[@class='point']")) == len(cells)


def test_first_start_builds_demo_whose_finding_leads_to_tissue(open_page, tmp_path):
    with serve_directory(tmp_path / "new") as url:
        page = open_page("/", url)
        expect(page.locator(".job")).to_contain_text("Training", timeout=JOB_TIMEOUT_MS)
        assert get_accessibility_violations(page) == []
        expect(locate_sentence(page, "cohort")).to_be_visible(timeout=JOB_TIMEOUT_MS)
        expect(page.locator("#top-bar")).to_contain_text("Simulated data")
        expect(page.locator("#panel-findings .holds").first).to_contain_text(
            re.compile("B cell.* lower risk")
        )
        follow_finding_to_tissue(page)


@pytest.mark.real_data
def test_overview_finding_leads_to_tissue_on_keren(open_page, keren):
    follow_finding_to_tissue(open_page("/study/keren"))


def assert_card_matches(card, expected):
    if isinstance(expected, NotApplicableError):
        expect(card).to_be_hidden()
    elif isinstance(expected, InputError):
        expect(card.locator(".message")).to_have_text(format_error(expected))
    else:
        expect(card.locator(".sentence")).to_have_text(expected.sentence)
        expect(card.locator(".js-plotly-plot")).to_have_count(int(bool(expected.build_figure)))


@pytest.mark.parametrize("fixture_name", ["study", "celllens_study"])
def test_pages_match_python_api_and_are_accessible(open_page, request, fixture_name):
    study = request.getfixturevalue(fixture_name)
    page = open_page("/")
    response_sizes = []

    def record_size(response):
        if "update-component" in response.url:
            response_sizes.append(int(response.headers.get("content-length", 0)))

    page.on("response", record_size)
    page.locator(f"a.study-card[href^='/study/{study.name}/']").click()
    expect(locate_sentence(page, "cohort")).to_be_visible()
    for spec in list_walked_pages(fixture_name):
        navigate_to(page, spec.section.title, spec.tab)
        for name in spec.panels:
            expected = build_expected_result(study, fixture_name, name)
            assert_card_matches(page.locator(f"#panel-{name}"), expected)
        expect(page.locator("#top-bar .badge")).to_have_count(1)
        assert get_accessibility_violations(page) == [], spec.path
    assert 0 < max(response_sizes) < MAX_RESPONSE_BYTES


@pytest.mark.parametrize("width", [768, 1920])
def test_pages_fit_viewport_width(open_page, width):
    page = open_page("/study/simulated", width=width, has_touch=width < 1000)
    for title in dict.fromkeys(spec.section.title for spec in PAGES_BY_PATH.values()):
        navigate_to(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, title
        if title in ("Populations", "Runs", "Share"):  # no figure for this study
            continue
        figure = page.locator(".figure").first
        svg_width = figure.locator(".main-svg").first.bounding_box()["width"]
        assert svg_width == pytest.approx(figure.bounding_box()["width"], abs=2), title
    navigate_to(page, "Neighbourhoods")
    point = page.locator("#panel-stability .scatterlayer .point").nth(8)
    (page.touchscreen.tap if width < 1000 else page.mouse.click)(*move_pointer_to(page, point))
    expect(locate_sentence(page, "composition")).to_contain_text("into 10 neighbourhoods")


def test_figure_export_follows_window_width(open_page):
    page = open_page("/study/simulated/neighbourhoods")
    plot = page.locator("#panel-composition .main-svg").first
    initial_width = int(plot.get_attribute("width"))
    page.set_viewport_size({"width": 1080, "height": 900})
    expect(plot).to_have_attribute("width", str(initial_width - 200))
    download = download_panel(page, "composition", "PNG")
    with Image.open(download.path()) as image:
        assert image.width == 3 * (initial_width - 200)
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        image.verify()
    assert download.suggested_filename == "simulated-composition.png"
    svg_text = "".join(
        ElementTree.parse(download_panel(page, "composition", "SVG").path()).getroot().itertext()
    )
    assert "Fibroblast" in svg_text
    assert "Simulated data" in svg_text


def test_figure_clicks_change_selection(open_page):
    page = open_page("/study/simulated/neighbourhoods")
    for _ in range(2):  # the same click must work again after Back
        click_mark(page, page.locator("#panel-stability .scatterlayer .point").nth(8))
        expect(locate_sentence(page, "composition")).to_contain_text("into 10 neighbourhoods")
        page.go_back()
        expect(locate_sentence(page, "composition")).not_to_contain_text("into 10 neighbourhoods")
        wait_for_render(page)
    page.go_forward()
    expect(locate_sentence(page, "composition")).to_contain_text("into 10 neighbourhoods")
    wait_for_render(page)
    click_mark(
        page, page.locator("#panel-composition .heatmap-label", has_text=re.compile(r"\d")).last
    )
    expect(locate_sentence(page, "typical-slides")).to_contain_text("CN 10 · ")
    navigate_to(page, "Neighbourhoods", "Level to level")
    click_mark(page, page.locator("#panel-flow .barlayer .point").nth(1))
    expect(page).to_have_url(re.compile("/neighbourhood.+level=1&.+k=10&neighbourhood=2"))
    navigate_to(page, "Overview")
    click_mark(page, page.locator("#panel-traits .barlayer .point").first)
    expect(locate_sentence(page, "cohort")).to_contain_text("with response = Non-responder")


def test_keyboard_reaches_help_table_rows_and_menus(open_page):
    page = open_page("/study/simulated/gallery")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#panel-gallery .help p")).to_be_visible()
    for key in ("Escape", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#panel-gallery .help p")).to_be_hidden()
    first_cell = page.locator("#panel-gallery .ag-row[row-index='0'] .ag-cell[col-id='c0']")
    slide = first_cell.inner_text()
    first_cell.press("Enter")
    expect(locate_sentence(page, "tissue")).to_contain_text(f"Slide {slide} ")

    page.get_by_role("combobox", name="Slide", exact=True).focus()
    page.keyboard.press("Tab")
    expect(page.get_by_role("combobox", name="Colour by")).to_be_focused()
    # With frames withheld, as on a busy machine, "D" goes down before a frame and up after it.
    page.evaluate(WITHHOLD_FRAMES)
    page.keyboard.press("C")
    page.keyboard.down("D")
    page.evaluate("resumeFrames()")
    page.keyboard.up("D")
    page.keyboard.type("20")
    expect(page.get_by_role("searchbox")).to_have_value("CD20")
    expect(page.locator(".dash-dropdown-option")).to_have_count(1)
    assert get_accessibility_violations(page) == []
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("radio", name="CD20")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#panel-tissue .cbtitle")).to_have_text("CD20")
    wait_for_render(page)
    page.get_by_role("combobox", name="Colour by").click()
    expect(page.get_by_role("radio", name="CD20")).to_be_focused()
    page.keyboard.type("Cell type")
    expect(page.get_by_role("searchbox")).to_have_value("Cell type")


def test_page_announces_stopped_server(browser, study):
    page = browser.new_page()
    with serve_directory(study.directory) as url:
        page.goto(f"{url}/study/simulated/neighbourhoods")
        wait_for_render(page)
        expect(page.locator("#offline")).to_be_hidden()
    page.get_by_text("Coarse", exact=True).click()
    expect(page.locator("#offline")).to_contain_text("out of date")
    page.close()
