"""The public forms of survival curves: values on a time grid, without censoring times."""

from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import SmallGroupError, format_count
from nicheboard.analysis.core.number_formats import format_ratio
from nicheboard.analysis.figures.grid_curves import plot_grid_curves
from nicheboard.analysis.privacy.disclosure import PanelCounts
from nicheboard.analysis.privacy.ledger import is_small_count
from nicheboard.analysis.privacy.time_grid import (
    compute_cumulative_counts,
    compute_time_grid,
    select_times,
)
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.curve_groups import CurveGroups

from ..panel import Panel
from .count_masks import mask_column

type CurveEstimate = Literal["survival", "incidence"]

_RATIO_COLUMNS = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]
_ADJUSTED_COLUMNS = [f"adjusted_{name}" for name in _RATIO_COLUMNS]
_TEST_COLUMNS = ["logrank_p", "p_search"]
_ROUNDING_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2)
_MAX_AT_RISK_TIMES = 10
_GRID_CAVEAT = (
    f"To protect the patients, a curve is given only at times between which {MIN_GROUP_PATIENTS} "
    "or more of its patients leave follow-up, and straight lines join those points. Its values are "
    "rounded to a step of at least one patient's proportion. Tests and hazard ratios use exact "
    "times."
)
SMALL_GROUP_CAVEAT = f"Groups of fewer than {MIN_GROUP_PATIENTS} patients are not shown."


