"""Redirect the URLs of a renamed study to its current name."""

import flask
from werkzeug.wrappers import Response

from nicheboard.analysis.jobs.lifecycle.references import read_former_names
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import redirect_request


def install_former_name_redirect(server: flask.Flask, service: StudyService) -> None:
    """Keep a renamed study's URLs working. Install this after the auth middleware.

    Only studies that the principal may read are considered, and only an unambiguous match is used.
    """

    @server.before_request
    def redirect_former_name() -> Response | None:
        match flask.request.path.split("/"):
            case ["", "study", requested_id, *segments] if "principal" in flask.g:
                if current_id := _find_renamed_study(service, requested_id):
                    return redirect_request("/".join(["", "study", current_id, *segments]))
        return None


def _find_renamed_study(service: StudyService, former_id: str) -> str | None:
    """Return the id of the one study that was called `former_id`, unless that id is in use."""
    study_ids = service.list_study_ids(service.get_principal())
    if former_id in study_ids:
        return None
    matches = [
        study_id
        for study_id in study_ids
        if former_id in read_former_names(service.directory / study_id)
    ]
    return matches[0] if len(matches) == 1 else None
