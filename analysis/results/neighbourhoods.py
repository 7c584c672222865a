"""The neighbourhoods of a run at one unit, level and k."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Final, override

import numpy as np
import pandas as pd

from nicheboard.analysis.clustering.centroids import (
    assign_to_centroids,
    count_distinct_points,
    fit_centroids,
)
from nicheboard.analysis.clustering.reliability import (
    compute_assignment_confidence,
    compute_pair_variances,
)
from nicheboard.analysis.config.defaults import SUMMARY_SAMPLE_SIZE
from nicheboard.analysis.config.limits import MAX_K
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    build_categorical,
    compute_contingency_table,
)
from nicheboard.analysis.core.errors import InputError, MissingDataError
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.profiles import (
    compute_row_proportions,
    describe_by_cell_types,
    describe_by_markers,
    disambiguate_names,
)
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.run import Run, format_clustering_key
from nicheboard.analysis.storage.summaries import ClusteringSummary

from .clustering import CellClustering

NEIGHBOURHOOD_NAME_PATTERN: Final = re.compile(r"CN ?(\d{1,4})( · .*)?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, eq=False)
class NeighbourhoodClustering(CellClustering):
    """The neighbourhoods that result from assigning a run's embeddings to the nearest centroid.

    Attributes:
        centroids: shape (k, dimensions), in the leading dimensions of the embedding of `unit`.
    """

    ID_PREFIX = "CN"
    NAME_PATTERN = NEIGHBOURHOOD_NAME_PATTERN

    cohort: Cohort
    run: Run
    unit: Unit
    level: int
    centroids: FloatArray
    saved_names: ClusterNames | None = None

    @property
    def k(self) -> int:
        """The number of neighbourhoods."""
        return len(self.centroids)

    @property
    @override
    def cluster_count(self) -> int:
        return self.k

    @property
    @override
    def key(self) -> str:
        return format_clustering_key(self.unit, self.level, self.k)

    @property
    def dimension_count(self) -> int:
        """The number of latent dimensions that were clustered."""
        return int(self.centroids.shape[1])

    @property
    def stored_summary(self) -> ClusteringSummary | None:
        """The summary that the run stores for this clustering, if it has one."""
        return self.run.summaries.get(self.key)

    @property
    def sample_cells(self) -> slice:
        """An evenly spaced sample of at most `SUMMARY_SAMPLE_SIZE` cells, for names and flows."""
        return slice(0, None, math.ceil(len(self.cohort) / SUMMARY_SAMPLE_SIZE))

    @cached_property
    def sample_labels(self) -> IntArray:
        """The neighbourhood index of each of `sample_cells`."""
        return self.get_labels(self.sample_cells)

    @cached_property
    def classes(self) -> pd.Categorical:
        """The class of each neighbourhood, or a missing value where it has none."""
        classes = [name or None for name in self.custom_names.classes]
        return pd.Categorical(classes, categories=list(dict.fromkeys(filter(None, classes))))

    def get_index(self, number: int) -> int:
        """Return the index of the neighbourhood with the 1-based `number`, which is validated."""
        if not 1 <= number <= self.k:
            raise InputError(f"There is no CN {number}. Choose from CN 1 to CN {self.k}.")
        return number - 1

    def get_labels(self, cells: IntArray | slice) -> IntArray:
        """Return the neighbourhood index of each of `cells`.

        A small set of cells is assigned directly, which avoids a pass over the whole cohort.
        """
        cell_count = len(range(len(self.cohort))[cells] if isinstance(cells, slice) else cells)
        has_cached_labels = "cell_labels" in vars(self)
        if has_cached_labels or cell_count > len(self.cohort) / 4:
            return self.cell_labels[cells]
        return assign_to_centroids(self._get_embedding(cells), self.centroids)

    def compute_confidence(self, cells: IntArray | slice) -> FloatArray:
        """Return the confidence of the assignment of each of `cells`, from 0.5 to 1."""
        embedding = self._get_embedding(cells)
        return compute_assignment_confidence(embedding, self.centroids, self._pair_variances)

    def build_label_table(self, labels: IntArray) -> pd.DataFrame:
        """Return the `neighbourhood` number, `name` and (if any exist) `class` of each label."""
        labels = labels.astype(np.int32)
        table = pd.DataFrame(
            {"neighbourhood": labels + 1, "name": build_categorical(labels, self.names)}
        )
        if not self.classes.categories.empty:
            table["class"] = self.classes.take(labels)
        return table

    def require_class_names(self) -> list[str]:
        """Return the names of the classes, or raise `MissingDataError` if there are none."""
        if self.classes.categories.empty:
            raise MissingDataError(
                "These neighbourhoods have no classes yet. Assign classes on the Neighbourhoods "
                "page under Names and classes, or with `nicheboard rename`."
            )
        return list(self.classes.categories)

    def sum_by_class(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sum a `table` with one column per neighbourhood into one column per class."""
        class_names = self.require_class_names()
        membership = self.classes.codes[:, None] == np.arange(len(class_names))
        return pd.DataFrame(table.to_numpy() @ membership, table.index, class_names)

    @override
    def _compute_cell_labels(self) -> IntArray:
        embedding = self.run.embeddings[self.unit][:, : self.dimension_count]
        labels = assign_to_centroids(embedding, self.centroids)
        return labels[self.run.bag_of_cell] if self.unit == "bag" else labels

    @override
    def _count_cells_by_slide(self) -> IntArray:
        if self.stored_summary:
            return self.stored_summary.counts_by_slide
        return super()._count_cells_by_slide()

    @override
    def _suggest_descriptions(self) -> list[str]:
        if self.stored_summary:  # it stores full names
            return [
                name.removeprefix(self.format_name(index, ""))
                for index, name in enumerate(self.stored_summary.names)
            ]
        cell_type_names, markers = self.cohort.cell_type_names, self.run.manifest.markers
        run_sample = self.run.samples["cell"]
        means = self._compute_descriptive_means(run_sample, self.get_labels(run_sample))
        if self.cohort.cell_types is None or len(cell_type_names) < 2:
            return describe_by_markers(means, markers)
        counts = compute_contingency_table(
            self.sample_labels,
            self.cohort.cell_types[self.sample_cells],
            (self.k, len(cell_type_names)),
        )
        descriptions = describe_by_cell_types(compute_row_proportions(counts), cell_type_names)
        return disambiguate_names(descriptions, means, markers) if markers else descriptions

    def _get_embedding(self, cells: IntArray | slice) -> FloatArray:
        return self.run.get_embedding(self.unit, cells, slice(self.dimension_count))

    @cached_property
    def _pair_variances(self) -> FloatArray:
        sample = self.run.embeddings[self.unit][self.run.samples[self.unit], : self.dimension_count]
        return compute_pair_variances(sample, self.centroids)


