"""The cell populations of a CellLENS run at one resolution."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Final, override

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import RESOLUTIONS
from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    build_categorical,
    compute_contingency_table,
)
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.profiles import (
    compute_row_proportions,
    describe_by_cell_types,
    describe_by_markers,
    disambiguate_names,
)
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.populations import PopulationArrays
from nicheboard.analysis.storage.run import Run

from .abundances import SlideSet
from .clustering import CellClustering

POPULATION_NAME_PATTERN: Final = re.compile(r"P ?(\d{1,4})( · .*)?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, eq=False)
class PopulationClustering(CellClustering):
    """The Leiden clusters that a CellLENS run stores for one `resolution`."""

    ID_PREFIX = "P"
    NAME_PATTERN = POPULATION_NAME_PATTERN

    cohort: Cohort
    run: Run
    arrays: PopulationArrays
    resolution: float
    saved_names: ClusterNames | None

    @cached_property
    def population_count(self) -> int:
        """The number of populations."""
        return int(self.cell_labels.max()) + 1

    @property
    @override
    def cluster_count(self) -> int:
        return self.population_count

    @property
    @override
    def key(self) -> str:
        return format_population_key(self.resolution)

    @cached_property
    def neighbour_proportions(self) -> FloatArray:
        """The composition of each population's spatial neighbours, in the run's sample.

        Entry (i, j) is the proportion of population j among the neighbours of population i.
        """
        # The first neighbour of a cell is the cell itself.
        neighbour_labels = self.cell_labels[self.arrays.neighbour_indices[:, 1:]]
        centre_labels = np.repeat(self._sample_labels, neighbour_labels.shape[1])
        shape = self.population_count, self.population_count
        counts = compute_contingency_table(centre_labels, neighbour_labels.ravel(), shape)
        return compute_row_proportions(counts)

    @cached_property
    def initial_label_counts(self) -> IntArray:
        """Cell counts in the run's sample, with shape (populations, initial labels)."""
        initial_labels = self.arrays.initial_labels
        shape = self.population_count, int(initial_labels.max()) + 1
        return compute_contingency_table(self._sample_labels, initial_labels, shape)

    @cached_property
    def typed_cohort(self) -> Cohort:
        """The cohort with these populations as its cell types."""
        return replace(self.cohort, cell_type_names=tuple(self.names), cell_types=self.cell_labels)

    def get_indices(self, names: Iterable[str | int]) -> list[int]:
        """Return the distinct indices of the populations in `names`, each like "P 3" or 3."""
        indices = []
        for name in map(str, names):
            match = POPULATION_NAME_PATTERN.fullmatch(f"P{name}" if name.isdecimal() else name)
            if not (match and 1 <= int(match[1]) <= self.population_count):
                raise InputError(
                    f'There is no population "{name}". '
                    f"Choose from P 1 to P {self.population_count}."
                )
            indices.append(int(match[1]) - 1)
        return list(dict.fromkeys(indices))

    def compute_patient_proportions(self, slides: SlideSet) -> pd.DataFrame:
        """Return (patients, populations) proportions, averaged over each patient's `slides`."""
        return slides.compute_patient_proportions(self.slide_counts[slides.table.index], self.names)

    def build_label_table(self, labels: IntArray) -> pd.DataFrame:
        """Return the `population` number and the `population_name` of each label."""
        labels = labels.astype(np.int32)
        return pd.DataFrame(
            {"population": labels + 1, "population_name": build_categorical(labels, self.names)}
        )

    @property
    def _sample_labels(self) -> IntArray:
        return self.cell_labels[self.arrays.sample_indices]

    @override
    def _compute_cell_labels(self) -> IntArray:
        return np.asarray(self.arrays.labels[RESOLUTIONS.index(self.resolution)])

    @override
    def _suggest_descriptions(self) -> list[str]:
        """Return descriptions such as "B cell, Ki67" or "CD20 + CD21".

        Populations that would have equal descriptions also name their most frequent neighbour of
        a different identity, as in "B cell, near P 4".
        """
        manifest = self.run.manifest
        means = self._compute_descriptive_means(self.arrays.sample_indices, self._sample_labels)
        if manifest.celllens and manifest.celllens.from_types:
            composition = compute_row_proportions(self.initial_label_counts)
            identities = describe_by_cell_types(composition, self.cohort.cell_type_names)
            descriptions = disambiguate_names(identities, means, manifest.markers)
        else:
            identities = descriptions = describe_by_markers(means, manifest.markers)

        is_different = np.array(identities)[:, None] != np.array(identities)
        different_neighbours = self.neighbour_proportions * is_different
        suggestions = []
        for description, proportions in zip(descriptions, different_neighbours, strict=True):
            is_ambiguous = descriptions.count(description) > 1
            if is_ambiguous and proportions.any():
                neighbour_id = self.format_id(int(proportions.argmax()))
                suggestions.append(f"{description}, near {neighbour_id}")
            else:
                suggestions.append(description)
        return suggestions


_get_cached_clustering = lru_cache(maxsize=16)(PopulationClustering)


def format_population_id(index: int) -> str:
    """Return an id such as "P 3" for the population with the 0-based `index`."""
    return PopulationClustering.format_id(index)


def format_population_key(resolution: float) -> str:
    """Return the key under which a study stores the population names of one `resolution`."""
    return f"population.{resolution:g}"


def find_populations(
    cohort: Cohort, run: Run, resolution: float, saved_names: Mapping[str, ClusterNames]
) -> PopulationClustering | None:
    """Return the populations of `run` at `resolution`, or None if the run has no populations.

    `saved_names` holds the names of all the run's clusterings, by key.
    """
    if run.populations is None:
        return None
    names = saved_names.get(format_population_key(resolution))
    return _get_cached_clustering(cohort, run, run.populations, resolution, names)
