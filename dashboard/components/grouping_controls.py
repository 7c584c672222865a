"""Controls that split the patients into groups."""

from contextlib import suppress

from nicheboard.analysis.config.selection import (
    CLASS_PREFIX,
    CUSTOM_GROUPS,
    HETEROGENEITY,
    SLIDE_GROUPS,
)
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.clustering import CellClustering
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.patient_groups import DEFAULT_PERCENTILE, get_cut_rule
from nicheboard.analysis.results.suggested_conditions import (
    suggest_patient_conditions,
    suggest_slide_group_conditions,
)
from nicheboard.analysis.results.variables import find_variable

from .controls import Control, to_options

_CUT_RULE_OPTIONS = {"median": "Median", "tertiles": "Tertiles", "percentile": "Slider"}
_OPTIMAL_CUT_RULE_OPTION = {"best": "Best"}
_PERCENTILE_MARKS = to_options(range(10, 91, 20))


def get_heterogeneity_option(context: AnalysisContext) -> dict[str, str]:
    """Return the heterogeneity variable as an option, if any patient has several slides."""
    has_repeated_patients = context.study.cohort.slides["patient"].duplicated().any()
    return {HETEROGENEITY: "Heterogeneity of slide groups"} if has_repeated_patients else {}


def get_cluster_options(clustering: CellClustering) -> dict[str, str]:
    """Return the clusters' names by their ids, such as "CN 3" or "P 1"."""
    return dict(zip(clustering.ids, clustering.names, strict=True))


def build_grouping_controls(
    context: AnalysisContext, variable_name: str, allow_optimal_cutpoint: bool
) -> list[Control]:
    """Return the control for the grouping variable, and those that its type needs."""
    controls = [Control.from_field("by", _get_variable_options(context), variable_name)]
    if variable_name == CUSTOM_GROUPS:
        return controls + _build_custom_group_controls(context)
    with suppress(InputError):  # the panels report an invalid variable
        if find_variable(context, variable_name, "by").is_numeric:
            controls += _build_cut_controls(context, allow_optimal_cutpoint)
    return controls


def _get_variable_options(context: AnalysisContext) -> dict[str, str]:
    neighbourhoods = context.neighbourhoods
    return {
        SLIDE_GROUPS: "Slide groups",
        **get_heterogeneity_option(context),
        **to_options(context.traits),
        **get_cluster_options(neighbourhoods),
        **to_options(CLASS_PREFIX + name for name in neighbourhoods.classes.categories),
        **(get_cluster_options(context.populations) if context.run.populations else {}),
        CUSTOM_GROUPS: "Custom groups…",
    }


def _build_custom_group_controls(context: AnalysisContext) -> list[Control]:
    selection = context.selection
    conditions = [*suggest_patient_conditions(context), *suggest_slide_group_conditions(context)]
    options = to_options(conditions)
    return [
        Control.from_field("set_a", options, list(selection.set_a), "typed", placeholder="Choose"),
        Control.from_field(
            "set_b", options, list(selection.set_b), "typed", placeholder="Anything else"
        ),
    ]


def _build_cut_controls(context: AnalysisContext, allow_optimal_cutpoint: bool) -> list[Control]:
    """Return the controls that say where a numeric variable is cut into groups."""
    options = _CUT_RULE_OPTIONS | (_OPTIMAL_CUT_RULE_OPTION if allow_optimal_cutpoint else {})
    cut_rule = get_cut_rule(context)
    controls = [Control.from_field("split", options, cut_rule, "buttons")]
    if cut_rule == "percentile":
        percentile = context.selection.percentile or DEFAULT_PERCENTILE
        label = f"Percentile: {percentile}"
        controls.append(Control("percentile", label, _PERCENTILE_MARKS, percentile, "slider"))
    return controls
