"""Phrases, caveats and exclusion notes that several results and panels share."""

from typing import Final

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.core.errors import format_count, format_exclusion
from nicheboard.analysis.core.number_formats import format_p_value
from nicheboard.analysis.data.endpoints import describe_excluded_patients
from nicheboard.analysis.data.filter_conditions import Condition, format_conditions

from .abundances import SlideSet
from .context import AnalysisContext

EXPLORATORY_CAVEAT: Final = (
    "Exploratory: this is not corrected for the other levels, numbers of clusters or splits that "
    "you may have tried. Confirm a finding in another cohort."
)
SLIDE_COUNT_STRATA_CAVEAT: Final = (
    "Patients are compared only with those who have the same number of slides."
)
SLIDE_LEVEL_CAVEAT: Final = (
    "Slides are counted here, and one patient's slides are not independent, so p and q are too "
    "small."
)


def get_most_significant(tests: pd.DataFrame) -> pd.Series:
    """Return the row of `tests` with the smallest `p`. A missing p ranks last."""
    return tests.iloc[int(tests["p"].fillna(2).argmin())]


def include_if(condition: object, *notes: str) -> list[str]:
    """Return `notes` if `condition` is truthy, and otherwise an empty list."""
    return list(notes) if condition else []


def join_clauses(*clauses: str) -> str:
    """Join the non-empty `clauses` with commas."""
    return ", ".join(filter(None, clauses))


def format_significant_count(significant_count: int, subject: str, verb: str, rest: str) -> str:
    """Return text such as "2 of 9 markers differ between A and B. The most significant".

    Here `subject` is "9 markers", `verb` is "differ" and `rest` is "between A and B". The caller
    completes the second sentence with " is ...".
    """
    if not significant_count:
        return f"None of {subject} significantly {verb}s {rest}. The closest to significance"
    conjugated_verb = f"{verb}s" if significant_count == 1 else verb
    return f"{significant_count:,} of {subject} {conjugated_verb} {rest}. The most significant"


def format_p_statement(name: str, p: float) -> str:
    """Return "p = 0.012" or "p < 0.0001", with `name` in place of "p"."""
    return f"{name} = {format_p_value(p)}".replace("= <", "<")


def format_percent(proportion: float) -> str:
    """Return a `proportion` from 0 to 1 as "12%", "3.4%" or "under 0.1%"."""
    if 0 < proportion < 0.001:
        return "under 0.1%"
    return f"{proportion:.0%}" if proportion >= 0.0995 else f"{proportion:.1%}"


def format_sample_size(patient_count: int, event_count: int, qualifier: str = "") -> str:
    """Return text such as "37 patients, 14 events", with `qualifier` after "patients"."""
    patients = format_count(patient_count, "patient")
    return f"{patients}{qualifier}, {format_count(event_count, 'event')}"


def format_patient_filter(context: AnalysisContext) -> str:
    """Return text such as " with stage = 3", to follow a count of patients, or ""."""
    return _format_with_clause(context.patient_conditions)


def format_slide_filter(context: AnalysisContext) -> str:
    """Return text such as ", on slides with region = core", or "" if there is no subset."""
    clause = _format_with_clause(context.slide_conditions)
    return f", on slides{clause}" if clause else ""


def format_filters(context: AnalysisContext) -> str:
    """Return the patient filter and the slide subset as text, to follow a count of patients."""
    return format_patient_filter(context) + format_slide_filter(context)


def format_slide_count(context: AnalysisContext) -> str:
    """Return text such as "70 slides with region = core"."""
    clause = _format_with_clause(context.slide_conditions)
    return format_count(len(context.slides.indices), "slide") + clause


def describe_missing_patients(patients: pd.Index, included: pd.Index, reason: str) -> list[str]:
    """Return a note that names the `patients` who are not `included`, if there are any."""
    return describe_excluded_patients(patients[~patients.isin(included)], reason)


def describe_filter_exclusions(context: AnalysisContext) -> list[str]:
    """Count the patients who fail the filter, and name those for whom it cannot be evaluated."""
    mask = context.filter_mask
    notes = []
    if excluded_count := int((~mask).sum()):
        patients = format_count(excluded_count, "patient")
        notes.append(format_exclusion(f"Left out by the filter: {patients}"))
    reason = "with a missing value in the filter's columns"
    return notes + describe_excluded_patients(mask.index[mask.isna()], reason)


def describe_small_slides(context: AnalysisContext) -> list[str]:
    """Return a note that names the slides with under `MIN_SLIDE_CELLS`, if there are any."""
    cohort = context.study.cohort
    small_slides = cohort.slides["slide"].drop(list(SlideSet.from_cohort(cohort).indices))
    if small_slides.empty:
        return []
    slides = format_count(len(small_slides), "slide")
    note = f"Left out with under {MIN_SLIDE_CELLS} cells: {slides}"
    return [format_exclusion(note, small_slides)]


def describe_slide_exclusions(context: AnalysisContext) -> list[str]:
    """Name the slides that are too small, and the patients who have no slide in the analysis."""
    if context.slide_conditions:
        reason = "with no slide in the subset"
    else:
        reason = "with no slide large enough"
    return [
        *describe_small_slides(context),
        *describe_missing_patients(context.patients, context.slides.patients, reason),
    ]


def _format_with_clause(conditions: list[Condition]) -> str:
    return f" with {format_conditions(conditions)}" if conditions else ""
