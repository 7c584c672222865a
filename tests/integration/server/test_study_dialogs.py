"""Renaming and deleting a study: permissions, confirmation, the team database and former URLs."""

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
from study_files import simulate_full_disk

from nicheboard.analysis import InputError, Study, delete_study, rename_study
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ServerSettings

LINK_SECRETS = json.loads((RELEASED_DIRECTORY / "link-secrets.json").read_bytes())


@pytest.fixture
def study(tmp_path):
    return Study(copy_stored_studies(tmp_path) / "cellohood")


@pytest.fixture
def team(study):
    return open_team(study.directory)


@pytest.fixture
def app(study):
    return create_app(ServerSettings(folder=study.directory.parent, sign_in=True))


def submit_dialog(app, client, action, text, uid, button="submit"):
    state = {"action": action, "study_id": "cellohood", "uid": uid}
    values = [
        (f"study-dialog-{button}", 1),
        ("study-dialog-text.value", text),
        ("study-dialog-state", state),
    ]
    return post_callback(client, build_callback_body(app, "studies.submit_dialog", values)).text


@pytest.mark.parametrize("account", ["owner", "editor", "viewer"])
@pytest.mark.parametrize(("action", "text"), [("Rename", "renamed"), ("Delete", "cellohood")])
def test_study_dialog_acts_only_for_the_owner(app, study, account, action, text):
    client = create_client(app, account)
    page = post_callback(client, build_page_body(app, "/")).text
    assert (f"{action} cellohood" in page) == (account == "owner")
    submit_dialog(app, client, action, text, study.uid)
    assert study.directory.exists() == (account != "owner")


@pytest.mark.parametrize(
    ("text", "uid", "button"),
    [("", None, "submit"), ("cellohood", "another", "submit"), ("cellohood", None, "cancel")],
)
def test_delete_dialog_requires_a_valid_confirmation(app, study, text, uid, button):
    submit_dialog(app, create_client(app, "owner"), "Delete", text, uid or study.uid, button)
    assert study.run_ids


def test_delete_dialog_refuses_on_a_single_study_server(study):
    app = create_app(ServerSettings(folder=study.directory))
    response = submit_dialog(app, app.server.test_client(), "Delete", "cellohood", study.uid)
    assert "shows one study" in response
    assert study.run_ids


def test_delete_dialog_lets_the_local_user_delete_a_damaged_study(study):
    (study.directory / "study.json").write_text("{")
    app = create_app(ServerSettings(folder=study.directory.parent))
    submit_dialog(app, app.server.test_client(), "Delete", "cellohood", None)
    assert not study.directory.exists()


def test_delete_study_leaves_only_log_entries_without_details(app, study, team):
    client = create_client(app, "owner")
    post_callback(client, build_page_body(app, "/study/cellohood/tissue", "?slide=SIM-003A"))
    snapshot = client.get(f"/link/{LINK_SECRETS['summaries']}", follow_redirects=True)
    assert snapshot.status_code == 200
    submit_dialog(app, client, "Delete", "cellohood", study.uid)
    assert team.roles.get_study_roles(get_study_key(study)) == {}
    assert team.links.list_study_links(get_study_key(study)) == []
    assert team.database.fetch_rows("SELECT * FROM snapshots") == []
    log = team.audit_log.read_table(get_study_key(study))
    assert log.iloc[0][["who", "detail"]].tolist() == ["owner", "deleted the study"]
    assert set(log["detail"][1:]) == {""}
    assert {"opened", "shared"} <= set(log["action"])
    assert b"SIM-003A" not in (team.database.directory / "team.sqlite").read_bytes()


def test_delete_study_frees_the_disk_before_it_writes_the_database(study):
    with simulate_full_disk(), pytest.raises(InputError, match="was deleted"):
        delete_study(study, confirm="cellohood")
    assert list(study.directory.parent.glob("*/cohort/cell_types.npy")) == [
        study.directory.parent / "applied" / "cohort" / "cell_types.npy"
    ]


def test_delete_study_keeps_the_rows_of_a_copy(study, team):
    copy = Study(shutil.copytree(study.directory, study.directory.with_name("copy")))
    delete_study(copy, confirm="copy")
    assert len(team.roles.get_study_roles(get_study_key(study))) == 3


def test_rename_study_keeps_roles_links_and_log(app, study, team):
    roles = team.roles.get_study_roles(get_study_key(study))
    guest = app.server.test_client()
    renamed = rename_study(study, "trial 2")
    assert team.roles.get_study_roles(get_study_key(renamed)) == roles
    assert team.audit_log.read_table(get_study_key(renamed))["detail"].tolist() == [
        "renamed cellohood to trial 2",
        "revoked link 8097cd7678",
    ]
    assert guest.get(f"/link/{LINK_SECRETS['summaries']}", follow_redirects=True).status_code == 200
    assert guest.get(f"/link/{LINK_SECRETS['patients']}").location.startswith("/study/trial%202/")
    assert guest.get("/study/trial 2/table/slides.csv").status_code == 200


def test_rename_study_is_undone_if_the_database_cannot_be_changed(study, team):
    team.database.execute_statement(
        "CREATE TRIGGER fail BEFORE UPDATE ON links BEGIN SELECT RAISE(ABORT, 'disk full'); END"
    )
    with pytest.raises(InputError, match="disk full"):
        rename_study(study, "renamed")
    assert study.run_ids
    assert len(team.roles.get_study_roles(get_study_key(study))) == 3


def test_former_name_redirect_applies_only_to_members(app, study, team):
    renamed = rename_study(rename_study(study, "second"), "trial 3")
    client = create_client(app, "viewer")
    url = "/study/cellohood/survival?k=5&by=CN+2"
    assert client.get(url).location == "/study/trial%203/survival?k=5&by=CN+2"
    team.roles.set_role(get_study_key(renamed), team.accounts.find_account("viewer"), None)
    assert client.get(url).location is None


def test_former_name_redirect_yields_to_a_later_study_of_that_name(study):
    rename_study(study, "renamed")
    rename_study(study.directory.with_name("celllens"), "cellohood")
    client = create_app(ServerSettings(folder=study.directory.parent)).server.test_client()
    assert client.get("/study/cellohood/table/populations.csv").status_code == 200
