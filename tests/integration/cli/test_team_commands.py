"""The commands that manage a team: `users`, `share`, `link`, `links` and `log`."""

import io

import pandas as pd
import pytest
from callback_client import PASSWORD, add_member, create_client, sign_in

from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

TABLE_PATH = "/study/small/table/cox.csv"


@pytest.fixture
def call_users(call_cli, monkeypatch, tmp_path):
    """A function that runs `nicheboard users` for `tmp_path`, with a password on stdin."""

    def call_users(*arguments, password=PASSWORD):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
        return call_cli("users", *arguments, "--folder", tmp_path)

    return call_users


@pytest.fixture
def app(small_study, tmp_path):
    """A team server for `small_study`, which "ada" owns."""
    add_member(small_study, "ada", "owner")
    return create_app(ServerSettings(folder=tmp_path, sign_in=True))


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


@pytest.mark.parametrize(
    "options",
    [("--host", "0.0.0.0"), ("--url", "https://lab.example/nb"), ("--proxies", 1), ("--sign-in",)],
)
def test_serve_requires_an_account_for_a_team_server(call_cli, tmp_path, options):
    status, _, stderr = call_cli("serve", tmp_path, *options)
    assert status == 2
    assert "nicheboard users add" in stderr
    assert not any(tmp_path.iterdir())


def test_users_add_rejects_a_short_password(call_users):
    _, _, stderr = call_users("add", "ada", password="short")
    assert "10 to 1,000 characters" in stderr


def test_users_add_treats_names_as_case_insensitive(call_users):
    assert [call_users("add", name)[0] for name in ("Ada", "bo", "ADA")] == [0, 0, 2]


def test_share_grants_a_role(call_cli, call_users, small_study, tmp_path):
    call_users("add", "Ada")
    _, stdout, _ = call_cli("share", small_study.directory, "ada", "--role", "owner")
    assert stdout.split() == ["name,role", '"ada","owner"']
    app = create_app(ServerSettings(folder=tmp_path, sign_in=True))
    assert create_client(app, " ADA ").get(TABLE_PATH).status_code == 200


def test_share_rejects_an_unknown_account(call_cli, call_users, small_study):
    call_users("add", "ada")
    _, _, stderr = call_cli("share", small_study.directory, "cy")
    assert "There is no account" in stderr


def test_users_password_ends_sessions_and_the_old_password(app, call_users):
    client = create_client(app, "ada")
    assert client.get(TABLE_PATH).status_code == 200
    assert call_users("password", "ada", password="another long one")[0] == 0
    assert client.get(TABLE_PATH).status_code == 302
    assert sign_in(client, "ada").status_code == 401


def test_users_remove_leaves_no_role_for_a_new_account_of_that_name(app, call_users):
    assert call_users("remove", "ada")[0] == 0
    assert call_users("add", "ada")[0] == 0
    assert create_client(app, "ada").get(TABLE_PATH).status_code == 403


def test_links_lists_and_revokes_a_link(app, call_cli, small_study):
    directory = small_study.directory
    url = call_cli("link", directory, "--label", "=1+1", "--days", 1)[1].strip()
    client = app.server.test_client()
    assert client.get(url, follow_redirects=True).status_code == 200
    link = parse_csv(call_cli("links", directory)[1]).iloc[0]
    # The apostrophe stops a spreadsheet from evaluating the label as a formula.
    assert (link["label"], link["status"]) == ("'=1+1", "live")
    assert "revoked" in call_cli("links", directory, "--revoke", link["id"])[1]
    assert client.get(url).status_code == 410


def test_log_lists_the_actions_of_a_team_or_of_one_study(app, call_cli, small_study, tmp_path):
    client = create_client(app, "ada")
    client.get(TABLE_PATH)
    client.get(call_cli("link", small_study.directory)[1].strip(), follow_redirects=True)
    call_cli("share", small_study.directory, "ada", "--role", "none")
    client.get(TABLE_PATH)
    actions = set(parse_csv(call_cli("log", tmp_path)[1])["action"])
    assert actions == {"account", "shared", "opened", "exported", "refused"}
    assert "account" not in call_cli("log", small_study.directory)[1]


def test_team_database_is_private_and_stores_only_hashes(
    call_cli, call_users, small_study, tmp_path
):
    call_users("add", "ada")
    _, stdout, _ = call_cli("link", small_study.directory, "--patients")
    link_secret = stdout.strip().rpartition("/")[2]
    database_bytes = (tmp_path / ".team" / "team.sqlite").read_bytes()
    assert b"scrypt:" in database_bytes
    assert PASSWORD.encode() not in database_bytes
    assert link_secret.encode() not in database_bytes
    assert (tmp_path / ".team").stat().st_mode & 0o077 == 0
