"""The static layout of the New study page. `callbacks/new_study.py` fills in its sections."""

from dataclasses import dataclass

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.limits import MAX_NAME_LENGTH
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.intake.data_directory import list_entries
from nicheboard.analysis.jobs.draft_options import UploadSlot
from nicheboard.analysis.jobs.drafts import DRAFT_RETENTION_HOURS, Draft
from nicheboard.analysis.readers.instruments.catalogue import INSTRUMENT_NAMES
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import DraftUrl, build_follow_href

from ..alerts import build_icon, build_message
from .upload_slots import COHORT_SLOTS, build_slot_card


@dataclass(frozen=True)
class _PageVariant:
    """The text and the upload slots of one use of the page."""

    title: str
    introduction: str
    submit_label: str
    slots: tuple[UploadSlot, ...]


def build_new_study_layout(
    service: StudyService, principal: Principal, url: DraftUrl
) -> list[Component]:
    """Return the page that creates a study, applies a run, opens an archive or updates a table."""
    draft = service.open_draft(principal, url.token)
    if url.study_id:
        service.open_study(principal, url.study_id, Permission.EDIT)
    elif not service.can_add_study(principal):
        raise InputError("This server shows one study. To add others, serve the folder above it.")
    variant = _select_variant(url, draft)
    server_entries = list(list_entries(service.data_directory)) if service.data_directory else None
    title = html.Div([html.H1(variant.title), html.P(variant.introduction)], className="heading")
    return [
        html.Div(title, className="page-head"),
        *_build_job_notice(draft),
        _build_file_card(variant.slots, url.token, server_entries),
        html.Div(id="review"),
        _build_submit_card(url, variant.submit_label),
        dcc.Store(id="draft", data=vars(url)),
        *(dcc.Store(id=store_id) for store_id in ("uploaded", "revision", "rendered-choices")),
    ]


def _select_variant(url: DraftUrl, draft: Draft) -> _PageVariant:
    if url.study_id:
        return _PageVariant(
            f"Clinical table of {url.study_id}",
            "Add newer data, define an endpoint, or restore an earlier table. Nothing is trained "
            "again.",
            "Use this table",
            ("clinical",),
        )
    if url.is_archive:
        return _PageVariant(
            "Open an archive",
            "It becomes a study of yours, with all its runs, names and saved views.",
            "Open it",
            ("archive",),
        )
    if applied_run := draft.options.applied_run:
        introduction = "Give the other cohort's files."
        if finding := applied_run.finding.finding:
            introduction += f" {finding} will be tested on it."
        return _PageVariant(
            f"Apply a run of {applied_run.study_id}", introduction, "Apply the run", COHORT_SLOTS
        )
    return _PageVariant(
        "New study",
        "Give your files as they are, check how they were read, and start the run.",
        "Start the run",
        COHORT_SLOTS,
    )


def _build_job_notice(draft: Draft) -> list[Component]:
    """Return a notice that `draft` cannot be changed, if a job has been started on it."""
    if not (job := draft.find_active_job()):
        return []
    text = (
        f'The job "{job.spec.title}" has been started on these files. They and their settings '
        "cannot be changed unless it is cancelled."
    )
    link = dcc.Link("Go to the job", href=build_follow_href(job.spec.output_directory.name))
    return [html.Section(build_message(text, link), id="draft-in-use", className="card panel")]


def _build_file_card(
    slots: tuple[UploadSlot, ...], token: str, server_entries: list[str] | None
) -> Component:
    instructions = "Choose or drop them."
    if "cells" in slots:
        instructions += f" Known exports: {format_list(INSTRUMENT_NAMES, len(INSTRUMENT_NAMES))}."
    retention_note = (
        "Uploads stay on this server. They are deleted once the study is saved, or "
        f"{DRAFT_RETENTION_HOURS} hours after the last change."
    )
    children = [
        html.H2("Files"),
        html.P(instructions, className="sentence"),
        html.Div(
            [build_slot_card(slot, token, server_entries) for slot in slots], className="slots"
        ),
        html.Div(id="refused"),
        html.P(retention_note, className="caveats"),
    ]
    return html.Section(children, className="card panel")


def _build_submit_card(url: DraftUrl, submit_label: str) -> Component:
    name_input = dbc.Input(
        id="study-name",
        maxLength=MAX_NAME_LENGTH,
        placeholder="As the file" if url.is_archive else "Such as lung-trial",
        autoComplete="off",
        persistence=url.token,
        persistence_type="session",
    )
    controls = [
        html.Label(
            [html.Span("Name of the study", className="control-label"), name_input],
            className="control",
            hidden=bool(url.study_id),
        ),
        html.Button(
            [submit_label, build_icon("arrow-right")],
            id="submit-draft",
            className="button primary",
            disabled=True,
        ),
        html.Button("Cancel", id="discard", className="button"),
        html.P(id="submit-hint", className="form-hint", role="status"),
    ]
    children = [
        html.Div(id="summary"),
        html.Div(controls, className="controls submit-row"),
        html.Div(id="not-started"),
    ]
    return html.Section(children, className="card panel")
