"""The part of `AnalysisContext` that resolves neighbourhoods, populations and cell types."""

from functools import cached_property

from nicheboard.analysis.config.defaults import DEFAULT_RESOLUTION
from nicheboard.analysis.core.errors import MissingDataError, format_list
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.run import LevelSummary, Run, format_clustering_key

from ..neighbourhoods import NeighbourhoodClustering, get_neighbourhood_clustering
from ..populations import PopulationClustering, find_populations
from .base import BaseContext


class ClusteringContext(BaseContext):
    """The cell labels that the selection refers to."""

    @property
    def level_summary(self) -> LevelSummary:
        """The run's summary of the selected unit and level."""
        return self.run.manifest.levels[self.selection.unit][self.selection.level]

    @property
    def k(self) -> int:
        """The number of neighbourhoods; by default the run's suggestion."""
        return self.selection.k or self.level_summary.suggested_k

    @cached_property
    def saved_names(self) -> dict[str, ClusterNames]:
        """The names that users have saved for the run's clusterings, by clustering key."""
        return self.study.read_cluster_names(self.run.manifest.id)

    @cached_property
    def neighbourhoods(self) -> NeighbourhoodClustering:
        """The neighbourhoods at the selected unit, level and k."""
        unit, level = self.selection.unit, self.selection.level
        names = self.saved_names.get(format_clustering_key(unit, level, self.k))
        return get_neighbourhood_clustering(self.study.cohort, self.run, unit, level, self.k, names)

    @property
    def neighbourhood_index(self) -> int:
        """The index of the selected neighbourhood; by default the first, which is the largest."""
        number = self.selection.neighbourhood or self.selection.within or 1
        return self.neighbourhoods.get_index(number)

    @property
    def resolution(self) -> float:
        """The Leiden resolution of the populations."""
        return self.selection.resolution or DEFAULT_RESOLUTION

    @cached_property
    def populations(self) -> PopulationClustering:
        """The run's populations at `resolution`. Raises `MissingDataError` if it has none."""
        return self._require_populations(self.run)

    @cached_property
    def cell_type_run(self) -> Run | None:
        """The run whose populations serve as cell types, or None if the cohort's own are used.

        The selected run's populations are used by default if the cohort has no cell types.
        """
        if self.selection.types:
            return self.study.read_run(self.selection.types)
        has_cell_types = len(self.study.cohort.cell_type_names) >= 2
        return self.run if self.run.populations and not has_cell_types else None

    @cached_property
    def typed_cohort(self) -> Cohort:
        """The cohort with the cell types that panels show (see `cell_type_run`)."""
        if self.cell_type_run is None:
            return self.study.cohort
        return self._require_populations(self.cell_type_run).typed_cohort

    def describe_clustering(self) -> str:
        """Return a sentence that names the run, level, unit and k."""
        level, unit = self.selection.level, self.selection.unit
        return f"Run {self.run.manifest.id}, level {level}, {unit} embeddings, k = {self.k}."

    def _require_populations(self, run: Run) -> PopulationClustering:
        saved_names = self.study.read_cluster_names(run.manifest.id)
        if populations := find_populations(self.study.cohort, run, self.resolution, saved_names):
            return populations
        celllens_run_numbers = [
            number
            for run_id, number in self.study.run_numbers.items()
            if self.study.read_manifest(run_id).celllens
        ]
        if celllens_run_numbers:
            raise MissingDataError(
                "This run has no cell populations. "
                f"Choose run {format_list(celllens_run_numbers)}.",
                options=["run"],
            )
        raise MissingDataError(
            "This run has no cell populations. Train again with the method CellLENS on the Runs "
            "page.",
            options=["method"],
        )
