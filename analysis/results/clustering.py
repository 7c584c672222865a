"""The base class of neighbourhoods and populations: a labelling of all cells, with summaries."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Final

from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_contingency_table
from nicheboard.analysis.core.caching import shared_property
from nicheboard.analysis.core.column_names import is_nuclear_stain
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.profiles import compute_marker_means
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.run import Run

NAME_SEPARATOR: Final = " · "


class CellClustering(ABC):
    """An assignment of every cell of a cohort to a cluster. Summaries are computed on first use.

    A cluster has a 0-based index, an id such as "CN 3", a description such as "B cell", and a
    name that joins the two: "CN 3 · B cell".

    Attributes:
        saved_names: the descriptions and classes that users have saved, if any.
    """

    ID_PREFIX: ClassVar[str]
    # Matches an id or a full name that a user has entered. Group 1 is the 1-based number.
    NAME_PATTERN: ClassVar[re.Pattern[str]]

    cohort: Cohort
    run: Run
    saved_names: ClusterNames | None

    @property
    @abstractmethod
    def key(self) -> str:
        """The key under which the study stores the names of this clustering."""

    @property
    @abstractmethod
    def cluster_count(self) -> int:
        """The number of clusters."""

    @abstractmethod
    def _compute_cell_labels(self) -> IntArray:
        """Return the cluster index of every cell."""

    @abstractmethod
    def _suggest_descriptions(self) -> list[str]:
        """Describe each cluster by its cell types or markers."""

    @classmethod
    def format_id(cls, index: int) -> str:
        """Return the id of the cluster with the 0-based `index`."""
        return f"{cls.ID_PREFIX} {index + 1}"

    @classmethod
    def format_name(cls, index: int, description: str) -> str:
        """Return the name of the cluster with the 0-based `index`."""
        return f"{cls.format_id(index)}{NAME_SEPARATOR}{description}"

    @classmethod
    def extract_id(cls, name: str) -> str:
        """Return the id in a `name` that a user has entered, or `name` itself if it has none."""
        match = cls.NAME_PATTERN.fullmatch(name)
        return cls.format_id(int(match[1]) - 1) if match else name

    @shared_property
    def cell_labels(self) -> IntArray:
        """The cluster index of every cell, with shape (cells,)."""
        return self._compute_cell_labels()

    @property
    def ids(self) -> list[str]:
        """The id of each cluster."""
        return [self.format_id(index) for index in range(self.cluster_count)]

    @shared_property
    def suggested_descriptions(self) -> list[str]:
        """The automatic description of each cluster, such as "B cell + CD4 T"."""
        return self._suggest_descriptions()

    @cached_property
    def suggested_names(self) -> list[str]:
        """The name of each cluster with its automatic description."""
        return [self.format_name(*entry) for entry in enumerate(self.suggested_descriptions)]

    @property
    def custom_names(self) -> ClusterNames:
        """The descriptions and classes that users have saved, with "" where there is none."""
        return self.saved_names or ClusterNames.create_empty(self.cluster_count)

    @cached_property
    def names(self) -> list[str]:
        """The name of each cluster, with the user's description in place of the automatic one."""
        descriptions = zip(self.custom_names.names, self.suggested_descriptions, strict=True)
        return [
            self.format_name(index, custom or suggested)
            for index, (custom, suggested) in enumerate(descriptions)
        ]

    @cached_property
    def slide_counts(self) -> IntArray:
        """Cell counts with shape (slides, clusters)."""
        return self._count_cells_by_slide()

    @shared_property
    def marker_means(self) -> FloatArray:
        """Mean expression on the run's transformed scale, with shape (clusters, markers)."""
        return compute_marker_means(self.run.expression, self.cell_labels, self.cluster_count)

    def _count_cells_by_slide(self) -> IntArray:
        shape = len(self.cohort.slides), self.cluster_count
        return compute_contingency_table(self.cohort.slide_of_cell, self.cell_labels, shape)

    def _compute_descriptive_means(self, cells: IntArray, labels: IntArray) -> FloatArray:
        """Return the (clusters, markers) means over `cells` from which clusters are described.

        Nuclear stains are set to zero, because they do not distinguish one tissue from another.
        """
        means = compute_marker_means(self.run.expression[cells], labels, self.cluster_count)
        means[:, [is_nuclear_stain(marker) for marker in self.run.manifest.markers]] = 0
        return means
