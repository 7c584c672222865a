"""The wording of significance, multiple-testing correction and interaction in survival panels."""

from collections.abc import Iterable
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.interaction import compute_interaction_p
from nicheboard.analysis.results.survival.outcome_scan import MIN_VERDICT_EVENTS
from nicheboard.analysis.results.wording import EXPLORATORY_CAVEAT, format_p_statement, include_if

P_SEARCH_CAVEAT: Final = (
    "p_search is corrected for testing every level, unit and candidate k, with their "
    "neighbourhoods and suggested slide groups, and any cell populations. It is not corrected for "
    "trying several endpoints, filters or covariates."
)


def format_significance(p: float, p_search: float, p_name: str = "p") -> str:
    """Return "p = 0.003, p_search = 0.21", or "p = 0.003, exploratory" if `p_search` is NaN."""
    correction = "exploratory" if np.isnan(p_search) else format_p_statement("p_search", p_search)
    return f"{format_p_statement(p_name, p)}, {correction}"


def format_verdict(p: float, p_search: float, event_count: int) -> str:
    """Return the predicate of a sentence on whether a variable is associated with the outcome."""
    if event_count < MIN_VERDICT_EVENTS:
        return f"cannot be assessed with fewer than {MIN_VERDICT_EVENTS} events"
    if not p < ALPHA:
        qualifier = " in this test, although it is in the outcome scan" if p_search < ALPHA else ""
        return f"is not significantly associated with outcome{qualifier}"
    if p_search < ALPHA:
        return "is associated with outcome after correction for multiple testing"
    if np.isnan(p_search):
        return "is nominally associated with outcome"
    return "is nominally associated with outcome, but not after correction for multiple testing"


def format_p_search_caveats(p_search: Iterable[float]) -> list[str]:
    """Explain `p_search` if any value is present, and "exploratory" if any is NaN."""
    is_missing = np.isnan(list(p_search))
    return [
        *include_if(not is_missing.all(), P_SEARCH_CAVEAT),
        *include_if(is_missing.any(), EXPLORATORY_CAVEAT),
    ]


def format_interaction_lines(analysis: CoxAnalysis, variables: pd.DataFrame) -> list[str]:
    """Return a sentence on the interaction of `variables` with the filter, if there is a filter."""
    if not analysis.dataset.context.patient_conditions:
        return []
    return [format_interaction(compute_interaction_p(analysis, variables))]


def format_interaction(p: float) -> str:
    """Return a sentence with the result of an interaction test."""
    if np.isnan(p):
        return "The patients outside the filter allow no test of interaction."
    verdict = "differs" if p < ALPHA else "is not significantly different"
    return (
        f"The effect {verdict} among the patients outside the filter: interaction "
        f"{format_p_statement('p', p)}, exploratory."
    )
