"""The card that lists a study's share links."""

from collections.abc import Iterable
from dataclasses import replace

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.export.report.sections import OVERVIEW_PANELS
from nicheboard.dashboard.auth.share_links import ShareLink
from nicheboard.dashboard.services.sharing_service import SharingService
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.urls import DEFAULT_PAGE

from ..alerts import build_aria_attributes
from .form_elements import build_card, format_link_status
from .link_form import build_link_form


def build_revoke_button_id(link_id: object) -> dict[str, object]:
    """Return the id of the button that revokes a link. `link_id` may be a wildcard."""
    return {"revoke": link_id}


def build_links_card(request: StudyRequest) -> Component:
    """Return the study's links, and the form for a new link to its Overview and saved views."""
    links = SharingService.from_request(request).list_links()
    overview_url = replace(request.resolved_url, page=DEFAULT_PAGE)
    return build_card(
        "Read-only links",
        "A link needs no account. It shows the views that you pick and preview, without "
        "patient-level data. Later changes to the study do not affect it.",
        html.Div(id="link-refused"),
        html.Ul(build_link_rows(links), id="link-list", className="rows"),
        build_link_form(request, overview_url, "The Overview", OVERVIEW_PANELS),
        dcc.Store(id="links-of", data=request.resolved_url.href),
    )


def build_link_rows(links: Iterable[ShareLink]) -> list[Component]:
    """Return a list item for each link, with a Revoke button if it is live."""
    return [_build_link_row(link) for link in links]


def _build_link_row(link: ShareLink) -> Component:
    revoke_button = None
    if link.status == "live":
        revoke_button = html.Button(
            "Revoke",
            id=build_revoke_button_id(link.id),
            className="button",
            **build_aria_attributes(label=f"Revoke {link}"),
        )
    label = html.Strong(link.label or "No label")
    status = html.Span(f"{format_link_status(link)}; link {link.id} in the log")
    return html.Li([label, status, revoke_button], className=link.status, key=link.id)
