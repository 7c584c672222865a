"""Fill in the panel cards of a page. Each panel and each table is a separate request."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from dash import MATCH, ClientsideFunction, Dash, Input, Output, State, ctx
from dash.development.base_component import Component
from dash.exceptions import PreventUpdate

from nicheboard.analysis.core.errors import InputError, NotApplicableError
from nicheboard.analysis.jobs.scratch import ScratchCache
from nicheboard.analysis.panels.panel import PanelLink
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.alerts import (
    build_hidden_panel_body,
    build_message,
    format_error,
    report_internal_error,
)
from nicheboard.dashboard.components.panel_card import (
    build_panel_body,
    build_panel_downloads,
    build_panel_notes,
    build_panel_part_id,
)
from nicheboard.dashboard.components.table import build_panel_table
from nicheboard.dashboard.pages import PAGE_PATH_BY_PANEL
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import PageUrl, parse_url

from .page_state import PageState, build_changed_query, build_page_request


def register_callbacks(app: Dash, service: StudyService, cache: ScratchCache) -> None:
    """Register the pattern-matching callbacks that serve every panel. `cache` keeps results."""

    @app.callback(
        Output(build_panel_part_id("body", MATCH), "children"),
        Output(build_panel_part_id("notes", MATCH), "children"),
        Output(build_panel_part_id("downloads", MATCH), "children"),
        # The URL is the input, not the page state, so that panels need not wait for the controls.
        Input("url", "search"),
        Input("renamed", "data"),
        State("url", "pathname"),
        on_error=lambda error: (report_internal_error(error), None, None),
    )
    @AccessPolicy.GUESTS
    def show_panel(search: str | None, _: object, pathname: str) -> Any:
        panel_name = ctx.outputs_list[0]["id"]["panel"]
        url = _require_panel_url(panel_name, pathname, search or "")
        request = StudyRequest(service, service.get_principal(), url)
        try:
            cache_key = request.build_cache_key(panel_name)
            request.log_page_view(url.page)
            return cache.get_or_compute(cache_key, lambda: _render_panel(request, panel_name))
        except NotApplicableError:
            return build_hidden_panel_body(), None, None
        except InputError as error:
            return build_message(format_error(error)), None, None

    app.clientside_callback(
        ClientsideFunction("nicheboard", "toggleTable"),
        Output(build_panel_part_id("table-request", MATCH), "data"),
        Output(build_panel_part_id("toggle", MATCH), "aria-pressed"),
        Output(build_panel_part_id("table", MATCH), "hidden"),
        Input(build_panel_part_id("toggle", MATCH), "n_clicks"),
        Input("page-state", "data"),
        Input("renamed", "data"),
    )

    @app.callback(
        Output(build_panel_part_id("table", MATCH), "children"),
        Input(build_panel_part_id("table-request", MATCH), "data"),
        prevent_initial_call=True,
        on_error=report_internal_error,
    )
    @AccessPolicy.GUESTS
    def show_table(page_state: PageState | None) -> list[Component]:
        panel_name = ctx.outputs_list["id"]["panel"]
        try:
            request = build_page_request(service, page_state)
            table = build_panel_table(request.build_panel(panel_name))
            request.log_page_view(PAGE_PATH_BY_PANEL[panel_name])
        except InputError:  # the panel's body reports the error
            return []
        return table


def _render_panel(request: StudyRequest, panel_name: str) -> tuple[object, object, object]:
    """Build a panel, and return the body, notes and download buttons of its card."""

    def get_href(link: PanelLink) -> str:
        target_url = replace(request.url, page=PAGE_PATH_BY_PANEL[link.panel_name])
        return target_url.path + build_changed_query(request.context, dict(link.changes))

    panel = request.build_panel(panel_name)
    file_stem = request.get_file_stem(panel_name)
    downloads = build_panel_downloads(panel, panel_name, request.resolved_url, file_stem)
    return build_panel_body(panel, panel_name, get_href), build_panel_notes(panel), downloads


def _require_panel_url(panel_name: str, pathname: str, search: str) -> PageUrl:
    """Parse the URL. Stop the callback if the user is leaving the page that has the panel."""
    with suppress(InputError):  # the page shows the error in place of its panels
        url = parse_url(pathname, search)
        if PAGE_PATH_BY_PANEL.get(panel_name) == url.page:
            return url
    raise PreventUpdate
