"""The Compare page: differences between two groups of patients."""

from contextlib import suppress

from nicheboard.analysis.config.selection import CODING_FIELDS, CUSTOM_GROUPS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.comparison import Comparison
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.patient_groups import (
    get_comparison_variable_name,
    get_cut_rule,
    get_default_focus,
)
from nicheboard.dashboard.components.controls import UNSET, Control, to_options
from nicheboard.dashboard.components.filter_controls import (
    build_analysis_form_controls,
    build_cutpoint_control,
    build_filter_controls,
)
from nicheboard.dashboard.components.grouping_controls import build_grouping_controls
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.selection_controls import (
    build_cell_type_controls,
    get_neighbourhood_options,
)
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(70, "Compare", "What differs between two groups of patients?")
# The feature kinds that can be measured within one neighbourhood.
_CELL_LEVEL_FEATURE_KINDS = ("cell-types", "populations", "markers")
_CARRIED_FIELDS_BY_FEATURE_KIND = {"cell-types": ["types"], "markers": ["types", "cell_type"]}


def _build_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    comparison = Comparison(context)
    variable_name = get_comparison_variable_name(context)
    # The optimal cut-point is offered only if it was already selected on the Survival page.
    controls = build_grouping_controls(
        context, variable_name, allow_optimal_cutpoint=get_cut_rule(context) == "best"
    )
    if variable_name != CUSTOM_GROUPS:
        with suppress(InputError):  # the panels report why there are no groups
            controls += _build_contrast_controls(context, comparison)
    return [
        *controls,
        *_build_feature_controls(context, comparison.feature_kind),
        *build_filter_controls(context),
        build_cutpoint_control(context, advanced=True),
        *build_analysis_form_controls(context),
    ]


def _build_contrast_controls(context: AnalysisContext, comparison: Comparison) -> list[Control]:
    """Return the controls that select the two groups to compare."""
    selection, groups = context.selection, comparison.groups
    focus = groups.find_group(selection.focus or get_default_focus(comparison.split, groups))
    reference = groups.find_group(selection.against) if selection.against else UNSET
    reference_options = {UNSET: "All others"}
    reference_options |= to_options(name for name in groups.names if name != focus)
    return [
        Control("focus", "Compare", to_options(groups.names), focus),
        Control("against", "With", reference_options, reference),
    ]


def _build_feature_controls(context: AnalysisContext, feature_kind: str) -> list[Control]:
    """Return the controls that select which features are compared, and in which cells."""
    controls = [Control.from_field("features", _get_feature_kind_options(context), feature_kind)]
    if feature_kind in _CELL_LEVEL_FEATURE_KINDS:
        options = {UNSET: "All cells"} | get_neighbourhood_options(context)
        within = str(context.selection.within or UNSET)
        controls.append(Control.from_field("within", options, within))
    if feature_kind == "markers":
        controls += build_cell_type_controls(context, context.typed_cohort.cell_type_names)
    return controls


def _get_feature_kind_options(context: AnalysisContext) -> dict[str, str]:
    options = {"neighbourhoods": "Neighbourhoods"}
    if not context.neighbourhoods.classes.categories.empty:
        options["classes"] = "Classes"
    if context.study.cohort.cell_type_names:
        options["cell-types"] = "Cell types"
    if context.run.populations:
        options["populations"] = "Populations"
    if context.run.manifest.markers:
        options["markers"] = "Markers"
    return options


def _list_carried_fields(context: AnalysisContext) -> list[str]:
    feature_fields = _CARRIED_FIELDS_BY_FEATURE_KIND.get(Comparison(context).feature_kind, [])
    return ["focus", "against", *CODING_FIELDS, *feature_fields]


PAGES = (
    PageSpec(
        _SECTION,
        path="compare",
        panels=("volcano", "box-plot"),
        build_controls=_build_controls,
        list_carried_fields=_list_carried_fields,
    ),
)
