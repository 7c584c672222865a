"""Turn the choices in the report form into a download link."""

from dash import Dash, Input, Output, ctx
from dash.development.base_component import Component

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.export.report.sections import list_possible_ids
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.alerts import build_error_message
from nicheboard.dashboard.components.sharing.form_elements import build_excerpt_items
from nicheboard.dashboard.components.sharing.report_form import (
    build_confirmation_hint,
    build_report_download,
)
from nicheboard.dashboard.services.study_service import StudyService

from .page_state import PageState, build_page_request


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callback of the report form."""

    @app.callback(
        Output("report-ready", "children"),
        Output("report-possible-ids", "children"),
        Output("report-ids-checked", "value"),
        Input("report-title", "value"),
        Input("report-views", "value"),
        Input("report-panels", "value"),
        Input("report-patient-panels", "value"),
        Input("report-patients", "value"),
        Input("report-ids-checked", "value"),
        Input("page-state", "data"),
        on_error=lambda error: (build_error_message(error), None, False),
    )
    @AccessPolicy.GUESTS
    def prepare_report(
        title: str | None,
        view_ids: list[str],
        summary_panels: list[str],
        patient_panels: list[str],
        with_patients: bool,
        ids_checked: bool,
        page_state: PageState | None,
    ) -> tuple[list[Component], list[Component], bool]:
        request = build_page_request(service, page_state)
        # A confirmation covers only the contents that it was given for; any other change clears it.
        ids_checked = bool(ids_checked) and ctx.triggered_id == "report-ids-checked"
        contents = ReportContents.parse(
            {
                "title": title,
                "views": view_ids,
                "panels": [*summary_panels, *patient_panels] if with_patients else summary_panels,
                "patients": with_patients,
                "ids_checked": ids_checked,
            }
        )
        if contents.is_default:
            raise InputError("Tick at least one panel or saved view.")
        request.log_page_view("report")

        excerpts = [] if with_patients else list_possible_ids(request.context, contents)
        if excerpts and not ids_checked:
            return [build_confirmation_hint()], build_excerpt_items(excerpts), False
        download = build_report_download(request.resolved_url, contents)
        return download, build_excerpt_items(excerpts), ids_checked
