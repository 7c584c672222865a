"""Check that equal ids in two studies refer to the same patients.

Unrelated cohorts often share ids such as 1, 2, 3 or P01, P02, P03.
"""

import pandas as pd
from scipy import stats

from nicheboard.analysis.config.defaults import MAX_NUMBERS_AS_CATEGORIES
from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.core.errors import AmbiguousInputError, InputError, format_list, quote_name
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.storage.study import Study

_MIN_RANK_CORRELATION = 0.7
_MIN_LABEL_AGREEMENT = 0.9
_MAX_CHANCE_PROBABILITY = 0.001
_MAX_SERIAL_RANGE = 999
# A number, or a letter that stands alone.
_COUNTER_PATTERN = r"\d+|(?<![A-Za-z])[A-Za-z](?![A-Za-z])"


def verify_same_patients(study: Study, other_study: Study, is_confirmed: bool) -> str:
    """Return a clause with the evidence that the shared ids of two studies are the same patients.

    Raises:
        InputError: the clinical tables contradict that.
        AmbiguousInputError: there is no evidence either way, and `is_confirmed` is false.
    """
    shared_ids = pd.Index(study.cohort.patients).intersection(pd.Index(other_study.cohort.patients))
    if shared_ids.empty:
        return "they share none"
    if _has_identical_slide(study.cohort, other_study.cohort):
        return "both studies have the same slides"
    agreeing, contradicting = _compare_columns(study.clinical, other_study.clinical)
    if agreeing:
        return f"the clinical tables agree in {format_list(map(quote_name, agreeing))}"
    study_names = f"{study.name} and {other_study.name}"
    if contradicting:
        raise InputError(
            f"{study_names} have ids in common, but disagree in those patients' "
            f"{format_list(map(quote_name, contradicting))}. Choose a study of the same patients."
        )
    if not has_only_serial_ids(shared_ids):
        return "the ids are not serial numbers"
    if is_confirmed:
        return "it was confirmed that they are the same patients"
    raise AmbiguousInputError(
        f"The ids that {study_names} share are serial numbers, which unrelated cohorts share too, "
        "and no clinical column shows that they are the same patients. If they are, set "
        '"Same id, same patient" to Yes.',
        "same_patients",
    )


def has_only_serial_ids(ids: pd.Index) -> bool:
    """Return whether `ids` are fixed text with counters, like TMA1_07, as any cohort's could be.

    A counter is a single letter, or a number whose values lie close together.
    """
    texts = pd.Series(ids, dtype=str)
    template_count = texts.str.replace(_COUNTER_PATTERN, "#", regex=True).nunique()
    counters = texts.str.extractall(r"(\d+)")[0].astype(float).groupby(level="match")
    max_range = max(_MAX_SERIAL_RANGE, 10 * len(ids))
    is_dense = (counters.max() - counters.min() <= max_range).all()
    return bool(is_dense and template_count <= max(len(ids) // 2, 1))


def _has_identical_slide(cohort: Cohort, other_cohort: Cohort) -> bool:
    """Return whether both cohorts have a slide with the same id, patient and cell positions."""
    slides = cohort.slides.astype(str).reset_index(names="index")
    other_slides = other_cohort.slides.astype(str).reset_index(names="other_index")
    candidates = slides.merge(other_slides, on=["slide", "patient", "cells"])
    for index, other_index in candidates[["index", "other_index"]].to_numpy():
        positions = cohort.positions[cohort.get_slide_slice(index)]
        other_positions = other_cohort.positions[other_cohort.get_slide_slice(other_index)]
        if (positions == other_positions).all():
            return True
    return False


def _compare_columns(
    clinical: ClinicalTable | None, other_clinical: ClinicalTable | None
) -> tuple[list[str], list[str]]:
    """Return the names of the shared columns that agree, and of the numeric ones that do not.

    Numbers are compared by rank, so a different unit or a longer follow-up is no contradiction.
    Labels can be coded in several ways, so they never count as a contradiction.
    """
    agreeing: list[str] = []
    contradicting: list[str] = []
    if clinical is None or other_clinical is None:
        return agreeing, contradicting
    other_columns = {normalise_name(name): name for name in other_clinical.patients.columns}
    for name in clinical.patients.columns:
        other_name = other_columns.get(normalise_name(name))
        if other_name is None or name in clinical.identifier_columns:
            continue
        columns = [clinical.patients[name], other_clinical.patients[other_name]]
        pairs = pd.concat(columns, axis=1, keys=["first", "second"]).dropna()
        is_numeric = pairs.select_dtypes("number").shape[1] == 2
        if is_numeric and pairs.nunique().min() > MAX_NUMBERS_AS_CATEGORIES:
            correlation = stats.spearmanr(pairs["first"], pairs["second"], alternative="greater")
            if correlation.statistic <= _MIN_RANK_CORRELATION:
                contradicting.append(name)
            elif correlation.pvalue < _MAX_CHANCE_PROBABILITY:
                agreeing.append(name)
        elif len(pairs) and _has_matching_labels(pairs["first"], pairs["second"]):
            agreeing.append(name)
    return agreeing, contradicting


def _has_matching_labels(first: pd.Series, second: pd.Series) -> bool:
    """Return whether nearly all labels are equal, and more of them than chance would explain."""
    first, second = to_labels(first).str.casefold(), to_labels(second).str.casefold()
    match_count = int((first == second).sum())
    joint_frequencies = first.value_counts(normalize=True) * second.value_counts(normalize=True)
    chance_agreement = min(float(joint_frequencies.sum()), 1)
    p = stats.binom.sf(match_count - 1, len(first), chance_agreement)
    return bool(match_count >= _MIN_LABEL_AGREEMENT * len(first) and p < _MAX_CHANCE_PROBABILITY)
