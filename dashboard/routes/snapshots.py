"""Serve the stored document of a share link without patient-level data."""

import flask
from werkzeug.wrappers import Response

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.export.report.document import CSP_HEADER, render_report
from nicheboard.analysis.panels.public.registry import has_public_form
from nicheboard.dashboard.auth.middleware import AccessPolicy, get_session_links
from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
from nicheboard.dashboard.auth.share_links import LinkSnapshot, ShareLink
from nicheboard.dashboard.auth.team import Team
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import (
    SIGN_IN_ROUTE,
    SNAPSHOT_ROUTE,
    PageUrl,
    build_route_href,
    from_query,
)

_UNAVAILABLE_MESSAGE = (
    "The view of this link cannot be shown any more. Ask its owner for a new link."
)


def register_routes(server: flask.Flask, service: StudyService, team: Team) -> None:
    """Add `SNAPSHOT_ROUTE`. It accepts no selection, so a link holder can request nothing else."""

    @server.get(SNAPSHOT_ROUTE)
    @AccessPolicy.ANYONE
    def show_snapshot(link_id: str) -> Response:
        link = next((link for link in get_session_links(team) if link.id == link_id), None)
        if link is None or link.includes_patient_data or not service.has_study(link.study):
            return flask.redirect(build_route_href(SIGN_IN_ROUTE))
        try:
            document = team.links.read_document(link) or _migrate_link(service, team, link)
        except InputError:  # its message could name a patient
            return flask.Response(_UNAVAILABLE_MESSAGE, 410, mimetype="text/plain")
        ip_address = flask.request.remote_addr or ""
        team.audit_log.add_entry(str(link), ip_address, "opened", link.study, "its views")
        return flask.Response(document, headers={"Content-Security-Policy": CSP_HEADER})


def _migrate_link(service: StudyService, team: Team, link: ShareLink) -> str:
    """Create and return the snapshot of a link from schema version 1, which had no snapshots.

    Such a link used to open the whole study. Its snapshot shows only the page that it started at.
    """
    page = PAGES_BY_PATH.get(link.page)
    panel_names = tuple(filter(has_public_form, page.panels)) if page else ()
    if page is None or not panel_names:
        raise InputError(_UNAVAILABLE_MESSAGE)
    url = PageUrl(link.study.name, link.page, from_query(link.query))
    context = StudyRequest(service, LOCAL_PRINCIPAL, url).context
    document = render_report(context, ReportContents(panels=panel_names))
    team.links.save_snapshot(link.id, LinkSnapshot(page.display_name, document))
    return document
