"""Redirect the short URL of a saved view to its page and selection."""

from contextlib import suppress

import flask
from werkzeug.wrappers import Response

from nicheboard.analysis.core.errors import InputError
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.pages import PAGE_PATH_BY_PANEL
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import VIEW_ROUTE, PageUrl


def register_routes(server: flask.Flask, service: StudyService) -> None:
    """Add the route `VIEW_ROUTE`."""

    @server.get(VIEW_ROUTE)
    @AccessPolicy.GUESTS
    def open_saved_view(study_id: str, view_id: str) -> Response:
        """Redirect to the view, or else to the list of saved views, which reports any error."""
        list_url = PageUrl(study_id, "views")
        with suppress(InputError):
            study = StudyRequest(service, service.get_principal(), list_url).context.study
            for view in study.views:
                if view.id == view_id:
                    page_path = PAGE_PATH_BY_PANEL[view.panels[0]]
                    view_url = PageUrl(study_id, page_path, view.selection, view.id)
                    return flask.redirect(view_url.href)
        return flask.redirect(list_url.href)
