"""The public forms of Cox models and of the other survival tests."""

from dataclasses import replace

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.core.errors import SmallGroupError
from nicheboard.analysis.figures.forest import ForestPlot
from nicheboard.analysis.privacy.disclosure import PanelCounts, require_group_sizes
from nicheboard.analysis.privacy.ledger import is_small_count
from nicheboard.analysis.privacy.time_grid import compute_round_times
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.finding_validation import count_finding_groups
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.curve_groups import CurveGroups
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.survival.interaction import select_outcome_outside_filter
from nicheboard.analysis.stats.survival.design import drop_incomplete

from ..catalogue import build_named_panel
from ..panel import Panel
from .curves import SMALL_GROUP_CAVEAT


def record_model_size(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Admit the size of a model of neighbourhood abundances, which has no groups to redact."""
    dataset = SurvivalDataset(context)
    _record_complete_cases(dataset.outcome, dataset.covariates, counts)
    return panel


def redact_cox(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Drop the terms of small groups, and each term's counts."""
    analysis = CoxAnalysis.from_context(context)
    variables = analysis.add_covariates(analysis.tested_variables)
    _record_complete_cases(analysis.dataset.outcome, variables, counts)
    public_panel = _redact_terms(panel)
    dropped_terms = panel.table.drop(public_panel.table.index)
    if not analysis.mask_tested_terms(dropped_terms).any():
        return public_panel
    # The original sentence may describe a dropped term.
    sentence = f"These are the hazard ratios of the larger groups by {analysis.variable.name}."
    return replace(public_panel, sentence=sentence)


def redact_neighbourhood_cox(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Drop each term's counts."""
    return _redact_terms(record_model_size(panel, context, counts))


def redact_subgroups(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Drop the terms of small groups, inside the filter and outside it."""
    analysis = CoxAnalysis.from_context(context)
    variables = analysis.add_covariates(analysis.tested_variables)
    for outcome in (analysis.dataset.outcome, select_outcome_outside_filter(analysis.dataset)):
        _record_complete_cases(outcome, variables, counts)
    return _redact_terms(panel)


def redact_proportional_hazards(
    panel: Panel, context: AnalysisContext, counts: PanelCounts
) -> Panel:
    """Drop the figure, whose points are single patients."""
    analysis = CoxAnalysis.from_context(context)
    variables = analysis.add_covariates(analysis.tested_variables)
    _record_complete_cases(analysis.dataset.outcome, variables, counts)
    return replace(panel, build_figure=None, caveats=["The figure of single patients is left out."])


def redact_restricted_mean(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Round the default horizon, which is one patient's time, and require enough events."""
    if context.selection.horizon is None:
        times = compute_round_times(context.outcome.table["time"].max())
        round_horizon = times[times < panel.table["horizon"].iloc[0]].max(initial=times[0])
        selection = context.selection.model_copy(update={"horizon": float(round_horizon)})
        panel = build_named_panel(replace(context, selection=selection), "restricted-mean")
    curve_groups = CurveGroups(CoxAnalysis.from_context(context))
    outcomes = [outcome for _, outcome in curve_groups.list_outcomes()]
    require_group_sizes(map(len, outcomes), "A group")
    # The area under a curve with a single step determines that event's time.
    horizon = panel.table["horizon"].iloc[0]
    event_counts = [outcome["event"][outcome["time"] <= horizon].sum() for outcome in outcomes]
    if is_small_count(event_counts).any():
        raise SmallGroupError(
            f"A group has fewer than {MIN_GROUP_PATIENTS} events before the horizon, so its mean "
            "would reveal their times. Choose larger groups."
        )
    counts.disclosure.add_groups("curve", (outcome.index for outcome in outcomes))
    counts.admit_outcomes([curve_groups.outcome])
    counts.admit_outcomes(outcomes)
    return replace(panel, build_figure=_get_forest(panel).drop_counts())


def redact_validation(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Drop the counts from the figure, as the ledger does not cover the discovery cohort."""
    require_group_sizes(panel.table["n"], "A cohort")
    require_group_sizes(count_finding_groups(context), "A group of this finding")
    return replace(panel, build_figure=_get_forest(panel).drop_counts())


def _record_complete_cases(
    outcome: pd.DataFrame, variables: pd.DataFrame, counts: PanelCounts
) -> None:
    """Admit the counts of a Cox model: the patients of `outcome` who have all `variables`."""
    complete_cases, _ = drop_incomplete(outcome, variables)
    require_group_sizes([len(complete_cases)], "This model")
    counts.admit_outcomes([complete_cases])


def _redact_terms(panel: Panel) -> Panel:
    """Keep the terms whose level and reference level are both large enough."""
    terms = panel.table
    # The levels of one variable in one model have the same reference. The subgroups table has no
    # `variable` column, so there it is the prefix of the term.
    term_prefixes = [term.rpartition(": ")[0] or term for term in terms["term"]]
    keys = terms.filter(["subgroup", "compared_with"])
    keys = keys.assign(variable=terms.get("variable", term_prefixes))
    level_totals = terms["term_n"].groupby([keys[column] for column in keys]).transform("sum")
    reference_sizes = terms["n"] - level_totals
    term_mask = ~(is_small_count(terms["term_n"]) | is_small_count(reference_sizes))
    if not term_mask.any():
        raise SmallGroupError(f"{SMALL_GROUP_CAVEAT} Choose larger groups or a wider filter.")
    # The forest also has reference rows, which stay if any term of their variable does.
    forest = _get_forest(panel)
    is_term = forest.rows["compared_with"].notna().to_numpy()
    retained_variables = forest.rows["variable"][is_term][term_mask]
    row_mask = forest.rows["variable"].isin(retained_variables).to_numpy()
    row_mask[is_term] = term_mask
    return replace(
        panel,
        table_source=terms[term_mask].drop(columns=["term_n", "term_events"]),
        build_figure=forest.select_rows(row_mask.tolist()).drop_counts(),
        caveats=[*([] if term_mask.all() else [SMALL_GROUP_CAVEAT]), *panel.caveats],
    )


def _get_forest(panel: Panel) -> ForestPlot:
    assert isinstance(panel.build_figure, ForestPlot)
    return panel.build_figure
