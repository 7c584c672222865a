"""The panel on which populations surround each population."""

from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.defaults import SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.figures.populations import set_population_click_actions
from nicheboard.analysis.figures.profiles import plot_composition_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.wording import format_percent

from ..cluster_tables import build_population_table, stack_tables
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give the proportion of each population among the nearest cells of each population."""
    populations = context.populations
    proportions = pd.DataFrame(
        populations.neighbour_proportions, populations.names, populations.names
    )
    self_proportions = np.diag(populations.neighbour_proportions)
    top_index = int(self_proportions.argmax())
    overall_proportion = populations.slide_counts[:, top_index].sum() / len(context.study.cohort)

    def build_figure() -> go.Figure:
        figure = plot_composition_heatmap(proportions)
        figure.update_traces(hovertemplate="Around %{y}<br>%{x}: %{z:.1%}<extra></extra>")
        return set_population_click_actions(figure, populations.population_count)

    return Panel(
        f"{populations.names[top_index]} is the most spatially clustered: it makes up "
        f"{self_proportions[top_index]:.0%} of its cells' neighbours, against "
        f"{format_percent(overall_proportion)} of all cells.",
        stack_tables(build_population_table(context), "neighbour", {"share": proportions}),
        build_figure,
        caveats=[
            "A row gives the percentage of each population among the "
            f"{SPATIAL_NEIGHBOUR_COUNT - 1} nearest neighbours of its cells, in a sample of "
            f"{len(populations.arrays.sample_indices):,} cells. The populations were partly "
            "derived from these surroundings, so this only describes them."
        ],
    )


SURROUNDINGS_SPEC: Final = PanelSpec(
    "surroundings",
    build=build_panel,
    title="What surrounds each population?",
    help="Each row is a population. Its squares give the percentage of each population around its "
    "cells. A dark square on the diagonal means that its cells cluster together.",
    click_target="differential",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
