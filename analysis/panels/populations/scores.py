"""The panel on the four published clustering scores of CellLENS and its baselines."""

from typing import Final

import numpy as np
import pandas as pd
from scipy import stats

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.populations import plot_clustering_scores
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage.populations import (
    SCORE_NAMES,
    SCORED_CLUSTER_COUNTS,
    SCORED_EMBEDDINGS,
    SCORED_RESOLUTIONS,
)

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give each score's mean and confidence interval over the scored samples of cells."""
    arrays, settings = context.populations.arrays, context.run.manifest.settings.celllens
    score_groups = _build_score_table(arrays.scores).groupby(
        ["embedding", "score", "at"], sort=False
    )
    table = score_groups["value"].agg(["mean", "sem", "count"])
    margin = table.pop("sem") * stats.t.isf(ALPHA / 2, table["count"] - 1)
    table = table.assign(
        ci_low=table["mean"] - margin, ci_high=table["mean"] + margin
    ).reset_index()
    cell_count = min(settings.score_cells, len(arrays.sample_indices))
    modularity_rows = table[table["score"] == "modularity"]
    modularity = modularity_rows.groupby("embedding", sort=False)["mean"].mean()
    return Panel(
        f"The mean modularity is {modularity.iloc[0]:.2f} for CellLENS, {modularity.iloc[1]:.2f} "
        f"for the markers alone and {modularity.iloc[-1]:.2f} for an untrained network, over "
        f"{format_count(settings.score_samples, 'sample')} of {format_count(cell_count, 'cell')}.",
        table.rename(columns={"count": "samples"}),
        lambda: plot_clustering_scores(table),
        caveats=[
            "These scores reward compact clusters, which the network is trained to produce. They "
            "do not show that the populations are right: see the agreement with known labels.",
            "Every embedding is z-scored and clustered by Leiden in the same way. Bars are 95% "
            "confidence intervals. A number of clusters that no resolution gives, to within one, "
            "is omitted.",
        ],
    )


def _build_score_table(scores: FloatArray) -> pd.DataFrame:
    """Convert the finite (embeddings, scores, settings, samples) `scores` to long format.

    The setting `at` is a resolution for the modularity, and a cluster count for the other scores.
    """
    rows = []
    for embedding, score, setting, sample in np.argwhere(np.isfinite(scores)):
        name = SCORE_NAMES[score]
        settings = SCORED_RESOLUTIONS if name == "modularity" else SCORED_CLUSTER_COUNTS
        value = scores[embedding, score, setting, sample]
        rows.append((SCORED_EMBEDDINGS[embedding], name, settings[setting], value))
    return pd.DataFrame(rows, columns=["embedding", "score", "at", "value"])


POPULATION_SCORES_SPEC: Final = PanelSpec(
    "population-scores",
    build=build_panel,
    title="The published scores of CellLENS",
    help="These four scores measure how compact and well separated the clusters are. Each arrow "
    "shows whether higher or lower is better. CellLENS is the thick line.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
