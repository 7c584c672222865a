"""The callback of the form that applies a run to another cohort."""

from dash import ALL, MATCH, Dash, Input, Output, State, ctx, html
from dash.development.base_component import Component

from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.jobs.draft_options import AppliedRun, DraftOptions
from nicheboard.analysis.jobs.drafts import generate_draft_token
from nicheboard.analysis.results.finding_validation import (
    build_source_context,
    estimate_source_finding,
    format_estimate,
)
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import build_error_message, report_internal_error
from nicheboard.dashboard.components.callback_helpers import navigate_to
from nicheboard.dashboard.components.controls import register_free_text_options
from nicheboard.dashboard.components.runs.apply_form import (
    FINDING_LABELS,
    build_finding_id,
    parse_finding,
)
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import DraftUrl


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callback that previews the finding, and creates a draft on the button."""
    register_free_text_options(app, build_finding_id(MATCH, "typed"))

    @app.callback(
        Output("apply-preview", "children"),
        Input("apply", "n_clicks"),
        Input(build_finding_id(ALL, ALL), "value"),
        State("apply-from", "data"),
        on_error=report_internal_error,
    )
    @AccessPolicy.MEMBERS
    def preview_or_apply(click_count: int | None, _values: object, href: str) -> Component:
        values = {control["id"]["finding"]: control.get("value") for control in ctx.inputs_list[1]}
        try:
            request = StudyRequest.from_href(service, href)
            selection = request.url.selection
            finding = parse_finding(values, selection)
            study = request.require_permission(Permission.APPLY).study
            request.log_page_view("validation")
            source_context = build_source_context(study, selection.run, finding)
            estimate = estimate_source_finding(source_context, finding)
            if click_count and "apply.n_clicks" in ctx.triggered_prop_ids:
                _open_new_draft(request, finding)
        except InputError as error:
            return build_error_message(error, FINDING_LABELS)
        text = "The cohort will be labelled, with no test."
        if estimate:
            text = (
                f"Here the {estimate.measure} is {format_estimate(estimate)}, n = {estimate.n:,}."
            )
        return html.P(text, className="form-hint")


def _open_new_draft(request: StudyRequest, finding: FindingOptions) -> None:
    """Create a draft that applies the request's run, and navigate to its upload page."""
    url = request.url
    applied_run = AppliedRun(study_id=url.study_id, run=url.selection.run, finding=finding)
    token = generate_draft_token()
    draft = request.service.open_draft(request.principal, token)
    draft.update_options(lambda _: DraftOptions(applied_run=applied_run))
    navigate_to(DraftUrl(token).href)
