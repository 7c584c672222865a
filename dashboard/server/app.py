"""The application factory."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import flask
from dash import Dash
from werkzeug.middleware.proxy_fix import ProxyFix

from nicheboard.analysis.jobs.scratch import ScratchCache
from nicheboard.dashboard.auth.middleware import install_auth_middleware
from nicheboard.dashboard.auth.team import Team
from nicheboard.dashboard.callbacks import (
    apply_form,
    click_navigation,
    gene_lists,
    job_progress,
    members,
    names,
    navigation,
    new_study,
    panels,
    reports,
    retrain_form,
    run_list,
    saved_views,
    selection,
    share_links,
    studies,
)
from nicheboard.dashboard.components.app_layout import build_app_layout
from nicheboard.dashboard.routes import (
    bootstrap,
    downloads,
    health,
    login,
    snapshots,
    uploads,
    view_redirects,
)
from nicheboard.dashboard.services.maintenance import start_maintenance
from nicheboard.dashboard.services.study_service import StudyService, open_team
from nicheboard.dashboard.services.torn_reads import install_torn_read_retry
from nicheboard.dashboard.settings import ServerSettings

from .redirects import install_former_name_redirect
from .security import install_security_checks

# importlib.resources cannot find the assets in an editable install; this path works everywhere.
_ASSETS_DIRECTORY = Path(__file__).resolve().parents[2] / "assets"
_BOOTSTRAP_STYLESHEETS = ("bootstrap.min.css", "font/bootstrap-icons.min.css")
_SIGN_IN_REASON = "Other machines could reach this server, so people must sign in. "


def create_app(settings: ServerSettings) -> Dash:
    """Return a Dash app that serves the studies in `settings.folder`."""
    team = _open_server_team(settings)
    service = StudyService(settings.folder, settings.data, settings.broker, team)
    app = _create_dash_app(settings)
    server: flask.Flask = app.server
    _register_callbacks(app, service)
    _register_routes(server, service, settings)

    # Flask runs `before_request` hooks in the order of their installation.
    install_security_checks(app, settings)
    install_auth_middleware(app, team)
    install_former_name_redirect(server, service)
    install_torn_read_retry(server)
    application = _wrap_with_prefix(settings.prefix, server.wsgi_app)
    server.wsgi_app = ProxyFix(application, x_for=settings.proxies, x_proto=0)  # type: ignore[method-assign]

    service.delete_expired()
    start_maintenance(settings.folder, owner=app)
    return app


def _open_server_team(settings: ServerSettings) -> Team | None:
    """Return the team if users must sign in. Raise `InputError` if it has no account."""
    if not settings.requires_sign_in:
        return None
    return open_team(settings.folder).require_accounts("" if settings.sign_in else _SIGN_IN_REASON)


def _create_dash_app(settings: ServerSettings) -> Dash:
    server = flask.Flask(__name__, static_folder=None)
    server.secret_key = secrets.token_hex()
    server.config["ORIGIN"] = settings.origin
    stylesheet_hrefs = [f"{settings.prefix}/bootstrap/{name}" for name in _BOOTSTRAP_STYLESHEETS]
    app = Dash(
        __name__,
        server=server,  # type: ignore[arg-type]
        title="Nicheboard",
        update_title="",
        assets_folder=str(_ASSETS_DIRECTORY),
        external_stylesheets=[*stylesheet_hrefs],
        requests_pathname_prefix=f"{settings.prefix}/",
        routes_pathname_prefix="/",
        suppress_callback_exceptions=True,
        shared_storage=None,
    )
    app.index_string = app.index_string.replace("<html>", '<html lang="en">')
    app.layout = build_app_layout
    return app


def _register_callbacks(app: Dash, service: StudyService) -> None:
    cache = ScratchCache(service.directory)
    navigation.register_callbacks(app, service)
    selection.register_callbacks(app, service)
    click_navigation.register_callbacks(app, service)
    panels.register_callbacks(app, service, cache)
    names.register_callbacks(app, service)
    gene_lists.register_callbacks(app, service)

    studies.register_callbacks(app, service)
    new_study.register_callbacks(app, service, cache)
    run_list.register_callbacks(app, service)
    retrain_form.register_callbacks(app, service)
    apply_form.register_callbacks(app, service)
    job_progress.register_callbacks(app, service, ScratchCache(service.directory))

    saved_views.register_callbacks(app, service)
    reports.register_callbacks(app, service)
    members.register_callbacks(app, service)
    share_links.register_callbacks(app, service)


def _register_routes(server: flask.Flask, service: StudyService, settings: ServerSettings) -> None:
    bootstrap.register_routes(server)
    health.register_routes(server, service.directory)
    downloads.register_routes(server, service)
    uploads.register_routes(server, service)
    view_redirects.register_routes(server, service)
    if service.team:
        login.register_routes(server, service.team, settings)
        snapshots.register_routes(server, service, service.team)


def _wrap_with_prefix(prefix: str, application: WSGIApplication) -> WSGIApplication:
    """Serve `application` under `prefix`, whether or not the reverse proxy strips the prefix."""

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        if f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        mounted_environ = environ | {"SCRIPT_NAME": prefix, "PATH_INFO": path or "/"}
        return application(mounted_environ, start_response)

    return handle_request
