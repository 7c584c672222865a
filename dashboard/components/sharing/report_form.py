"""The cards that export a study as a report or as an archive."""

import dash_bootstrap_components as dbc
from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.config.limits import MAX_TITLE_LENGTH
from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.export.report.sections import list_default_panels, list_public_views
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.public.registry import has_public_form
from nicheboard.analysis.panels.spec import Dependency
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.urls import PageUrl

from ..alerts import build_icon
from ..controls import to_dash_options
from .form_elements import build_card, build_id_confirmation, build_labelled_input


def build_report_form(request: StudyRequest) -> Component:
    """Return the form that selects a report's contents. callbacks/reports.py adds its button."""
    context = request.context
    panel_titles = _get_available_panel_titles(context)
    summary_titles = {name: title for name, title in panel_titles.items() if has_public_form(name)}
    patient_titles = {
        name: title for name, title in panel_titles.items() if name not in summary_titles
    }
    default_panels = [name for name in list_default_panels() if name in panel_titles]
    view_titles = {view.id: view.title for view in context.study.views}
    default_view_ids = [view.id for view in list_public_views(context)]

    title_input = dbc.Input(
        id="report-title", placeholder=request.url.study_id, maxLength=MAX_TITLE_LENGTH
    )
    patient_checkbox = dbc.Checkbox(
        id="report-patients",
        label="Include patient-level data: ids, single slides and cells",
        value=False,
    )
    patient_checklist = _build_checklist(
        "patient-panels", "Panels of single patients", patient_titles, []
    )
    return build_card(
        "Report",
        "One HTML file that works offline and prints to PDF, with a methods paragraph. Its panels "
        "follow what you have chosen here and on the other pages. Saved views keep their own.",
        html.Div(build_labelled_input("Title", title_input), className="controls wide"),
        _build_checklist("views", "Saved views", view_titles, default_view_ids),
        _build_checklist("panels", "Panels", summary_titles, default_panels),
        html.Div([patient_checkbox, patient_checklist], className="patient-level-options"),
        build_id_confirmation("report"),
        html.Div(id="report-ready", className="controls submit-row", role="status"),
    )


def build_report_download(url: PageUrl, contents: ReportContents) -> list[Component]:
    """Return the button that downloads a report, and a note on what the report discloses."""
    button = html.A(
        [build_icon("download"), "Download the report"],
        href=url.build_report_href(**dict(contents)),
        className="button primary",
        target="_blank",
    )
    if contents.patients:
        note = "It will hold patient-level data."
    else:
        note = "It will hold no patient-level data: curves are coarse, and small counts withheld."
    return [button, html.P(note, className="form-hint")]


def build_confirmation_hint() -> Component:
    """Return the text that replaces the download button until possible ids are confirmed."""
    return html.P("The report can be downloaded after that.", className="form-hint")


def build_archive_card(request: StudyRequest) -> Component | None:
    """Return the card that downloads the study's archive, if the principal is an owner."""
    if not request.has_permission(Permission.MANAGE):
        return None
    button = html.A(
        [build_icon("download"), "Download the archive"],
        href=request.resolved_url.archive_href,
        className="button",
    )
    description = (
        "The whole study as one zip file, which another Nicheboard opens from its Studies page. It "
        "holds all patient data: the ids, the clinical table, the cells and the images."
    )
    return build_card("Archive", description, html.Div(button))


def _get_available_panel_titles(context: AnalysisContext) -> dict[str, str]:
    """Return the panels' titles by name, except those that need a kind of run the study lacks."""
    is_available = {
        Dependency.OTHER_RUNS: len(context.study.run_ids) > 1,
        Dependency.SOURCE_RUN: bool(context.run.manifest.origin),
        Dependency.POPULATIONS: bool(context.run.populations),
    }
    return {
        name: spec.title
        for name, spec in PANELS.items()
        if all(is_available.get(dependency, True) for dependency in spec.dependencies)
    }


def _build_checklist(
    name: str, legend: str, options: dict[str, str], selected_values: list[str]
) -> Component:
    checklist = dbc.Checklist(
        id=f"report-{name}",
        options=to_dash_options(options),
        value=selected_values,
        className="checklist",
    )
    children = [html.Legend(legend), checklist]
    return html.Fieldset(children, id=f"{name}-to-report", hidden=not options)
