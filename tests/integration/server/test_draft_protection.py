"""Uploads, clicks and expiry never overwrite or delete files that a draft or its job needs."""

import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from callback_client import build_page_body, post_callback
from new_study_client import NewStudyPage
from quick_runs import write_file

from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.jobs.devices import detect_machine
from nicheboard.analysis.jobs.draft_options import AppliedRun, DraftOptions
from nicheboard.analysis.jobs.drafts import DRAFTS_DIRECTORY_NAME, delete_expired_drafts
from nicheboard.analysis.jobs.job import JOBS_DIRECTORY_NAME
from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.analysis.jobs.supervisor import supervise_job
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


def select_clinical_table(page):
    write_file(page.queue.root, "picked", "data/picked.csv")
    return page.select_path("clinical", "picked.csv")


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(JobQueue, "_dispatch_job", lambda *_: None)  # jobs stay queued
    return NewStudyPage(tmp_path)


@pytest.fixture
def ready_page(page, cells):
    page.upload_file(cells.to_csv(index=False).encode())
    return page


@pytest.fixture
def started_page(ready_page):
    ready_page.click_button("submit-draft")
    assert len(ready_page.queue.list_jobs()) == 1
    return ready_page


@pytest.mark.parametrize("second_content", [b"other", b"much longer"])
def test_upload_rejects_different_file_with_same_name(page, second_content):
    page.upload_file(b"first")
    response = page.upload_file(second_content)
    assert response.status_code == 400
    assert "cells.csv: a different file of this name" in response.text
    assert page.read_files() == {"cells.csv": b"first"}
    assert not list(page.draft.directory.glob(".part-*"))


def test_upload_rejects_same_image_name_from_two_directories(page):
    page.upload_file(b"first", "a/slide.png", "images")
    assert page.upload_file(b"other", "b/slide.png", "images").status_code == 400
    assert page.read_files("images") == {"slide.png": b"first"}


def test_upload_accepts_an_identical_file_again(page):
    assert [page.upload_file(b"first").status_code for _ in range(2)] == [204, 204]


def test_upload_replaces_a_file_after_remove(page):
    page.upload_file(b"first")
    page.click_button({"slot": "cells", "slot-part": "remove"}, callback="new_study.update_draft")
    assert page.upload_file(b"other").status_code == 204
    assert page.read_files() == {"cells.csv": b"other"}


def test_server_path_does_not_replace_uploaded_table(page):
    page.upload_file(b"uploaded", "uploaded.csv", "clinical")
    assert "Remove the files here first" in select_clinical_table(page).text
    assert page.draft.get_source("clinical").name == "uploaded.csv"


def test_upload_rejects_table_if_server_path_is_selected(page):
    select_clinical_table(page)
    assert page.upload_file(b"uploaded", "uploaded.csv", "clinical").status_code == 400
    assert page.read_files("clinical") == {"picked.csv": b"picked"}


@pytest.mark.parametrize("is_applied", [False, True], ids=["new study", "another cohort"])
def test_start_submits_one_job_for_concurrent_clicks(ready_page, small_study, is_applied):
    if is_applied:
        applied_run = AppliedRun(study_id=small_study.name, run=None, finding=FindingOptions())
        ready_page.draft.update_options(lambda _: DraftOptions(applied_run=applied_run))
    with ThreadPoolExecutor(2) as pool:
        responses = list(pool.map(ready_page.click_button, ["submit-draft", "submit-draft"]))
    assert [bool(job.spec.frozen) for job in ready_page.queue.list_jobs()] == [is_applied]
    assert all("follow=trial" in response.text for response in responses)


def test_start_rejects_second_name_while_job_is_active(started_page):
    assert "is using these files" in started_page.click_button("submit-draft", "second").text
    assert len(started_page.queue.list_jobs()) == 1


def test_cancel_keeps_the_files_of_a_queued_job(started_page):
    response = started_page.click_button("discard")
    assert response.json["sideUpdate"]["url"]["pathname"] == "/"
    assert list(started_page.read_files()) == ["cells.csv"]


def test_remove_keeps_the_files_of_a_queued_job(started_page):
    response = started_page.click_button(
        {"slot": "cells", "slot-part": "remove"}, callback="new_study.update_draft"
    )
    assert "is using these files" in response.text
    assert list(started_page.read_files()) == ["cells.csv"]


def test_upload_rejects_files_for_queued_job(started_page):
    assert started_page.upload_file(b"more", "more.csv").status_code == 400
    assert list(started_page.read_files()) == ["cells.csv"]


def test_upload_rejects_remaining_chunks_after_start(ready_page):
    ready_page.upload_file(b"mo", "more.csv", size=4)
    ready_page.click_button("submit-draft")
    assert ready_page.upload_file(b"re", "more.csv", size=4, offset=2).status_code == 400
    assert list(ready_page.read_files()) == ["cells.csv"]


def test_page_reports_that_draft_was_started(started_page):
    body = build_page_body(started_page.app, f"/new/{started_page.token}")
    assert "has been started" in post_callback(started_page.app.server.test_client(), body).text


def test_delete_expired_drafts_keeps_files_of_queued_job(started_page, tmp_path):
    os.utime(started_page.draft.directory, (0, 0))
    delete_expired_drafts(tmp_path / DRAFTS_DIRECTORY_NAME)
    assert list(started_page.read_files()) == ["cells.csv"]


def test_delete_expired_drafts_keeps_files_of_recently_failed_job(started_page, tmp_path):
    os.utime(started_page.draft.directory, (0, 0))
    (job,) = started_page.queue.list_jobs()
    (job.directory / "log.txt").mkdir()  # so that no process can start
    supervise_job(job, detect_machine())
    delete_expired_drafts(tmp_path / DRAFTS_DIRECTORY_NAME)
    assert (job.read_state().status, list(started_page.read_files())) == ("failed", ["cells.csv"])


def test_cancel_deletes_the_files_of_a_cancelled_job(started_page):
    next(iter(started_page.queue.list_jobs())).request_cancellation()
    started_page.click_button("discard")
    assert not started_page.draft.directory.exists()


@needs_posix
@pytest.mark.parametrize("name", [JOBS_DIRECTORY_NAME, DRAFTS_DIRECTORY_NAME])
def test_start_creates_private_directories(started_page, tmp_path, name):
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o700


@needs_posix
@pytest.mark.parametrize("name", [JOBS_DIRECTORY_NAME, DRAFTS_DIRECTORY_NAME])
def test_create_app_restricts_existing_directories(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name).chmod(0o755)
    create_app(ServerSettings(folder=tmp_path))
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o700
