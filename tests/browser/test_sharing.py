"""Saved views, members, read-only links, archives and offline reports, in Chromium."""

import io
import json
import re

import pandas as pd
import pytest
from browser_session import record_page_errors, serve_directory, wait_for_render
from callback_client import PASSWORD, add_member
from page_actions import (
    download_panel,
    get_accessibility_violations,
    locate_sentence,
    navigate_to,
    parse_query,
    upload_files,
)
from planted_ids import HOSTILE_TEXTS, ID_PATTERN, NAME, SLIDE
from playwright.sync_api import expect
from quick_runs import find_free_port, run_quickly

from nicheboard.analysis import Progress, rename, report, retrain, save_view

GET_TRACES_SCRIPT = (
    """plot => plot.data.map(trace => [trace.name, trace.x, trace.y, trace.z, trace.text])"""
)


@pytest.fixture
def open_team_page(browser, planted_copy):
    """A function that opens a team server under a path prefix, in a new browser context."""
    add_member(planted_copy, "ada", "owner")
    add_member(planted_copy, "bo", None)
    port = find_free_port()
    pages_with_errors = []
    root = f"http://127.0.0.1:{port}/lab/nb"

    def open_page(url, name=None):
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        pages_with_errors.append((page, record_page_errors(page, root)))
        page.goto(url if url.startswith("http") else root + url)
        if name:
            assert get_accessibility_violations(page) == []
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
        if "/shared/" not in page.url:
            wait_for_render(page)
        return page

    with serve_directory(planted_copy.directory.parent, "--sign-in", "--url", root, port=port):
        yield open_page
        for page, errors in pages_with_errors:
            page.close()
            assert errors == []


def open_share_menu(page):
    page.get_by_text("Share this view", exact=True).click()
    return page.locator(".share .popup-content")


def test_saved_view_is_visible_to_a_colleague_only_while_a_member(open_team_page, planted_copy):
    ada = open_team_page("/study/trial/survival?by=sex&k=3", "ada")
    cox_sentence = locate_sentence(ada, "cox").inner_text()
    menu = open_share_menu(ada)
    link = menu.get_by_label("Link to this view").input_value()
    menu.get_by_label("Title").fill(HOSTILE_TEXTS[0])
    menu.get_by_label("Note").fill("For Tuesday")
    menu.get_by_role("button", name="Save", exact=True).click()
    expect(menu.locator("#view-saved")).to_contain_text("Saved")
    assert get_accessibility_violations(ada) == []
    retrain(planted_copy, method="mean", progress=Progress())

    bo = open_team_page(link, "bo")
    expect(bo.locator(".message")).to_contain_text("that is shared with you")
    navigate_to(ada, "Share", "People and links")
    ada.get_by_label("Name", exact=True).fill("Bo")
    ada.get_by_role("button", name="Add or change").click()
    expect(ada.locator("#members li").last).to_contain_text("boViewer")
    assert get_accessibility_violations(ada) == []
    bo.reload()
    expect(locate_sentence(bo, "cox")).to_have_text(cox_sentence)
    navigate_to(bo, "Share")
    assert bo.locator(".tabs a").all_inner_texts() == ["Saved views", "Report and archive"]
    saved = bo.locator("#view-list article").first
    expect(saved.locator("h3")).to_have_text(HOSTILE_TEXTS[0])
    saved.get_by_role("link", name="Open").click()
    expect(locate_sentence(bo, "cox")).to_have_text(cox_sentence)
    expect(bo.locator(".saved-view")).to_have_text(f"{HOSTILE_TEXTS[0]}For Tuesday")
    assert parse_query(bo)["run"] == [planted_copy.run_ids[1]]
    assert pd.read_csv(download_panel(bo, "cox", "CSV").path())["term"].tolist() == ["sex: Male"]

    ada.reload()
    expect(ada.locator(".ag-row").first).to_contain_text("cox.csv")
    ada.get_by_role("button", name="Remove bo").click()
    expect(ada.locator("#members li")).to_have_count(1)
    bo.locator(".field-k select").select_option("4")
    expect(bo.locator(".error-page")).to_contain_text("that is shared with you")
    bo.locator(".account summary").click()
    bo.get_by_role("button", name="Sign out").click()
    expect(bo.locator("h1")).to_have_text("Sign in")


def test_link_shows_the_previewed_views_until_it_is_revoked(open_team_page):
    ada = open_team_page(f"/study/trial/neighbourhoods?k=4&slide={SLIDE}", "ada")
    menu = open_share_menu(ada)
    menu.get_by_label("For whom").fill("The reviewer")
    create_button = menu.get_by_role("button", name="Make a read-only link")
    expect(create_button).to_be_disabled()
    menu.get_by_label("Older").check()
    expect(menu.get_by_role("link", name="Preview")).to_have_attribute("href", re.compile("views="))
    with ada.expect_popup() as preview:
        menu.get_by_role("link", name="Preview").click()
    expect(preview.value.locator("[data-panel=kaplan-meier] .point").first).to_be_visible()
    create_button.click()
    guest = open_team_page(menu.get_by_label("The read-only link").input_value())
    expect(guest.locator("[data-panel=composition] .plot")).to_contain_text(NAME)
    assert guest.locator("main").inner_text() == preview.value.locator("main").inner_text()
    assert not ID_PATTERN.findall(guest.url + guest.locator("main").inner_html())

    navigate_to(ada, "Share", "People and links")
    ada.get_by_role("button", name="Revoke").click()
    expect(ada.locator("#link-list")).to_contain_text("Revoked")
    guest.reload()
    expect(guest.get_by_role("alert")).to_contain_text("expired or been revoked")


