"""The subgroups panel: hazard ratios inside and outside the patient filter."""

from contextlib import suppress
from typing import Final

import pandas as pd

from nicheboard.analysis.config.colours import MUTED_COLOUR
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.data.filter_conditions import format_conditions
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.interaction import (
    compute_interaction_p,
    select_outcome_outside_filter,
)
from nicheboard.analysis.results.wording import EXPLORATORY_CAVEAT, format_sample_size
from nicheboard.analysis.stats.survival.design import drop_incomplete

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .cox_terms import annotate_terms, build_cox_forest, format_model_caveats
from .methods import COX_NOTE, SURVIVAL_COMPARISON_NOTES
from .significance import format_interaction

_OUTSIDE_NAME = "the others"
_TABLE_COLUMNS = [
    *("subgroup", "term", "hazard_ratio", "ci_low", "ci_high", "n", "events"),
    *("compared_with", "term_n", "term_events", "estimate"),
]
_INTERACTION_CAVEAT = (
    "An association that is significant in one subgroup and not in another is no evidence that the "
    "subgroups differ. Only the interaction test can show that."
)


def build_panel(context: AnalysisContext) -> Panel:
    """Fit the joint model inside and outside the filter, and test for an interaction."""
    analysis = CoxAnalysis.from_context(context)
    inside_name = format_conditions(context.patient_conditions)
    outside_outcome = select_outcome_outside_filter(analysis.dataset)
    variables = analysis.add_covariates(analysis.tested_variables)
    outside_outcome, outside_notes = drop_incomplete(outside_outcome, variables)
    models = {inside_name: analysis.joint_model}
    with suppress(MissingDataError):
        models[_OUTSIDE_NAME] = analysis.fit_model(variables, outside_outcome)

    term_tables = [
        model.terms.assign(subgroup=name) for name, model in models.items() if len(model.terms)
    ]
    terms = annotate_terms(analysis, pd.concat(term_tables, ignore_index=True)).query("is_tested")
    # Each term's two estimates become adjacent, and the terms keep their order.
    terms = terms.sort_values("term", key=lambda names: pd.factorize(names)[0], kind="stable")
    is_level = (terms["term"] != terms["variable"]) & (not context.selection.is_published_form)
    forest_rows = terms.drop(columns=["p", "click_action"]).assign(
        term=terms["term"] + (" vs " + terms["compared_with"]).where(is_level, ""),
        colour=terms["colour"].where(terms["subgroup"] == inside_name, MUTED_COLOUR),
    )

    p = compute_interaction_p(analysis, analysis.tested_variables)
    inside_design = analysis.joint_model.design
    inside_size = format_sample_size(inside_design.patient_count, inside_design.event_count)
    outside_size = format_sample_size(len(outside_outcome), int(outside_outcome["event"].sum()))
    return Panel(
        f"{format_interaction(p)} Inside it are {inside_size}; outside, {outside_size}.",
        terms[_TABLE_COLUMNS].assign(p_interaction=p).reset_index(drop=True),
        build_cox_forest(analysis.dataset, forest_rows),
        caveats=[
            _INTERACTION_CAVEAT,
            *format_model_caveats(list(models.values())),
            EXPLORATORY_CAVEAT,
        ],
        left_out=[*inside_design.left_out, *outside_notes],
        has_firth_estimates=any(model.is_penalised for model in models.values()),
    )


SUBGROUPS_SPEC: Final = PanelSpec(
    "subgroups",
    build=build_panel,
    title="Inside and outside the filter",
    help="This shows the same effect in the filtered patients and in all others. Only the p for "
    "interaction tests whether the two effects differ.",
    methods=[*SURVIVAL_COMPARISON_NOTES, COX_NOTE],
    click_target="kaplan-meier",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
