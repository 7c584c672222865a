"""The panel with a hazard ratio for the abundance of each neighbourhood."""

from typing import Final

import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import get_neighbourhood_colour
from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.survival.cox_analysis import ABUNDANCE_UNIT_CAVEAT
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.survival.outcome_scan import compute_p_search
from nicheboard.analysis.results.wording import join_clauses
from nicheboard.analysis.stats.differential import compute_q_values
from nicheboard.analysis.stats.survival.cox import fit_cox

from ..methods import ABUNDANCE_NOTE, FDR_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .cox_terms import (
    build_cox_forest,
    build_term_rows,
    build_term_table,
    find_most_significant_term,
    format_hazard_ratio,
    format_model_caveats,
    format_proportionality_caveat,
)
from .methods import COX_NOTE, DEATH_WINDOW_NOTE
from .significance import format_p_search_caveats, format_significance, format_verdict


def build_panel(context: AnalysisContext) -> Panel:
    """Fit each neighbourhood's abundance with the covariates, in a model each or in one model."""
    dataset, names = SurvivalDataset(context), context.neighbourhoods.names
    root_proportions = context.abundances.patient_proportions.loc[dataset.outcome.index] ** 0.5
    is_joint = context.selection.models == "joint"
    if is_joint:
        # Proportions sum to one, so the most abundant neighbourhood is left out as the reference.
        reference = (root_proportions**2).mean().idxmax()
        names_by_model = [[name for name in names if name != reference]]
        design_caveat = (
            f"All are in one model, in which {reference} is the reference: a hazard ratio is for "
            "more of a neighbourhood at its expense. p_search is for each neighbourhood alone."
        )
    else:
        names_by_model = [[name] for name in names]
        design_caveat = "Each neighbourhood has a separate model."
    models = []
    for model_names in names_by_model:
        variables = join_columns(dataset.covariates, root_proportions[model_names])
        models.append(fit_cox(dataset.outcome, variables, standardised_variables=model_names))
    rows = build_term_rows(zip(models, names_by_model, strict=True))
    if rows.empty:
        raise MissingDataError(
            "No neighbourhood varies among these patients, beyond what the covariates explain. "
            "Choose a wider filter or fewer covariates."
        )
    indices = [names.index(name) for name in rows["term"]]
    neighbourhood_ids = [format_neighbourhood_id(index) for index in indices]
    rows = rows.assign(
        q=compute_q_values(rows["p"]),
        p_search=compute_p_search(dataset, neighbourhood_ids, is_adjusted=True).to_numpy(),
        colour=[get_neighbourhood_colour(index) for index in indices],
        click_action=[encode_click_action(by=key) for key in neighbourhood_ids],
    )

    click_hint = "A click on a row opens its curves"
    if context.patient_conditions:
        click_hint += ", with the test of interaction with the filter"
    click_hint += "."
    return Panel(
        _format_finding(dataset, rows),
        build_term_table(rows),
        build_cox_forest(dataset, rows),
        caveats=[
            design_caveat,
            ABUNDANCE_UNIT_CAVEAT,
            *format_model_caveats(models),
            format_proportionality_caveat(rows),
            *dataset.caveats,
            *format_p_search_caveats(rows["p_search"]),
        ],
        left_out=dataset.left_out + models[0].design.left_out,
        click_hint=click_hint,
        has_firth_estimates=any(model.is_penalised for model in models),
        has_p_search=is_joint or bool(rows["p_search"].notna().any()),
    )


def _format_finding(dataset: SurvivalDataset, rows: pd.DataFrame) -> str:
    term = find_most_significant_term(rows)
    verdict = format_verdict(term["q"], term["p_search"], term["events"])
    size = join_clauses(dataset.format_size(term["n"], term["events"]), dataset.adjustment_text)
    return (
        f"The most significant of {format_count(len(rows), 'neighbourhood')}, {term['term']}, "
        f"{verdict}: {dataset.ratio_name} {format_hazard_ratio(term)}, "
        f"{format_significance(term['p'], term['p_search'])}; {size}."
    )


NEIGHBOURHOOD_COX_SPEC: Final = PanelSpec(
    "neighbourhood-cox",
    build=build_panel,
    title="Each neighbourhood and outcome",
    help="Each row shows whether patients with more of a neighbourhood have a higher risk (right "
    "of 1) or a lower risk (left of 1).",
    click_help="Click a row for its curves.",
    methods=[ABUNDANCE_NOTE, DEATH_WINDOW_NOTE, COX_NOTE, FDR_NOTE],
    click_target="kaplan-meier",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
