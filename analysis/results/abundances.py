"""The slides that an analysis uses, their neighbourhood abundances and their slide groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.config.option_types import SlideProfileKind
from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_group_means
from nicheboard.analysis.core.caching import shared_property
from nicheboard.analysis.core.errors import InputError, MissingDataError, format_list
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.profiles import compute_row_proportions
from nicheboard.analysis.stats.slide_groups import (
    SlideGroupSweep,
    compute_slide_profiles,
    fit_slide_groups,
    run_slide_group_sweep,
)

from .clustering_keys import parse_clustering_key
from .neighbourhoods import NeighbourhoodClustering


@dataclass(frozen=True)
class SlideSet:
    """A subset of a cohort's slides, each with enough cells for its proportions to be reliable.

    Attributes:
        indices: the ascending row indices of the slides in `cohort.slides`.
    """

    cohort: Cohort
    indices: tuple[int, ...]

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> SlideSet:
        """Return all slides of `cohort` that have at least `MIN_SLIDE_CELLS` cells."""
        is_large_enough = cohort.slides["cells"] >= MIN_SLIDE_CELLS
        return cls(cohort, tuple(np.flatnonzero(is_large_enough).tolist()))

    @cached_property
    def is_full_cohort(self) -> bool:
        """Whether the set has every slide that is large enough."""
        return self == self.from_cohort(self.cohort)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The `slide`, `patient` and `cells` of each slide, indexed by `indices`."""
        return self.cohort.slides.iloc[list(self.indices)]

    @cached_property
    def patients(self) -> pd.Index:
        """The patients who have a slide in the set."""
        patients: pd.Index = pd.Index(self.table["patient"].unique(), name="patient")
        return patients

    @cached_property
    def patient_indices(self) -> IntArray:
        """The index in `patients` of each slide's patient."""
        return self.patients.get_indexer(pd.Index(self.table["patient"]))

    @cached_property
    def slide_counts(self) -> pd.Series:
        """The number of slides of each patient."""
        return pd.Series(np.bincount(self.patient_indices).astype(float), self.patients)

    def average_by_patient(self, slide_values: pd.DataFrame) -> pd.DataFrame:
        """Average `slide_values`, indexed like `table`, by patient. Missing values are skipped."""
        return slide_values.groupby(self.table["patient"], sort=False).mean()

    def compute_patient_proportions(
        self, counts: IntArray, cluster_names: Sequence[str]
    ) -> pd.DataFrame:
        """Convert (slides, clusters) `counts` to proportions, and average them by patient."""
        means = compute_group_means(compute_row_proportions(counts), self.patient_indices)
        return pd.DataFrame(means, self.patients, list(cluster_names))


@dataclass(frozen=True, eq=False)
class Abundances:
    """The abundance of each neighbourhood on a set of slides, and the resulting slide groups.

    Attributes:
        profile: the transform of the counts by which slides are grouped.
        is_published_form: whether the number of slide groups is chosen as in the paper.
    """

    neighbourhoods: NeighbourhoodClustering
    slides: SlideSet
    profile: SlideProfileKind = "root-shares"
    is_published_form: bool = False

    @property
    def has_default_grouping(self) -> bool:
        """Whether slides are grouped with the default settings, for which a run stores groups."""
        return self.profile == "root-shares" and not self.is_published_form

    @cached_property
    def counts(self) -> IntArray:
        """Cell counts with shape (slides, k)."""
        return self.neighbourhoods.slide_counts[self.slides.table.index]

    @cached_property
    def slide_proportions(self) -> pd.DataFrame:
        """The proportion of each slide's cells in each neighbourhood, with names as columns."""
        proportions = compute_row_proportions(self.counts)
        return pd.DataFrame(proportions, self.slides.table.index, self.neighbourhoods.names)

    @cached_property
    def patient_proportions(self) -> pd.DataFrame:
        """The mean of `slide_proportions` for each patient."""
        return self.slides.compute_patient_proportions(self.counts, self.neighbourhoods.names)

    @shared_property
    def group_sweep(self) -> SlideGroupSweep:
        """The slide groups at each candidate number of groups, and the suggested number."""
        if self._is_frozen:
            return self._select_frozen_sweep()
        if self._stored_sweep and self.slides.is_full_cohort:
            return self._stored_sweep
        return run_slide_group_sweep(
            self._compute_profiles(),
            self.slides.patient_indices,
            self._seed,
            self.is_published_form,
        )

    def get_group_labels(self, group_count: int) -> IntArray:
        """Return the group index of each slide when there are `group_count` groups."""
        labels_by_count = self.group_sweep.labels
        if group_count in labels_by_count:
            return labels_by_count[group_count]
        if self._is_frozen:
            raise InputError(f"This frozen run has {format_list(labels_by_count)} slide groups.")
        return fit_slide_groups(self._compute_profiles(), group_count, self._seed)

    @property
    def _is_frozen(self) -> bool:
        """Whether the run was applied from another study, so that nothing may be refitted."""
        return bool(self.neighbourhoods.run.manifest.origin)

    @property
    def _seed(self) -> int:
        return self.neighbourhoods.run.manifest.settings.seed

    @property
    def _stored_sweep(self) -> SlideGroupSweep | None:
        """The sweep that the run stores for the full cohort, if it matches these settings."""
        summary = self.neighbourhoods.stored_summary
        return summary.grouping if summary and self.has_default_grouping else None

    def _select_frozen_sweep(self) -> SlideGroupSweep:
        """Return the stored groups, which come from the source study, for `slides` only."""
        if (sweep := self._stored_sweep) is None:
            raise MissingDataError(self._describe_frozen_groups())
        all_slides = SlideSet.from_cohort(self.slides.cohort)
        rows = np.searchsorted(all_slides.indices, self.slides.indices)
        subset_labels = {count: labels[rows] for count, labels in sweep.labels.items()}
        return replace(sweep, labels=subset_labels)

    def _describe_frozen_groups(self) -> str:
        clustering = self.neighbourhoods
        summaries = clustering.run.summaries
        grouped = [parse_clustering_key(key) for key in summaries if summaries[key].grouping]
        available_ks = sorted(
            k for unit, level, k in grouped if (unit, level) == (clustering.unit, clustering.level)
        )
        if not available_ks:
            return "This frozen run has no slide groups, as one of its cohorts has too few slides."
        return (
            "This frozen run has slide groups only with the default settings, at "
            f"k = {format_list(available_ks)}. Choose one of those, or split the patients by "
            "another variable."
        )

    def _compute_profiles(self) -> FloatArray:
        areas: FloatArray = np.ones(len(self.counts))
        if self.profile == "log-density":  # the areas are costly, and no other profile uses them
            areas = self.slides.cohort.relative_areas[self.slides.table.index]
        return compute_slide_profiles(self.counts, areas, self.profile)


# Contexts with equal arguments share one instance, and thus its cached properties.
get_abundances = lru_cache(maxsize=32)(Abundances)
