"""The callback of the form that retrains a study."""

from dash import ALL, MATCH, Dash, Input, Output, State, ctx, html
from dash.development.base_component import Component

from nicheboard.analysis.config.run_options import ALL_SLIDES, RetrainOptions
from nicheboard.analysis.core.errors import InputError, format_count
from nicheboard.analysis.jobs.queue import QueueStatus
from nicheboard.analysis.jobs.retrain_plan import build_retrain_job_spec
from nicheboard.analysis.jobs.spec import JobSpec
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import build_error_message, report_internal_error
from nicheboard.dashboard.components.controls import register_free_text_options
from nicheboard.dashboard.components.runs.retrain_form import RETRAIN_LABELS, build_setting_id
from nicheboard.dashboard.services.job_service import JobService
from nicheboard.dashboard.services.study_service import StudyService

from .job_progress import refresh_jobs


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callback that validates the form at each change and submits it on Start."""
    register_free_text_options(app, build_setting_id(MATCH, "typed"))
    job_service = JobService(service)

    @app.callback(
        Output("estimate", "children"),
        Input("train", "n_clicks"),
        Input(build_setting_id(ALL, ALL), "value"),
        State("train-from", "data"),
        on_error=report_internal_error,
    )
    @AccessPolicy.MEMBERS
    def preview_or_submit(
        click_count: int | None, _values: object, base_run: dict[str, str]
    ) -> Component:
        values = {control["id"]["setting"]: control.get("value") for control in ctx.inputs_list[1]}
        options = values | {"run": base_run["run"], "subset": values.get("subset") or ALL_SLIDES}
        principal = service.get_principal()
        try:
            study = service.open_study(principal, base_run["study"], Permission.EDIT)
            spec = build_retrain_job_spec(study, RetrainOptions.parse(options))
            description = _describe_job(spec, job_service.get_queue_status())
            if click_count and "train.n_clicks" in ctx.triggered_prop_ids:
                job_service.submit_job(principal, spec)
                refresh_jobs()
        except InputError as error:
            return build_error_message(error, RETRAIN_LABELS)
        return html.P(description, className="form-hint")


def _describe_job(spec: JobSpec, queue_status: QueueStatus) -> str:
    """Return where the job will run, and on which slides and for how long it will train."""
    if devices := queue_status.list_devices(spec.device):
        text = f"It will run on the {devices[0].name}."
    else:
        text = "No worker is running, so it will wait."
    settings = spec.plan.settings
    details = []
    if settings.slides:
        details.append(f"on {format_count(len(settings.slides), 'slide')}")
    if settings.method_spec.has_network:
        steps, epochs = settings.active_training.steps, settings.active_training.epochs
        details.append(f"for up to {steps:,} steps" if steps else f"for {epochs:,} epochs")
    return f"{text} It trains {' '.join(details)}." if details else text
