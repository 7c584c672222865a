"""Deleting a run: the warning about its views and links, damaged runs, and a full disk."""

import json
import shutil

import pytest
from callback_client import (
    build_callback_body,
    build_page_body,
    create_client,
    get_study_key,
    post_callback,
)
from stored_studies import RELEASED_DIRECTORY, copy_stored_studies
from study_files import FIRST_RUN, SECOND_RUN, simulate_full_disk, truncate_file

from nicheboard.analysis import Study, save_view
from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
from nicheboard.dashboard.auth.share_links import LinkSnapshot
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.deletion_impact import describe_run_deletion
from nicheboard.dashboard.services.study_service import StudyService, open_team
from nicheboard.dashboard.settings import ServerSettings

LINK_SECRET = json.loads((RELEASED_DIRECTORY / "link-secrets.json").read_bytes())["patients"]
LINK_ID = "e936e2d173"
RUNS_PATH = "/study/cellohood/runs"


@pytest.fixture
def study(tmp_path):
    return Study(copy_stored_studies(tmp_path) / "cellohood")


@pytest.fixture
def app(study):
    return create_app(ServerSettings(folder=study.directory.parent, sign_in=True))


def describe_deletion(study, run_id):
    service = StudyService(study.directory.parent, team=open_team(study.directory))
    return describe_run_deletion(service, LOCAL_PRINCIPAL, study.name, run_id)


def click_delete(app, client, run_id):
    listing = {"link": f"{RUNS_PATH}?run={SECOND_RUN}", "runs": []}
    values = [({"run": run_id, "run-part": "delete"}, 1), ("runs-listed", listing)]
    return post_callback(client, build_callback_body(app, "run_list.delete_run", values))


def test_describe_run_deletion_names_the_views_and_links_of_the_run(study):
    views, links = describe_deletion(study, FIRST_RUN)
    assert views == 'It deletes 3 saved views: "Older patients", "Own sets", "One slide".'
    assert links.startswith(f"It ends 3 read-only links: link {LINK_ID} (patients), ")
    assert describe_deletion(study, SECOND_RUN) == []


def test_describe_run_deletion_omits_a_link_with_a_snapshot(study):
    open_team(study.directory).links.save_snapshot("1dbde7784f", LinkSnapshot("A view", "<html>"))
    assert "1dbde7784f" not in describe_deletion(study, FIRST_RUN)[1]


def test_describe_run_deletion_tolerates_an_old_database_on_a_full_disk(study):
    with simulate_full_disk():
        sentences = describe_deletion(study, FIRST_RUN)
    assert "cannot be listed" in sentences[-1]


def test_describe_run_deletion_names_views_that_compare_with_the_run(study):
    save_view(study, "Two runs", ["agreement"], run=FIRST_RUN)
    copy = shutil.copytree(study.directory, study.directory.with_name("copy"))
    save_view(copy, "Two studies", ["cross-counts"], run=FIRST_RUN, versus_study="cellohood")
    assert describe_deletion(study, SECOND_RUN) == [
        'It breaks 2 saved views: "Two runs", "Two studies" in the study copy.'
    ]


@pytest.mark.parametrize(("account", "sees_link_id"), [("owner", True), ("editor", False)])
def test_runs_page_warns_before_the_deletion(app, account, sees_link_id):
    page = post_callback(create_client(app, account), build_page_body(app, RUNS_PATH)).text
    assert "Older patients" in page
    assert "It ends 3 read-only links" in page
    assert (LINK_ID in page) == sees_link_id


def test_runs_page_hides_the_views_of_an_inaccessible_study(app, study):
    copy = shutil.copytree(study.directory, study.directory.with_name("copy"))
    save_view(copy, "Confidential", ["cross-counts"], versus_study="cellohood")
    page = post_callback(create_client(app, "owner"), build_page_body(app, RUNS_PATH)).text
    assert "Confidential" not in page


def test_share_link_to_a_deleted_run_is_broken(app, study):
    study.delete_run(FIRST_RUN)
    links = open_team(study.directory).links.list_study_links(get_study_key(study))
    assert [link.status for link in links if link.id == LINK_ID] == ["broken"]
    assert app.server.test_client().get(f"/link/{LINK_SECRET}").status_code == 410


def test_runs_page_deletes_a_damaged_run(app, study):
    truncate_file(study.directory / "runs" / FIRST_RUN / "manifest.json")
    client = create_client(app, "editor")
    assert "Delete the damaged run" in post_callback(client, build_page_body(app, RUNS_PATH)).text
    click_delete(app, client, FIRST_RUN)
    assert study.stored_run_ids == [SECOND_RUN]


def test_team_server_deletes_a_run_on_a_full_disk(app, study, caplog):
    client = create_client(app, "editor")
    with simulate_full_disk():
        page = post_callback(client, build_page_body(app, RUNS_PATH)).text
        response = click_delete(app, client, FIRST_RUN)
    assert "Delete run 1" in page
    assert f"deleted={FIRST_RUN}" in response.text
    assert study.stored_run_ids == [SECOND_RUN]
    assert f"deleted run {FIRST_RUN}" in caplog.text
