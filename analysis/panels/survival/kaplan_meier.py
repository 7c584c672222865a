"""The Kaplan-Meier panel: survival curves, the log-rank test and hazard ratios."""

from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.selection import CLASS_PREFIX, POPULATION
from nicheboard.analysis.core.arrays import encode_combinations, join_columns
from nicheboard.analysis.core.number_formats import format_ratio
from nicheboard.analysis.figures.kaplan_meier import CurveStyle, plot_survival_curves
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.populations import POPULATION_NAME_PATTERN
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.curve_groups import CurveGroups
from nicheboard.analysis.results.survival.hazard_ratios import RATIO_COLUMNS, GroupHazardRatios
from nicheboard.analysis.results.survival.outcome_scan import compute_p_search
from nicheboard.analysis.results.variables import Variable, VariableKind
from nicheboard.analysis.results.wording import (
    format_p_statement,
    get_most_significant,
    include_if,
)
from nicheboard.analysis.stats.differential import compute_q_values
from nicheboard.analysis.stats.survival.cox import FIRTH_ESTIMATE
from nicheboard.analysis.stats.survival.kaplan_meier import (
    SurvivalCurve,
    fit_kaplan_meier,
    run_log_rank_test,
)
from nicheboard.analysis.stats.survival.small_groups import (
    SMALL_GROUP_PERMUTATIONS,
    SMALL_GROUP_RULE,
    has_small_group,
)

from ..methods import CitationFormatter, MethodsNote, MethodsTopic
from ..panel import Panel, PanelLink
from ..spec import PanelDisclosure, PanelSpec
from .cox_terms import format_hazard_ratio, format_model_caveats
from .methods import COX_NOTE, SMALL_GROUP_NOTE, SURVIVAL_COMPARISON_NOTES
from .significance import (
    format_interaction_lines,
    format_p_search_caveats,
    format_significance,
    format_verdict,
)

_ADJUSTED_COLUMNS = [
    "adjusted_hazard_ratio",
    "adjusted_hazard_ratio_low",
    "adjusted_hazard_ratio_high",
]
_PERMUTATION_CAVEAT = (
    f"A group {SMALL_GROUP_RULE}, too few for the chi-square approximation, "
    f"so the log-rank p is from {SMALL_GROUP_PERMUTATIONS:,} permutations of the patients."
)
_SLIDE_COUNT_CAVEAT = (
    "A patient with more slides is in more groups. The tests and hazard ratios are adjusted for "
    "the number of slides; the curves are not."
)


class _LogRankTest(NamedTuple):
    p: float
    p_name: str
    has_small_group: bool


def build_panel(context: AnalysisContext) -> Panel:
    """Estimate a survival curve for each group of patients, and compare the groups.

    With covariates, the verdict and `p_search` are adjusted, and all else is marked unadjusted.
    """
    analysis = CoxAnalysis.from_context(context)
    dataset, curve_groups = analysis.dataset, CurveGroups(analysis)
    curves = [fit_kaplan_meier(name, outcome) for name, outcome in curve_groups.list_outcomes()]
    log_rank = _run_log_rank_test(curve_groups)
    p_search = compute_p_search(dataset, curve_groups.scan_features, is_adjusted=True).min()
    unadjusted = GroupHazardRatios(curve_groups, is_adjusted=False)
    has_covariates = dataset.covariates.columns.difference([curve_groups.groups.variable]).size
    adjusted = GroupHazardRatios(curve_groups, is_adjusted=True) if has_covariates else None
    adjusted_model = adjusted.model if adjusted else None
    sentence, figure_note = _format_findings(log_rank, p_search, unadjusted, adjusted)

    def build_figure() -> go.Figure:
        style: CurveStyle = "bare" if context.selection.is_published_form else "survival"
        legend_lines = [
            [] if style == "bare" else _format_legend(curve, unadjusted, adjusted)
            for curve in curves
        ]
        titles = context.outcome.endpoint.time, curve_groups.groups.variable, figure_note
        return plot_survival_curves(curves, curve_groups.colours, legend_lines, titles, style)

    table = _build_table(curves, unadjusted).assign(logrank_p=log_rank.p, p_search=p_search)
    if adjusted:
        adjusted_ratios = adjusted.terms[RATIO_COLUMNS].set_axis(_ADJUSTED_COLUMNS, axis=1)
        table = table.join(adjusted_ratios, on="set")
    return Panel(
        sentence,
        table,
        build_figure,
        caveats=[
            *curve_groups.caveats,
            *include_if(log_rank.has_small_group, _PERMUTATION_CAVEAT),
            *include_if(analysis.required_covariates.size, _SLIDE_COUNT_CAVEAT),
            *(format_model_caveats([adjusted_model]) if adjusted_model else ()),
            *dataset.caveats,
            *include_if(not np.isnan(p_search), _describe_scan_feature(curve_groups)),
            *format_p_search_caveats([p_search]),
        ],
        left_out=[
            *curve_groups.left_out,
            *(adjusted_model.design.left_out if adjusted_model else ()),
        ],
        links=_build_tissue_links(analysis.variable),
        has_firth_estimates=adjusted_model is not None and adjusted_model.is_penalised,
        has_p_search=not np.isnan(p_search),
    )


