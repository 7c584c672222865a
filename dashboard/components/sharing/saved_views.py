"""The list of saved views, and the banner on a page that shows one."""

from collections.abc import Sequence

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.limits import MAX_NOTE_LENGTH, MAX_TITLE_LENGTH
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.saved_views import (
    SavedViewSummary,
    find_displayed_views,
    summarise_saved_views,
)
from nicheboard.dashboard.services.study_request import StudyRequest

from ..alerts import build_icon, build_message
from .form_elements import build_card, build_labelled_input


def build_view_part_id(part: object, view_id: object) -> dict[str, object]:
    """Return the id of a part of a saved view's row. Either argument may be a wildcard."""
    return {"view-part": part, "view": view_id}


def build_saved_view_list(request: StudyRequest) -> Component:
    """Return the card that lists the study's saved views."""
    return build_card(
        "Saved views",
        "Each view keeps the run that it was saved with. Results use the current clinical table.",
        html.Div(id="view-refused"),
        html.Div(build_saved_view_rows(request), id="view-list"),
        dcc.Store(id="views-of", data=request.resolved_url.href),
    )


def build_saved_view_rows(request: StudyRequest) -> list[Component]:
    """Return a row for each saved view, newest first, or a message if there is none."""
    can_edit = request.has_permission(Permission.EDIT)
    rows = [
        _build_row(view, request.url.build_saved_view_href(view.id), can_edit)
        for view in summarise_saved_views(request)
    ]
    hint = " On any page, press Share this view to save one." if can_edit else ""
    return rows or [build_message(f"There is none yet.{hint}")]


def build_saved_view_banner(request: StudyRequest, panel_names: Sequence[str]) -> Component | None:
    """Return the title and note of each saved view that the page displays."""
    banners = [
        html.Section(
            [html.H2([build_icon("bookmark"), view.title]), html.P(view.note)],
            className="card panel saved-view",
        )
        for view in find_displayed_views(request, panel_names)
    ]
    return html.Div(banners) if banners else None


def _build_row(view: SavedViewSummary, href: str, can_edit: bool) -> Component:
    open_button = html.A(["Open", build_icon("arrow-right")], href=href, className="button")
    if can_edit:
        content = _build_editable_content(view, open_button)
    else:
        header = html.Header([html.H3(view.title), open_button])
        content = [header, html.P(view.note, className="sentence")]
    details = html.P(" · ".join(view.details), className="caveats")
    return html.Article([*content, details], key=view.id)


def _build_editable_content(view: SavedViewSummary, open_button: Component) -> list[Component]:
    title_input = dbc.Input(
        id=build_view_part_id("title", view.id),
        value=view.title,
        maxLength=MAX_TITLE_LENGTH,
        debounce=True,
    )
    note_input = dbc.Textarea(
        id=build_view_part_id("note", view.id),
        value=view.note,
        maxLength=MAX_NOTE_LENGTH,
        placeholder="A note",
        debounce=True,
        rows=2,
    )
    confirm_button = html.Button(
        "Delete this view for good",
        id=build_view_part_id("delete", view.id),
        className="button danger",
    )
    delete_summary = html.Summary("Delete", className="button")
    header = [
        build_labelled_input("Title", title_input),
        html.Div(id=build_view_part_id("saved", view.id), role="status"),
        open_button,
        html.Details([delete_summary, confirm_button], className="popup"),
    ]
    return [html.Header(header), build_labelled_input("Note", note_input)]
