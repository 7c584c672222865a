"""Authenticate each request, and enforce the access policy of its route or callback.

A policy only decides who may call a handler at all. Permissions on a particular study are
enforced by `StudyService`. A handler without a policy is refused with status 403.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Final

import flask
from dash import Dash
from werkzeug.wrappers import Response

from nicheboard.dashboard.urls import build_sign_in_href

from .audit_log import NO_STUDY
from .principals import LOCAL_PRINCIPAL, Principal
from .share_links import ShareLink
from .team import Team

CALLBACK_ROUTE: Final = "/_dash-update-component"
# Keys of the session cookie. Changing them would sign everyone out.
SESSION_TOKEN_KEY: Final = "pass"
LINK_SECRETS_KEY: Final = "links"

_POLICY_ATTRIBUTE = "access_policy"


class AccessPolicy(Enum):
    """Who may call a route or callback. Each member is also a decorator for the handler.

    Attributes:
        ANYONE: no authentication is needed.
        GUESTS: members, and holders of a live share link with patient-level data.
        MEMBERS: signed-in accounts, and the local user of a server without sign-in.
    """

    ANYONE = auto()
    GUESTS = auto()
    MEMBERS = auto()

    def __call__[Handler: Callable[..., Any]](self, handler: Handler) -> Handler:
        """Attach this policy to `handler`."""
        setattr(handler, _POLICY_ATTRIBUTE, self)
        return handler

    def is_satisfied_by(self, principal: Principal) -> bool:
        """Return whether `principal` may call a handler with this policy."""
        if self is AccessPolicy.ANYONE or principal.is_member:
            return True
        return self is AccessPolicy.GUESTS and bool(principal.links)


# Dash registers these routes itself. They serve code and the empty layout, but no study data.
_DASH_ROUTE_POLICIES: Final = {
    "/assets/<path:filename>": AccessPolicy.ANYONE,
    "/_favicon.ico": AccessPolicy.ANYONE,
    "/_dash-component-suites/<string:package_name>/<path:fingerprinted_path>": AccessPolicy.ANYONE,
    "/": AccessPolicy.GUESTS,
    "/<path:path>": AccessPolicy.GUESTS,
    "/_dash-layout": AccessPolicy.GUESTS,
    "/_dash-dependencies": AccessPolicy.GUESTS,
    "/_reload-hash": AccessPolicy.MEMBERS,
    CALLBACK_ROUTE: AccessPolicy.GUESTS,
}


def get_route_policy(app: Dash, path: str, endpoint: str) -> AccessPolicy | None:
    """Return the policy of the Flask route with the URL pattern `path`, or None if it has none."""
    if path in _DASH_ROUTE_POLICIES:
        return _DASH_ROUTE_POLICIES[path]
    return getattr(app.server.view_functions[endpoint], _POLICY_ATTRIBUTE, None)


def get_callback_policy(app: Dash, output: str) -> AccessPolicy | None:
    """Return the policy of the callback registered as `output`, or None if it has none."""
    callback = app.callback_map.get(output, {}).get("callback")
    return getattr(callback, _POLICY_ATTRIBUTE, None)


def install_auth_middleware(app: Dash, team: Team | None) -> None:
    """Authorise every request to `app`, and store its principal as `flask.g.principal`.

    Without a `team`, every request is the local user's. Policies are still checked, so that a
    handler without one fails during development.
    """
    server: flask.Flask = app.server

    @server.before_request
    def authorise_request() -> Response | None:
        request, route = flask.request, flask.request.url_rule
        if route is None:  # Flask responds with 404 or 405
            return None
        policy = get_route_policy(app, route.rule, route.endpoint)
        if policy is AccessPolicy.ANYONE:
            return None

        principal = authenticate_request(team) if team else LOCAL_PRINCIPAL
        flask.g.principal = principal
        if not AccessPolicy.GUESTS.is_satisfied_by(principal):
            return _build_sign_in_response()
        if route.rule == CALLBACK_ROUTE:
            policy = _get_requested_callback_policy(app)
        if policy is None or not policy.is_satisfied_by(principal):
            if team:
                team.log_action(principal, "refused", NO_STUDY, request.path)
            flask.abort(403, "You do not have permission to do this.")
        return None


def authenticate_request(team: Team) -> Principal:
    """Return the principal that the session cookie of the current request identifies.

    The database is queried on every request, so a revocation takes effect immediately. Links
    without patient-level data are omitted: they open only their snapshot, not the study.
    """
    session_token = flask.session.get(SESSION_TOKEN_KEY)
    account = team.accounts.find_session_account(session_token) if session_token else None
    roles = team.roles.get_account_roles(account) if account else {}
    links = [link for link in get_session_links(team) if link.includes_patient_data]
    return Principal(account, roles, links, flask.request.remote_addr or "")


def get_session_links(team: Team) -> list[ShareLink]:
    """Return the live share links whose secrets are in the current request's session cookie."""
    return team.links.find_live_links(flask.session.get(LINK_SECRETS_KEY, []))


def _get_requested_callback_policy(app: Dash) -> AccessPolicy | None:
    """All callbacks share one route; the request body names the one to call."""
    body = flask.request.get_json(silent=True)
    return get_callback_policy(app, str(body.get("output"))) if isinstance(body, dict) else None


def _build_sign_in_response() -> Response:
    """Redirect a page load to the sign-in page. Requests from scripts get status 401."""
    request = flask.request
    if request.method == "GET" and not request.path.startswith("/_"):
        return flask.redirect(build_sign_in_href(request.path, request.query_string))
    return flask.Response("Sign in, or open your link again.", 401, mimetype="text/plain")
