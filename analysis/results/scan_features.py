"""The features that the outcome scan tests: the clusters of every candidate clustering."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import RESOLUTIONS
from nicheboard.analysis.config.selection import POPULATION, SLIDE_GROUPS
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.caching import memoize
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.slide_groups import (
    SlideGroupSweep,
    compute_patient_group_mask,
    format_slide_group_name,
)
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.run import Run, format_clustering_key
from nicheboard.analysis.storage.summaries import ClusteringSummary

from .abundances import Abundances, SlideSet
from .clustering_keys import list_candidate_clusterings
from .neighbourhoods import NeighbourhoodClustering
from .populations import PopulationClustering, find_populations


class _FeatureRow(NamedTuple):
    """A row of `ScanFeatures.features`.

    Attributes:
        level: 0 for a population.
        unit: "population" for a population.
        k: the number of neighbourhoods or populations in the clustering.
        groups: the number of slide groups, if the feature is a slide group.
        feature: the full name, such as "CN 3 · B cell".
        short: the id, such as "CN 3".
        by: the value of `Selection.by` that splits patients by this feature.
        resolution: NaN unless the feature is a population.
    """

    level: int
    unit: str
    k: int
    groups: int | None
    feature: str
    short: str
    by: str
    resolution: float = np.nan


# Some features, and their values with shape (patients, features).
type _FeatureBlock = tuple[list[_FeatureRow], np.ndarray]


@dataclass(frozen=True)
class ScanFeatures:
    """All features of the outcome scan.

    Attributes:
        features: one row for each feature, with the columns of `_FeatureRow`.
        values: shape (patients, features). A neighbourhood or population has the square root of
            its abundance, and a slide group has 1 for the patients with a slide in it.
    """

    features: pd.DataFrame
    values: FloatArray


def get_scan_features(
    run: Run, slides: SlideSet, saved_names: Mapping[str, ClusterNames]
) -> ScanFeatures:
    """Return the neighbourhoods and slide groups of each candidate k, and any populations."""
    return _compute_scan_features(run, slides, tuple(saved_names.items()))


def summarise_clusterings(
    cohort: Cohort, run: Run, progress: Progress
) -> dict[str, ClusteringSummary]:
    """Return, by key, the summary that `run` stores for each candidate clustering."""
    summaries = {}
    clustering_count = len(list_candidate_clusterings(run))
    for abundances in _iter_candidate_abundances(run, SlideSet.from_cohort(cohort), {}):
        clustering = abundances.neighbourhoods
        summaries[clustering.key] = ClusteringSummary(
            clustering.slide_counts, clustering.names, _find_group_sweep(abundances)
        )
        progress.update(RunStage.GROUPING_SLIDES, len(summaries), clustering_count)
    return summaries


@memoize(max_entries=8)
def _compute_scan_features(
    run: Run, slides: SlideSet, saved_name_items: tuple[tuple[str, ClusterNames], ...]
) -> ScanFeatures:
    saved_names = dict(saved_name_items)
    blocks = []
    for abundances in _iter_candidate_abundances(run, slides, saved_names):
        blocks.append(_build_neighbourhood_block(abundances))
        if sweep := _find_group_sweep(abundances):
            blocks.append(_build_slide_group_block(abundances, sweep))
    for resolution in RESOLUTIONS:
        if populations := find_populations(slides.cohort, run, resolution, saved_names):
            blocks.append(_build_population_block(populations, slides))
    features = pd.DataFrame([row for rows, _ in blocks for row in rows])
    values = np.hstack([block_values for _, block_values in blocks])
    return ScanFeatures(features.astype({"groups": "Int64"}), values)


def _build_neighbourhood_block(abundances: Abundances) -> _FeatureBlock:
    clustering = abundances.neighbourhoods
    source = clustering.level, clustering.unit, clustering.k
    rows = [
        _FeatureRow(*source, groups=None, feature=name, short=cluster_id, by=cluster_id)
        for name, cluster_id in zip(clustering.names, clustering.ids, strict=True)
    ]
    return rows, np.sqrt(abundances.patient_proportions.to_numpy())


def _build_slide_group_block(abundances: Abundances, sweep: SlideGroupSweep) -> _FeatureBlock:
    clustering, group_count = abundances.neighbourhoods, sweep.suggested_count
    source = clustering.level, clustering.unit, clustering.k
    rows = [
        _FeatureRow(*source, groups=group_count, feature=name, short=name, by=SLIDE_GROUPS)
        for name in map(format_slide_group_name, range(group_count))
    ]
    patient_indices = abundances.slides.patient_indices
    return rows, compute_patient_group_mask(sweep.labels[group_count], patient_indices, group_count)


def _build_population_block(populations: PopulationClustering, slides: SlideSet) -> _FeatureBlock:
    rows = [
        _FeatureRow(
            level=0,
            unit=POPULATION,
            k=populations.population_count,
            groups=None,
            feature=name,
            short=cluster_id,
            by=cluster_id,
            resolution=populations.resolution,
        )
        for name, cluster_id in zip(populations.names, populations.ids, strict=True)
    ]
    return rows, np.sqrt(populations.compute_patient_proportions(slides).to_numpy())


def _iter_candidate_abundances(
    run: Run, slides: SlideSet, saved_names: Mapping[str, ClusterNames]
) -> Iterator[Abundances]:
    for unit, level, k in list_candidate_clusterings(run):
        key = format_clustering_key(unit, level, k)
        clustering = NeighbourhoodClustering(
            slides.cohort, run, unit, level, run.centroids[key], saved_names.get(key)
        )
        yield Abundances(clustering, slides)


def _find_group_sweep(abundances: Abundances) -> SlideGroupSweep | None:
    with suppress(MissingDataError):  # too few slides for groups
        return abundances.group_sweep
    return None
