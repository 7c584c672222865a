"""The leading findings of a study, each with a p-value that is corrected for its search."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Final, cast

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, MIN_EVENTS_PER_TERM, MIN_GROUP_PATIENTS
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import MissingDataError, format_count, format_list
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.scan_features import get_scan_features
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.survival.outcome_scan import run_scan
from nicheboard.analysis.results.variables import find_variable
from nicheboard.analysis.results.wording import (
    format_p_statement,
    format_patient_filter,
    format_percent,
    format_sample_size,
    format_slide_filter,
    get_most_significant,
    join_clauses,
)
from nicheboard.analysis.stats.differential import (
    compute_q_values,
    compute_superiority,
    is_opposed_to_means,
    run_mann_whitney_test,
)

from ..methods import ABUNDANCE_NOTE, FDR_NOTE
from ..panel import Panel, PanelItem, PanelLink
from ..slide_groups.enrichment import build_enrichment_panel, build_trait_indicators
from ..spec import PanelDisclosure, PanelSpec
from ..survival.scan import format_scan_clustering, get_curve_changes
from ..survival.significance import P_SEARCH_CAVEAT

_MAX_FINDINGS_PER_SEARCH = 3
# Features that correlate more strongly than this are one finding, seen at two levels or ks.
_MAX_FEATURE_CORRELATION = 0.5
_CLUSTERING_COLUMNS = ["level", "unit", "k"]
_Q_CAVEAT = (
    "q is corrected for every pair of a trait's level and a neighbourhood, or a slide group, at "
    "this level and k only (Benjamini-Hochberg). Confirm a finding in another cohort."
)


@dataclass(frozen=True)
class _Finding:
    """One finding. All fields except `link` are columns of the panel's table.

    Attributes:
        kind: "outcome", "trait" or "slide group".
        finding: the statement.
        correction: the name of `corrected_p`: "p_search" or "q".
        n: the number of patients.
    """

    kind: str
    finding: str
    p: float
    corrected_p: float
    correction: str
    n: int
    detail: str
    link: PanelLink

    @property
    def is_significant(self) -> bool:
        return bool(self.corrected_p < ALPHA)

    def to_item(self) -> PanelItem:
        return PanelItem(
            self.finding if self.is_significant else f"Not established: {self.finding}",
            f"{format_p_statement(self.correction, self.corrected_p)}, {self.detail}.",
            "holds" if self.is_significant else "weak",
            self.link,
        )


def build_panel(context: AnalysisContext) -> Panel:
    """List the strongest associations of the tissue with the outcome and the clinical traits."""
    _ = context.clinical  # raises if there is no clinical table
    findings, caveats = _run_searches(context)
    if not findings:
        raise MissingDataError(
            "These patients are too few to test, or have too few events and no trait that differs. "
            "Choose a wider filter, or add columns to the clinical table."
        )
    findings.sort(key=lambda finding: not finding.is_significant)
    has_p_search = any(finding.kind == "outcome" for finding in findings)
    if has_p_search:
        caveats.append(P_SEARCH_CAVEAT)
    return Panel(
        _format_sentence(context, sum(finding.is_significant for finding in findings)),
        pd.DataFrame(map(vars, findings)).drop(columns="link"),
        caveats=[*caveats, _Q_CAVEAT],
        items=[finding.to_item() for finding in findings],
        has_p_search=has_p_search,
    )


def _run_searches(context: AnalysisContext) -> tuple[list[_Finding], list[str]]:
    """Return the findings, and a caveat for each search that could not be run.

    Each search contributes its first finding, and the next few if they are significant.
    """
    searches = {
        "outcome": _iter_outcome_findings,
        "traits": _iter_trait_findings,
        "slide groups": _iter_slide_group_findings,
    }
    findings, caveats = [], []
    for subject, iter_findings in searches.items():
        try:
            candidates = list(islice(iter_findings(context), _MAX_FINDINGS_PER_SEARCH))
        except MissingDataError as error:
            caveats.append(f"No search of the {subject} was made. {error.message}")
        else:
            findings += candidates[:1]
            findings += [finding for finding in candidates[1:] if finding.is_significant]
    return findings, caveats


def _format_sentence(context: AnalysisContext, significant_count: int) -> str:
    scope = format_slide_filter(context)
    if context.patient_conditions:
        scope = f", in the patients{format_patient_filter(context)}{scope}"
    predicate = f"statistically significant after correction for multiple testing{scope}"
    if not significant_count:
        return f"No finding is {predicate}. These come closest."
    verb = "is" if significant_count == 1 else "are"
    return f"{format_count(significant_count, 'finding')} {verb} {predicate}."


def _iter_outcome_findings(context: AnalysisContext) -> Iterator[_Finding]:
    """Yield the features of the outcome scan, skipping any that resembles an earlier one."""
    dataset = SurvivalDataset(context)
    scan = run_scan(dataset, is_adjusted=True)
    tests, design = scan.ranked_tests, scan.null_model.design
    if design.event_count < MIN_EVENTS_PER_TERM:
        raise MissingDataError(
            f"These patients have {format_count(design.event_count, 'event')}, and a finding needs "
            f"{MIN_EVENTS_PER_TERM}. Choose another endpoint or a wider filter."
        )
    scan_features = get_scan_features(context.run, context.slides, context.saved_names)
    # The dot product of two centred unit columns is their Pearson correlation.
    centred = scan_features.values - scan_features.values.mean(axis=0)
    unit_columns = centred / np.linalg.norm(centred, axis=0).clip(1e-12)
    sample_size = format_sample_size(design.patient_count, design.event_count)
    sample = join_clauses(sample_size, dataset.adjustment_text)

    reported_indices: list[int] = []
    for index in _order_scan_tests(context, tests):
        correlations = unit_columns[:, index] @ unit_columns
        if (abs(correlations[reported_indices]) > _MAX_FEATURE_CORRELATION).any():
            continue
        reported_indices.append(index)
        test = cast(pd.Series, tests.loc[index])
        subject = test["feature"]
        if pd.notna(test["groups"]):
            neighbourhood = _find_typical_neighbourhood(scan_features.features, correlations, test)
            subject += f", rich in {neighbourhood},"
        yield _Finding(
            kind="outcome",
            finding=f"{subject} is associated with {'higher' if test['z'] > 0 else 'lower'} risk",
            p=test["p"],
            corrected_p=test["p_search"],
            correction="p_search",
            n=design.patient_count,
            detail=f"corrected for {len(tests):,} features; {context.outcome.endpoint.time}, "
            f"{sample}; {format_scan_clustering(test)}",
            link=PanelLink("See its curves", "kaplan-meier", get_curve_changes(test)),
        )


def _order_scan_tests(context: AnalysisContext, tests: pd.DataFrame) -> list[int]:
    """Return the index of `tests`, with the significant ones of the selected clustering first.

    Those are the easiest for the reader to follow up.
    """
    selected_clustering = [context.selection.level, context.selection.unit, context.k]
    is_selected = (tests[_CLUSTERING_COLUMNS] == selected_clustering).all(axis=1)
    preferred = tests.index[is_selected & (tests["p_search"] < ALPHA)]
    return list(dict.fromkeys([*preferred, *tests.index]))


def _find_typical_neighbourhood(
    features: pd.DataFrame, correlations: FloatArray, slide_group: pd.Series
) -> str:
    """Name the neighbourhood, of the same clustering, that correlates most with `slide_group`."""
    is_same_clustering = features[_CLUSTERING_COLUMNS] == slide_group[_CLUSTERING_COLUMNS]
    mask = is_same_clustering.all(axis=1) & features["groups"].isna()
    return str(features["feature"][mask].iloc[correlations[mask].argmax()])


def _iter_trait_findings(context: AnalysisContext) -> Iterator[_Finding]:
    """Yield each neighbourhood's strongest association with a trait, most significant first."""
    tests = _compute_trait_tests(context)
    if tests is None:
        return
    for _, neighbourhood_tests in tests.groupby("neighbourhood_index", sort=False):
        best_by_trait = neighbourhood_tests.drop_duplicates("trait")
        test, other_tests = best_by_trait.iloc[0], best_by_trait.iloc[1:]
        direction = "more abundant" if test["superiority"] > 0.5 else "less abundant"
        detail = (
            f"corrected for {len(tests):,} tests; {_format_trait_effect(test, direction)}, "
            f"{format_count(test['n'], 'patient')}"
        )
        if other_levels := other_tests["indicator"][other_tests["q"] < ALPHA].tolist():
            detail += (
                f"; it also differs with {format_list(other_levels, _MAX_FINDINGS_PER_SEARCH)}"
            )
        is_numeric = find_variable(context, test["trait"], "").is_numeric
        changes = {
            "by": test["trait"],
            "focus": None if is_numeric else test["level"],
            "features": "neighbourhoods",
            "feature": format_neighbourhood_id(test["neighbourhood_index"]),
        }
        name = context.neighbourhoods.names[test["neighbourhood_index"]]
        yield _Finding(
            kind="trait",
            finding=f"{name} is {direction} with {test['indicator']}",
            p=test["p"],
            corrected_p=test["q"],
            correction="q",
            n=test["n"],
            detail=detail,
            link=PanelLink("Compare them", "box-plot", changes),
        )


