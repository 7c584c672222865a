"""The panel that matches the populations of two runs, or of two separately analysed sections."""

from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.optimize import linear_sum_assignment

from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.figures.populations import set_population_click_actions
from nicheboard.analysis.figures.profiles import plot_similarity_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.populations import PopulationClustering
from nicheboard.analysis.results.run_comparison import get_other_populations_context
from nicheboard.analysis.results.run_labels import format_run_label

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

_MIN_SHARED_MARKERS = 3
_SIMILARITY_THRESHOLD = 0.8
_SURROUNDINGS_WEIGHT = 0.5


def build_panel(context: AnalysisContext) -> Panel:
    """Match populations one to one, so that the sum of their cosine similarities is maximal."""
    first = context.populations
    other_context = get_other_populations_context(context)
    second = other_context.populations
    other_markers = set(other_context.run.manifest.markers)
    markers = [name for name in context.run.manifest.markers if name in other_markers]
    if len(markers) < _MIN_SHARED_MARKERS:
        raise MissingDataError(
            f"The two runs share {format_count(len(markers), 'marker')}, and need "
            f"{_MIN_SHARED_MARKERS}."
        )
    similarities = _compute_profiles(first, markers) @ _compute_profiles(second, markers).T
    rows, columns = linear_sum_assignment(similarities, maximize=True)
    table = first.build_label_table(rows).join(
        second.build_label_table(columns).add_prefix("other_")
    )
    table["similarity"] = similarities[rows, columns]

    def build_figure() -> go.Figure:
        column_order = list(dict.fromkeys([*columns, *range(second.population_count)]))
        plotted_table = pd.DataFrame(similarities, first.names, second.names).iloc[:, column_order]
        return set_population_click_actions(
            plot_similarity_heatmap(plotted_table), first.population_count
        )

    other_study = other_context.study
    other_label = format_run_label(other_study, other_context.run.manifest.id)
    if context.selection.versus_study:
        suffix = " (simulated)" if other_study.cohort.simulated else ""
        other_label = f"{other_study.name}{suffix}, {other_label}"
    caveats = [
        "A profile consists of a population's marker means and, at half the weight, those of the "
        "surrounding cells, z-scored within its own run. Profiles are compared by cosine "
        "similarity. Populations are matched one to one so that the total similarity is largest; "
        "matches lie on the diagonal."
    ]
    if first.population_count != second.population_count:
        caveats.append("The run with more populations has some without a match.")
    match_count = (table["similarity"] > _SIMILARITY_THRESHOLD).sum()
    return Panel(
        f"{match_count} of these {first.population_count} populations have a match of similarity "
        f"over {_SIMILARITY_THRESHOLD} among the {second.population_count} of {other_label}; "
        f"{format_count(len(markers), 'marker')}.",
        table,
        build_figure,
        caveats=caveats,
    )


def _compute_profiles(populations: PopulationClustering, markers: list[str]) -> FloatArray:
    """Return (populations, 2 * markers) unit vectors of own and surrounding marker z-scores."""
    run_markers = populations.run.manifest.markers
    table = pd.DataFrame(populations.marker_means, columns=run_markers)[markers]
    means = table.fillna(table.mean()).fillna(0).to_numpy()
    sizes = populations.slide_counts.sum(axis=0)
    centred = means - np.average(means, axis=0, weights=sizes)
    z_scores = centred / np.sqrt(np.average(centred**2, axis=0, weights=sizes)).clip(1e-9)
    surroundings = _SURROUNDINGS_WEIGHT * populations.neighbour_proportions @ z_scores
    profiles = np.hstack([z_scores, surroundings])
    return np.asarray(profiles / np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-12))


POPULATION_MATCHING_SPEC: Final = PanelSpec(
    "population-matching",
    build=build_panel,
    title="Which population is which?",
    help="Each row is a population of this run, and each column one of the other. A red diagonal "
    "means that the same populations were found again.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS | Dependency.OTHER_STUDY | Dependency.OTHER_POPULATIONS,
)
