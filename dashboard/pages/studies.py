"""The Studies page: the list of studies, their running jobs, and the buttons that add one."""

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.jobs.drafts import generate_draft_token
from nicheboard.dashboard.auth.principals import Principal
from nicheboard.dashboard.components.alerts import build_icon
from nicheboard.dashboard.components.lifecycle.study_dialogs import build_dialog_area
from nicheboard.dashboard.components.runs.job_cards import build_job_area
from nicheboard.dashboard.components.study_cards import build_study_cards
from nicheboard.dashboard.services.maintenance import delete_stale_study_drafts
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import DraftUrl


def build_studies_layout(service: StudyService, principal: Principal) -> list[Component | None]:
    """Return the page for `principal`. Opening it also deletes expired temporary files."""
    service.delete_expired()
    delete_stale_study_drafts(service.directory)
    heading = [html.H1("Studies"), html.P("Each is one cohort, with its neighbourhoods.")]
    add_buttons = _build_add_buttons() if service.can_add_study(principal) else None
    header = [html.Div(heading, className="heading inline"), add_buttons]
    return [
        html.Div(header, className="page-head"),
        build_dialog_area(),
        build_job_area(None) if principal.is_member else None,
        html.Div(build_study_cards(service, principal), id="study-cards", className="study-cards"),
        dcc.Store(id="studies-listed", data=service.list_study_ids(principal)),
    ]


def _build_add_buttons() -> Component:
    archive_button = dcc.Link(
        [build_icon("box-arrow-in-down"), "Open an archive"],
        href=DraftUrl(generate_draft_token(), is_archive=True).href,
        className="button",
    )
    new_study_button = dcc.Link(
        [build_icon("plus-lg"), "New study"],
        href=DraftUrl(generate_draft_token()).href,
        className="button primary",
    )
    return html.Div([archive_button, new_study_button], className="add-study-buttons")