def _run_log_rank_test(curve_groups: CurveGroups) -> _LogRankTest:
    """Compare the curves within the strata and the levels of the required covariates."""
    if curve_groups.split.optimal_cut_p is not None:
        p = curve_groups.split.optimal_cut_p
        return _LogRankTest(p, "maximally selected log-rank p", has_small_group=False)
    outcome, labels = curve_groups.outcome, curve_groups.labels
    strata = join_columns(outcome[["stratum"]], curve_groups.analysis.required_covariates)
    outcome = outcome.assign(stratum=encode_combinations(strata.loc[outcome.index]))
    is_permuted = has_small_group(outcome, labels.cat.codes.to_numpy())
    p_name = "permutation log-rank p" if is_permuted else "log-rank p"
    return _LogRankTest(run_log_rank_test(outcome, labels), p_name, is_permuted)


def _format_findings(
    log_rank: _LogRankTest,
    p_search: float,
    unadjusted: GroupHazardRatios,
    adjusted: GroupHazardRatios | None,
) -> tuple[str, str]:
    """Return the panel's sentences, and the test result to print above the figure.

    The first line must name no group, because the public form keeps it when it hides a group.
    """
    curve_groups = unadjusted.curve_groups
    analysis, title, size = curve_groups.analysis, curve_groups.title, curve_groups.size_text
    if np.isnan(log_rank.p):
        return f"There are too few events to compare by {title}: {size}.", ""
    has_ratio = unadjusted.terms.size and not analysis.dataset.context.selection.is_published_form
    if adjusted:
        adjusted_text, figure_note = _format_adjusted_finding(adjusted, p_search)
        log_rank_text = format_p_statement(log_rank.p_name, log_rank.p)
        figure_note += f"; unadjusted {log_rank_text}"
        ratio = f", and the {_format_top_ratio(unadjusted)}" if has_ratio else ""
        lines = [adjusted_text, f"Unadjusted, like the curves: {log_rank_text}{ratio}; {size}."]
    else:
        figure_note = format_significance(log_rank.p, p_search, log_rank.p_name)
        verdict = format_verdict(log_rank.p, p_search, int(curve_groups.outcome["event"].sum()))
        lines = [f"The split by {title} {verdict}: {figure_note}; {size}."]
        if has_ratio:
            lines.append(f"The {_format_top_ratio(unadjusted)}.")
    lines += format_interaction_lines(analysis, curve_groups.interaction_variables)
    return "\n".join(lines), figure_note


def _format_adjusted_finding(ratios: GroupHazardRatios, p_search: float) -> tuple[str, str]:
    """Return the adjusted result as sentences, and as a note for the figure."""
    curve_groups, dataset = ratios.curve_groups, ratios.curve_groups.analysis.dataset
    subject = f"When {dataset.adjustment_text}, the split by {curve_groups.title}"
    if ratios.terms.empty:
        result = "no hazard ratio can be estimated"
        if not np.isnan(p_search):
            result += f", {format_p_statement('p_search', p_search)}"
        sentences = f"{subject} cannot be assessed: {result}."
    else:
        p_name, corrected_p = "maximally selected p", ratios.p
        if curve_groups.split.optimal_cut_p is None:
            p_name = "smallest p" if len(ratios.terms) > 1 else "p"
            corrected_p = float(compute_q_values(ratios.terms["p"]).min())
        term = get_most_significant(ratios.terms)
        result = format_significance(ratios.p, p_search, p_name)
        sentences = (
            f"{subject} {format_verdict(corrected_p, p_search, term['events'])}: {result}; "
            f"{dataset.format_size(term['n'], term['events'])}.\n"
            f"The adjusted {_format_top_ratio(ratios)}."
        )
    return sentences, f"{dataset.short_adjustment_text}: {result}"


