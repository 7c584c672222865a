"""The server restricts permissions, deletes stale files and tolerates damaged ones."""

import shutil
import sys

import pytest
from callback_client import build_page_body, build_panel_body, post_callback
from stored_studies import copy_stored_studies
from study_files import (
    FIRST_RUN,
    SECOND_RUN,
    create_draft,
    list_accessible_paths,
    list_mapped_files,
    truncate_file,
)

from nicheboard.analysis import table
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.maintenance import StudyMonitor
from nicheboard.dashboard.settings import ServerSettings

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def studies_directory(tmp_path):
    return copy_stored_studies(tmp_path)


def render_page(app, path, search=""):
    return post_callback(app.server.test_client(), build_page_body(app, path, search)).text


@needs_linux
@pytest.mark.parametrize("served_path", [".", "cellohood"])
def test_server_makes_a_released_study_private(studies_directory, served_path):
    (studies_directory / "cellohood").chmod(0o755)
    create_app(ServerSettings(folder=studies_directory / served_path))
    assert list_accessible_paths(studies_directory / "cellohood") == []


@needs_linux
def test_study_monitor_makes_a_later_copy_private(studies_directory):
    monitor = StudyMonitor(studies_directory)
    monitor.poll()
    shutil.copytree(studies_directory / "cellohood", studies_directory / "copy").chmod(0o755)
    monitor.poll()
    assert list_accessible_paths(studies_directory / "copy") == []


@needs_linux
def test_study_monitor_unmaps_a_study_that_another_process_deleted(studies_directory):
    monitor = StudyMonitor(studies_directory)
    monitor.poll()
    table(studies_directory / "cellohood", "names")
    shutil.rmtree(studies_directory / "cellohood")
    assert list_mapped_files(studies_directory)
    monitor.poll()
    assert list_mapped_files(studies_directory) == []


def test_server_deletes_stale_drafts_at_start(studies_directory):
    draft = create_draft(studies_directory / "cellohood" / "notes", age_days=2)
    create_app(ServerSettings(folder=studies_directory))
    assert not draft.exists()


def test_studies_page_deletes_stale_drafts(studies_directory):
    app = create_app(ServerSettings(folder=studies_directory))
    draft = create_draft(studies_directory / "cellohood" / "clinical", age_days=2)
    render_page(app, "/")
    assert not draft.exists()


@pytest.mark.parametrize(
    "damaged_path",
    [
        f"notes/{SECOND_RUN}.json",
        f"notes/{SECOND_RUN}.about.json",
        f"notes/{SECOND_RUN}.views.json",
        f"runs/{SECOND_RUN}/manifest.json",
    ],
)
def test_pages_of_an_intact_run_open_despite_a_damaged_file(studies_directory, damaged_path):
    (studies_directory / "cellohood" / damaged_path).write_text('{"trunc')
    app = create_app(ServerSettings(folder=studies_directory))
    search = f"?run={FIRST_RUN}"
    for page in PAGES_BY_PATH.keys() - {"people"}:
        assert "cannot be shown" not in render_page(app, f"/study/cellohood/{page}", search), page
    body = build_panel_body(app, "findings", "/study/cellohood/overview", search)
    assert '"sentence"' in post_callback(app.server.test_client(), body).text


def test_page_names_a_damaged_notes_file(studies_directory):
    truncate_file(studies_directory / "cellohood" / "notes" / f"{FIRST_RUN}.json")
    page = render_page(
        create_app(ServerSettings(folder=studies_directory)), "/study/cellohood/overview"
    )
    assert f"{FIRST_RUN}.json" in page


def test_study_card_links_to_the_newest_intact_run(studies_directory):
    truncate_file(studies_directory / "cellohood" / "runs" / SECOND_RUN / "cell_embedding.npy")
    page = render_page(create_app(ServerSettings(folder=studies_directory)), "/")
    assert f"run={FIRST_RUN}" in page
    assert "1 damaged run" in page
