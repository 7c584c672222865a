"""The list of a study's runs, each with its name, note, settings and a delete button."""

from dataclasses import replace
from functools import partial

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.results.run_labels import format_run_settings
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.urls import PageUrl

from ..lifecycle.run_deletion import build_damaged_run_rows, build_deletion_popup

# The label and maximum length of each editable field of a run's description.
_DESCRIPTION_FIELDS = {"name": ("Name", MAX_NAME_LENGTH), "note": ("Note", MAX_NOTE_LENGTH)}


def build_run_part_id(part: object, run_id: object) -> dict[str, object]:
    """Return the id of a part of a run's row. Either argument may be a wildcard."""
    return {"run-part": part, "run": run_id}


def build_run_list(request: StudyRequest) -> Component:
    """Return the list, with a store from which its callbacks detect new and deleted runs."""
    listing = {"link": request.resolved_url.href, "runs": request.context.study.stored_run_ids}
    return html.Section(
        [
            html.H2("This study's runs"),
            html.Div(id="run-refused"),
            html.Ol(build_run_rows(request), id="run-list"),
            dcc.Store(id="runs-listed", data=listing),
        ],
        className="card panel",
    )


def build_run_rows(request: StudyRequest) -> list[Component]:
    """Return a row for each run, newest first, followed by the rows of damaged runs."""
    run_numbers = request.context.study.run_numbers
    rows = [_build_row(request, run_id, run_numbers[run_id]) for run_id in reversed(run_numbers)]
    return rows + build_damaged_run_rows(request, partial(build_run_part_id, "delete"))


def _build_row(request: StudyRequest, run_id: str, run_number: int) -> Component:
    study = request.context.study
    url = PageUrl(request.url.study_id, selection=Selection(run=run_id))
    header = [
        html.H3(f"Run {run_number}"),
        *_build_description_inputs(request, run_id, run_number),
        html.Span(id=build_run_part_id("saved", run_id)),
        dcc.Link("Open", href=url.href, className="button"),
    ]
    if len(study.run_ids) > 1:
        compare_url = replace(url, page="compare-runs")
        header.append(dcc.Link("Compare", href=compare_url.href, className="button"))
        if request.has_permission(Permission.EDIT):
            button_id = build_run_part_id("delete", run_id)
            header.append(build_deletion_popup(request, run_id, f"run {run_number}", button_id))

    manifest = study.read_manifest(run_id)
    details = format_run_settings(manifest) | {"Created": f"{manifest.created:%d %b %Y, %H:%M} UTC"}
    if manifest.losses:
        details["Held-out loss"] = f"{manifest.losses.held_out:.3f}"
    definitions = [html.Div([html.Dt(label), html.Dd(value)]) for label, value in details.items()]
    class_name = "current-run" if run_id == request.url.selection.run else ""
    return html.Li([html.Header(header), html.Dl(definitions)], className=class_name, key=run_id)


def _build_description_inputs(
    request: StudyRequest, run_id: str, run_number: int
) -> list[Component]:
    description = dict(request.context.study.read_run_description(run_id))
    inputs: list[Component] = []
    for field, (label, max_length) in _DESCRIPTION_FIELDS.items():
        text_input = dbc.Input(
            id=build_run_part_id(field, run_id),
            value=description[field],
            placeholder=label,
            maxLength=max_length,
            debounce=True,
            readonly=not request.has_permission(Permission.EDIT),
        )
        hidden_label = html.Span(f"{label} of run {run_number}", className="visually-hidden")
        inputs.append(html.Label([hidden_label, text_input], className=field))
    return inputs
