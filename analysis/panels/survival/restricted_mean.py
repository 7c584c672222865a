"""The restricted mean survival panel."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.core.number_formats import format_interval
from nicheboard.analysis.figures.forest import (
    EVENTS_COLUMN,
    PATIENTS_COLUMN,
    ForestAxis,
    ForestPlot,
)
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.curve_groups import CurveGroups
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.survival.outcome_scan import compute_p_search
from nicheboard.analysis.results.variables import VariableKind
from nicheboard.analysis.results.wording import get_most_significant, include_if
from nicheboard.analysis.stats.survival.kaplan_meier import fit_kaplan_meier
from nicheboard.analysis.stats.survival.restricted_mean import (
    compare_restricted_means,
    resolve_horizon,
)
from nicheboard.analysis.stats.survival.small_groups import (
    SMALL_GROUP_PERMUTATIONS,
    SMALL_GROUP_RULE,
)

from ..methods import MethodsNote, MethodsTopic
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .cox_terms import format_p_columns
from .methods import SMALL_GROUP_NOTE, SURVIVAL_COMPARISON_NOTES
from .significance import format_interaction_lines, format_p_search_caveats, format_significance

_MEAN_COLUMNS = ["restricted_mean", "ci_low", "ci_high"]
_DIFFERENCE_COLUMNS = ["difference", "difference_low", "difference_high"]
_METHOD_CAVEAT = (
    "The restricted mean is the area under a survival curve. It does not assume proportional "
    "hazards, and is not adjusted for covariates, strata or the number of slides."
)
_PERMUTATION_CAVEAT = (
    f"Where a group {SMALL_GROUP_RULE}, the difference's p and interval are from "
    f"{SMALL_GROUP_PERMUTATIONS:,} permutations of the patients. The interval of such a group's "
    "mean is still a large-sample approximation."
)


def build_panel(context: AnalysisContext) -> Panel:
    """Compare each group's mean event-free time, up to a horizon, with the reference group's."""
    analysis = CoxAnalysis.from_context(context)
    dataset, curve_groups = analysis.dataset, CurveGroups(analysis)
    time_column = context.outcome.endpoint.time
    curves = [fit_kaplan_meier(name, outcome) for name, outcome in curve_groups.list_outcomes()]
    horizon = resolve_horizon(curves, context.selection.horizon)
    reference_index = curve_groups.names.index(curve_groups.reference)
    table = compare_restricted_means(curves, reference_index, horizon)
    if table["p"].isna().all():
        raise MissingDataError(
            f"No event occurs before {time_column} = {horizon:,.5g}, which is the horizon or the "
            "end of one group's follow-up. Choose a later horizon or other groups."
        )
    p_search = compute_p_search(dataset, curve_groups.scan_features, is_adjusted=True).to_numpy()
    table["p_search"] = np.where(table["p"].isna(), np.nan, p_search)
    top_row = get_most_significant(table)
    significance, figure_note = _format_test(dataset, top_row)
    if curve_groups.split.optimal_cut_p is not None:
        table["p"] = np.nan
        significance = "no p, as the cut-point was chosen on this outcome"

    difference = format_interval(top_row[_DIFFERENCE_COLUMNS], sign="+")
    contrast = curve_groups.format_contrast(top_row["set"], curve_groups.reference)
    lines = [
        f"Split by {curve_groups.title}, the difference in mean time without the event, for "
        f"{contrast} and up to {time_column} = {horizon:,.5g}, is {difference}: {significance}; "
        f"{curve_groups.size_text}.",
        *format_interaction_lines(analysis, curve_groups.interaction_variables),
    ]
    return Panel(
        "\n".join(lines),
        table.assign(horizon=horizon),
        _build_forest(table, curve_groups, time_column, figure_note),
        caveats=[
            _METHOD_CAVEAT,
            *include_if((table["test"] == "permutation").any(), _PERMUTATION_CAVEAT),
            *curve_groups.caveats,
            *dataset.endpoint_caveats,
            *format_p_search_caveats([top_row["p_search"]]),
        ],
        left_out=curve_groups.left_out,
        has_p_search=not np.isnan(top_row["p_search"]),
    )


def _format_test(dataset: SurvivalDataset, row: pd.Series) -> tuple[str, str]:
    """Return the p-values of `row` as text, and a note for the figure on what is adjusted."""
    if not dataset.adjustment_text:
        return format_significance(row["p"], row["p_search"]), ""
    significance = format_significance(row["p"], row["p_search"], "unadjusted p")
    figure_note = "means and p are unadjusted"
    if not np.isnan(row["p_search"]):
        significance += f" when {dataset.adjustment_text}"
        figure_note += f"; p_search is {dataset.short_adjustment_text}"
    return significance, figure_note


def _build_forest(
    table: pd.DataFrame, curve_groups: CurveGroups, time_column: str, note: str
) -> ForestPlot:
    variable = curve_groups.analysis.variable
    # A neighbourhood's full name is too long to repeat in each row.
    is_abundance = variable.kind is VariableKind.ABUNDANCE
    short_name = variable.key if is_abundance else curve_groups.groups.variable
    rows = pd.DataFrame(
        {
            "label": f"{short_name}: " + table["set"],
            "estimate": table["difference"].fillna(0),
            "low": table["difference_low"],
            "high": table["difference_high"],
            "colour": curve_groups.colours,
        }
    )
    columns = {
        PATIENTS_COLUMN: [f"{count:,}" for count in table["n"]],
        EVENTS_COLUMN: [f"{count:,}" for count in table["events"]],
        "Mean": [format_interval(row) for row in table[_MEAN_COLUMNS].to_numpy()],
        "Difference (95% CI)": [
            "reference" if np.isnan(row[0]) else format_interval(row, sign="+")
            for row in table[_DIFFERENCE_COLUMNS].to_numpy()
        ],
        **format_p_columns(table),
    }
    return ForestPlot(rows, columns, ForestAxis(f"Difference in {time_column}", 0), note)


RESTRICTED_MEAN_SPEC: Final = PanelSpec(
    "restricted-mean",
    build=build_panel,
    title="Restricted mean survival",
    help="This is the mean time free of the event, up to a time horizon. It is in the unit of "
    "follow-up, and stays valid when curves cross.",
    methods=[
        *SURVIVAL_COMPARISON_NOTES,
        SMALL_GROUP_NOTE,
        MethodsNote(
            "Restricted mean survival is the area under a curve, and is not adjusted.",
            MethodsTopic.RESTRICTED_MEAN,
        ),
    ],
    click_target="kaplan-meier",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
