"""The panel on the enrichment of clinical traits in each slide group."""

from typing import Final

import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.figures.overlap import plot_overlap_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.patient_groups import split_at_median
from nicheboard.analysis.results.slide_groups import (
    build_group_memberships,
    compute_slide_count_strata,
    get_grouped_slides,
)
from nicheboard.analysis.results.variables import find_variable
from nicheboard.analysis.results.wording import (
    EXPLORATORY_CAVEAT,
    SLIDE_COUNT_STRATA_CAVEAT,
    describe_filter_exclusions,
    describe_missing_patients,
    describe_slide_exclusions,
    format_filters,
    format_significant_count,
    get_most_significant,
    include_if,
)
from nicheboard.analysis.stats.contingency_tests import run_overlap_tests

from ..methods import ABUNDANCE_NOTE, FDR_NOTE, OVERLAP_NOTE, SLIDE_GROUPS_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .overlaps import format_overlap_test, format_significance_legend, format_significance_marks

_MAX_PLOTTED_LEVELS = 30
_MISSING_VALUE_CAVEAT = "A patient with a missing value is excluded from the tests of that trait."
_PUBLISHED_MISSING_VALUE_CAVEAT = "As published, a missing value counts as not having the trait."


def build_enrichment_panel(context: AnalysisContext) -> Panel:
    """Test each trait level for enrichment among the patients with a slide in each group."""
    is_published_form, slides = context.selection.is_published_form, get_grouped_slides(context)
    memberships = build_group_memberships(slides)
    memberships = memberships.loc[:, memberships.any()]
    clinical_patients = context.clinical.patients.index
    missing_row_notes = describe_missing_patients(
        memberships.index, clinical_patients, "with no clinical row"
    )
    memberships = memberships[memberships.index.isin(clinical_patients)]

    indicators, levels = build_trait_indicators(context, memberships.index)
    if is_published_form:
        indicators = indicators.fillna(0)
    strata = compute_slide_count_strata(context, memberships.index, slides)
    tests = run_overlap_tests(memberships, indicators, strata, two_sided=False)
    table = levels.loc[tests.index.get_level_values(1)].reset_index(drop=True)
    table = table.join(tests.reset_index(drop=True))
    table.insert(0, "group", tests.index.get_level_values(0))
    plotted_levels = select_plotted_levels(table, levels)

    def build_figure() -> go.Figure:
        marked_tests = tests.assign(mark=format_significance_marks(tests["q"], is_published_form))
        plotted_pairs = pd.MultiIndex.from_product([memberships.columns, plotted_levels])
        return plot_overlap_heatmap(marked_tests.loc[plotted_pairs], "", "Patients with a slide in")

    caveats = [
        "Each number counts the patients who have both a slide in the group and the trait. "
        "One-sided hypergeometric tests, Benjamini-Hochberg q: "
        f"{format_significance_legend(is_published_form)}",
        _PUBLISHED_MISSING_VALUE_CAVEAT if is_published_form else _MISSING_VALUE_CAVEAT,
        *include_if(strata.nunique() > 1, SLIDE_COUNT_STRATA_CAVEAT),
    ]
    plotted_count, trait_count = (
        levels["trait"][plotted_levels].nunique(),
        levels["trait"].nunique(),
    )
    if plotted_count < trait_count:
        caveats.append(
            f"The figure shows the {plotted_count} most significant of {trait_count} traits. The "
            "table has all, and q is corrected for all."
        )
    top_test = get_most_significant(table)
    significant_count = int((table["q"] <= ALPHA).sum())
    summary = format_significant_count(
        significant_count, f"{len(table):,} pairs of a group and a trait", "show", "enrichment"
    )
    return Panel(
        f"{summary} is {top_test['group']} with {top_test['trait']}: {top_test['level']}, "
        f"{format_overlap_test(top_test, 'patient')}, exploratory; "
        f"{format_count(top_test['n'], 'patient')}{format_filters(context)}.",
        table.rename(columns={"n_first": "n_group", "n_second": "n_trait"}),
        build_figure,
        caveats=[*caveats, EXPLORATORY_CAVEAT],
        left_out=[
            *describe_filter_exclusions(context),
            *describe_slide_exclusions(context),
            *missing_row_notes,
        ],
    )


def select_plotted_levels(table: pd.DataFrame, levels: pd.DataFrame) -> list[str]:
    """Return the labels in `levels` to plot: all levels of the traits with the smallest `p`."""
    trait_order = table.groupby("trait", sort=False)["p"].min().sort_values(kind="stable").index
    labels = levels.reset_index(names="label").set_index("trait").loc[trait_order]["label"]
    return list(labels[labels.index.isin(labels.index[:_MAX_PLOTTED_LEVELS])])


def build_trait_indicators(
    context: AnalysisContext, patients: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return (patients, levels) indicators of the selected traits, and each `trait` and `level`.

    Numeric traits are split at the median. An indicator is NaN where the trait is missing.
    """
    indicators, levels = {}, {}
    for name in context.selection.traits or context.traits:
        variable = find_variable(context, name, "traits")
        if variable.is_tissue_derived:
            raise MissingDataError(
                f'"{name}" is not a clinical column. Remove it from the traits.', options=["traits"]
            )
        values = (
            split_at_median(variable, patients).reindex(patients).cat.remove_unused_categories()
        )
        if values.nunique() < 2:
            continue
        for level in values.cat.categories:
            label = f"{variable.name}: {level}"
            indicators[label] = (values == level).astype(float).mask(values.isna())
            levels[label] = variable.name, level
    if not indicators:
        raise MissingDataError(
            "No clinical trait differs among these patients. Choose a wider filter, or add columns "
            "to the clinical table."
        )
    return pd.DataFrame(indicators), pd.DataFrame(levels.values(), list(levels), ["trait", "level"])


ENRICHMENT_SPEC: Final = PanelSpec(
    "enrichment",
    build=build_enrichment_panel,
    title="Clinical traits in each slide group",
    help="Red means that a trait is more frequent in a slide group than expected by chance. Stars "
    "mark the results that are statistically significant after correction for multiple testing.",
    methods=[ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE, OVERLAP_NOTE, FDR_NOTE],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
