"""The panel that cross-tabulates two slide groupings."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, LEVELS
from nicheboard.analysis.core.errors import (
    InputError,
    MissingDataError,
    format_count,
    format_exclusion,
)
from nicheboard.analysis.data.filter_conditions import format_conditions
from nicheboard.analysis.figures.overlap import plot_overlap_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.patient_identity import verify_same_patients
from nicheboard.analysis.results.run_comparison import get_other_grouping_context
from nicheboard.analysis.results.slide_groups import (
    build_group_memberships,
    compute_slide_count_strata,
    get_counting_unit,
    get_grouped_slides,
)
from nicheboard.analysis.results.wording import (
    EXPLORATORY_CAVEAT,
    SLIDE_COUNT_STRATA_CAVEAT,
    SLIDE_LEVEL_CAVEAT,
    describe_filter_exclusions,
    format_patient_filter,
    format_significant_count,
    get_most_significant,
    include_if,
)
from nicheboard.analysis.stats.contingency_tests import run_overlap_tests

from ..methods import ABUNDANCE_NOTE, FDR_NOTE, OVERLAP_NOTE, SLIDE_GROUPS_NOTE
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec
from .overlaps import format_overlap_test, format_significance_legend, format_significance_marks

_SAME_SLIDES_CAVEAT = (
    "Both groupings are made from the same slides, so this only describes how they match."
)


def build_panel(context: AnalysisContext) -> Panel:
    """Test whether each pair of groups shares more or fewer patients, or slides, than expected."""
    other_context, unit = get_other_grouping_context(context), get_counting_unit(context)
    selection = context.selection
    identity_caveats = []
    if selection.versus_study:
        is_confirmed = selection.same_patients == "yes"
        evidence = verify_same_patients(context.study, other_context.study, is_confirmed)
        identity_caveats.append(f"The studies' {unit}s are matched by id: {evidence}.")

    slides, other_slides = get_grouped_slides(context), get_grouped_slides(other_context)
    excluded_patients = context.filter_mask.index.difference(context.patients)
    memberships, other_memberships, unmatched_ids = _align_memberships(
        slides, other_slides[~other_slides["patient"].isin(excluded_patients)], unit
    )
    strata = pd.Series(0, memberships.index)
    if unit == "patient":
        strata = compute_slide_count_strata(context, memberships.index, slides, other_slides)
    tests = run_overlap_tests(memberships, other_memberships, strata, two_sided=True)
    tests["sign"] = np.where(tests["both"] > tests["expected"], "+", "−")
    stars = format_significance_marks(tests["q"], selection.is_published_form)
    marked_tests = tests.assign(mark=(tests["sign"] + stars).where(stars != "", ""))
    table = tests.reset_index(names=["group", "other_group"])

    label = _format_grouping_label(context, other_context)
    other_label = _format_grouping_label(other_context, context)
    has_same_slides = (
        other_context.study.uid == context.study.uid
        and slides["slide"].isin(other_slides["slide"]).any()
    )
    top_test = get_most_significant(table)
    summary = format_significant_count(
        int((table["q"] <= ALPHA).sum()),
        f"{len(table):,} pairs of groups",
        "share",
        f"more or fewer {unit}s than chance gives",
    )
    exclusions = describe_filter_exclusions(context)
    if len(unmatched_ids):
        note = f"Left out, as one grouping lacks them: {format_count(len(unmatched_ids), unit)}"
        exclusions.append(format_exclusion(note, unmatched_ids))
    return Panel(
        f"{summary} is {top_test['group']} ({label}) with {top_test['other_group']} "
        f"({other_label}): {format_overlap_test(top_test, unit)}, "
        f"{'descriptive' if has_same_slides else 'exploratory'}; "
        f"{format_count(len(memberships), unit)}{format_patient_filter(context)}.",
        table.rename(columns={"n_first": "n_group", "n_second": "n_other"}),
        lambda: plot_overlap_heatmap(marked_tests, other_label, label),
        caveats=[
            f"Each number counts the {unit}s in both groups; + is more than expected by chance, "
            "and − fewer. Two-sided hypergeometric tests, Benjamini-Hochberg q: "
            f"{format_significance_legend(selection.is_published_form)}",
            *include_if(strata.nunique() > 1, SLIDE_COUNT_STRATA_CAVEAT),
            *include_if(unit == "slide" and not slides["patient"].is_unique, SLIDE_LEVEL_CAVEAT),
            *identity_caveats,
            _SAME_SLIDES_CAVEAT if has_same_slides else EXPLORATORY_CAVEAT,
        ],
        left_out=exclusions,
    )


def _align_memberships(
    first_slides: pd.DataFrame, second_slides: pd.DataFrame, unit: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Index]:
    """Return both groupings' memberships over their shared ids, and the ids that only one has."""
    first = build_group_memberships(first_slides, unit)
    second = build_group_memberships(second_slides, unit)
    shared_ids = first.index.intersection(second.index)
    if shared_ids.empty:
        remedy = "Count patients instead" if unit == "slide" else "Their ids must be written alike"
        raise MissingDataError(f"The two groupings share no {unit}. {remedy}.")
    if unit == "slide":
        _validate_slide_patients(first_slides, second_slides)
    unmatched_ids = first.index.symmetric_difference(second.index)
    first, second = first.loc[shared_ids], second.loc[shared_ids]
    return first.loc[:, first.any()], second.loc[:, second.any()], unmatched_ids


def _validate_slide_patients(first_slides: pd.DataFrame, second_slides: pd.DataFrame) -> None:
    """Raise an `InputError` if a slide id belongs to different patients in the two groupings."""
    columns = ["slide", "patient"]
    pairs = first_slides[columns].merge(second_slides[columns], on="slide").astype(str)
    if (pairs["patient_x"] != pairs["patient_y"]).any():
        raise InputError(
            "The two studies give the same slide ids to slides of different patients. Count "
            "patients instead."
        )


def _format_grouping_label(context: AnalysisContext, reference: AnalysisContext) -> str:
    """Describe the grouping of `context`, naming its study or run if `reference` has another."""
    study, selection, run_id = context.study, context.selection, context.run.manifest.id
    parts = []
    if study.directory != reference.study.directory:
        parts += [study.name, *include_if(study.cohort.simulated, "simulated")]
    elif run_id != reference.run.manifest.id:
        parts.append(f"run {study.run_numbers[run_id]}")
    parts += [LEVELS[selection.level], f"{selection.unit}s", f"k = {context.k}"]
    if context.slide_conditions:
        parts.append(format_conditions(context.slide_conditions))
    return ", ".join(parts)


CROSS_COUNTS_SPEC: Final = PanelSpec(
    "cross-counts",
    build=build_panel,
    title="These slide groups against others",
    help="This cross-tabulates two groupings. Red squares share more patients than expected by "
    "chance, and blue ones fewer.",
    methods=[ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE, OVERLAP_NOTE, FDR_NOTE],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    dependencies=Dependency.OTHER_STUDY,
)