def redact_kaplan_meier(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Sample the survival curves on the endpoint's time grid, and drop small groups."""
    public_panel = _redact_curves(panel, context, counts, "survival")
    if public_panel.table["set"].nunique() == panel.table["set"].nunique():
        return public_panel
    # Only the first line is certain not to name a dropped group.
    return replace(public_panel, sentence=panel.sentence.partition("\n")[0])


def redact_incidence(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Sample the incidence curves on the grid. The sentence loses its values, which are off it."""
    curve_groups = CurveGroups(CoxAnalysis.from_context(context))
    return replace(
        _redact_curves(panel, context, counts, "incidence"),
        sentence=f"These are the cumulative incidences by {curve_groups.title}: "
        f"{curve_groups.size_text}.",
    )


def _redact_curves(
    panel: Panel, context: AnalysisContext, counts: PanelCounts, estimate: CurveEstimate
) -> Panel:
    """Replace the table and figure by the large groups' values of `estimate` on the grid."""
    curve_groups = CurveGroups(CoxAnalysis.from_context(context))
    outcomes = {
        name: outcome
        for name, outcome in curve_groups.list_outcomes()
        if not is_small_count(len(outcome))
    }
    if not outcomes:
        raise SmallGroupError(f"{SMALL_GROUP_CAVEAT} Choose larger groups or a wider filter.")
    counts.disclosure.add_groups("curve", (outcome.index for outcome in outcomes.values()))
    counts.admit_outcomes([curve_groups.outcome])
    has_size, has_events = counts.admit_outcomes(list(outcomes.values()))

    steps = panel.table[panel.table["set"].isin(outcomes)]
    grid = compute_time_grid(context.outcome.table)
    # A filter can leave few patients in an interval of the whole cohort's grid.
    times = select_times(grid, compute_cumulative_counts(grid, *_list_exit_times(steps)))
    curves = {
        name: _sample_curve(steps[steps["set"] == name], times, estimate) for name in outcomes
    }
    table = pd.concat(curves, names=["set", "time"]).reset_index()
    at_risk = _count_at_risk(outcomes, has_size, times, counts) if estimate == "survival" else {}
    row_keys = zip(table["set"], table["time"], strict=True)
    table["at_risk"] = pd.array([at_risk.get(key) for key in row_keys], "Int64")

    summaries = steps.groupby("set", sort=False).first()
    summaries = summaries.filter([*_RATIO_COLUMNS, *_ADJUSTED_COLUMNS, *_TEST_COLUMNS])
    sizes = pd.Series({name: len(outcome) for name, outcome in outcomes.items()})
    event_counts = pd.Series({name: outcome["event"].sum() for name, outcome in outcomes.items()})
    summaries["n"] = mask_column(sizes, has_size)
    summaries["total_events"] = mask_column(event_counts, has_events)
    if curve_groups.reference not in outcomes:  # every ratio would describe that small group
        summaries[summaries.columns.intersection(_RATIO_COLUMNS + _ADJUSTED_COLUMNS)] = np.nan

    legends = {str(name): _format_legend(summary) for name, summary in summaries.iterrows()}
    titles = context.outcome.endpoint.time, curve_groups.groups.variable
    colours = curve_groups.split.get_colours(list(outcomes))
    has_all_groups = len(outcomes) == len(curve_groups.names)
    return replace(
        panel,
        table_source=table.join(summaries, on="set"),
        build_figure=lambda: plot_grid_curves(table, estimate, colours, legends, titles),
        caveats=[_GRID_CAVEAT, *([] if has_all_groups else [SMALL_GROUP_CAVEAT]), *panel.caveats],
    )


def _list_exit_times(steps: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
    """Return the follow-up time of each patient, and the time of each event, in `steps`."""
    exit_counts = steps.filter(["events", "censored", "competing"]).sum(axis=1)
    time = steps["time"].to_numpy(float)
    return time.repeat(exit_counts), time.repeat(steps["events"])


def _sample_curve(steps: pd.DataFrame, times: FloatArray, estimate: CurveEstimate) -> pd.DataFrame:
    """Return one curve at zero and at `times`, missing where too few of its patients have left."""
    exit_times, _ = _list_exit_times(steps)
    cumulative_exits = compute_cumulative_counts(times, exit_times)
    curve_times = select_times(times, cumulative_exits, protect_tail=False)
    # Finer rounding would reveal whether a single patient was censored before an event.
    rounding_step = next(step for step in _ROUNDING_STEPS if step * len(exit_times) >= 1)
    values = steps.set_index("time")[[estimate, "ci_low", "ci_high"]]
    values = values.reindex(curve_times, method="ffill")
    values = (values / rounding_step).round().mul(rounding_step).round(2)
    values.loc[0.0] = float(estimate == "survival")
    return values.reindex(np.append(0.0, times))


def _count_at_risk(
    outcomes: dict[str, pd.DataFrame], has_size: list[bool], times: FloatArray, counts: PanelCounts
) -> dict[tuple[str, float], int]:
    """Return the admitted numbers of patients who are followed beyond a time, by group and time.

    Only the groups whose sizes were admitted, as `has_size` says, have any.
    """
    times = _select_at_risk_times(pd.concat(outcomes), times)
    at_risk = {}
    blocks, candidate_counts = [], []
    for name, outcome in compress(outcomes.items(), has_size):
        at_risk[name, 0.0] = len(outcome)
        exit_times = outcome["time"].to_numpy(float)
        group_times = select_times(times, compute_cumulative_counts(times, exit_times))
        intervals = np.searchsorted(group_times, exit_times)
        blocks.append([outcome.index[intervals == index] for index in np.unique(intervals)])
        candidate_counts.append(
            {(name, time): int(np.sum(exit_times > time)) for time in group_times}
        )
    for group_counts in compress(candidate_counts, counts.disclosure.ledger.admit_blocks(blocks)):
        at_risk |= group_counts
    return at_risk


def _select_at_risk_times(outcome: pd.DataFrame, times: FloatArray) -> FloatArray:
    """Return the `times` at which numbers at risk are safe to print and do not overlap."""
    min_gap = times.max(initial=0) / _MAX_AT_RISK_TIMES
    spaced_times = [0.0]
    for time in times:
        if time - spaced_times[-1] >= min_gap:
            spaced_times.append(time)
    candidates = np.array(spaced_times[1:])
    # Together with the curves, numbers at risk reveal how many patients were censored.
    exit_times = outcome["time"].to_numpy(float)
    censoring_times = exit_times[~outcome["event"].to_numpy(bool)]
    cumulative_counts = compute_cumulative_counts(candidates, exit_times, censoring_times)
    return select_times(candidates, cumulative_counts)


def _format_legend(summary: pd.Series) -> list[str]:
    """Return the legend's lines for one group: its admitted counts and its hazard ratios."""
    sizes = [
        format_count(int(summary[column]), noun)
        for column, noun in (("n", "patient"), ("total_events", "event"))
        if pd.notna(summary[column])
    ]
    lines = [", ".join(sizes)] if sizes else []
    columns_by_label = {"HR": _RATIO_COLUMNS}
    if _ADJUSTED_COLUMNS[0] in summary:
        columns_by_label = {"unadjusted HR": _RATIO_COLUMNS, "adjusted HR": _ADJUSTED_COLUMNS}
    for label, columns in columns_by_label.items():
        if pd.notna(summary.get(columns[0])):
            lines.append(f"{label} {format_ratio(*summary[columns])}")
    return lines
