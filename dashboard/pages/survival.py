"""The Survival pages: survival curves, Cox models and the outcome scan."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from nicheboard.analysis.config.selection import ENDPOINT_FIELDS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.patient_groups import get_survival_variable_name
from nicheboard.analysis.results.suggested_conditions import suggest_reference_levels
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.curve_groups import CurveGroups
from nicheboard.dashboard.components.controls import UNSET, Control, to_options
from nicheboard.dashboard.components.filter_controls import (
    build_analysis_form_controls,
    build_cutpoint_control,
    build_endpoint_controls,
    build_filter_controls,
)
from nicheboard.dashboard.components.grouping_controls import (
    build_grouping_controls,
    get_heterogeneity_option,
)
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.services.study_request import StudyRequest

type _ModelControlBuilder = Callable[[AnalysisContext], list[Control]]

_SECTION = NavbarSection(
    60, "Survival", "Is the tissue associated with outcome, beyond known prognostic factors?"
)
_DEATH_OPTIONS = {"censor": "Censor", "count": "Count as events"}
_MODEL_OPTIONS = {"joint": "Joint", "single": "One at a time"}
# The carried fields of the pages that compare groups of patients.
_CONTRAST_FIELDS = (*ENDPOINT_FIELDS, "focus", "against")


def _add_shared_controls(
    build_model_controls: _ModelControlBuilder,
) -> Callable[[StudyRequest], list[Control]]:
    """Return a builder that surrounds a page's own controls with those of all Survival pages."""

    def build_controls(request: StudyRequest) -> list[Control]:
        context = request.context
        try:
            outcome = context.outcome
        except InputError:  # the panels report what is missing
            return []
        has_competing_deaths = outcome.deaths_counted or "competing" in outcome.table
        return [
            *build_endpoint_controls(context),
            *(_build_death_controls(context) if has_competing_deaths else []),
            *build_model_controls(context),
            *build_filter_controls(context),
            *_build_coding_controls(context),
            *build_analysis_form_controls(context),
        ]

    return build_controls


def _build_curve_controls(context: AnalysisContext) -> list[Control]:
    return [*_build_contrast_controls(context), _build_model_kind_control(context, "joint")]


def _build_assumption_controls(context: AnalysisContext) -> list[Control]:
    horizon = context.selection.horizon
    return [
        *_build_contrast_controls(context),
        Control.from_field("horizon", {}, horizon, "number", placeholder="As late as possible"),
    ]


def _build_neighbourhood_controls(context: AnalysisContext) -> list[Control]:
    return [*_build_adjustment_controls(context), _build_model_kind_control(context, "single")]


def _build_death_controls(context: AnalysisContext) -> list[Control]:
    """Return the controls for patients who died without the event."""
    selection = context.selection
    return [
        Control.from_field("deaths", _DEATH_OPTIONS, selection.deaths or "censor", "buttons"),
        Control.from_field(
            "death_window",
            {},
            selection.death_window,
            "number",
            placeholder="Estimated",
            advanced=True,
        ),
    ]


def _build_contrast_controls(context: AnalysisContext) -> list[Control]:
    """Return the controls that define the patient groups and the Cox model that compares them."""
    selection = context.selection
    variable_name = get_survival_variable_name(context)
    controls = build_grouping_controls(context, variable_name, allow_optimal_cutpoint=True)
    with suppress(InputError):  # the panels report why there are no groups
        controls += _build_focus_controls(context)
    levels = to_options(suggest_reference_levels(context, [variable_name, *selection.covariates]))
    reference_control = Control.from_field(
        "references", levels, list(selection.references), "search", placeholder="The first of each"
    )
    return [*controls, *_build_adjustment_controls(context), reference_control]


def _build_focus_controls(context: AnalysisContext) -> list[Control]:
    """Return the control that selects the curves. Two disjoint groups need none."""
    selection = context.selection
    curves = CurveGroups(CoxAnalysis.from_context(context))
    groups = curves.groups
    if not (groups.has_overlap or len(groups.names) > 2 or selection.focus):
        return []
    # Overlapping groups share patients, so they can only be compared one at a time.
    options = {} if groups.has_overlap else {UNSET: "All"}
    options |= {name: f"{name} against the rest" for name in groups.names}
    if curves.focus and selection.against:
        options[curves.focus] = f"{curves.focus} against {groups.find_group(selection.against)}"
    return [Control("focus", "Curves", options, curves.focus or UNSET)]


def _build_adjustment_controls(context: AnalysisContext) -> list[Control]:
    selection = context.selection
    covariate_options = to_options(context.traits) | get_heterogeneity_option(context)
    strata_options = to_options(context.categorical_traits)
    build_control = partial(Control.from_field, widget="search", placeholder="Nothing")
    return [
        build_control("covariates", covariate_options, list(selection.covariates)),
        build_control("strata", strata_options, list(selection.strata)),
    ]


def _build_coding_controls(context: AnalysisContext) -> list[Control]:
    """Return the controls that override whether a numeric column is continuous or categorical."""
    selection, clinical = context.selection, context.clinical
    numeric_names = clinical.patients[context.traits].select_dtypes("number").columns
    categorical_names = [name for name in numeric_names if name in clinical.levels_by_variable]
    continuous_names = [name for name in numeric_names if name not in categorical_names]
    build_control = partial(Control.from_field, widget="search", placeholder="None", advanced=True)
    return [
        build_cutpoint_control(context, advanced=True),
        build_control("numbers", to_options(categorical_names), list(selection.numbers)),
        build_control("categories", to_options(continuous_names), list(selection.categories)),
    ]


def _build_model_kind_control(context: AnalysisContext, default_kind: str) -> Control:
    kind = context.selection.models or default_kind
    return Control.from_field("models", _MODEL_OPTIONS, kind, "buttons")


PAGES = (
    PageSpec(
        _SECTION,
        path="survival",
        tab="Curves and Cox model",
        panels=("kaplan-meier", "incidence", "cox", "subgroups"),
        build_controls=_add_shared_controls(_build_curve_controls),
        list_carried_fields=lambda context: _CONTRAST_FIELDS,
    ),
    PageSpec(
        _SECTION,
        path="survival-checks",
        tab="Proportional hazards",
        panels=("proportional-hazards", "restricted-mean"),
        build_controls=_add_shared_controls(_build_assumption_controls),
        list_carried_fields=lambda context: _CONTRAST_FIELDS,
    ),
    PageSpec(
        _SECTION,
        path="survival-neighbourhoods",
        tab="Each neighbourhood",
        panels=("neighbourhood-cox",),
        build_controls=_add_shared_controls(_build_neighbourhood_controls),
        list_carried_fields=lambda context: ENDPOINT_FIELDS,
    ),
    PageSpec(
        _SECTION,
        path="scan",
        tab="Scan",
        panels=("scan",),
        open_tables=("scan",),
        build_controls=_add_shared_controls(_build_adjustment_controls),
        list_carried_fields=lambda context: ENDPOINT_FIELDS,
    ),
    PageSpec(
        _SECTION,
        path="space",
        tab="Does space add anything?",
        panels=("space",),
        build_controls=_add_shared_controls(_build_adjustment_controls),
        list_carried_fields=lambda context: ENDPOINT_FIELDS,
    ),
)
