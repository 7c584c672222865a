"""The outcome scan panel: every candidate cluster and slide group against the endpoint."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.defaults import ALPHA, LEVELS, MIN_GROUP_PATIENTS, PERMUTATION_COUNT
from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.figures.scan import plot_scan
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.survival.outcome_scan import (
    MIN_VERDICT_EVENTS,
    OutcomeScan,
    run_scan,
)
from nicheboard.analysis.results.transitions import apply_selection_changes
from nicheboard.analysis.results.wording import include_if, join_clauses

from ..methods import ABUNDANCE_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .cox_terms import format_hazard_ratio
from .significance import P_SEARCH_CAVEAT, format_significance

_TABLE_COLUMNS = [
    *("level", "unit", "k", "feature", "risk"),
    *("p", "p_search", "z", "groups", "n", "events"),
]
# In the order of the parameters of `_build_selection_changes`.
_FEATURE_COLUMNS = ["level", "unit", "k", "groups", "short", "by", "resolution"]


def build_scan_panel(context: AnalysisContext) -> Panel:
    """Test every feature of the scan against the outcome, and list them by significance."""
    dataset = SurvivalDataset(context)
    scan = run_scan(dataset, is_adjusted=True)
    if scan.tests.empty:
        raise MissingDataError(
            "These patients are too few or too similar to scan. Choose a wider filter or fewer "
            "covariates."
        )
    design = scan.null_model.design
    tests = scan.ranked_tests.reset_index(drop=True)
    tests = tests.assign(
        risk=np.where(tests["z"] > 0, "higher", "lower"),
        n=design.patient_count,
        events=design.event_count,
    )
    table = tests[_TABLE_COLUMNS]
    feature_kinds = "neighbourhoods"
    if context.run.populations:
        feature_kinds = "neighbourhoods, populations"
        level = tests["level"].astype("Int64").replace(0, pd.NA)
        table = table.assign(level=level, resolution=tests["resolution"])
    subject = f"{len(tests):,} {feature_kinds} and slide groups"
    size = dataset.format_size(design.patient_count, design.event_count)
    size = join_clauses(size, dataset.adjustment_text)
    left_out = dataset.left_out + design.left_out

    if design.event_count < MIN_VERDICT_EVENTS:
        return Panel(
            f"The {subject} cannot be assessed with fewer than {MIN_VERDICT_EVENTS} events: "
            f"{size}. Choose another endpoint or a wider filter.",
            table,
            caveats=dataset.caveats,
            left_out=left_out,
            list_click_actions=lambda: _list_click_actions(tests),
        )
    click_hint = "A click on a row or a point opens its curves, with the hazard ratio"
    if context.patient_conditions:
        click_hint += ", and the test of interaction with the filter"
    click_hint += "."
    lines = [_format_finding(tests, subject, size), *_format_hazard_ratios(context, tests.iloc[0])]
    return Panel(
        "\n".join(lines),
        table,
        lambda: plot_scan(tests.assign(click_action=_list_click_actions(tests)), scan.threshold),
        caveats=_format_caveats(dataset, scan),
        left_out=left_out,
        list_click_actions=lambda: _list_click_actions(tests),
        click_hint=click_hint,
        has_p_search=True,
    )


def format_scan_clustering(test: pd.Series) -> str:
    """Describe the clustering that a row of the scan comes from."""
    if test["unit"] == POPULATION:
        return f"resolution {test['resolution']:g}"
    return f"{LEVELS[test['level']]} level, {test['unit']}s, k = {test['k']}"


def get_curve_changes(test: pd.Series) -> dict[str, object]:
    """Return the changes to the selection that show the curves of a row of the scan."""
    return _build_selection_changes(*test[_FEATURE_COLUMNS])


def _format_finding(ranked_tests: pd.DataFrame, subject: str, size: str) -> str:
    """Return the number of significant tests among `subject`, and describe the first test."""
    test = ranked_tests.iloc[0]
    significant_count = int((ranked_tests["p_search"] < ALPHA).sum())
    count_text = f"{significant_count:,}" if significant_count else "None"
    verb = "are" if significant_count > 1 else "is"
    rank_text = "most significant" if significant_count else "closest to significance"
    return (
        f"{count_text} of {subject} {verb} associated with outcome after correction for multiple "
        f"testing. The {rank_text} is {test['feature']} ({format_scan_clustering(test)}), with "
        f"{test['risk']} risk: {format_significance(test['p'], test['p_search'])}; {size}."
    )


def _format_hazard_ratios(context: AnalysisContext, test: pd.Series) -> list[str]:
    """Return a sentence with the hazard ratio of a row of the scan, if it can be estimated."""
    analysis = CoxAnalysis.from_context(apply_selection_changes(context, **get_curve_changes(test)))
    is_abundance = pd.isna(test["groups"])
    variables = analysis.tested_variables if is_abundance else analysis.group_masks[[test["short"]]]
    try:
        terms = analysis.fit_model(analysis.add_covariates(variables)).terms
    except MissingDataError:
        return []
    return [
        f"Its {analysis.dataset.ratio_name} is {format_hazard_ratio(term)}. That is overstated, as "
        "it was selected from many."
        for _, term in terms[terms["variable"].isin(variables.columns)].iterrows()
    ]


def _format_caveats(dataset: SurvivalDataset, scan: OutcomeScan) -> list[str]:
    nominal_count = (scan.tests["p"] < ALPHA).sum()
    return [
        f"Rows with p < {ALPHA}: {nominal_count:,}, where chance alone would give about "
        f"{ALPHA * len(scan.tests):,.0f}. Rows are not independent findings: the same tissue "
        "recurs at many levels and k.",
        P_SEARCH_CAVEAT,
        f"p and p_search come from {PERMUTATION_COUNT:,} permutations of the outcome. A slide "
        f"group is tested if at least {MIN_GROUP_PATIENTS} patients, and a tenth of all patients, "
        "are both inside and outside it.",
        *include_if(
            dataset.slide_count_covariate.size,
            "The number of slides varies between patients, and is adjusted for.",
        ),
        *include_if(
            scan.is_adjusted_for_heterogeneity,
            "Each row is adjusted for the heterogeneity of its own clustering's suggested slide "
            "groups, as a categorical covariate.",
        ),
        *dataset.caveats,
    ]


def _list_click_actions(tests: pd.DataFrame) -> list[str]:
    features = tests[_FEATURE_COLUMNS].to_numpy()
    return [encode_click_action(**_build_selection_changes(*feature)) for feature in features]


def _build_selection_changes(
    level: int, unit: str, k: int, group_count: int, feature_id: str, by: str, resolution: float
) -> dict[str, object]:
    """Return the changes that select a feature, with the scan's default slide-group settings."""
    if unit == POPULATION:
        return {"resolution": resolution, "by": by, "form": None}
    changes = {"level": level, "unit": unit, "k": k, "by": by, "form": None, "profile": None}
    group_changes = {} if pd.isna(group_count) else {"groups": group_count, "focus": feature_id}
    return {**changes, **group_changes}


SCAN_SPEC: Final = PanelSpec(
    "scan",
    build=build_scan_panel,
    title="Every level and k against the outcome",
    help="Each point is a neighbourhood or slide group at one level and k. Only the points beyond "
    "the dashed lines are statistically significant after correction for testing them all.",
    methods=[ABUNDANCE_NOTE],
    click_target="kaplan-meier",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
