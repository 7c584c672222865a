"""The panel on the markers that are highest in each population."""

from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.populations import set_population_click_actions
from nicheboard.analysis.figures.profiles import plot_marker_heatmap
from nicheboard.analysis.preprocessing.standardisation import standardise_columns
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import describe_marker_scale

from ..cluster_tables import build_population_table, format_truncation_caveats, stack_tables
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

_TOP_MARKER_COUNT = 10
_MAX_PLOTTED_MARKERS = 120


def build_panel(context: AnalysisContext) -> Panel:
    """Give each marker's mean, z-score and rank in each population."""
    populations, markers = context.populations, list(context.run.manifest.markers)
    means = pd.DataFrame(populations.marker_means, populations.names, markers)
    z_scores = pd.DataFrame(
        standardise_columns(populations.marker_means), populations.names, markers
    )
    # Rank by the unscaled difference, as a barely expressed gene has high z-scores by chance.
    ranks = (means - means.mean()).rank(axis=1, ascending=False, method="first")
    best_ranks = ranks.min().sort_values(kind="stable")
    top_markers = best_ranks.index[best_ranks <= _TOP_MARKER_COUNT]
    plotted_table = z_scores[top_markers[:_MAX_PLOTTED_MARKERS]]
    values = {"mean": means, "z": z_scores, "rank": ranks}
    return Panel(
        "Red marks where a marker is higher than in the other populations. Each population's top "
        f"{_TOP_MARKER_COUNT} are among those shown, of {format_count(len(markers), 'marker')}.",
        stack_tables(build_population_table(context), "marker", values),
        lambda: set_population_click_actions(
            plot_marker_heatmap(plotted_table), populations.population_count
        ),
        caveats=[
            f"Means are of the values {describe_marker_scale(context)}.",
            *format_truncation_caveats(plotted_table, z_scores, "marker"),
        ],
    )


POPULATION_MARKERS_SPEC: Final = PanelSpec(
    "population-markers",
    build=build_panel,
    title="Markers in each population",
    help="Each row is a population, and each column a marker. Red is higher than in the other "
    "populations, and blue lower. Two rows that look the same differ in their surroundings.",
    click_target="differential",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
    in_default_report=True,
)