def test_archive_becomes_a_private_study_that_its_recipient_can_train(open_team_page, planted_copy):
    ada = open_team_page("/study/trial/report", "ada")
    bo = open_team_page("/", "bo")
    with ada.expect_download() as download:
        ada.get_by_role("link", name="Download the archive").click()
    download.value.save_as(archive := planted_copy.directory.parent.parent / "copy.zip")
    bo.get_by_role("link", name="Open an archive").click()
    upload_files(bo, "archive", archive)
    expect(bo.locator(".slot-files")).to_contain_text("copy.zip")
    bo.get_by_role("button", name="Open it").click()
    expect(locate_sentence(bo, "cohort")).to_contain_text("24 patients")
    navigate_to(bo, "Runs")
    bo.get_by_label("Method").select_option("mean")
    bo.get_by_role("button", name="Start").click()
    expect(bo.locator("#run-list > li")).to_have_count(3, timeout=120_000)
    ada.get_by_role("link", name="Nicheboard").click()
    expect(ada.locator(".study-card h2")).to_contain_text(["trial"])
    assert ada.locator(".study-card").count() == 1


def get_traces(panel):
    return panel.locator(".js-plotly-plot").evaluate(GET_TRACES_SCRIPT)


def open_report_file(browser, path):
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    errors = record_page_errors(page, path.as_uri())
    page.goto(path.as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.plot')].every(p => p.data)")
    return page, errors


def test_report_opens_offline_with_the_numbers_of_the_pages(open_page, browser, tmp_path):
    selection = "?k=5&covariates=age&where=age>45"
    page = open_page(f"/study/simulated/report{selection}")
    page.get_by_label("Include patient-level data").check()
    expect(page.locator("#report-ready")).to_contain_text("It will hold patient-level data")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    report_page, errors = open_report_file(browser, path)
    panels_by_page = {
        "overview": ["findings", "traits"],
        "neighbourhoods": ["composition"],
        "survival": ["kaplan-meier", "cox"],
        "compare": ["volcano"],
    }
    for page_path, names in panels_by_page.items():
        page.goto(page.url.partition("/study")[0] + f"/study/simulated/{page_path}{selection}")
        wait_for_render(page)
        for name in names:
            report_panel = report_page.locator(f"[data-panel={name}]")
            page_panel = page.locator(f"#panel-{name}")
            assert (
                report_panel.locator(".sentence").inner_text()
                == locate_sentence(page, name).inner_text()
            )
            if name != "findings":
                assert get_traces(report_panel) == get_traces(page_panel)
            report_panel.get_by_text("Table", exact=True).click()
            with report_page.expect_download() as download:
                report_panel.get_by_role("button", name="Save as CSV").click()
            assert (
                download.value.path().read_bytes()
                == download_panel(page, name, "CSV").path().read_bytes()
            )
    heatmap = report_page.locator("[data-panel=composition] .nsewdrag").first
    heatmap.hover()
    expect(report_page.locator(".hovertext")).to_be_visible()
    assert get_accessibility_violations(report_page) == []
    assert report_page.pdf().count(b"/Type /Page\n") in range(4, 14)
    assert errors == []


def test_report_escapes_markup_in_names(browser, small_simulation, cells, tmp_path):
    names = dict(zip(cells["cell_type"].unique(), (*HOSTILE_TEXTS, "=1+1"), strict=False))
    clinical = small_simulation.clinical.rename(columns={"sex": HOSTILE_TEXTS[1]})
    study = run_quickly(
        cells.replace({"cell_type": names}), tmp_path / "<b>&", clinical, method="mean"
    )
    rename(study, {1: HOSTILE_TEXTS[0]}, k=3)
    save_view(
        study,
        HOSTILE_TEXTS[1],
        ["composition", "tissue"],
        HOSTILE_TEXTS[0],
        k=3,
        colour="cell type",
    )
    report(study, path := tmp_path / "report.html", title=HOSTILE_TEXTS[0], k=3, patients=True)
    page, errors = open_report_file(browser, path)
    composition = page.locator("[data-panel=composition]").first
    assert page.title() == f"{HOSTILE_TEXTS[0]} · Nicheboard report"
    assert page.locator("h2").nth(1).inner_text() == HOSTILE_TEXTS[1]
    assert HOSTILE_TEXTS[0] in composition.locator(".xtick").all_text_contents()
    assert page.locator("main img, main b").count() == 0
    embedded_csv = json.loads(composition.locator("script").text_content())["csv"]
    assert {HOSTILE_TEXTS[1], "'=1+1"} <= set(pd.read_csv(io.StringIO(embedded_csv))["cell_type"])
    assert errors == []
