"""The bars above a page's panels: the navbar, the selection bar and the page header."""

from collections.abc import Sequence
from dataclasses import replace

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.dashboard.auth.principals import Principal
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.urls import (
    SIGN_IN_ROUTE,
    SIGN_OUT_ROUTE,
    PageUrl,
    build_route_href,
    get_home_url,
)

from .alerts import build_aria_attributes, build_icon
from .controls import Control, render_controls
from .page_spec import NavbarSection, PageSpec


def build_brand_link() -> Component:
    """Return the logo and product name, which link to the Studies page."""
    logo = html.Img(src=f"{get_home_url()}assets/logo.svg", alt="", height=26)
    return dcc.Link([logo, "Nicheboard"], href=get_home_url(), className="brand")


def build_simulated_badge() -> Component:
    """Return the badge that accompanies a simulated study's name everywhere."""
    return html.Span("Simulated data", className="badge text-bg-warning")


def build_account_menu(principal: Principal) -> Component | None:
    """Return the menu that names the signed-in account and signs out. The local user has none."""
    if principal.is_local:
        return None
    if principal.account:
        status, button_label = f"Signed in as {principal.account.name}", "Sign out"
    else:
        status, button_label = "Viewing through a read-only link", "Leave"
    button = html.Button(button_label, className="button")
    sign_out_form = html.Form(button, action=build_route_href(SIGN_OUT_ROUTE), method="post")
    items: list[Component] = [html.P(status), sign_out_form]
    if not principal.account:
        items.append(html.A("Sign in", href=build_route_href(SIGN_IN_ROUTE), className="button"))
    icon = build_icon("person-circle")
    summary = html.Summary(icon, title=status, **build_aria_attributes(label=status))
    return html.Details(
        [summary, html.Div(items, className="popup-content")], className="account popup"
    )


def build_study_navbar(
    request: StudyRequest, current_page: PageSpec, pages: Sequence[PageSpec]
) -> list[Component]:
    """Return the study's name and a link to each section of `pages`, keeping the selection."""
    url = request.resolved_url
    first_pages: dict[NavbarSection, PageSpec] = {}
    for page in pages:
        first_pages.setdefault(page.section, page)
    links = [
        _build_page_link(section.title, url, page, is_active=section == current_page.section)
        for section, page in first_pages.items()
    ]
    study_name = html.Span(url.study_id, className="study-name", title=url.study_id)
    badge = build_simulated_badge() if request.context.study.cohort.simulated else None
    return [
        build_brand_link(),
        html.Div([study_name, badge], className="study"),
        html.Nav(
            [dbc.Nav(links), build_account_menu(request.principal)],
            **build_aria_attributes(label="Pages"),
        ),
    ]


def build_selection_bar(controls: Sequence[Control], share_menu: Component | None) -> Component:
    """Return the sticky bar with the `controls` that all pages share."""
    control_row = html.Div(render_controls(controls), className="controls")
    return html.Div([control_row, share_menu], className="selection")


def build_page_header(
    url: PageUrl,
    current_page: PageSpec,
    pages: Sequence[PageSpec],
    controls: Sequence[Control],
    action: Component | None,
) -> Component:
    """Return the section's title and question, its tabs among `pages`, and inline `controls`."""
    section = current_page.section
    heading = [html.H1(section.title), html.P(section.question), action]
    tabs = [
        _build_page_link(page.tab, url, page, is_active=page is current_page)
        for page in pages
        if page.tab and page.section == section
    ]
    return html.Div(
        [
            html.Div(heading, className="heading"),
            dbc.Nav(tabs, className="tabs"),
            html.Div(render_controls(controls), className="controls"),
        ],
        className="page-head",
    )


def _build_page_link(label: str, url: PageUrl, page: PageSpec, is_active: bool) -> Component:
    link: Component = dbc.NavLink(label, href=replace(url, page=page.path).href, active=is_active)
    return link
