"""The panel on which neighbourhoods occur on the same slides."""

from typing import Final

import numpy as np

from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.figures.profiles import plot_correlation_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.wording import describe_small_slides, format_slide_count

from ..cluster_tables import build_long_table
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec

_MIN_SLIDES = 3


def build_panel(context: AnalysisContext) -> Panel:
    """Correlate the proportions of each pair of neighbourhoods across slides."""
    proportions = context.abundances.slide_proportions
    correlations = proportions.corr()
    upper_triangle = np.where(np.tri(context.k, dtype=bool), np.nan, correlations)
    if len(proportions) < _MIN_SLIDES or np.isnan(upper_triangle).all():
        raise MissingDataError(
            f"Co-occurrence needs {_MIN_SLIDES} different slides. If the cell table holds several, "
            "run it again and specify the slide column."
        )
    first, second = proportions.columns[list(divmod(int(np.nanargmax(upper_triangle)), context.k))]
    cell_counts = context.abundances.counts.sum(axis=0)
    notes = [format_count(count, "cell") for count in cell_counts]
    table = build_long_table(context, "other", correlation=correlations)
    return Panel(
        f"Over {format_slide_count(context)}, the most strongly correlated neighbourhoods are "
        f"{first} and {second} (correlation {np.nanmax(upper_triangle):.2f}).",
        table.assign(cells=np.repeat(cell_counts, context.k)),
        lambda: plot_correlation_heatmap(correlations, notes),
        caveats=[
            "These are Pearson correlations of the slides' proportions. Proportions sum to one, so "
            "unrelated neighbourhoods have a slightly negative correlation. No statistical test is "
            "made."
        ],
        left_out=describe_small_slides(context),
    )


CO_OCCURRENCE_SPEC: Final = PanelSpec(
    "co-occurrence",
    build=build_panel,
    title="Which neighbourhoods share slides?",
    help="Red means that a slide rich in one neighbourhood tends to be rich in the other, and blue "
    "that it tends to be poor in it. This describes whole slides, not physical contact.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
