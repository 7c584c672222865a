"""The form that specifies a finding, before the cohort that will test it is uploaded."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.config.selection import CLASS_PREFIX, Selection
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.run_labels import format_run_label
from nicheboard.analysis.results.suggested_conditions import suggest_patient_conditions
from nicheboard.analysis.stats.slide_groups import format_slide_group_name
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest

from ..alerts import build_icon, build_message
from ..controls import UNSET, Control, render_controls, to_options
from ..filter_controls import build_filter_controls

FINDING_LABELS = {
    "finding": "Finding",
    "finding_event": "Against",
    "finding_trait": "Against",
    "covariates": "Adjust for",
}
# Distinguishes endpoints from conditions among the values of the "Against" control.
_OUTCOME_PREFIX = "outcome:"


def build_finding_id(field: object, widget: object) -> dict[str, object]:
    """Return the id of a control of the form. Either argument may be a wildcard."""
    return {"finding": field, "widget": widget}


def build_apply_form(request: StudyRequest) -> Component | None:
    """Return the form, or a message if it cannot be used, or None if the run was itself applied."""
    context = request.context
    manifest = context.run.manifest
    if manifest.origin:
        return None
    if reason := _find_unavailable_reason(request):
        return html.Section(build_message(reason), className="card panel")
    introduction = (
        f"{format_run_label(context.study, manifest.id)} will label the other cohort without "
        "retraining, with the same neighbourhoods and slide groups. Specify one finding now, "
        "before you see the result."
    )
    controls = render_controls(_build_controls(context), build_finding_id)
    submit_button = html.Button(
        ["Give the other cohort's files", build_icon("arrow-right")],
        id="apply",
        className="button primary",
    )
    preview = html.Div(id="apply-preview", role="status")
    return html.Section(
        [
            html.H2("Apply this run to another cohort"),
            html.P(introduction, className="sentence"),
            *_iter_applied_run_links(request),
            html.Div(controls, className="controls"),
            html.Div([submit_button, preview], className="controls submit-row"),
            dcc.Store(id="apply-from", data=request.resolved_url.href),
        ],
        className="card panel settings",
    )


def parse_finding(values: Mapping[str, Any], selection: Selection) -> FindingOptions:
    """Return the finding in the form's `values`, for the clustering of `selection`."""
    options = selection.model_dump(include={*FindingOptions.model_fields})
    if values.get("finding") in (None, UNSET):
        return FindingOptions.parse(options | dict.fromkeys(["covariates", "where", "subset"]))
    options |= values
    against = options.pop("against") or ""
    field = "finding_event" if against.startswith(_OUTCOME_PREFIX) else "finding_trait"
    options[field] = against.removeprefix(_OUTCOME_PREFIX).strip() or None
    return FindingOptions.parse(options)


def _find_unavailable_reason(request: StudyRequest) -> str | None:
    """Return why the user cannot apply the run, or None if they can."""
    if request.context.run.populations:
        return (
            "A CellLENS run cannot be applied. Run the other cohort too, and match the populations."
        )
    if not request.has_permission(Permission.APPLY):
        return "This run was trained here. The study's members can apply it to another cohort."
    if not request.service.can_add_study(request.principal):
        return "Applying a run creates a new study. Serve this study's parent folder to allow that."
    return None


def _iter_applied_run_links(request: StudyRequest) -> Iterator[Component]:
    """Yield a link to each run of this study that was applied from another study."""
    study = request.context.study
    for manifest in map(study.read_manifest, study.run_ids):
        if origin := manifest.origin:
            url = replace(request.url, selection=origin.finding.to_selection(manifest.id))
            text = f"{format_run_label(study, manifest.id)} was applied here from {origin.study}"
            yield html.P(dcc.Link(text, href=url.href, className="arrow-link"), className="links")


def _build_controls(context: AnalysisContext) -> list[Control]:
    """Return the controls, preset to the finding that was selected on another page."""
    if not (clinical := context.study.clinical):
        return []
    selection = context.selection
    subjects = _list_subjects(context)
    subject = next((key for key in (selection.by, selection.focus) if key in subjects), UNSET)
    targets = {
        _OUTCOME_PREFIX + endpoint.event: f"Outcome: {endpoint.time}"
        for endpoint in clinical.endpoints
    }
    targets |= to_options(suggest_patient_conditions(context))
    selected_outcome = f"{_OUTCOME_PREFIX}{selection.event}"
    target = selected_outcome if selected_outcome in targets else next(iter(targets), UNSET)
    traits, covariates = to_options(context.traits), list(selection.covariates)
    return [
        Control("finding", FINDING_LABELS["finding"], {UNSET: "None"} | subjects, subject),
        Control("against", FINDING_LABELS["finding_event"], targets, target),
        Control(
            "covariates", FINDING_LABELS["covariates"], traits, covariates, "search", "Nothing"
        ),
        *build_filter_controls(context),
    ]


def _list_subjects(context: AnalysisContext) -> dict[str, str]:
    """Return the labels of the neighbourhoods, classes and slide groups, by their references."""
    clustering = context.neighbourhoods
    subjects = {format_neighbourhood_id(index): name for index, name in enumerate(clustering.names)}
    subjects |= to_options(CLASS_PREFIX + name for name in clustering.classes.categories)
    with suppress(InputError):  # too few slides to group
        subjects |= to_options(map(format_slide_group_name, range(context.group_count)))
    return subjects
