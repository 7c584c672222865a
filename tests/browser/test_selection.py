"""The selection, and the clinical pages, in Chromium."""

import re

import pandas as pd
import pytest
from browser_session import wait_for_render
from page_actions import click_mark, download_panel, locate_sentence, navigate_to, select_option
from playwright.sync_api import expect
from quick_runs import run_quickly

from nicheboard.analysis import panel


@pytest.mark.real_data
def test_survival_page_reproduces_the_known_results_of_three_cohorts(
    open_page, keren, schurch, lung
):
    page = open_page("/study/keren/survival")
    page.get_by_label("Split patients by").select_option("tumor_class")
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("by tumor_class")
    select_option(page, "where", "tumor_class = 0")
    select_option(page, "where", "tumor_class = 1")
    select_option(page, "references", "tumor_class = 1")
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text(
        "p = 0.0054, exploratory; 32 patients"
    )
    expect(locate_sentence(page, "cox")).to_contain_text("hazard ratio 10.48 (1.35 to 81.5)")
    page = open_page("/study/schurch/survival?by=Group")
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("log-rank p = 0.0020")
    expect(locate_sentence(page, "cox")).to_contain_text("hazard ratio 5.01 (1.62 to 15.5)")
    expect(page.locator("#panel-incidence")).to_be_hidden()
    page.get_by_label("Endpoint").select_option("DFS_Censor")
    expect(locate_sentence(page, "incidence")).to_be_visible()
    page.get_by_text("Count as events").click()
    expect(locate_sentence(page, "cox")).to_contain_text("21 events")
    page = open_page("/study/lung/survival?by=age")
    expect(locate_sentence(page, "cox")).to_contain_text(
        "1.036 (1.015 to 1.058) per unit, p = 0.000"
    )


def test_scan_row_and_forest_row_open_their_curves(open_page, study):
    page = open_page("/study/simulated/scan")
    row = panel(study, "scan").table.iloc[2]
    page.locator("#panel-scan .ag-row[row-index='2']").get_by_text(row["feature"]).click()
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text(row["feature"])
    expect(page).to_have_url(
        re.compile(f"survival.+level={row['level']}&unit={row['unit']}&k={row['k']}")
    )
    page.get_by_role("link", name="Each neighbourhood").click()
    click_mark(page, page.locator("#panel-neighbourhood-cox .scatterlayer .point").nth(1))
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("by CN 2")
    page.go_back()
    expect(locate_sentence(page, "neighbourhood-cox")).to_be_visible()


def test_survival_page_applies_cut_controls_and_typed_filters(open_page):
    page = open_page("/study/simulated/survival?by=CN+1")
    page.get_by_text("Best", exact=True).click()
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("maximally selected")
    page.get_by_text("Slider", exact=True).click()
    for percentile in (49, 48):
        page.get_by_role("slider").press("ArrowLeft")
        expect(locate_sentence(page, "kaplan-meier")).to_contain_text(f"percentile {percentile}")
    expect(page.get_by_role("slider")).to_be_focused()
    select_option(page, "where", "age>57", typed=True)
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("with age > 57")
    expect(locate_sentence(page, "subgroups")).to_contain_text("interaction p")
    select_option(page, "where", "weight>80", typed=True)
    expect(page.locator("#panel-cox .message")).to_contain_text('no column "weight"')
    page.locator(".field-where .dash-dropdown-clear").click()
    expect(page.locator("#panel-subgroups")).to_be_hidden()


def test_volcano_point_opens_its_box_plot_for_custom_groups(open_page, study):
    page = open_page("/study/simulated/compare")
    page.get_by_label("Split patients by").select_option("own sets")
    select_option(page, "set_a", "response = Responder")
    page.get_by_label("Look at").select_option("cell-types")
    expect(locate_sentence(page, "volcano")).to_contain_text("cell types")
    wait_for_render(page)
    tests = panel(study, "volcano", set_a="response = Responder", features="cell-types").table
    point_index = int(tests["log2_fold_change"].idxmin())
    click_mark(page, page.locator("#panel-volcano .scatterlayer .point").nth(point_index))
    expect(locate_sentence(page, "box-plot")).to_contain_text(
        f", {tests['feature'][point_index]}: "
    )
    expect(page.locator("#panel-box-plot .boxlayer .point")).to_have_count(60)


