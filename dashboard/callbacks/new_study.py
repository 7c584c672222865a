"""The callbacks of the New study page. All state is in the draft, so a reload loses nothing."""

import time
from collections.abc import Sequence
from typing import Any

from dash import ALL, MATCH, Dash, Input, Output, State, ctx, set_props
from dash.development.base_component import Component
from dash.exceptions import PreventUpdate

from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.intake.batch_review import inspect_draft_batches
from nicheboard.analysis.intake.draft_review import (
    apply_clinical_draft,
    build_study_job_spec,
    inspect_draft_cells,
    inspect_draft_patients,
)
from nicheboard.analysis.jobs.drafts import (
    Draft,
    resolve_new_study_directory,
)
from nicheboard.analysis.jobs.scratch import ScratchCache
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.auth.roles import StudyKey
from nicheboard.dashboard.components.alerts import (
    build_error_message,
    report_internal_error,
)
from nicheboard.dashboard.components.callback_helpers import navigate_to, register_action
from nicheboard.dashboard.components.controls import ControlValue, register_free_text_options
from nicheboard.dashboard.components.new_study.cell_section import build_cell_section
from nicheboard.dashboard.components.new_study.controls import (
    DRAFT_FIELD_LABELS,
    build_choice_id,
)
from nicheboard.dashboard.components.new_study.method_section import build_method_section
from nicheboard.dashboard.components.new_study.patient_sections import (
    build_patient_section,
    build_transfer_section,
    build_update_section,
)
from nicheboard.dashboard.components.new_study.review_section import ReviewSection
from nicheboard.dashboard.components.new_study.summary import (
    build_summary,
    format_missing_outcome_warning,
)
from nicheboard.dashboard.components.new_study.upload_slots import (
    build_file_button_id,
    build_slot_file_list,
    build_slot_id,
)
from nicheboard.dashboard.services.job_service import JobService
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import PageUrl, build_follow_href, get_home_url

from .draft_edits import apply_controls, apply_removals, apply_server_paths

# The section cards, the values of their controls, whether submission is disabled, the text beside
# the submit button, and the summary.
type _ReviewOutputs = tuple[object, dict[str, ControlValue], bool, str, Component | None]


def register_callbacks(app: Dash, service: StudyService, cache: ScratchCache) -> None:
    """Register the callbacks that update, list, review and submit a draft."""
    register_free_text_options(app, build_choice_id(MATCH, "typed"))

    def open_draft(url_fields: dict[str, Any]) -> Draft:
        return service.open_draft(service.get_principal(), url_fields["token"])

    @register_action(
        app,
        Input("uploaded", "data"),
        Input(build_slot_id("pick", ALL), "value"),
        Input(build_slot_id("remove", ALL), "n_clicks"),
        Input(build_file_button_id(ALL, ALL), "n_clicks"),
        Input(build_choice_id(ALL, ALL), "value"),
        State("rendered-choices", "data"),
        State("draft", "data"),
        error_id="refused",
    )
    @AccessPolicy.MEMBERS
    def update_draft(*arguments: Any) -> None:
        displayed_values, url_fields = arguments[-2:]
        draft = open_draft(url_fields)
        has_upload = "uploaded.data" in ctx.triggered_prop_ids
        if has_upload and (study_id := url_fields["study_id"]):
            draft.update_options(lambda options: options.model_copy(update={"study_id": study_id}))
        _, menus, _, _, controls = ctx.inputs_list
        # A refused value stays in its control, and must not block a change of the files.
        has_choice = any(control["id"] in ctx.triggered_prop_ids.values() for control in controls)
        results = [
            has_choice and apply_controls(draft, controls, displayed_values),
            apply_server_paths(draft, menus, service.data_directory),
            apply_removals(draft),
        ]
        if has_upload or any(results):
            set_props("refused", {"children": None})
            set_props("revision", {"data": time.time()})

    @app.callback(
        Output(build_slot_id("files", ALL), "children"),
        Input("revision", "data"),
        State("draft", "data"),
    )
    @AccessPolicy.MEMBERS
    def list_files(_: object, url_fields: dict[str, Any]) -> list[list[Component]]:
        return [
            build_slot_file_list(open_draft(url_fields), output["id"]["slot"])
            for output in ctx.outputs_list
        ]

    @app.callback(
        Output("review", "children"),
        Output("rendered-choices", "data"),
        Output("submit-draft", "disabled"),
        Output("submit-hint", "children"),
        Output("summary", "children"),
        Input("revision", "data"),
        State("draft", "data"),
        on_error=lambda error: (report_internal_error(error), {}, True, "", None),
    )
    @AccessPolicy.MEMBERS
    def render_review(_: object, url_fields: dict[str, Any]) -> _ReviewOutputs:
        draft = open_draft(url_fields)
        if url_fields["is_archive"]:
            return None, {}, len(draft.list_entries("archive")) != 1, "", None
        return _build_review(service, draft, url_fields["study_id"], cache)

    @app.callback(
        Output("not-started", "children"),
        Input("submit-draft", "n_clicks"),
        Input("discard", "n_clicks"),
        State("study-name", "value"),
        State(build_choice_id(ALL, ALL), "value"),
        State("rendered-choices", "data"),
        State("draft", "data"),
        running=[(Output("submit-draft", "disabled"), True, False)],
        prevent_initial_call=True,
        on_error=report_internal_error,
    )
    @AccessPolicy.MEMBERS
    def submit_draft(
        submit_clicks: int | None, discard_clicks: int | None, name: str | None, *states: Any
    ) -> Any:
        _, displayed_values, url_fields = states
        if not (submit_clicks or discard_clicks):
            raise PreventUpdate
        draft = open_draft(url_fields)
        study_id = url_fields["study_id"]
        name = (name or "").strip()
        next_url = PageUrl(study_id).path if study_id else get_home_url()
        try:
            if ctx.triggered_id == "submit-draft":
                # The request for a choice that was made just before the click may not have arrived.
                apply_controls(draft, ctx.states_list[1], displayed_values)
            if ctx.triggered_id == "discard":
                if not draft.find_active_job():
                    draft.delete_files()
            elif study_id:
                request = StudyRequest(service, service.get_principal(), PageUrl(study_id))
                action = apply_clinical_draft(
                    draft, request.require_permission(Permission.EDIT).study
                )
                request.log_action("changed", action)
            elif url_fields["is_archive"]:
                next_url = PageUrl(_import_archive(service, draft, name)).path
            else:
                _submit_study_job(service, draft, name, cache)
                next_url = build_follow_href(name)
        except InputError as error:
            return build_error_message(error, DRAFT_FIELD_LABELS)
        navigate_to(next_url)
        return None


