"""Updating and restoring a study's clinical table in the browser."""

from browser_session import serve_directory, wait_for_render
from page_actions import get_accessibility_violations, upload_files
from playwright.sync_api import expect

from nicheboard.analysis import Study


def write_follow_up(simulation, directory):
    follow_up = simulation.clinical[["patient"]][:2].assign(os_months=200, os_event=1)
    follow_up.to_csv(directory / "follow-up.csv", index=False)
    return directory / "follow-up.csv"


def assert_change_listed(page, text):
    expect(page.locator("#review-changes")).to_contain_text(text, use_inner_text=True)
    wait_for_render(page)


def save_table(page):
    page.get_by_role("button", name="Use this table").click()
    expect(page.locator("h1")).to_have_text("Overview")


def test_clinical_page_previews_merges_and_restores_a_table(
    open_page, small_study, small_simulation, tmp_path
):
    original = small_study.clinical
    with serve_directory(tmp_path) as origin:
        page = open_page(f"/study/{small_study.name}/overview", origin)
        page.get_by_role("link", name="Update the clinical table").click()
        upload_files(page, "clinical", write_follow_up(small_simulation, tmp_path))
        assert_change_listed(page, "2 values of os_months changed")
        page.get_by_text("Replace it", exact=True).click()
        assert_change_listed(page, "4 patients removed")
        assert get_accessibility_violations(page) == []
        page.get_by_text("Merge into it", exact=True).click()
        assert_change_listed(page, "whatever the new table lacks stays")
        save_table(page)
        merged = Study(small_study.directory).clinical.patients
        assert merged.shape == original.patients.shape
        assert merged["os_months"].eq(200).sum() == 2

        page.get_by_role("link", name="Update the clinical table").click()
        page.get_by_label("Restore an earlier table").select_option("1")
        assert_change_listed(page, "2 patients with shorter follow-up")
        save_table(page)
        page.close()
    assert Study(small_study.directory).clinical.digest == original.digest
