"""The Tissue page and the form for neighbourhood names, in Chromium."""

import re

import pytest
from browser_session import serve_directory, wait_for_render
from page_actions import (
    click_mark,
    locate_sentence,
    move_pointer_to,
    navigate_to,
    parse_query,
    select_option,
)
from playwright.sync_api import expect

from nicheboard.analysis import table

GET_AXIS_RANGES = """() => {
    const layout = document.querySelector(".js-plotly-plot")._fullLayout;
    return ["xaxis", "yaxis", "xaxis2", "yaxis2"].map((axis) => layout[axis]?.range);
}"""

IS_WINDOW_RENDERED = """() => {
    const left = new URLSearchParams(location.search).get("window").split(",")[0];
    return Math.abs(document.querySelector(".js-plotly-plot").layout.meta.viewport.left - left) < 1;
}"""


def locate_cell_markers(page):
    return page.locator("#panel-tissue .scatterlayer .point")


def show_hover_label(page):
    x, y = move_pointer_to(page, page.locator("#panel-tissue .nsewdrag").first)
    for offset in range(1, 4):  # Plotly throttles pointer events
        page.wait_for_timeout(80)
        page.mouse.move(x + offset, y)
    return page.locator("#panel-tissue .hovertext")


def test_tissue_page_rasterises_large_slide_until_zoomed(open_page, large_study):
    page = open_page("/study/large/tissue")
    expect(locate_sentence(page, "tissue")).to_contain_text("150,000 cells")
    expect(page.locator("#panel-tissue image")).to_have_count(1)
    expect(locate_cell_markers(page)).to_have_count(0)
    expect(show_hover_label(page)).to_contain_text("CN ")
    history_length = page.evaluate("history.length")
    for _ in range(7):
        previous_url = page.url
        page.locator(".figure").press("+")
        expect(page).not_to_have_url(previous_url)
    page.wait_for_function(IS_WINDOW_RENDERED)
    expect(locate_cell_markers(page).first).to_be_attached()
    wait_for_render(page)
    expect(show_hover_label(page)).to_contain_text("CN ")
    expect(page.locator("#panel-tissue .annotation", has_text="µm")).to_have_count(1)
    assert page.evaluate("history.length") == history_length

    zoomed_ranges = page.evaluate(GET_AXIS_RANGES)
    second_page = open_page("/study/large/tissue" + page.evaluate("location.search"))
    assert second_page.evaluate(GET_AXIS_RANGES)[1] == pytest.approx(zoomed_ranges[1], rel=0.01)
    select_option(page, "slide", "small (patient SIM-001)", value="small")
    expect(locate_sentence(page, "tissue")).to_contain_text("5,000 cells")
    assert "window" not in parse_query(page)
    expect(show_hover_label(page)).to_contain_text("CN ")
    page.go_back()
    expect(locate_cell_markers(page).first).to_be_attached()
    page.mouse.dblclick(*move_pointer_to(page, page.locator("#panel-tissue .nsewdrag")))
    expect(page).not_to_have_url(re.compile("window"))
    expect(locate_cell_markers(page)).to_have_count(0)


def test_tissue_page_links_two_views_at_true_aspect_ratio(open_page):
    page = open_page("/study/simulated/tissue?beside=level+50&outline=planted_neighbourhood")
    x, y = move_pointer_to(page, page.locator("#panel-tissue .nsewdrag").last)
    page.mouse.wheel(0, -200)
    expect(page).to_have_url(re.compile("window="))
    wait_for_render(page)
    initial_ranges = page.evaluate(GET_AXIS_RANGES)
    page.mouse.down()
    page.mouse.move(x + 80, y, steps=4)
    page.mouse.up()
    page.wait_for_function(
        "left => new URLSearchParams(location.search).get('window').split(',')[0] < left - 1",
        arg=initial_ranges[0][0],
    )
    wait_for_render(page)
    x_range, y_range, *second_ranges = page.evaluate(GET_AXIS_RANGES)
    assert second_ranges == [x_range, y_range]
    box = page.locator("#panel-tissue .nsewdrag").first.bounding_box()
    aspect = (x_range[1] - x_range[0]) / (y_range[0] - y_range[1])
    assert aspect == pytest.approx(box["width"] / box["height"], rel=0.02)


@pytest.mark.real_data
def test_tissue_page_layers_image_in_window_of_other_aspect_ratio(open_page, spleen):
    page = open_page("/study/spleen/tissue?window=100,200,400,260")
    expect(page).not_to_have_url(re.compile("window=100,200"))
    expect(page.locator("#panel-tissue image")).to_have_count(4)  # overview, mask, image, cells
    page.get_by_text("Image", exact=True).click()
    expect(page.locator("#panel-tissue image").last).to_have_attribute("href", re.compile("jpeg"))


def test_tissue_legend_toggles_neighbourhoods(open_page):
    page = open_page("/study/simulated/tissue")
    for entry_index, selected_ids in ((0, ["CN 1"]), (1, ["CN 1", "CN 2"]), (0, ["CN 2"]), (1, [])):
        page.wait_for_timeout(400)  # Plotly takes a faster click for a double click
        click_mark(page, page.locator("#panel-tissue .legendtoggle").nth(entry_index))
        caveat = page.locator("#panel-tissue .caveats li", has_text="Only the cells")
        text = f"Only the cells with neighbourhood = {' or '.join(selected_ids)} are coloured."
        expect(caveat).to_have_text([text] if selected_ids else [])
        wait_for_render(page)


def test_names_form_merges_concurrent_edits_across_pages(open_page, study_copy):
    with serve_directory(study_copy.directory) as url:
        first_page, second_page = (open_page("/study/copy/names?k=5", url) for _ in range(2))
        assert not (study_copy.directory / "notes").exists()
        for page, label, text in (
            (first_page, "Name of CN 1", "<b>Nest</b>"),
            (first_page, "Class of CN 1", "Pure tumour"),
            (second_page, "Name of CN 2", "Matrix"),
            (second_page, "Class of CN 3", "pure tumour"),
        ):
            page.get_by_label(label).fill(text)
            page.keyboard.press("Tab")
            expect(page.locator("#saved")).to_have_text("Saved")
        expect(locate_sentence(second_page, "names")).to_contain_text(
            "2 have been renamed, with 2 in 1 class"
        )
        expect(second_page.get_by_label("Name of CN 4")).to_be_focused()
        names = table(study_copy, "names", k=5)
        assert names["name"][:2].tolist() == ["CN 1 · <b>Nest</b>", "CN 2 · Matrix"]

        first_page.get_by_role("combobox", name="Neighbourhoods").select_option("4")
        expect(first_page.get_by_label("Name of CN 1")).to_have_value("")
        first_page.go_back()
        expect(first_page.get_by_label("Name of CN 2")).to_have_value("Matrix")
        assert list(study_copy.read_cluster_names(study_copy.run_ids[0])) == ["cell.75.5"]
        navigate_to(first_page, "Tissue")
        expect(first_page.locator("#panel-tissue .legendtext").first).to_contain_text("<b>Nest</b>")
        select_option(first_page, "colour", "Class", value="class")
        expect(first_page.locator("#panel-tissue .legendtext")).to_contain_text("Pure tumour")
        navigate_to(first_page, "Survival")
        first_page.get_by_label("Split patients by").select_option("class: Pure tumour")
        expect(locate_sentence(first_page, "kaplan-meier")).to_contain_text("by class: Pure tumour")
        wait_for_render(first_page)
        for page in (first_page, second_page):
            page.goto("about:blank")