def test_slide_group_pages_apply_cutpoints_and_the_other_grouping(open_page):
    page = open_page("/study/simulated/slide-groups")
    select_option(page, "cuts", "age=55,72", typed=True)
    expect(page.locator("#panel-enrichment .ytick", has_text="age: > 55 to 72")).to_have_count(1)
    page.get_by_role("link", name="Cross-counts").click()
    page.get_by_label("Other grouping: neighbourhoods").select_option("9")
    expect(locate_sentence(page, "cross-counts")).to_contain_text("(Minimal, cells, k = 9)")


def test_selection_is_shared_by_pages_but_not_by_browsers(open_page, study):
    page = open_page("/study/simulated/neighbourhoods")
    other_page = open_page("/study/simulated/slide-groups")
    page.get_by_role("combobox", name="Neighbourhoods").select_option("9")
    expect(locate_sentence(page, "composition")).to_contain_text("9 neighbourhoods")
    page.get_by_text("Coarse", exact=True).click()
    expect(locate_sentence(page, "stability")).to_contain_text("Coarse")
    page.get_by_text("Bags", exact=True).click()
    expect(locate_sentence(page, "stability")).to_contain_text("bag embeddings")
    page.get_by_label("Slide groups").select_option("7")
    expect(page).to_have_url(re.compile(r"\?run=.+&level=50&unit=bag&k=9&groups=7$"))
    expect(page.get_by_role("link", name="Survival")).to_have_attribute(
        "href", re.compile("groups=7")
    )

    navigate_to(page, "Slide groups")
    expected = panel(study, "slides", level=50, unit="bag", k=9, groups=7).sentence
    expect(locate_sentence(page, "slides")).to_have_text(expected)
    page.reload()
    expect(locate_sentence(page, "slides")).to_have_text(expected)
    page.go_back()
    page.go_back()
    page.go_back()
    expect(locate_sentence(page, "stability")).to_contain_text("cell embeddings")
    expect(page.get_by_role("radio", name="Cells")).to_be_checked()
    other_page.reload()
    expect(locate_sentence(other_page, "slides")).to_have_text(panel(study, "slides").sentence)


def test_cox_panel_shows_and_downloads_the_adjusted_model(open_page, study):
    page = open_page("/study/simulated/survival")
    page.get_by_label("Split patients by").select_option("stage")
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("by stage")
    select_option(page, "covariates", "age")
    expected = panel(study, "cox", by="stage", covariates=["age"])
    expect(locate_sentence(page, "cox")).to_have_text(expected.sentence)

    page.locator("#panel-cox").get_by_role("button", name="Table").click()
    expect(page.locator("#panel-cox .ag-row")).to_have_count(3)
    pd.testing.assert_frame_equal(
        pd.read_csv(download_panel(page, "cox", "CSV").path()), expected.table
    )


def test_focus_group_keeps_its_meaning_on_the_next_page(open_page):
    page = open_page("/study/simulated/compare")
    page.get_by_label("Compare").select_option("Responder")
    expect(locate_sentence(page, "volcano")).to_contain_text("between response: Responder")
    navigate_to(page, "Survival")
    expect(locate_sentence(page, "kaplan-meier")).to_contain_text("of response Responder against")


def test_invalid_link_shows_the_error_and_a_link_to_the_defaults(open_page):
    page = open_page("/study/simulated/tissue?k=5000")
    expect(page.locator(".message")).to_contain_text("at most 100")
    page.get_by_text("Open this page with its defaults").click()
    expect(locate_sentence(page, "tissue")).to_contain_text("Slide SIM-")


def test_pages_escape_markup_in_names_and_explain_missing_data(open_page, cells, studies_directory):
    name = "<img src=x onerror=alert(1)>"
    run_quickly(
        cells.replace({"Fibroblast": name}), studies_directory / "odd name & é", method="mean"
    )
    page = open_page("/")
    page.get_by_text("odd name & é").click()
    navigate_to(page, "Neighbourhoods")
    expect(page.locator("#panel-composition .xtick", has_text=name)).to_have_count(1)
    expect(page.locator("img[src=x]")).to_have_count(0)
    navigate_to(page, "Survival")
    expect(page.locator(".message:visible")).to_contain_text(
        "no clinical table"
    )  # strict mode: exactly one
