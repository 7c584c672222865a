"""The Slide groups pages: clusters of slides, and their association with clinical traits."""

from contextlib import suppress
from dataclasses import replace

from nicheboard.analysis.config.selection import CODING_FIELDS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_grouping_context
from nicheboard.analysis.results.slide_groups import get_counting_unit
from nicheboard.dashboard.components.controls import UNSET, Control, to_options
from nicheboard.dashboard.components.filter_controls import (
    build_analysis_form_controls,
    build_cutpoint_control,
    build_filter_controls,
    build_slide_filter_control,
)
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.selection_controls import (
    build_other_study_control,
    build_selection_controls,
)
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(
    50,
    "Slide groups",
    "Which slides are alike, and which clinical traits are associated with them?",
)
# These fields have controls unless one of them is invalid. They then appear as removable tags.
_VERSUS_GROUPING_FIELDS = ("versus_run", "versus_k", "versus_groups", "versus_subset")
_COUNTING_UNIT_OPTIONS = {"patient": "Patients", "slide": "Slides"}
_SAME_PATIENTS_OPTIONS = {UNSET: "Check", "yes": "Yes"}


def _build_group_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    return [
        *build_filter_controls(context),
        *_build_trait_controls(context),
        *build_analysis_form_controls(context),
    ]


def _build_trait_controls(context: AnalysisContext) -> list[Control]:
    options = to_options(context.traits)
    if not options:
        return []
    tracks, traits = list(context.selection.tracks), list(context.selection.traits)
    return [
        Control.from_field("tracks", options, tracks, "search", placeholder="The most complete"),
        Control.from_field("traits", options, traits, "search", placeholder="All"),
        build_cutpoint_control(context, advanced=False),
    ]


def _build_cross_count_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    return [
        Control.from_field("per", _COUNTING_UNIT_OPTIONS, get_counting_unit(context), "buttons"),
        *build_filter_controls(context),
        *_build_versus_controls(request),
        *build_analysis_form_controls(context),
    ]


def _build_versus_controls(request: StudyRequest) -> list[Control]:
    """Return the controls that select the second grouping, which may be in another study."""
    controls = [build_other_study_control(request)]
    with suppress(InputError):  # the panel reports an invalid second grouping
        versus_context = get_other_grouping_context(request.context)
        controls += [
            *build_selection_controls(versus_context, "versus_"),
            build_slide_filter_control(versus_context, "versus_"),
        ]
    controls = [
        replace(control, label=f"Other grouping: {control.label.lower()}") for control in controls
    ]
    selection = request.context.selection
    if selection.versus_study:
        answer = selection.same_patients or UNSET
        control = Control.from_field("same_patients", _SAME_PATIENTS_OPTIONS, answer, "buttons")
        controls.insert(1, control)  # directly after the choice of the study
    return controls


PAGES = (
    PageSpec(
        _SECTION,
        path="slide-groups",
        tab="Groups and traits",
        panels=("slides", "enrichment", "heterogeneity", "group-stability"),
        build_controls=_build_group_controls,
        list_carried_fields=lambda context: CODING_FIELDS,
    ),
    PageSpec(
        _SECTION,
        path="cross-counts",
        tab="Cross-counts",
        panels=("cross-counts",),
        build_controls=_build_cross_count_controls,
        list_carried_fields=lambda context: _VERSUS_GROUPING_FIELDS,
    ),
)
