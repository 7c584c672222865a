"""The Cox panel: hazard ratios of the selected variable and the covariates."""

from collections.abc import Hashable
from typing import Any, Final

import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import MUTED_COLOUR, TEXT_COLOUR
from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.dataset import SLIDE_COUNT_COVARIATE
from nicheboard.analysis.results.survival.outcome_scan import compute_p_search
from nicheboard.analysis.results.variables import VariableKind
from nicheboard.analysis.results.wording import format_p_statement, include_if, join_clauses
from nicheboard.analysis.stats.differential import compute_q_values
from nicheboard.analysis.stats.survival.cox import CoxModel

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .cox_terms import (
    UNADJUSTED_NOTE,
    annotate_terms,
    build_cox_forest,
    build_term_rows,
    build_term_table,
    find_most_significant_term,
    format_hazard_ratio,
    format_model_caveats,
    format_proportionality_caveat,
    select_contrasts,
)
from .methods import COX_NOTE, SCHOENFELD_NOTE, SURVIVAL_COMPARISON_NOTES
from .significance import (
    format_interaction_lines,
    format_p_search_caveats,
    format_significance,
    format_verdict,
)

# Each model, with the variables whose terms are reported from it.
type _ReportedModels = list[tuple[CoxModel, list[str]]]

_SLIDE_GROUP_CAVEAT = "A group's p_search compares it with all other patients."


def build_panel(context: AnalysisContext) -> Panel:
    """Fit the selected variable and the covariates, in one model or in a model each."""
    analysis = CoxAnalysis.from_context(context)
    dataset = analysis.dataset
    is_joint = context.selection.models != "single"
    reported_models = _fit_joint_model(analysis) if is_joint else _fit_univariable_models(analysis)
    models = [model for model, _ in reported_models]
    rows = _build_rows(analysis, reported_models, is_joint)
    has_estimate = rows["estimate"].notna()
    has_p_search = bool(rows["p_search"].notna().any())

    significant_references = rows[~has_estimate & (rows["p_search"] < ALPHA)]
    lines = [
        _format_finding(analysis, rows[rows["is_tested"] & has_estimate], is_joint),
        *map(_format_significant_reference, significant_references.to_dict("records")),
        *format_interaction_lines(analysis, analysis.tested_variables),
    ]
    is_slide_groups = analysis.variable.kind is VariableKind.SLIDE_GROUPS
    missing_value_notes = dict.fromkeys(note for model in models for note in model.design.left_out)
    return Panel(
        "\n".join(lines),
        build_term_table(rows),
        build_cox_forest(dataset, rows, is_adjusted=is_joint),
        caveats=[
            *analysis.caveats,
            *format_model_caveats(models),
            format_proportionality_caveat(rows),
            *dataset.caveats,
            *include_if(is_slide_groups and has_p_search, _SLIDE_GROUP_CAVEAT),
            *format_p_search_caveats(rows["p_search"][has_estimate]),
        ],
        left_out=[*dataset.left_out, *missing_value_notes],
        has_firth_estimates=any(model.is_penalised for model in models),
        has_p_search=has_p_search,
    )


def _fit_joint_model(analysis: CoxAnalysis) -> _ReportedModels:
    model = analysis.joint_model
    return [(model, list(model.design.terms["variable"].unique()))]


def _fit_univariable_models(analysis: CoxAnalysis) -> _ReportedModels:
    variables = join_columns(analysis.tested_variables, analysis.dataset.covariates)
    reported_models = []
    for name in variables.columns:
        is_tested = name in analysis.tested_variables
        covariates = analysis.required_covariates if is_tested else pd.DataFrame()
        model = analysis.fit_model(join_columns(variables[[name]], covariates))
        reported_models.append((model, [name]))
    analysis.validate_models([model for model, _ in reported_models])
    return reported_models


def _build_rows(
    analysis: CoxAnalysis, reported_models: _ReportedModels, is_joint: bool
) -> pd.DataFrame:
    """Return the term rows with `p_search`, and with colours and click actions for covariates."""
    rows = annotate_terms(analysis, build_term_rows(reported_models))
    covariate_actions = [
        None if name == SLIDE_COUNT_COVARIATE else encode_click_action(by=name, **contrast)
        for name, contrast in zip(rows["variable"], select_contrasts(rows), strict=True)
    ]
    is_tested, has_estimate = rows["is_tested"], rows["estimate"].notna()
    p_search = compute_p_search(analysis.dataset, rows["feature"], is_adjusted=is_joint)
    actions = rows["click_action"].where(is_tested, pd.Series(covariate_actions, rows.index))
    return rows.assign(
        p_search=p_search.to_numpy(),
        colour=rows["colour"].where(is_tested, TEXT_COLOUR).where(has_estimate, MUTED_COLOUR),
        click_action=actions,
    )


def _format_finding(analysis: CoxAnalysis, terms: pd.DataFrame, is_joint: bool) -> str:
    """Return the sentence on the most significant of the tested `terms`."""
    dataset, term = analysis.dataset, find_most_significant_term(terms)
    subject = f'"{term["term"]}"'
    if term["term"] != term["variable"] and not dataset.context.selection.is_published_form:
        subject += f" (against {term['compared_with']})"
    if len(terms) > 1:
        subject = f"The most significant of {len(terms)} terms, {subject},"
    # The verdict uses q, because the term was selected from several.
    min_q = float(compute_q_values(terms["p"]).min())
    verdict = format_verdict(min_q, term["p_search"], term["events"])
    significance = format_significance(term["p"], term["p_search"])
    size = dataset.format_size(int(term["n"]), int(term["events"]))
    adjustment = dataset.adjustment_text if is_joint else UNADJUSTED_NOTE
    return (
        f"{subject} {verdict}: {dataset.ratio_name} {format_hazard_ratio(term)}, {significance}; "
        f"{join_clauses(size, adjustment)}."
    )


def _format_significant_reference(row: dict[Hashable, Any]) -> str:
    return (
        f'The reference, "{row["term"]}", differs from all other patients after correction for '
        f"multiple testing: {format_p_statement('p_search', row['p_search'])}."
    )


COX_SPEC: Final = PanelSpec(
    "cox",
    build=build_panel,
    title="Cox model",
    help="A hazard ratio of 2 means twice the event rate, and 0.5 half, with the other variables "
    "held constant. If a confidence interval includes 1, the data are compatible with no effect.",
    methods=[*SURVIVAL_COMPARISON_NOTES, COX_NOTE, SCHOENFELD_NOTE],
    click_target="kaplan-meier",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
