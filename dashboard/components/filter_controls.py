"""Controls that filter the cohort, select the endpoint, and set how variables are analysed."""

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.cell_sources import list_batch_columns
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.suggested_conditions import (
    suggest_cutpoints,
    suggest_patient_conditions,
    suggest_slide_conditions,
)

from .controls import UNSET, Control, to_options

_FORM_OPTIONS = {UNSET: "Recommended", "published": "As published"}
_PROFILE_OPTIONS = {
    UNSET: "The form's default",
    "root-shares": "Square roots of proportions",
    "root-counts": "Square roots of counts",
    "log-density": "Log of counts per area",
    "counts": "Raw counts",
}


def build_slide_filter_control(context: AnalysisContext, prefix: str = "") -> Control:
    """Return the control that filters slides. `prefix` is prepended to its field."""
    options = to_options(suggest_slide_conditions(context))
    conditions = list(context.selection.subset)
    return Control.from_field(
        "subset", options, conditions, "typed", placeholder="All slides", prefix=prefix
    )


def build_filter_controls(context: AnalysisContext) -> list[Control]:
    """Return the controls that filter patients and slides."""
    options = to_options(suggest_patient_conditions(context))
    conditions = list(context.selection.where)
    return [
        Control.from_field("where", options, conditions, "typed", placeholder="All patients"),
        build_slide_filter_control(context),
    ]


def build_endpoint_controls(context: AnalysisContext) -> list[Control]:
    """Return the control that selects the survival endpoint, if the study has one."""
    try:
        current_endpoint = context.outcome.endpoint
    except InputError:  # the panels report what is missing
        return []
    endpoints = (*context.clinical.endpoints, current_endpoint)
    options = {endpoint.event: endpoint.time for endpoint in endpoints}
    return [Control.from_field("event", options, current_endpoint.event)]


def build_batch_control(context: AnalysisContext) -> Control:
    """Return the control that selects the batch column."""
    options = {UNSET: "Found by name"} | to_options(list_batch_columns(context))
    return Control.from_field("batch", options, context.selection.batch or UNSET)


def build_cutpoint_control(context: AnalysisContext, advanced: bool) -> Control:
    """Return the control that sets the cut-points of numeric variables."""
    options = to_options(suggest_cutpoints(context))
    cutpoints = list(context.selection.cuts)
    return Control.from_field(
        "cuts", options, cutpoints, "typed", placeholder="Such as age=50,70", advanced=advanced
    )


def build_form_control(context: AnalysisContext, advanced: bool) -> Control:
    """Return the control that switches between the recommended and the published analyses."""
    form = "published" if context.selection.is_published_form else UNSET
    return Control.from_field("form", _FORM_OPTIONS, form, advanced=advanced)


def build_analysis_form_controls(context: AnalysisContext) -> list[Control]:
    """Return the advanced controls for the form of the analyses and the slides' profiles."""
    profile = context.selection.profile or UNSET
    return [
        build_form_control(context, advanced=True),
        Control.from_field("profile", _PROFILE_OPTIONS, profile, advanced=True),
    ]
