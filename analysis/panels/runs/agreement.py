"""The panel that cross-tabulates the neighbourhoods of two runs."""

from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.optimize import linear_sum_assignment

from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.arrays import compute_contingency_table, compute_jaccard_matrix
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.profiles import plot_composition_heatmap
from nicheboard.analysis.figures.style import escape_text
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_run_context
from nicheboard.analysis.results.run_labels import format_run_label
from nicheboard.analysis.stats.agreement import compute_adjusted_rand_index
from nicheboard.analysis.stats.profiles import compute_row_proportions

from ..methods import RAND_INDEX_NOTE
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

# Two neighbourhoods are counterparts if their Jaccard index exceeds this.
_COUNTERPART_OVERLAP = 0.5


def build_panel(context: AnalysisContext) -> Panel:
    """Give the distribution of each neighbourhood's cells over those of the other run."""
    other_context = get_other_run_context(context)
    first, second = context.neighbourhoods, other_context.neighbourhoods
    first_label = format_run_label(context.study, context.run.manifest.id)
    second_label = format_run_label(context.study, other_context.run.manifest.id)
    counts = compute_contingency_table(first.cell_labels, second.cell_labels, (first.k, second.k))
    proportions, overlaps = compute_row_proportions(counts), compute_jaccard_matrix(counts)
    ari = float(compute_adjusted_rand_index(counts))

    rows, columns = np.nonzero(counts)
    table = first.build_label_table(rows).join(
        second.build_label_table(columns).add_prefix("other_")
    )
    table = table.assign(
        cells=counts[rows, columns],
        share=proportions[rows, columns],
        overlap=overlaps[rows, columns],
        ari=ari,
    )

    def build_figure() -> go.Figure:
        # This column order puts matched neighbourhoods on the diagonal.
        _, matched_columns = linear_sum_assignment(overlaps, maximize=True)
        column_order = list(dict.fromkeys([*matched_columns, *range(second.k)]))
        plotted_table = pd.DataFrame(proportions, first.names, second.names).iloc[:, column_order]
        return plot_composition_heatmap(plotted_table).update_layout(
            xaxis_title=escape_text(second_label), yaxis_title=escape_text(first_label)
        )

    counterpart_count = np.sum(overlaps.max(axis=1) > _COUNTERPART_OVERLAP)
    return Panel(
        f"{counterpart_count} of the {first.k} neighbourhoods of {first_label} have a counterpart "
        f"in {second_label}. The adjusted Rand index is {ari:.2f} "
        f"({format_count(len(context.study.cohort), 'cell')}, {LEVELS[first.level]} level).",
        table,
        build_figure,
        caveats=[
            "A row gives the percentage of its cells in each neighbourhood of the other run. Two "
            "neighbourhoods are counterparts if their Jaccard index is over "
            f"{_COUNTERPART_OVERLAP}.",
            "The adjusted Rand index is 1 for identical neighbourhoods, and about 0 by chance.",
        ],
    )


AGREEMENT_SPEC: Final = PanelSpec(
    "agreement",
    build=build_panel,
    title="Which neighbourhood became which?",
    help="A row is a neighbourhood of this run, and a column one of the other. A dark square alone "
    "in its row and column is a neighbourhood that both runs found. One that is spread over "
    "several squares depends on the settings or the seed: treat findings about it with caution.",
    methods=[RAND_INDEX_NOTE],
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.OTHER_RUNS,
)
