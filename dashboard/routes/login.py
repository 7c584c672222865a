"""Sign in to a team server with a password or a share link, and sign out. No script is needed."""

import re
from pathlib import Path

import flask
from werkzeug.wrappers import Response

from nicheboard.analysis.core.errors import InputError, PermissionDeniedError
from nicheboard.dashboard.auth.accounts import ThrottledError
from nicheboard.dashboard.auth.audit_log import NO_STUDY, AuditAction
from nicheboard.dashboard.auth.database import hash_secret
from nicheboard.dashboard.auth.middleware import (
    LINK_SECRETS_KEY,
    SESSION_TOKEN_KEY,
    AccessPolicy,
    authenticate_request,
    get_session_links,
)
from nicheboard.dashboard.auth.principals import ANONYMOUS_AUDIT_NAME
from nicheboard.dashboard.auth.team import Team
from nicheboard.dashboard.settings import ServerSettings
from nicheboard.dashboard.urls import (
    LINK_ROUTE,
    SIGN_IN_ROUTE,
    SIGN_OUT_ROUTE,
    PageUrl,
    build_route_href,
    from_query,
    get_home_url,
)

_TEMPLATE_PATH = Path(__file__).with_suffix(".html")
# The `next` parameter must match this, so that it cannot redirect to another site.
_INTERNAL_PATH_PATTERN = re.compile(r"/(study|new)/[!-~]*")
_MAX_LINKS_PER_SESSION = 20
_INVALID_LINK_MESSAGE = (
    "This link has expired or been revoked, or was not copied in full. Ask for a new one."
)
_ENDED_LINK_MESSAGE = "Your link has expired or been revoked. Ask for a new one."


def register_routes(server: flask.Flask, team: Team, settings: ServerSettings) -> None:
    """Configure the session cookie, and add the sign-in, sign-out and share link routes."""
    _configure_session_cookie(server, team, settings)
    template = server.jinja_env.from_string(_TEMPLATE_PATH.read_text("utf-8"))

    def render_form(error_message: str = "", status: int = 200) -> Response:
        document = template.render(
            home_url=get_home_url(),
            action=flask.url_for("sign_in", next=flask.request.args.get("next")),
            error_message=error_message,
            name=flask.request.form.get("name", ""),
        )
        return flask.Response(document, status)

    def log_event(actor_name: str, action: AuditAction, detail: str) -> None:
        ip_address = flask.request.remote_addr or ""
        team.audit_log.add_entry(actor_name, ip_address, action, NO_STUDY, detail)

    @server.get(SIGN_IN_ROUTE)
    @AccessPolicy.ANYONE
    def show_sign_in_form() -> Response:
        has_only_ended_links = flask.session.get(LINK_SECRETS_KEY) and not get_session_links(team)
        return render_form(_ENDED_LINK_MESSAGE if has_only_ended_links else "")

    @server.post(SIGN_IN_ROUTE)
    @AccessPolicy.ANYONE
    def sign_in() -> Response:
        request = flask.request
        name, password = request.form.get("name", ""), request.form.get("password", "")
        try:
            session_token = team.accounts.sign_in(name, password, request.remote_addr or "")
        except ThrottledError as error:
            log_event(ANONYMOUS_AUDIT_NAME, "refused", "too many tries to sign in")
            return render_form(error.message, 429)
        except PermissionDeniedError as error:
            log_event(_get_audit_name(team, name), "account", "failed to sign in")
            return render_form(error.message, 401)

        flask.session[SESSION_TOKEN_KEY] = session_token
        log_event(team.accounts.find_account(name).name, "account", "signed in")
        next_path = request.args.get("next", "")
        if not _INTERNAL_PATH_PATTERN.fullmatch(next_path):
            next_path = "/"
        return flask.redirect(build_route_href(next_path), 303)

    @server.post(SIGN_OUT_ROUTE)
    @AccessPolicy.ANYONE
    def sign_out() -> Response:
        if account := authenticate_request(team).account:
            team.accounts.sign_out(flask.session[SESSION_TOKEN_KEY])
            log_event(account.name, "account", "signed out")
        flask.session.clear()
        return flask.redirect(flask.url_for("show_sign_in_form"), 303)

    @server.get(LINK_ROUTE)
    @AccessPolicy.ANYONE
    def follow_link(secret: str) -> Response:
        """Move the secret into the cookie and redirect, to keep it out of the address bar."""
        links = team.links.find_live_links([secret])
        if not links:
            log_event(ANONYMOUS_AUDIT_NAME, "refused", "a link that has ended or never was")
            return render_form(_INVALID_LINK_MESSAGE, 410)
        link_secrets = dict.fromkeys([secret, *flask.session.get(LINK_SECRETS_KEY, [])])
        flask.session[LINK_SECRETS_KEY] = list(link_secrets)[:_MAX_LINKS_PER_SESSION]
        link = links[0]
        if not link.includes_patient_data:
            return flask.redirect(flask.url_for("show_snapshot", link_id=link.id))
        return flask.redirect(PageUrl(link.study.name, link.page, from_query(link.query)).href)


def _configure_session_cookie(server: flask.Flask, team: Team, settings: ServerSettings) -> None:
    secret_key = team.database.secret_key
    server.secret_key = secret_key
    server.config.update(
        # Cookies ignore ports, so two servers on one host need different cookie names.
        SESSION_COOKIE_NAME=f"nicheboard-{hash_secret(secret_key)[:8]}",
        SESSION_COOKIE_PATH=settings.prefix or "/",
        SESSION_COOKIE_HTTPONLY=True,
        SESSION_COOKIE_SAMESITE="Lax",  # Strict would omit it when a link is opened from an email
        SESSION_COOKIE_SECURE=settings.home_url.startswith("https:"),
    )


def _get_audit_name(team: Team, entered_name: str) -> str:
    """An unknown name is never logged: it may be a password typed into the wrong field."""
    try:
        return team.accounts.find_account(entered_name).name
    except InputError:
        return ANONYMOUS_AUDIT_NAME
