"""Every route and callback of the app, requested by every kind of principal."""

import shutil
from functools import partial

import pytest
from access_cases import PRINCIPALS, STUDY_TEXTS, build_callback_cases, build_route_cases
from access_site import TeamSite
from callback_client import build_callback_body, create_link, get_callback_keys, post_callback
from dash import Input, Output
from jobs import wait_until
from planted_ids import ID_PATTERN, extract_text

from nicheboard.dashboard.auth.middleware import (
    CALLBACK_ROUTE,
    get_callback_policy,
    get_route_policy,
)
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

# Who satisfies each access policy, for the routes that concern no particular study.
PRINCIPALS_BY_POLICY = {
    "anyone": PRINCIPALS,
    "guest": ["outsider", "link", "viewer", "editor", "owner"],
    "member": ["outsider", "viewer", "editor", "owner"],
}


@pytest.fixture(scope="module")
def shared_site(planted_study, shared_small_study, tmp_path_factory):
    return TeamSite(planted_study, shared_small_study, tmp_path_factory.mktemp("team"))


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.restore_snapshot()


def get_routes(app):
    """Return the app's Flask routes by "METHOD pattern"."""
    return {
        f"{method} {route.rule}": route
        for route in app.server.url_map.iter_rules()
        for method in route.methods - {"HEAD", "OPTIONS"}
    }


def list_handlers_without_policy(app):
    routes = [
        name
        for name, route in get_routes(app).items()
        if not get_route_policy(app, route.rule, route.endpoint)
    ]
    callbacks = [
        name for name, key in get_callback_keys(app).items() if not get_callback_policy(app, key)
    ]
    return routes + callbacks


def is_allowed(principal, minimum_role):
    if minimum_role in PRINCIPALS_BY_POLICY:
        return principal in PRINCIPALS_BY_POLICY[minimum_role]
    return PRINCIPALS.index(principal) >= PRINCIPALS.index(minimum_role)


def assert_access_case(site, handler_name, case, send_request):
    """Send the request of `case` as each principal, and check its response and its effects."""
    for principal in PRINCIPALS:
        initial_state = site.read_state()
        response = send_request(site.clients[principal])
        text = f"{response.status} {extract_text(response.data)}"
        has_changed = site.read_state() != initial_state
        should_succeed = is_allowed(principal, case.minimum_role)
        message = f"{handler_name} as {principal}: {text[:300]}"

        assert response.status_code < 500, message
        assert "Nicheboard failed" not in text, message
        if case.expected_text:
            assert (case.expected_text in text) == should_succeed, message
            assert not has_changed, message
        else:
            assert has_changed == should_succeed, message
        if not is_allowed(principal, "link"):
            assert not ID_PATTERN.search(text), message
            assert not any(study_text in text for study_text in STUDY_TEXTS), message

        should_log = case.expected_action and should_succeed
        if should_log:
            log = site.team.audit_log.read_table()
            actions = log.loc[log["who"].str.startswith(principal), "action"]
            assert case.expected_action in set(actions), message
        if has_changed or "sign-" in handler_name:
            site.restore_snapshot()
        elif case.expected_action:
            site.team.database.execute_statement("DELETE FROM log")


def send_route_request(method, href, client):
    return client.open(href, method=method, data=b"x")


def send_callback_request(body, client):
    """Call a callback. A background callback is polled until its first progress report."""
    response = post_callback(client, body)
    if "cacheKey" not in response.text:
        return response
    handles = {name: response.json[name] for name in ("cacheKey", "job")}

    def poll_report():
        response = client.post(CALLBACK_ROUTE, json=body, query_string=handles)
        assert response.status_code == 200
        return response if "signature" in response.text else None

    return wait_until(poll_report)


def test_handlers_all_have_an_access_policy(shared_site):
    assert list_handlers_without_policy(shared_site.app) == []


def test_access_cases_cover_every_handler(shared_site):
    assert get_routes(shared_site.app).keys() == build_route_cases(shared_site).keys()
    assert get_callback_keys(shared_site.app).keys() == build_callback_cases(shared_site).keys()


def test_middleware_refuses_handlers_without_a_policy(shared_site):
    # Dash registers background callbacks per process, so this app's replace the site's. Both apps
    # must therefore serve the same directory.
    app = create_app(ServerSettings(folder=shared_site.root))
    app.server.get("/new-route")(lambda: "secret")

    @app.callback(Output("a", "children"), Input("b", "value"))
    def show_secret(_):
        return "secret"

    client = app.server.test_client()
    assert list_handlers_without_policy(app) == ["GET /new-route", "test_access.show_secret"]
    assert client.get("/new-route").status_code == 403
    body = build_callback_body(app, "test_access.show_secret", [("b", 1)])
    assert post_callback(client, body).status_code == 403


def test_routes_serve_only_permitted_principals(site):
    for route_name, cases in build_route_cases(site).items():
        method = route_name.split()[0]
        for case in cases:
            send_request = partial(send_route_request, method, case.request)
            assert_access_case(site, route_name, case, send_request)


def test_callbacks_serve_only_permitted_principals(site):
    for callback_name, cases in build_callback_cases(site).items():
        for case in cases:
            body = build_callback_body(site.app, callback_name, case.request, case.match)
            assert_access_case(site, callback_name, case, partial(send_callback_request, body))


def test_comparison_requires_access_to_both_studies(site):
    client = site.clients["outsider"]
    assert client.get("/study/other/table/cross-counts.csv").status_code == 200
    _, snapshot_href = create_link(site.study)
    assert client.get(snapshot_href).status_code == 302
    for study_id, versus_id in (("other", "trial"), ("trial", "other")):
        response = client.get(f"/study/{study_id}/table/cross-counts.csv?versus_study={versus_id}")
        assert response.status_code == 403


def test_permissions_follow_neither_a_moved_study_nor_its_name(site):
    shutil.move(site.study.directory, site.root / "moved")
    shutil.copytree(site.root / "other", site.study.directory)
    for principal in ("owner", "link"):
        for study_id in ("moved", "trial"):
            response = site.clients[principal].get(f"/study/{study_id}/table/cox.csv")
            assert response.status_code == 403


def test_inaccessible_study_is_indistinguishable_from_a_missing_one(site):
    client = site.clients["outsider"]
    existing = client.get("/study/trial/table/cox.csv")
    missing = client.get("/study/trail/table/cox.csv")
    assert existing.status == missing.status
    assert existing.text == missing.text.replace("trail", "trial")


def test_audit_log_records_a_refused_request(site):
    site.clients["outsider"].get("/study/trial/table/cox.csv")
    latest_entry = site.team.audit_log.read_table().iloc[0]
    assert (latest_entry["who"], latest_entry["action"]) == ("outsider", "refused")