def _compute_trait_tests(context: AnalysisContext) -> pd.DataFrame | None:
    """Test every neighbourhood between each trait level and the other patients, sorted by p.

    Returns None if no level has enough patients on both sides.
    """
    proportions = context.abundances.patient_proportions
    proportions = proportions[proportions.index.isin(context.patients)]
    indicators, levels = build_trait_indicators(context, proportions.index)
    tables = []
    for name, indicator in indicators.items():
        with_level = proportions[indicator == 1].to_numpy()
        without_level = proportions[indicator == 0].to_numpy()
        if min(len(with_level), len(without_level)) < MIN_GROUP_PATIENTS:
            continue
        columns = {
            "indicator": name,
            "n": indicator.count(),
            "p": run_mann_whitney_test(with_level, without_level),
            "superiority": compute_superiority(with_level, without_level),
            "mean": with_level.mean(axis=0),
            "other_mean": without_level.mean(axis=0),
        }
        tables.append(pd.DataFrame(columns))
    if not tables:
        return None
    tests = pd.concat(tables).reset_index(names="neighbourhood_index").join(levels, on="indicator")

    # The two levels of a binary trait give the same test. Keep the level with higher abundance.
    is_binary = tests["trait"].map(levels["trait"].value_counts()) == 2
    ranked_tests = tests.sort_values("superiority", ascending=False)
    is_repeated = ranked_tests.duplicated(["trait", "neighbourhood_index"]).sort_index()
    tests = tests[~(is_binary & is_repeated)]
    return tests.assign(q=compute_q_values(tests["p"])).sort_values("p", kind="stable")


