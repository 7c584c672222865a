"""The "Share this view" menu: copy the view's URL, save it, create a link or download a report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.limits import MAX_NOTE_LENGTH, MAX_TITLE_LENGTH
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.export.saved_views import pin_runs
from nicheboard.analysis.panels.public.registry import has_public_form
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.services.saved_views import find_displayed_views
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.urls import PageUrl, to_absolute_url

from ..alerts import build_icon
from .form_elements import build_copy_field, build_labelled_input
from .link_form import build_link_form


class ViewToSave(TypedDict):
    """The href (`link`) and the `panels` of the view that the Save button stores."""

    link: str
    panels: list[str]


def build_share_menu(request: StudyRequest, panel_names: Sequence[str]) -> Component | None:
    """Return the menu of a page with `panel_names`, or None if the page has no panels."""
    if not panel_names:
        return None
    url = request.resolved_url
    with suppress(InputError):  # the panels report an invalid selection
        url = replace(url, selection=pin_runs(request.context, panel_names))

    sections = [_build_url_section(url, request.principal)]
    if request.has_permission(Permission.EDIT):
        sections.append(_build_save_section(url, panel_names))
    if request.service.team and request.has_permission(Permission.MANAGE):
        link_form = build_link_form(request, url, "This page", panel_names)
        sections.append(html.Section([html.H3("For someone without an account"), link_form]))
    sections.append(_build_report_section(request, panel_names))
    summary = html.Summary([build_icon("share"), "Share this view"], className="button")
    return html.Details(
        [summary, html.Div(sections, className="popup-content")],
        className="share popup",
        key=url.href,
    )


def _build_url_section(url: PageUrl, principal: Principal) -> Component:
    if principal.is_local:
        audience = "It opens only on this machine."
    elif principal.is_member:
        audience = "It opens only for those who may see this study."
    else:
        audience = "It opens only for those who have opened the read-only link. Pass that on first."
    title = "Link to this view"
    copy_field = build_copy_field(to_absolute_url(url.href), title)
    return html.Section([html.H3(title), copy_field, html.P(audience)])


def _build_save_section(url: PageUrl, panel_names: Sequence[str]) -> Component:
    title_input = dbc.Input(id="view-title", maxLength=MAX_TITLE_LENGTH, autoComplete="off")
    note_input = dbc.Textarea(id="view-note", maxLength=MAX_NOTE_LENGTH, rows=2)
    save_button = html.Button("Save", id="save-view", className="button primary")
    status = html.Div(id="view-saved", role="status")
    target = ViewToSave(link=url.href, panels=list(panel_names))
    return html.Section(
        [
            html.H3("Save it in the study"),
            build_labelled_input("Title", title_input),
            build_labelled_input("Note", note_input),
            html.Div([save_button, status], className="button-row"),
            dcc.Store(id="view-to-save", data=dict(target)),
        ]
    )


def _build_report_section(request: StudyRequest, panel_names: Sequence[str]) -> Component:
    """Return the report buttons. Only the one labelled so includes patient-level data."""
    views = find_displayed_views(request, panel_names)
    # A saved view contributes its own panels, with its title and note.
    remaining_panels = [
        name for name in panel_names if not any(name in view.panels for view in views)
    ]

    def build_button(label: str, panels: list[str], with_patients: bool) -> Component:
        href = request.resolved_url.build_report_href(
            panels=panels, views=[view.id for view in views], patients=with_patients
        )
        # It opens in a new tab, so that an error response does not replace the page.
        children: list[Component | str] = [build_icon("download"), label]
        return html.A(children, href=href, className="button", target="_blank")

    buttons = []
    if any(map(has_public_form, panel_names)):
        public_panels = list(filter(has_public_form, remaining_panels))
        buttons.append(build_button("No patient-level data", public_panels, with_patients=False))
    buttons.append(build_button("With patient-level data", remaining_panels, with_patients=True))
    return html.Section([html.H3("Report of this page"), html.Div(buttons, className="button-row")])
