"""The cumulative incidence panel, for endpoints with death as a competing event."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import NotApplicableError, format_count
from nicheboard.analysis.figures.kaplan_meier import plot_survival_curves
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.curve_groups import CurveGroups
from nicheboard.analysis.stats.survival.kaplan_meier import SurvivalCurve, fit_cumulative_incidence

from ..methods import MethodsNote, MethodsTopic
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .methods import SURVIVAL_COMPARISON_NOTES

# The sentence reports this quantile of follow-up, as a curve's last steps rest on few patients.
_REPORTED_TIME_QUANTILE = 0.75
_METHOD_CAVEAT = (
    "A patient who dies first can no longer have the event. These Aalen-Johansen curves account "
    "for that, so they estimate the absolute risk. They are not adjusted for covariates."
)


def build_panel(context: AnalysisContext) -> Panel:
    """Estimate each group's cumulative incidence of the event."""
    if "competing" not in context.outcome.table:
        raise NotApplicableError(
            "This endpoint censors no known death, so its cumulative incidence is 1 minus the "
            "Kaplan-Meier estimate. See the table kaplan-meier."
        )
    curve_groups = CurveGroups(CoxAnalysis.from_context(context))
    curves = [
        fit_cumulative_incidence(name, outcome.assign(time=outcome["end"]))
        for name, outcome in curve_groups.list_outcomes()
    ]
    min_quantile = min(np.quantile(curve.times, _REPORTED_TIME_QUANTILE) for curve in curves)
    horizon = float(f"{min_quantile:.2g}")
    estimates = ", ".join(
        f"{_format_incidence(curve, horizon)} for {curve.name}" for curve in curves
    )
    steps = [curve.steps.rename(columns={"estimate": "incidence"}) for curve in curves]
    table = pd.concat(steps, keys=curve_groups.names, names=["set", "step"]).reset_index("set")
    death_counts = [int(curve.steps["competing"].sum()) for curve in curves]
    legend_lines = [[f"{format_count(count, 'death')} first"] for count in death_counts]
    time_column = context.outcome.endpoint.time
    titles = time_column, curve_groups.groups.variable, ""
    return Panel(
        f"Split by {curve_groups.title}, the cumulative incidence at {time_column} = {horizon:,g} "
        f"is {estimates}; {curve_groups.size_text}.",
        table.reset_index(drop=True),
        lambda: plot_survival_curves(
            curves, curve_groups.colours, legend_lines, titles, "incidence"
        ),
        caveats=[
            _METHOD_CAVEAT,
            *curve_groups.analysis.dataset.late_death_caveats,
            *curve_groups.caveats,
        ],
        left_out=curve_groups.left_out,
    )


def _format_incidence(curve: SurvivalCurve, time: float) -> str:
    """Return the incidence at `time` with its interval, such as "25% (12% to 41%)"."""
    last_step = curve.steps[curve.steps["time"] <= time].tail(1)
    # Before the first step there is no row, and the sum is 0.
    estimate, low, high = last_step[["estimate", "ci_low", "ci_high"]].sum(min_count=len(last_step))
    interval = f" ({low:.0%} to {high:.0%})" if high > low else ""
    return f"{estimate:.0%}{interval}"


INCIDENCE_SPEC: Final = PanelSpec(
    "incidence",
    build=build_panel,
    title="Cumulative incidence, with death competing",
    help="Each curve is the proportion of patients who have had the event. Unlike a Kaplan-Meier "
    "curve, it accounts for patients who died first and so cannot have the event. A death long "
    "after the last assessment does not count, as the event could have occurred unobserved.",
    methods=[
        *SURVIVAL_COMPARISON_NOTES,
        MethodsNote(
            "Cumulative incidence was estimated by the Aalen-Johansen method, with death as a "
            "competing event.",
            MethodsTopic.SURVIVAL_CURVES,
        ),
    ],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