def _format_trait_effect(test: pd.Series, direction: str) -> str:
    means = f"{format_percent(test['mean'])} of cells against {format_percent(test['other_mean'])}"
    if not is_opposed_to_means(test["superiority"], test["mean"] - test["other_mean"]):
        return means
    pair_percentage = format_percent(max(test["superiority"], 1 - test["superiority"]))
    return f"{direction} in {pair_percentage} of pairs of patients, though the means are {means}"


def _iter_slide_group_findings(context: AnalysisContext) -> Iterator[_Finding]:
    """Yield the most significant enrichment of a slide group for a trait level."""
    tests = build_enrichment_panel(context).table
    test = get_most_significant(tests)
    yield _Finding(
        kind="slide group",
        finding=f"{test['group']} is enriched for {test['trait']}: {test['level']}",
        p=test["p"],
        corrected_p=test["q"],
        correction="q",
        n=test["n"],
        detail=f"corrected for {len(tests):,} tests; {test['both']:,} of its {test['n_group']:,} "
        f"patients, where {test['expected']:.1f} are expected by chance",
        link=PanelLink("See the groups", "enrichment"),
    )


FINDINGS_SPEC: Final = PanelSpec(
    "findings",
    build=build_panel,
    title="What stands out",
    help="Among many tests, some are significant by chance. Each line therefore has a p-value that "
    "is corrected for all tests of its search. Under 0.05, chance is an unlikely explanation. If a "
    "search has no such result, its closest one is listed.",
    methods=[ABUNDANCE_NOTE, FDR_NOTE],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