def format_neighbourhood_id(index: int) -> str:
    """Return an id such as "CN 3" for the neighbourhood with the 0-based `index`."""
    return NeighbourhoodClustering.format_id(index)


@lru_cache(maxsize=16)
def get_neighbourhood_clustering(
    cohort: Cohort, run: Run, unit: Unit, level: int, k: int, saved_names: ClusterNames | None
) -> NeighbourhoodClustering:
    """Return the clustering of `run` at `unit`, `level` and `k`.

    Centroids that were saved with names take precedence over the run's own. If there are
    neither, they are fitted on the run's stored sample.
    """
    centroids = run.centroids.get(format_clustering_key(unit, level, k))
    if saved_names and saved_names.centroids:
        centroids = np.array(saved_names.centroids, np.float32)
    if centroids is None:
        centroids = _fit_sample_centroids(run, unit, level, k)
    return NeighbourhoodClustering(cohort, run, unit, level, centroids, saved_names)


def _fit_sample_centroids(run: Run, unit: Unit, level: int, k: int) -> FloatArray:
    level_summary = run.manifest.levels[unit][level]
    if run.manifest.origin:
        stored_ks = level_summary.stability
        raise InputError(
            f"This run is frozen, with {min(stored_ks)} to {max(stored_ks)} neighbourhoods. "
            "Choose a number in that range."
        )
    sample = run.embeddings[unit][run.samples[unit], : level_summary.dimensions].astype(np.float32)
    max_k = min(MAX_K, count_distinct_points(sample))
    if k > max_k:
        raise InputError(
            f"{k:,} neighbourhoods were requested, but at most {max_k} are possible in this run. "
            "Choose a smaller number."
        )
    return fit_centroids(sample, k, run.manifest.settings.seed).astype(np.float32)
