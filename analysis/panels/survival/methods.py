"""Sentences for a report's statistical methods that several survival panels use."""

from collections.abc import Iterable, Iterator
from typing import Final

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.config.selection import SLIDE_GROUPS
from nicheboard.analysis.core.errors import format_list
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.patient_groups import get_survival_variable_name
from nicheboard.analysis.stats.survival.small_groups import (
    SMALL_GROUP_PERMUTATIONS,
    SMALL_GROUP_RULE,
)

from ..methods import (
    ABUNDANCE_NOTE,
    SLIDE_GROUPS_NOTE,
    CitationFormatter,
    MethodsNote,
    MethodsTopic,
)


def _format_slide_groups_if_compared(
    context: AnalysisContext, cite: CitationFormatter
) -> Iterable[str]:
    is_compared = get_survival_variable_name(context) == SLIDE_GROUPS
    return SLIDE_GROUPS_NOTE.format_sentences(context, cite) if is_compared else ()


def _format_death_window(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    if (window := context.outcome.death_window) is not None:
        role = "an event" if context.outcome.deaths_counted else "a competing event"
        yield (
            f"A death without the event counted as {role} if it came within {window:g} of the last "
            "assessment, in the unit of follow-up; a later one was censored at that assessment."
        )


def _format_cox_models(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    yield f"Hazard ratios and 95% intervals are from Cox models {cite('cox', 'lifelines')}."
    yield (
        f"A level of fewer than {MIN_GROUP_PATIENTS} patients has a likelihood-ratio test and "
        "a profile interval."
    )
    selection = context.selection
    for verb, columns in (("adjust for", selection.covariates), ("stratify by", selection.strata)):
        if columns:
            yield f"Where a panel says so, they {verb} {format_list(columns)}."


DEATH_WINDOW_NOTE: Final = MethodsNote(_format_death_window, MethodsTopic.COMPETING_DEATHS)
# For every panel that compares the outcome between the groups of the selection's `by`.
SURVIVAL_COMPARISON_NOTES: Final = (
    ABUNDANCE_NOTE,
    MethodsNote(_format_slide_groups_if_compared, MethodsTopic.SLIDE_GROUPS),
    DEATH_WINDOW_NOTE,
)
SMALL_GROUP_NOTE: Final = MethodsNote(
    f"Where a group {SMALL_GROUP_RULE}, p is from {SMALL_GROUP_PERMUTATIONS:,} permutations of the "
    "patients.",
    MethodsTopic.SMALL_GROUPS,
)
COX_NOTE: Final = MethodsNote(_format_cox_models, MethodsTopic.COX_MODELS)
SCHOENFELD_NOTE: Final = MethodsNote(
    lambda context, cite: [
        f"Proportional hazards were checked on Schoenfeld residuals {cite('schoenfeld')}."
    ],
    MethodsTopic.PROPORTIONAL_HAZARDS,
)
