"""Navigate when a point, table row or legend entry with a click action is clicked."""

from dataclasses import replace
from typing import TypedDict

from dash import ClientsideFunction, Dash, Input, Output, State
from dash.exceptions import PreventUpdate

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.panels.catalogue import get_panel_spec
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.pages import PAGE_PATH_BY_PANEL
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import parse_selection_changes

from .page_state import PageState, build_changed_query, build_page_request


class ClickEvent(TypedDict):
    """A click, as reported by assets/figures.js.

    Attributes:
        panel: the name of the clicked panel.
        changes: the click action: a query string of changes to the selection.
        legend: whether a legend entry was clicked, which stays on the current page.
    """

    panel: str
    changes: str
    legend: bool


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks that apply a click action and scroll to its target panel."""
    scroll_to_panel = ClientsideFunction("nicheboard", "scrollToPanel")
    app.clientside_callback(scroll_to_panel, Input("scroll-target", "data"))

    @app.callback(
        Output("url", "pathname"),
        Output("url", "search", allow_duplicate=True),
        Output("scroll-target", "data"),
        Input("click-event", "data"),
        State("page-state", "data"),
        prevent_initial_call=True,
    )
    @AccessPolicy.GUESTS
    def apply_click_action(
        event: ClickEvent, page_state: PageState | None
    ) -> tuple[str, str, dict[str, str | None]]:
        try:
            request = build_page_request(service, page_state)
            target_panel = None if event["legend"] else get_panel_spec(event["panel"]).click_target
            query = build_changed_query(request.context, parse_selection_changes(event["changes"]))
        except InputError:
            raise PreventUpdate from None
        page_path = PAGE_PATH_BY_PANEL[target_panel] if target_panel else request.url.page
        return replace(request.url, page=page_path).path, query, {"panel": target_panel}
