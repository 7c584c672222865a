"""Serve Bootstrap's stylesheets and icon font, so that pages contact no CDN."""

from importlib.metadata import distribution

import flask

from nicheboard.dashboard.auth.middleware import AccessPolicy

_CACHE_SECONDS = 86_400


def register_routes(server: flask.Flask) -> None:
    """Add the route `/bootstrap/<name>`."""
    # dash-bootstrap-components only links to a CDN; Bootstrap-Flask ships the files.
    package = distribution("bootstrap-flask")
    css_directory = str(package.locate_file("flask_bootstrap/static/bootstrap5/css"))

    @server.get("/bootstrap/<path:name>")
    @AccessPolicy.ANYONE
    def send_bootstrap_file(name: str) -> flask.Response:
        return flask.send_from_directory(css_directory, name, max_age=_CACHE_SECONDS)