def _build_review(
    service: StudyService, draft: Draft, study_id: str | None, cache: ScratchCache
) -> _ReviewOutputs:
    """Read the files of `draft` and render the result. `study_id` is the study that it updates."""
    principal = service.get_principal()
    options = draft.options
    applied_run = options.applied_run
    cells = inspect_draft_cells(draft, cache)
    study = source_study = run_batch = None
    try:
        if study_id:
            study = service.open_study(principal, study_id, Permission.EDIT)
        if applied_run:
            source_study = service.open_study(principal, applied_run.study_id, Permission.APPLY)
    except InputError as error:
        return build_error_message(error), {}, True, "", None
    patients = inspect_draft_patients(draft, study or cells.preview, source_study)
    batches = inspect_draft_batches(draft, cells.preview, patients)
    if source_study and applied_run:
        run_batch = source_study.read_manifest(applied_run.run).settings.batch
    withheld_columns = cells.preview.withheld_columns if cells.preview else ()
    sections = [
        build_cell_section(cells, options),
        build_patient_section(patients, options.columns, withheld_columns),
        build_update_section(patients, options),
        build_transfer_section(patients, run_batch),
        build_method_section(draft, cells, batches),
    ]
    has_input = patients.has_update if study else cells.preview
    is_ready = has_input and not any(section.error for section in sections)
    control_values = {
        field: value for section in sections for field, value in section.control_values.items()
    }
    cards = [section.build_card() for section in sections]
    if is_ready:
        status_text = format_missing_outcome_warning(patients)
    else:
        status_text = _format_blocking_sections(sections)
    return cards, control_values, not is_ready, status_text, build_summary(patients, batches)


def _format_blocking_sections(sections: Sequence[ReviewSection]) -> str:
    """Name the `sections` with an error, as they may be scrolled out of view."""
    titles = [section.title for section in sections if section.error]
    return f"First see the message under {format_list(titles)}, above." if titles else ""


def _import_archive(service: StudyService, draft: Draft, name: str) -> str:
    """Import the archive of `draft` and return the study's name, by default the archive's."""
    if len(files := draft.list_entries("archive")) != 1:
        raise InputError("Choose one archive, and wait until it has arrived.")
    name = name or files[0].stem.removesuffix("-archive")
    service.import_archive(service.get_principal(), files[0], name)
    draft.delete_files()
    return name


def _submit_study_job(service: StudyService, draft: Draft, name: str, cache: ScratchCache) -> None:
    """Validate `draft`, reserve the study `name` and enqueue the job that creates it."""
    principal = service.get_principal()
    applied_run = draft.options.applied_run
    source_study = (
        service.open_study(principal, applied_run.study_id, Permission.APPLY)
        if applied_run
        else None
    )
    review = inspect_draft_cells(draft, cache)
    if not review.preview:
        raise review.error or InputError("There are no cells yet. Choose their files first.")
    patients = inspect_draft_patients(draft, review.preview, source_study)
    if error := inspect_draft_batches(draft, review.preview, patients).error:
        raise error
    # Building the spec can fail, so it precedes the reservation that gives the study its uid.
    spec = build_study_job_spec(
        draft,
        resolve_new_study_directory(service.directory, name),
        "",
        review.preview,
        source_study,
    )
    with draft.get_lock():
        if (job := draft.find_active_job()) and job.spec.output_directory.name == name:
            return  # Start was pressed twice
        draft.validate_unused()
        if not draft.list_entries("cells"):
            raise InputError(
                "The files were removed before the job could start. Choose them again."
            )
        owner, _, uid = service.reserve_study(principal, name)
        JobService(service).submit_job(owner, spec.model_copy(update={"uid": uid}))
    if applied_run and source_study:
        service.log_action(
            principal,
            "exported",
            StudyKey(applied_run.study_id, source_study.uid),
            f"a run, to {name}",
        )
