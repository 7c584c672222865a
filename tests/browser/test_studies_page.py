"""The Studies page in a browser: renaming and deleting a study."""

from browser_session import record_page_errors, serve_directory
from page_actions import HeldCallback, get_accessibility_violations
from playwright.sync_api import expect
from stored_studies import copy_stored_studies


def test_studies_page_renames_and_deletes_a_study(browser, tmp_path):
    studies_directory = copy_stored_studies(tmp_path)
    with serve_directory(studies_directory) as origin, browser.new_page() as page:
        errors = record_page_errors(page, origin)
        # Make the cards' first refresh arrive between the click and its response.
        card_refresh = HeldCallback(page, "studies-listed")
        dialog_opening = HeldCallback(page, "study-action")
        page.goto(origin)
        card_refresh.wait_for_request()
        page.get_by_role("button", name="Rename cellohood").click()
        dialog_opening.wait_for_request()
        card_refresh.release()
        dialog_opening.release()
        page.get_by_label("New name").fill("trial")
        page.keyboard.press("Enter")

        page.get_by_role("button", name="Delete trial").click()
        expect(page.get_by_role("dialog")).to_contain_text("Older patients")
        assert get_accessibility_violations(page) == []
        page.get_by_role("button", name="Delete the study").click()
        expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted")
        page.get_by_label("To confirm").fill("trial")
        page.get_by_role("button", name="Delete the study").click()
        expect(page.locator(".study-card")).to_have_count(2)
    assert sorted(path.name for path in studies_directory.glob("[!.]*")) == ["applied", "celllens"]
    assert errors == []
