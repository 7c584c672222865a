"""Save the displayed view, and edit or delete saved views."""

from dataclasses import replace
from typing import Any

from dash import ALL, MATCH, Dash, Input, Output, State, dcc, no_update
from dash.development.base_component import Component

from nicheboard.analysis.export.saved_views import store_view
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import (
    build_error_message,
    build_icon,
    build_success_message,
)
from nicheboard.dashboard.components.callback_helpers import get_trigger_id, require_click
from nicheboard.dashboard.components.sharing.saved_views import (
    build_saved_view_rows,
    build_view_part_id,
)
from nicheboard.dashboard.components.sharing.share_menu import ViewToSave
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks of the share menu's Save button and of the list of saved views."""

    @app.callback(
        Output("view-saved", "children"),
        Output("view-title", "value"),
        Output("view-note", "value"),
        Input("save-view", "n_clicks"),
        State("view-title", "value"),
        State("view-note", "value"),
        State("view-to-save", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (build_error_message(error), no_update, no_update),
    )
    @AccessPolicy.MEMBERS
    def save_view(
        _: int, title: str | None, note: str | None, target: ViewToSave
    ) -> tuple[Any, ...]:
        require_click()
        request = StudyRequest.from_href(service, target["link"])
        context = request.require_permission(Permission.EDIT)
        author = request.principal.account.name if request.principal.account else ""
        view = store_view(context, title or "", target["panels"], note or "", author)
        request.log_action("changed", f"saved the view: {view.title}")
        list_href = replace(request.resolved_url, page="views").href
        list_link = dcc.Link("See all saved views", href=list_href)
        return [build_icon("check-lg"), " Saved. ", list_link], "", ""

    @app.callback(
        Output(build_view_part_id("saved", MATCH), "children"),
        Input(build_view_part_id("title", MATCH), "value"),
        Input(build_view_part_id("note", MATCH), "value"),
        State("views-of", "data"),
        prevent_initial_call=True,
        on_error=build_error_message,
    )
    @AccessPolicy.MEMBERS
    def update_view(title: str | None, note: str | None, href: str) -> Component:
        """Save only the edited field, to keep another user's edit of the other field."""
        input_id = get_trigger_id()
        field = input_id["view-part"]
        text = {"title": title, "note": note}[field] or ""
        request = StudyRequest.from_href(service, href)
        study = request.require_permission(Permission.EDIT).study
        study.describe_view(input_id["view"], **{field: text.strip()})
        request.log_action("changed", f"the {field} of the view: {title}")
        return build_success_message("Saved")

    @app.callback(
        Output("view-list", "children"),
        Output("view-refused", "children"),
        Input(build_view_part_id("delete", ALL), "n_clicks"),
        State("views-of", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (no_update, build_error_message(error)),
    )
    @AccessPolicy.MEMBERS
    def delete_view(_: list[int | None], href: str) -> tuple[list[Component], None]:
        button_id = require_click()
        request = StudyRequest.from_href(service, href)
        study = request.require_permission(Permission.EDIT).study
        view = study.get_view(button_id["view"])
        study.delete_view(view.id)
        request.log_action("changed", f"deleted the view: {view.title}")
        return build_saved_view_rows(request), None
