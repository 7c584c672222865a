"""The panel on how reproducible each neighbourhood is across a run's training replicates."""

from functools import lru_cache
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.clustering.centroids import count_distinct_points
from nicheboard.analysis.clustering.reliability import (
    compute_cluster_recurrence,
    transfer_displacement,
)
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import MissingDataError, format_count, format_list
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.results.colourings import CONFIDENCE
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import (
    NeighbourhoodClustering,
    format_neighbourhood_id,
)

from ..cluster_tables import build_neighbourhood_table
from ..panel import Panel, PanelLink
from ..spec import PanelDisclosure, PanelSpec

# Hennig's (2007) Jaccard thresholds for a stable cluster and for a dissolved one.
_MIN_STABLE_OVERLAP = 0.75
_MAX_DISSOLVED_OVERLAP = 0.5


def build_panel(context: AnalysisContext) -> Panel:
    """Give each neighbourhood's Jaccard index with its best match in each replicate."""
    neighbourhoods = context.neighbourhoods
    overlaps = _compute_overlaps(neighbourhoods)
    mean_overlaps = pd.Series(overlaps.mean(axis=0), neighbourhoods.names)
    is_stable = mean_overlaps >= _MIN_STABLE_OVERLAP
    verdicts = np.select(
        [is_stable, mean_overlaps > _MAX_DISSOLVED_OVERLAP, mean_overlaps.notna()],
        ["stable", "shifts", "dissolves"],
        "too rare to tell",
    )
    notes = [
        verdict if np.isnan(overlap) else f"{overlap:.2f} · {verdict}"
        for overlap, verdict in zip(mean_overlaps, verdicts, strict=True)
    ]
    sentence = (
        f"Over {format_count(len(overlaps), 'training')}, {is_stable.sum()} of {neighbourhoods.k} "
        "neighbourhoods are reproduced."
    )
    if unstable_indices := np.flatnonzero(mean_overlaps < _MIN_STABLE_OVERLAP).tolist():
        sentence += f" Less stable: {format_list(map(format_neighbourhood_id, unstable_indices))}."
    table = build_neighbourhood_table(context).assign(
        overlap=mean_overlaps.to_numpy(), least_overlap=overlaps.min(axis=0), verdict=verdicts
    )
    return Panel(
        sentence,
        table,
        lambda: plot_neighbourhood_bars(
            mean_overlaps, notes, "Overlap with its match in each training"
        ),
        caveats=[
            "The run averages these trainings. For each, a sample of the cohort's embeddings is "
            "shifted by that training's deviation from the average, and clustered again. The "
            "overlap is the Jaccard index with the most similar cluster: stable from "
            f"{_MIN_STABLE_OVERLAP}, and dissolved at {_MAX_DISSOLVED_OVERLAP} or less."
        ],
        links=[PanelLink("See each cell's confidence", "tissue", {"beside": CONFIDENCE})],
    )


@lru_cache(maxsize=16)
def _compute_overlaps(neighbourhoods: NeighbourhoodClustering) -> FloatArray:
    """Return the (replicates, neighbourhoods) Jaccard indices."""
    run, unit = neighbourhoods.run, neighbourhoods.unit
    if unit not in run.replicate_embeddings:
        raise MissingDataError(
            "This run holds no separate trainings. Train again with another seed on the Runs page, "
            "and compare the two runs there."
        )
    sample = run.embeddings[unit][run.samples[unit]]
    level_columns = slice(neighbourhoods.dimension_count)
    if count_distinct_points(sample[:, level_columns]) < neighbourhoods.k:
        raise MissingDataError(
            "There is too little tissue to assess this. Choose fewer neighbourhoods."
        )
    # The replicates' embeddings cover only a few tiles, whose clusters would differ from the
    # cohort's in any case. Their displacements are therefore transferred to the cohort's sample.
    reference, *replicates = run.replicate_embeddings[unit]
    displaced_samples = np.array(
        [
            transfer_displacement(sample, reference, replicate)[:, level_columns]
            for replicate in replicates
        ]
    )
    return compute_cluster_recurrence(
        sample[:, level_columns], displaced_samples, neighbourhoods.centroids
    )


TRAININGS_SPEC: Final = PanelSpec(
    "trainings",
    build=build_panel,
    title="Is each neighbourhood reproducible?",
    help="Training involves chance. A bar near 1 means that the same cells make up this "
    "neighbourhood each time. A short bar means that it merges or splits: try a smaller number of "
    "neighbourhoods before you report it.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
