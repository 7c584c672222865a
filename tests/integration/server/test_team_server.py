"""A team server: sign-in, sessions, throttling, origin checks and ownership."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from callback_client import (
    PASSWORD,
    add_member,
    build_callback_body,
    click_link_buttons,
    create_client,
    post_callback,
    sign_in,
)

from nicheboard.dashboard.auth import accounts
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ServerSettings

TABLE_PATH = "/study/small/table/cox.csv"
OVERVIEW_PATH = "/study/small/overview"
PUBLIC_ORIGIN = "https://lab.example"


@pytest.fixture
def build_app(small_study):
    """A function that builds an app with the given settings for a study that "ada" owns."""
    add_member(small_study, "ada", "owner")

    def build_app(**settings):
        return create_app(ServerSettings(folder=small_study.directory.parent, **settings))

    return build_app


@pytest.fixture
def app(build_app):
    return build_app(sign_in=True)


def shift_clock(monkeypatch, seconds):
    shifted_time = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: shifted_time)


def test_sign_in_throttles_concurrent_attempts(app):
    with ThreadPoolExecutor(4) as pool:
        responses = pool.map(lambda _: sign_in(app.server.test_client(), "ada", "wrong"), range(12))
    assert sorted(response.status_code for response in responses) == [401] * 5 + [429] * 7


def test_sign_in_throttle_applies_to_one_address_for_a_limited_time(app, monkeypatch):
    client = app.server.test_client()
    for _ in range(accounts.MAX_ATTEMPTS_PER_PAIR):
        sign_in(client, "ada", "wrong")
    # A header that no trusted proxy has set does not count as another address.
    assert sign_in(client, "ada", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 429
    assert sign_in(client, "ada", environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 303
    shift_clock(monkeypatch, 60 * accounts.THROTTLE_MINUTES + 1)
    assert sign_in(client, "ada").status_code == 303


def test_sign_in_throttles_attempts_from_many_addresses(build_app, monkeypatch):
    monkeypatch.setattr(accounts, "MAX_ATTEMPTS_PER_NAME", 3)
    client = build_app(proxies=1).server.test_client()
    responses = [
        sign_in(client, "ada", "wrong", headers={"X-Forwarded-For": f"192.0.2.{number}"})
        for number in range(4)
    ]
    assert [response.status_code for response in responses] == [401, 401, 401, 429]


def test_sign_in_redirects_only_within_the_server(app):
    for next_url in ("//other.example", "https://other.example", "/\\other.example", "/\t/x"):
        response = sign_in(app.server.test_client(), "ada", query_string={"next": next_url})
        assert response.location == "/", next_url


def test_sign_out_invalidates_copies_of_the_cookie(app, build_app):
    client = app.server.test_client()
    name, value = sign_in(client, "ada").headers["Set-Cookie"].split(";")[0].split("=")
    second_client = build_app(sign_in=True).server.test_client()
    second_client.set_cookie(name, value)
    assert second_client.get(TABLE_PATH).status_code == 200
    client.post("/sign-out")
    assert second_client.get(TABLE_PATH).status_code == 302


def test_session_expires(app, monkeypatch):
    client = create_client(app, "ada")
    assert client.get(TABLE_PATH).status_code == 200
    shift_clock(monkeypatch, 3_600 * accounts.SESSION_HOURS + 1)
    assert client.get(TABLE_PATH).status_code == 302


def test_server_works_behind_an_https_proxy_with_a_prefix(build_app):
    client = build_app(url=f"{PUBLIC_ORIGIN}/nb").server.test_client()
    page_href = "/nb/study/small/survival?k=3&where=age%3E5"
    sign_in_href = client.get(page_href, base_url=PUBLIC_ORIGIN).location
    response = client.post(
        sign_in_href,
        data={"name": "ada", "password": PASSWORD},
        base_url=PUBLIC_ORIGIN,
        headers={"Origin": PUBLIC_ORIGIN},
    )
    assert response.location == page_href
    cookie_attributes = set(response.headers["Set-Cookie"].split("; "))
    assert {"HttpOnly", "SameSite=Lax", "Secure", "Path=/nb"} <= cookie_attributes

    download = client.get(f"/nb{TABLE_PATH}", base_url=PUBLIC_ORIGIN)
    assert (download.status_code, download.headers["Cache-Control"]) == (200, "no-store")
    assert "default-src 'self'" in download.headers["Content-Security-Policy"]
    assert client.get("/health").json == client.get("/nb/health").json == {"status": "ok"}


def test_team_server_refuses_foreign_hosts_and_origins(build_app):
    client = build_app(url=PUBLIC_ORIGIN).server.test_client()
    assert client.get("/sign-in").status_code == 200
    for headers in (
        {"Host": "other.example"},
        {"Host": "192.0.2.77"},
        {"Origin": "null"},
        {"Origin": "https://other.example"},
        {"Host": "lab.example", "Origin": "http://lab.example"},
    ):
        assert client.get("/sign-in", headers=headers).status_code == 403, headers


@pytest.mark.parametrize(
    "request_options",
    [{"environ_base": {"REMOTE_ADDR": "192.0.2.1"}}, {"headers": {"X-Forwarded-For": "192.0.2.1"}}],
    ids=["direct", "forwarded"],
)
def test_server_without_sign_in_refuses_another_machine(build_app, request_options):
    client = build_app().server.test_client()
    assert client.get(TABLE_PATH).status_code == 200
    assert client.get(TABLE_PATH, **request_options).status_code == 403


def test_secret_key_survives_a_restart(app, build_app):
    assert build_app(sign_in=True).server.secret_key == app.server.secret_key


def test_secret_key_differs_between_installations(app, build_app, tmp_path):
    other_team = open_team(tmp_path / "other")
    other_team.accounts.add_account("ada", PASSWORD)
    local_keys = [build_app().server.secret_key for _ in range(2)]
    assert len({app.server.secret_key, other_team.database.secret_key, *local_keys}) == 4


def test_members_card_cannot_remove_an_owner(app):
    values = [({"remove-member": "ada"}, 1), ("members-of", OVERVIEW_PATH)]
    body = build_callback_body(app, "members.update_members", values)
    assert "Only whoever runs" in post_callback(create_client(app, "ada"), body).text


def test_share_link_is_revoked_when_its_creator_loses_ownership(app, small_study, call_cli):
    client = create_client(app, "ada")
    _, response = click_link_buttons(app, client, OVERVIEW_PATH, ["cohort"], ["page"])
    assert "Copy it now" in response.text
    assert "live" in call_cli("links", small_study.directory)[1]
    call_cli("share", small_study.directory, "ada", "--role", "viewer")
    assert "live" not in call_cli("links", small_study.directory)[1]


def test_link_form_refuses_a_view_that_names_a_patient(app):
    href = "/study/small/survival?where=patient!=SIM-001"
    client = create_client(app, "ada")
    _, response = click_link_buttons(app, client, href, ["cox"], ["page"], digest="")
    assert "names a patient" in response.text
