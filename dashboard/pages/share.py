"""The Share pages: saved views, reports and archives, members and share links."""

from dash import html
from dash.development.base_component import Component

from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.filter_controls import build_filter_controls
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.sharing.form_elements import build_card
from nicheboard.dashboard.components.sharing.link_list import build_links_card
from nicheboard.dashboard.components.sharing.members import build_audit_log_card, build_members_card
from nicheboard.dashboard.components.sharing.report_form import (
    build_archive_card,
    build_report_form,
)
from nicheboard.dashboard.components.sharing.saved_views import build_saved_view_list
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(100, "Share", "How do colleagues get to see this?")


def _build_export_cards(request: StudyRequest) -> Component:
    return html.Div([build_report_form(request), build_archive_card(request)])


def _build_team_cards(request: StudyRequest) -> Component:
    """Return the members, links and audit log, or instructions for starting a team server."""
    if request.service.team:
        return html.Div(
            [build_members_card(request), build_links_card(request), build_audit_log_card(request)]
        )
    description = (
        "This server answers only this machine, and has no sign-in. To give colleagues accounts "
        'and read-only links, ask whoever runs it to follow the page "A team server" of '
        "Nicheboard's documentation. Until then, send a report or an archive."
    )
    return build_card("People and links", description)


PAGES = (
    PageSpec(_SECTION, path="views", tab="Saved views", build_form=build_saved_view_list),
    PageSpec(
        _SECTION,
        path="report",
        tab="Report and archive",
        build_controls=lambda request: build_filter_controls(request.context),
        build_form=_build_export_cards,
        keeps_form=True,
    ),
    PageSpec(
        _SECTION,
        path="people",
        tab="People and links",
        build_form=_build_team_cards,
        required_permission=Permission.MANAGE,
    ),
)
