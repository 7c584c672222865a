"""The health check for load balancers and monitoring."""

import os
from pathlib import Path

import flask

from nicheboard.dashboard.auth.middleware import AccessPolicy


def register_routes(server: flask.Flask, studies_directory: Path) -> None:
    """Add the route `/health`, which returns status 503 if `studies_directory` is unreadable."""

    @server.get("/health")
    @AccessPolicy.ANYONE
    def check_health() -> tuple[dict[str, str], int]:
        if os.access(studies_directory, os.R_OK | os.X_OK):
            return {"status": "ok"}, 200
        return {"status": "the directory of studies cannot be read"}, 503
