"""The Runs pages in a browser: retraining, job control, and validation on another cohort."""

import re

import pytest
from browser_session import serve_directory, wait_for_render
from jobs import find_worker_process, wait_for_status, wait_until
from page_actions import get_accessibility_violations, locate_sentence, navigate_to, upload_files
from playwright.sync_api import expect
from quick_runs import find_free_port

from nicheboard.analysis import simulate
from nicheboard.analysis.jobs.queue import JobQueue

HTML_INJECTION = "<img src=x onerror=alert(1)>"
RUNS_PATH = "/study/small/runs"


@pytest.fixture
def queue(tmp_path):
    """The job queue of `tmp_path`. Jobs that are left at the end of the test are cancelled."""
    queue = JobQueue(tmp_path)
    yield queue
    for job in queue.list_jobs():
        job.request_cancellation()


def start_training(page, steps, name=""):
    page.get_by_label("Maximum training steps").fill(str(steps))
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name="Start").click()


def get_last_plotted_step(page):
    return page.evaluate("document.querySelector('.job .js-plotly-plot')?.data[0].x.at(-1) ?? 0")


def wait_for_loss_curve_to_grow(page):
    first_step = wait_until(lambda: get_last_plotted_step(page))
    wait_until(lambda: get_last_plotted_step(page) > first_step)


def test_runs_page_follows_jobs_through_restart_cancellation_and_resumption(
    open_page, small_study, tmp_path, queue
):
    """One journey, because each job takes seconds to start."""
    port = find_free_port()
    with serve_directory(tmp_path, port=port) as origin:
        page = open_page(RUNS_PATH, origin)
        expect(page.locator("#estimate")).to_contain_text("It will run on the")
        page.get_by_label("Cells per bag").fill("900")
        page.get_by_role("button", name="Start").click()
        expect(page.locator("#estimate")).to_contain_text("cannot be 900")
        page.locator(".selection").get_by_text("Full").click()
        expect(page).to_have_url(re.compile("level=100"))
        wait_for_render(page)
        expect(page.get_by_label("Cells per bag")).to_have_value("900")
        page.get_by_label("Cells per bag").fill("5")
        start_training(page, 100_000, HTML_INJECTION)
        expect(page.locator(".job h2")).to_have_text(HTML_INJECTION)
        # The job imports PyTorch at a low priority, which takes long beside other tests.
        progress_text = re.compile(r"Training.*About .* left")
        expect(page.locator(".job .sentence")).to_have_text(progress_text, timeout=120_000)
        page.reload()
        studies_page = open_page("/", origin)
        wait_for_loss_curve_to_grow(page)
        wait_for_loss_curve_to_grow(studies_page)
        assert get_accessibility_violations(page) == []
        page.close()
        studies_page.close()

    with serve_directory(tmp_path, port=port) as origin:
        page = open_page(RUNS_PATH, origin)
        (endless_job,) = queue.list_jobs()
        expect(page.locator(".job.running .device")).to_contain_text(
            endless_job.read_state().device
        )
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(".job")).to_contain_text("Cancelled. Nothing was saved.")
        assert len(small_study.run_ids) == 1

        start_training(page, 30, "Longer")
        wait_until(lambda: len(queue.list_jobs()) == 2)
        job = list(queue.list_jobs())[1]
        wait_for_status(job, "running")
        wait_until(lambda: find_worker_process(job)).kill()
        expect(page.locator(".job")).to_contain_text("stopped from outside")
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_label("Name of run 2")).to_have_value("Longer", timeout=120_000)
        expect(page.locator(".job")).to_have_count(0)
        page.get_by_label("Note of run 1").fill("Too short")
        page.keyboard.press("Enter")
        expect(page.locator("#run-list")).to_contain_text("Saved")
        assert small_study.read_run_description(small_study.run_ids[0]).note == "Too short"

        page.locator("#run-list").get_by_role("link", name="Compare").first.click()
        expect(page.locator("#panel-runs")).to_contain_text("30, against 3.")
        expect(locate_sentence(page, "agreement")).to_contain_text("adjusted Rand index")
        navigate_to(page, "Runs", "Train")
        page.locator("#run-list summary").first.click()
        page.get_by_role("button", name="Delete run 2").click()
        expect(page.locator("#run-list > li")).to_have_count(1)
        assert len(small_study.run_ids) == 1
        page.close()


def test_validation_page_tests_a_finding_on_an_uploaded_cohort(
    open_page, small_study, tmp_path, queue
):
    second_cohort = simulate(cells=2_400, slides=12, markers=6, seed=6)
    cells_path, clinical_path = second_cohort.write_files(tmp_path / "other")
    with serve_directory(tmp_path) as origin:
        page = open_page("/study/small/validation?k=3&by=CN+2", origin)
        expect(page.locator("#apply-preview")).to_contain_text("Here the hazard ratio")
        page.get_by_role("button", name="Give the other cohort's files").click()
        expect(page.locator(".page-head")).to_contain_text("CN 2 will be tested")
        upload_files(page, "cells", cells_path)
        upload_files(page, "clinical", clinical_path)
        expect(page.locator("#review-patients")).to_contain_text("6 patients found")
        page.get_by_label("Name of the study").fill("second")
        page.get_by_role("button", name="Apply the run").click()
        expect(locate_sentence(page, "validation")).to_contain_text("CN 2 · ", timeout=120_000)
        wait_for_render(page)
        assert get_accessibility_violations(page) == []
        page.get_by_role("link", name="See the least familiar slide").click()
        expect(page.locator("#panel-tissue .legend")).to_contain_text("Familiar")
        page.close()
