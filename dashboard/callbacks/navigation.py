"""Render the page that the URL names. callbacks/panels.py then fills in its panels."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Principal
from nicheboard.dashboard.components.alerts import (
    build_message,
    format_error,
    report_internal_error,
)
from nicheboard.dashboard.components.carried_choices import build_carried_choices
from nicheboard.dashboard.components.controls import render_controls
from nicheboard.dashboard.components.lifecycle.damage_notice import build_damage_notice
from nicheboard.dashboard.components.navbar import (
    build_account_menu,
    build_brand_link,
    build_page_header,
    build_selection_bar,
    build_study_navbar,
)
from nicheboard.dashboard.components.new_study.layout import build_new_study_layout
from nicheboard.dashboard.components.notices import build_dropped_notice
from nicheboard.dashboard.components.page_spec import PageSpec
from nicheboard.dashboard.components.panel_card import build_panel_card
from nicheboard.dashboard.components.selection_controls import build_selection_controls
from nicheboard.dashboard.components.sharing.saved_views import build_saved_view_banner
from nicheboard.dashboard.components.sharing.share_menu import build_share_menu
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.pages.studies import build_studies_layout
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import (
    from_query,
    get_home_url,
    parse_draft_url,
    parse_url,
    split_path,
)

from .page_state import PageState

# A page with more controls than this shows them in the sidebar instead of in its header.
_MAX_INLINE_CONTROLS = 3


class _PageOutputs(NamedTuple):
    """The outputs of `show_page`, in order. A region may be `no_update`."""

    navbar: object
    header: object = None
    sidebar: object = None
    form: object = None
    content: object = None
    page_state: PageState | None = None
    dropped_notice: Component | None = None


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks that render the page and set the document's title."""

    def show_internal_error(error: Exception) -> tuple[Any, ...]:
        return _render_error_page(service.get_principal(), report_internal_error(error))

    @app.callback(
        Output("top-bar", "children"),
        Output("head", "children"),
        Output("side", "children"),
        Output("form", "children"),
        Output("content", "children"),
        Output("page-state", "data"),
        Output("dropped", "children"),
        Input("url", "pathname"),
        Input("url", "search"),
        State("page-state", "data"),
        on_error=show_internal_error,
    )
    @AccessPolicy.GUESTS
    def show_page(
        pathname: str, search: str | None, previous_state: PageState | None
    ) -> tuple[Any, ...]:
        principal = service.get_principal()
        segments = split_path(pathname)
        if not segments:
            return _render_standalone_page(principal, build_studies_layout(service, principal))
        try:
            if draft_url := parse_draft_url(pathname, search or ""):
                layout = build_new_study_layout(service, principal, draft_url)
                return _render_standalone_page(principal, layout)
            request = StudyRequest(service, principal, parse_url(pathname, search or ""))
            return _render_study_page(request, previous_state)
        except InputError as error:
            links = [dcc.Link("All studies", href=get_home_url())]
            if search and segments[0] == "study":
                links.insert(0, dcc.Link("Open this page with its defaults", href=pathname))
            return _render_error_page(principal, build_message(format_error(error), *links))

    app.clientside_callback(
        ClientsideFunction("nicheboard", "setTitle"), Input("page-state", "data")
    )


def _render_study_page(request: StudyRequest, previous_state: PageState | None) -> _PageOutputs:
    """Render a page of a study. If only the selection changed, its panel cards stay in place."""
    page = _find_page(request)
    accessible_pages = [spec for spec in PAGES_BY_PATH.values() if spec.is_accessible(request)]
    selection_controls = build_selection_controls(request.context)
    page_controls = page.build_controls(request)
    request.log_page_view(page.path)

    url = request.resolved_url
    values = {control.field: control.value for control in (*selection_controls, *page_controls)}
    carried_fields = [
        field for field in page.list_carried_fields(request.context) if field not in values
    ]
    uses_sidebar = len(page_controls) > _MAX_INLINE_CONTROLS
    inline_controls = [] if uses_sidebar else page_controls
    header = [
        build_selection_bar(selection_controls, build_share_menu(request, page.panels)),
        build_page_header(url, page, accessible_pages, inline_controls, page.build_action(request)),
        build_carried_choices(request.context, url, carried_fields),
    ]

    is_same_page = is_same_run = False
    if previous_state and previous_state["pathname"] == url.path:
        is_same_page = True
        is_same_run = from_query(previous_state["search"]).run == url.selection.run
    title = f"{page.display_name} · {url.study_id}"
    return _PageOutputs(
        navbar=build_study_navbar(request, page, accessible_pages),
        header=header,
        sidebar=render_controls(page_controls) if uses_sidebar else None,
        form=no_update if page.keeps_form and is_same_run else _build_form_area(request, page),
        content=no_update if is_same_page else _build_panel_cards(page),
        page_state=PageState(pathname=url.path, search=url.query, title=title, values=values),
        dropped_notice=_report_dropped_choices(request, previous_state),
    )


def _find_page(request: StudyRequest) -> PageSpec:
    """Return the requested page. Raise `InputError` if it is unknown or not permitted."""
    page = PAGES_BY_PATH.get(request.url.page)
    if page is None:
        raise InputError(
            f'There is no page "{request.url.page}". The pages are {format_list(PAGES_BY_PATH)}.'
        )
    if not page.is_accessible(request):
        request.require_permission(page.required_permission)  # logs the refusal and raises
    return page


def _build_form_area(request: StudyRequest, page: PageSpec) -> list[Component | None]:
    return [
        build_damage_notice(request),
        build_saved_view_banner(request, page.panels),
        page.build_form(request),
    ]


def _build_panel_cards(page: PageSpec) -> list[Component]:
    return [build_panel_card(name, is_table_open=name in page.open_tables) for name in page.panels]


def _report_dropped_choices(
    request: StudyRequest, previous_state: PageState | None
) -> Component | None:
    """Return a notice of the choices lost since the previous selection, by control or by link."""
    if previous_state is None:
        return None
    with suppress(InputError):  # the previous selection is no longer valid: its run was deleted
        previous_url = parse_url(previous_state["pathname"], previous_state["search"])
        if previous_url.study_id == request.url.study_id:
            previous_context = replace(request.context, selection=previous_url.selection)
            return build_dropped_notice(previous_context, request.context, previous_url.href)
    return None


def _render_standalone_page(principal: Principal, content: object) -> _PageOutputs:
    """Render a page that belongs to no study, and so has no page links or selection."""
    return _PageOutputs(navbar=[build_brand_link(), build_account_menu(principal)], content=content)


def _render_error_page(principal: Principal, message: Component) -> _PageOutputs:
    heading = html.H1("This page cannot be shown")
    card = html.Section([heading, message], className="card panel error-page")
    return _render_standalone_page(principal, card)
