"""The public forms of comparisons between groups of patients."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, MIN_GROUP_PATIENTS
from nicheboard.analysis.core.errors import SmallGroupError
from nicheboard.analysis.figures.overlap import plot_overlap_heatmap
from nicheboard.analysis.privacy.disclosure import PanelCounts, require_group_sizes
from nicheboard.analysis.privacy.ledger import CountLedger, is_small_count
from nicheboard.analysis.results.comparison import Comparison
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_grouping_context
from nicheboard.analysis.results.slide_groups import build_group_memberships, get_grouped_slides

from ..panel import Panel
from ..slide_groups.enrichment import build_trait_indicators, select_plotted_levels
from ..slide_groups.overlaps import format_significance_marks
from .count_masks import mask_column
from .curves import SMALL_GROUP_CAVEAT

_TEST_COLUMNS = ["expected", "odds_ratio", "ci_low", "ci_high", "p", "q"]
_COUNT_COLUMNS = ["both", "n_group", "n_other"]
# A comparison records its two groups and their union. The limit always allows one comparison.
_GROUPS_PER_COMPARISON = 3
_WITHHELD_TEST_CAVEAT = (
    "Where a count is small, or would give a small one by subtraction, it is withheld with its "
    "test, and only the mark of significance is shown."
)


def redact_volcano(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Allow a comparison of two large groups, unless the means could be solved for patients."""
    comparison, disclosure = Comparison(context), counts.disclosure
    groups = [values.index for values in comparison.group_values]
    if comparison.observation_unit == "slide":
        patient_of_slide = context.slides.table.set_index("slide")["patient"]
        groups = [pd.Index(patient_of_slide[slides].unique()) for slides in groups]
    require_group_sizes(map(len, groups), "A group")
    # Means over as many groups as there are patients determine every patient's values.
    max_group_count = max(len(disclosure.patients) / 2, _GROUPS_PER_COMPARISON)
    if disclosure.count_groups("mean") >= max_group_count:
        raise SmallGroupError(
            "With the earlier comparisons, its means could be solved for single patients. Share "
            "fewer comparisons."
        )
    disclosure.add_groups("mean", [*groups, groups[0].union(groups[1])])
    counts.admit_patients(groups)
    return panel


def redact_enrichment(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Show a slide group's counts and tests for a trait only if all its levels are admitted."""
    members = build_group_memberships(get_grouped_slides(context))
    members = members[members.index.isin(context.clinical.patients.index)]
    indicators, levels = build_trait_indicators(context, members.index)
    groups = {str(name): members.index[mask] for name, mask in members.items() if mask.any()}
    are_disjoint = members.sum(axis=1).max() == 1
    # Each admitted count restricts all later ones, so only the plotted traits are submitted.
    plotted_levels = select_plotted_levels(panel.table, levels)
    plotted_traits = levels.loc[plotted_levels].groupby("trait", sort=False).groups
    admitted_pairs = set()
    for trait, columns in plotted_traits.items():
        level_groups = [indicators.index[indicators[column] == 1] for column in columns]
        if context.selection.is_published_form:  # patients with a missing value are tested too
            level_groups.append(indicators.index[indicators[columns[0]].isna()])
        names = _record_overlaps(counts.disclosure.ledger, groups, level_groups, are_disjoint)
        admitted_pairs |= {(name, trait) for name in names}

    table = panel.table.drop(columns="n").rename(columns={"n_trait": "n_other"})
    pairs = zip(table["group"], table["trait"], strict=True)
    is_admitted = [pair in admitted_pairs for pair in pairs]
    # These sizes count only the patients with a known value, and so can be 0.
    is_large = table["n_group"].ge(MIN_GROUP_PATIENTS) & table["n_other"].ge(MIN_GROUP_PATIENTS)
    table = table.assign(row=table["trait"] + ": " + table["level"])
    public_panel = _redact_overlaps(panel, context, table, is_admitted, is_large)
    table = public_panel.table
    heatmap_table = table[table["row"].isin(plotted_levels)].set_index(["group", "row"])
    heatmap_table = heatmap_table.rename(columns={"n_group": "n_first"})
    return replace(
        public_panel,
        table_source=table.drop(columns="row").rename(columns={"n_other": "n_trait"}),
        build_figure=lambda: plot_overlap_heatmap(heatmap_table, "", "Patients with a slide in"),
    )


def redact_cross_counts(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Show only which pairs of groups are associated, as similar groups differ in few patients."""
    table = panel.table.drop(columns="n")
    sizes, other_sizes = (
        build_group_memberships(get_grouped_slides(grouping_context)).sum()
        for grouping_context in (context, get_other_grouping_context(context))
    )
    is_small = is_small_count(sizes[table["group"]])
    is_small |= is_small_count(other_sizes[table["other_group"]])
    is_admitted = [False] * len(table)
    public_panel = _redact_overlaps(panel, context, table, is_admitted, pd.Series(~is_small))
    table = public_panel.table
    table = table.assign(mark=(table["sign"] + table["mark"]).where(table["mark"] != "", ""))
    heatmap_table = table.set_index(["group", "other_group"]).rename(columns={"n_group": "n_first"})
    return replace(
        public_panel,
        table_source=table.drop(columns="sign"),
        build_figure=lambda: plot_overlap_heatmap(
            heatmap_table, "The other grouping", "This grouping"
        ),
    )


def _record_overlaps(
    ledger: CountLedger,
    groups: dict[str, pd.Index],
    level_groups: list[pd.Index],
    are_disjoint: bool,
) -> list[str]:
    """Admit each group's overlaps with all `level_groups`. Return the admitted groups' names."""
    if not ledger.admit_blocks([level_groups])[0]:
        return []
    blocks = [[level.intersection(group) for level in level_groups] for group in groups.values()]
    if are_disjoint:
        is_admitted = ledger.admit_blocks(blocks)
    else:
        is_admitted = [ledger.admit_blocks([block])[0] for block in blocks]
    return list(compress(groups, is_admitted))


def _redact_overlaps(
    panel: Panel,
    context: AnalysisContext,
    table: pd.DataFrame,
    is_admitted: list[bool],
    is_large: pd.Series,
) -> Panel:
    """Keep the rows of `table` in `is_large`, each with its significance `mark`.

    An exact test's p and odds ratio determine its count, so they are withheld with it.
    """
    if not is_large.any():
        raise SmallGroupError(f"{SMALL_GROUP_CAVEAT} Choose fewer groups or a wider filter.")
    significant_count = int(np.sum(table["q"][is_large] <= ALPHA))
    table = table.assign(
        mark=format_significance_marks(table["q"], context.selection.is_published_form),
        **{column: table[column].where(pd.Series(is_admitted)) for column in _TEST_COLUMNS},
        **{column: mask_column(table[column], is_admitted) for column in _COUNT_COLUMNS},
    )
    verb = "are" if significant_count > 1 else "is"
    return replace(
        panel,
        sentence=f"Of the {is_large.sum():,} pairs shown, {significant_count or 'none'} {verb} "
        f"statistically significant at q ≤ {ALPHA}.",
        table_source=table[is_large].reset_index(drop=True),
        caveats=[
            _WITHHELD_TEST_CAVEAT,
            *([] if is_large.all() else [SMALL_GROUP_CAVEAT]),
            *panel.caveats,
        ],
    )
