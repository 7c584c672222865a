"""Split patients into groups by a categorical variable, or by cutting a numeric one."""

from dataclasses import dataclass, replace
from typing import Final

import pandas as pd

from nicheboard.analysis.config.colours import TEXT_COLOUR, get_group_colour
from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.config.selection import CUSTOM_GROUPS, SLIDE_GROUPS
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.data.variable_coding import bin_values, compute_quantile_cutpoints
from nicheboard.analysis.stats.group_membership import GroupMembership, build_group_membership
from nicheboard.analysis.stats.survival.max_t_test import find_optimal_cutpoint

from .context import AnalysisContext
from .variables import UNASSIGNED_REASON, Variable, VariableKind
from .wording import describe_missing_patients

DEFAULT_PERCENTILE: Final = 50


@dataclass(frozen=True)
class PatientSplit:
    """The groups into which a variable divides all patients.

    Attributes:
        cut_description: how a numeric variable was cut, such as "at its median"; otherwise "".
        optimal_cut_p: if the cut-point was optimised on the outcome, the p-value corrected for
            that search.
    """

    variable: Variable
    groups: GroupMembership
    cut_description: str = ""
    optimal_cut_p: float | None = None

    def get_colours(self, names: list[str]) -> list[str]:
        """Return the colour of each named group, which does not depend on the others shown.

        A name that is not one of `groups`, such as "the rest", gets a neutral colour.
        """
        group_names = self.groups.names
        return [
            get_group_colour(group_names.index(name)) if name in group_names else TEXT_COLOUR
            for name in names
        ]

    def describe_exclusions(self, patients: pd.Index, compared_patients: pd.Index) -> list[str]:
        """Name those of `patients` who have no group, and those whose group is not compared."""
        assigned = self.groups.members.index
        assigned_patients = patients[patients.isin(assigned)]
        return [
            *describe_missing_patients(patients, assigned, self.variable.missing_reason),
            *describe_missing_patients(assigned_patients, compared_patients, UNASSIGNED_REASON),
        ]


def get_selected_variable_name(context: AnalysisContext) -> str | None:
    """Return the variable that the user chose to split patients by, if any."""
    if context.selection.by:
        return context.selection.by
    return CUSTOM_GROUPS if context.selection.set_a else None


def get_survival_variable_name(context: AnalysisContext) -> str:
    """Return the variable that survival panels split patients by; by default the slide groups."""
    return get_selected_variable_name(context) or SLIDE_GROUPS


def get_comparison_variable_name(context: AnalysisContext) -> str:
    """Return the variable that the Compare page splits patients by.

    The default is a clinical trait, because slide groups differ in their tissue by construction.
    """
    if name := get_selected_variable_name(context):
        return name
    candidates = [*context.categorical_traits, *context.traits, SLIDE_GROUPS]
    return candidates[0]


def get_cut_rule(context: AnalysisContext) -> str:
    """Return how a numeric variable is cut: "median", "tertiles", "percentile" or "best"."""
    if context.selection.split:
        return context.selection.split
    return "percentile" if context.selection.percentile else "median"


def get_default_focus(split: PatientSplit, groups: GroupMembership) -> str:
    """Return the group to compare with the others by default, among the non-empty `groups`."""
    # The last level is the high group of a cut variable, or `set_a` of custom groups.
    if split.cut_description or split.variable.kind is VariableKind.CUSTOM_GROUPS:
        return groups.names[-1]
    return groups.first_partial_group


def split_patients(
    context: AnalysisContext,
    variable: Variable,
    patients: pd.Index,
    outcome: pd.DataFrame | None = None,
) -> PatientSplit:
    """Split all patients by `variable`, with any cut-points estimated among `patients`.

    The rule "best" optimises the cut-point on `outcome`, by default the selected endpoint.
    """
    if not variable.is_numeric:
        return PatientSplit(variable, build_group_membership(variable.name, variable.values))
    values = _select_values(variable, patients)
    match get_cut_rule(context):
        case "best":
            outcome = context.outcome.table if outcome is None else outcome
            return _split_at_optimal_cutpoint(variable, values, outcome)
        case "tertiles":
            quantiles, description = [1 / 3, 2 / 3], "into tertiles"
        case "percentile":
            percentile = context.selection.percentile or DEFAULT_PERCENTILE
            quantiles, description = [percentile / 100], f"at percentile {percentile}"
        case _:
            quantiles, description = [1 / 2], "at its median"
    return _split_at_cutpoints(variable, compute_quantile_cutpoints(values, quantiles), description)


def split_at_median(variable: Variable, patients: pd.Index) -> pd.Series:
    """Return `variable` as a categorical, cut at the median of `patients` if it is numeric."""
    if not variable.is_numeric:
        return variable.values
    cutpoints = compute_quantile_cutpoints(_select_values(variable, patients), [1 / 2])
    return bin_values(variable.values, cutpoints, variable.format_value)


def _select_values(variable: Variable, patients: pd.Index) -> pd.Series:
    return variable.values[variable.values.index.isin(patients)]


def _split_at_optimal_cutpoint(
    variable: Variable, values: pd.Series, outcome: pd.DataFrame
) -> PatientSplit:
    optimum = find_optimal_cutpoint(values, outcome)
    if optimum is None:
        raise MissingDataError(
            f'No cut-point of "{variable.name}" leaves at least {MIN_GROUP_PATIENTS} patients, '
            "and at least 10% of all patients, on each side. Cut at the median instead."
        )
    cutpoint, corrected_p = optimum
    split = _split_at_cutpoints(variable, [cutpoint], "at its best cut")
    return replace(split, optimal_cut_p=corrected_p)


def _split_at_cutpoints(
    variable: Variable, cutpoints: list[float], description: str
) -> PatientSplit:
    """Bin `variable` into ordered groups with names such as "low (≤ 60)"."""
    bins = bin_values(variable.values, cutpoints, variable.format_value)
    intervals = bins.cat.categories
    ranks = ["low", *["middle"] * (len(intervals) - 2), "high"]
    names = [f"{rank} ({interval})" for rank, interval in zip(ranks, intervals, strict=True)]
    groups = build_group_membership(variable.name, bins.cat.rename_categories(names))
    return PatientSplit(variable, replace(groups, is_ranked=True), description)