def _format_top_ratio(ratios: GroupHazardRatios) -> str:
    """Describe the most significant term: "hazard ratio of stage II against I is 2.10 (...)"."""
    term = get_most_significant(ratios.terms)
    contrast = ratios.curve_groups.format_contrast(term.name, term["compared_with"])
    ratio_name = ratios.curve_groups.analysis.dataset.ratio_name
    return f"{ratio_name} of {contrast} is {format_hazard_ratio(term)}"


def _describe_scan_feature(curve_groups: CurveGroups) -> str:
    """Return a caveat on which test of the outcome scan `p_search` comes from."""
    if curve_groups.analysis.variable.kind is VariableKind.ABUNDANCE:
        return "p_search is for the continuous abundance, so it does not depend on the cut-point."
    group = curve_groups.focus or "the most significant group"
    return f"p_search is for {group} against all other patients."


def _build_table(curves: list[SurvivalCurve], ratios: GroupHazardRatios) -> pd.DataFrame:
    """Return the steps of all `curves`, each with its curve's median and hazard ratio."""
    tables = []
    for curve in curves:
        ratio, low, high = ratios.terms[RATIO_COLUMNS].reindex([curve.name]).iloc[0]
        median_low, median_high = curve.compute_median_interval()
        summary = {
            "median": curve.compute_median(),
            "median_low": median_low,
            "median_high": median_high,
            "hazard_ratio": ratio,
            "hazard_ratio_low": low,
            "hazard_ratio_high": high,
        }
        tables.append(pd.DataFrame({"set": curve.name, **curve.steps, **summary}))
    return pd.concat(tables, ignore_index=True).rename(columns={"estimate": "survival"})


def _format_legend(
    curve: SurvivalCurve, unadjusted: GroupHazardRatios, adjusted: GroupHazardRatios | None
) -> list[str]:
    """Return the legend's lines for one curve: its median and its hazard ratios."""
    median = curve.compute_median()
    lines = [f"median {round(median, 1):,g}" if np.isfinite(median) else "median not reached"]
    if curve.name == unadjusted.curve_groups.reference and unadjusted.terms.size:
        return [*lines, "reference"]
    ratios_by_label = {"HR": unadjusted}
    if adjusted:
        ratios_by_label = {"adjusted HR": adjusted, "unadjusted HR": unadjusted}
    for label, ratios in ratios_by_label.items():
        if curve.name in ratios.terms.index:
            term = ratios.terms.loc[[curve.name]].iloc[0]
            method = ", Firth" if term["estimate"] == FIRTH_ESTIMATE else ""
            lines.append(f"{label} {format_ratio(*term[RATIO_COLUMNS])}{method}")
    return lines


def _build_tissue_links(variable: Variable) -> list[PanelLink]:
    """Return links to the panels that show a tissue-derived `variable` on the slides."""
    if variable.kind is VariableKind.SLIDE_GROUPS:
        return [PanelLink("See the slides of each group", "gallery")]
    if variable.kind is not VariableKind.ABUNDANCE:
        return []
    if variable.key.startswith(CLASS_PREFIX):
        return [PanelLink("See the classes in tissue", "gallery", {"colour": "class"})]
    label = f"See {variable.key} in tissue"
    if POPULATION_NAME_PATTERN.fullmatch(variable.key):
        return [PanelLink(label, "population-tissue", {"only": [f"{POPULATION} = {variable.key}"]})]
    return [PanelLink(label, "typical-slides", {"neighbourhood": int(variable.key.split()[-1])})]


def _format_methods(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    yield f"Kaplan-Meier curves {cite('kaplan')} were compared by the log-rank test."
    if context.selection.covariates:
        yield "Curves and log-rank tests are unadjusted; adjusted tests are from Cox models."
    if context.selection.split == "best":
        yield "The p of a best cut-point is maximally selected, by permutation."


KAPLAN_MEIER_SPEC: Final = PanelSpec(
    "kaplan-meier",
    build=build_panel,
    title="Kaplan-Meier curves",
    help="Each curve is the proportion of patients who are still free of the event. A tick mark is "
    "a censored patient, last seen at that time, and the band is the 95% confidence interval. "
    "Prefer p_search where it is given, as it is corrected for multiple testing.",
    methods=[
        *SURVIVAL_COMPARISON_NOTES,
        MethodsNote(_format_methods, MethodsTopic.SURVIVAL_CURVES),
        SMALL_GROUP_NOTE,
        COX_NOTE,
    ],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
