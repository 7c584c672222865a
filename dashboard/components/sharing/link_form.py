"""The form in which an owner selects a share link's views, previews them and creates the link."""

from collections.abc import Sequence
from typing import TypedDict

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.limits import MAX_NAME_LENGTH
from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.panels.public.registry import has_public_form
from nicheboard.dashboard.auth.share_links import ShareLink
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.settings import ShareLinkOptions
from nicheboard.dashboard.urls import PageUrl, build_share_link_href, to_absolute_url

from ..alerts import build_icon
from ..controls import to_dash_options
from .form_elements import (
    build_copy_field,
    build_id_confirmation,
    build_labelled_input,
    format_link_status,
)

_DEFAULT_LIFETIME_DAYS = ShareLinkOptions().days
_LIFETIME_DAYS = (1, 7, _DEFAULT_LIFETIME_DAYS, 30, 90, 365)
# The checklist value of the page itself. All other values are the ids of saved views.
_PAGE_OPTION = "page"


class LinkTarget(TypedDict):
    """The href (`link`) of the page at which a share link starts, and its public `panels`."""

    link: str
    panels: list[str]


def build_link_form(
    request: StudyRequest, start_url: PageUrl, page_label: str, panel_names: Sequence[str]
) -> Component:
    """Return the form for a link that starts at `start_url`, a page with `panel_names`."""
    target = LinkTarget(link=start_url.href, panels=list(filter(has_public_form, panel_names)))
    selected_ids = [_PAGE_OPTION] if target["panels"] else []
    view_options = dict.fromkeys(selected_ids, page_label)
    for view in request.context.study.views:
        if any(map(has_public_form, view.panels)):
            view_options[view.id] = view.title

    preview_button = html.A(
        [build_icon("eye"), "Preview"],
        id="link-preview",
        href=build_preview_href(start_url, build_link_contents(target, selected_ids)),
        target="_blank",
        className="button",
    )
    create_button = html.Button(
        "Make a read-only link", id="make-link", className="button primary", disabled=True
    )
    return html.Div(
        [
            _build_option_inputs(),
            _build_view_checklist(view_options, selected_ids),
            dbc.Checkbox(
                id="link-patients",
                label="Open the whole study instead, with patient-level data",
                value=False,
            ),
            build_id_confirmation("link"),
            html.Div([preview_button, create_button], className="button-row"),
            html.Div(id="link-refusal", role="status"),
            html.Div(id="link-made", role="status"),
            dcc.Store(id="link-target", data=dict(target)),
            dcc.Store(id="link-digest"),
        ],
        className="link-form",
    )


def build_link_contents(
    target: LinkTarget, selected_ids: list[str], ids_checked: bool = False
) -> ReportContents:
    """Return the contents of a link's snapshot from the values of the form's checklist."""
    return ReportContents.parse(
        {
            "panels": target["panels"] if _PAGE_OPTION in selected_ids else [],
            "views": [view_id for view_id in selected_ids if view_id != _PAGE_OPTION],
            "ids_checked": ids_checked,
        }
    )


def build_preview_href(start_url: PageUrl, contents: ReportContents) -> str | None:
    """Return the href that previews `contents`, or None if nothing is selected."""
    if contents.is_default:
        return None
    return start_url.build_report_href(panels=contents.panels, views=contents.views, preview=True)


def build_created_link(link: ShareLink, secret: str) -> list[Component]:
    """Return a new link's URL for copying. This is the only time that its `secret` is shown."""
    url = to_absolute_url(build_share_link_href(secret))
    note = f"Copy it now: it is not shown again. {format_link_status(link)}."
    return [build_copy_field(url, "The read-only link"), html.P(note, className="caveats")]


def _build_option_inputs() -> Component:
    label_input = dbc.Input(id="link-label", maxLength=MAX_NAME_LENGTH, autoComplete="off")
    lifetimes = [{"value": days, "label": format_count(days, "day")} for days in _LIFETIME_DAYS]
    lifetime_menu = dbc.Select(id="link-days", options=lifetimes, value=_DEFAULT_LIFETIME_DAYS)
    inputs = [
        build_labelled_input("For whom", label_input),
        build_labelled_input("Expires in", lifetime_menu),
    ]
    return html.Div(inputs, className="controls submit-row")


def _build_view_checklist(options: dict[str, str], selected_ids: list[str]) -> Component:
    if options:
        legend = "The views that it shows, which you must preview first"
    else:
        legend = "This page shows only single patients or slides."
    checklist = dbc.Checklist(
        id="link-views", options=to_dash_options(options), value=selected_ids, className="checklist"
    )
    return html.Fieldset([html.Legend(legend), checklist], className="link-views")
