"""Comparisons of the selected populations with their partners, with patients as replicates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_MEAN_CELLS
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray, Matrix
from nicheboard.analysis.core.errors import InputError, MissingDataError, format_count, format_list
from nicheboard.analysis.stats.differential import (
    compare_pairs,
    compute_superiority,
    run_mann_whitney_test,
)
from nicheboard.analysis.stats.profiles import compute_marker_means

from .context import AnalysisContext
from .populations import format_population_id

PSEUDOREPLICATION_CAVEAT: Final = (
    "Cells are counted here, and they are not replicates: p and q are too small, and the result "
    "may not generalise to other patients."
)
_MIN_PAIRED_PATIENTS = 3
_GROUP_CODE_COUNT = 3


def get_selected_populations(context: AnalysisContext) -> list[int]:
    """Return the indices of the selected populations; by default that of the largest."""
    return context.populations.get_indices(context.selection.populations or [1])


def find_related_populations(context: AnalysisContext) -> list[int]:
    """Return the indices of the partners for differential expression.

    Without selected partners, these are the populations with the same most frequent initial label
    as a selected one or, if there are none, the population with the nearest marker means.
    """
    populations, selected = context.populations, get_selected_populations(context)
    if partners := _get_selected_partners(context):
        return partners
    candidates = _list_unselected_populations(context)
    initial_labels = populations.initial_label_counts.argmax(axis=1)
    if related := [
        index for index in candidates if initial_labels[index] in initial_labels[selected]
    ]:
        return related
    means = populations.marker_means
    squared_distances = np.nansum((means[candidates] - means[selected].mean(axis=0)) ** 2, axis=1)
    return [candidates[squared_distances.argmin()]]


def find_adjacent_populations(context: AnalysisContext) -> list[int]:
    """Return the indices of the partners for spatial tests.

    Without selected partners, this is the most frequent other population around the selected ones.
    """
    candidates = _list_unselected_populations(context)
    selected = get_selected_populations(context)
    frequencies = context.populations.neighbour_proportions[selected].sum(axis=0)
    return _get_selected_partners(context) or [candidates[frequencies[candidates].argmax()]]


def format_population_names(context: AnalysisContext, indices: Sequence[int]) -> str:
    """Return the full name of a single population, or the ids of several."""
    if len(indices) == 1:
        return context.populations.names[indices[0]]
    return format_list(map(format_population_id, indices), 6)


def build_population_mask(context: AnalysisContext, indices: Sequence[int]) -> BoolArray:
    """Return a mask of the cohort's cells that belong to the populations `indices`."""
    populations = context.populations
    return np.isin(np.arange(populations.population_count), indices)[populations.cell_labels]


@dataclass(frozen=True, eq=False)
class CellContrast:
    """Two groups of cells, compared within patients if enough patients have both.

    Attributes:
        cells: indices into the cohort. The `values` that the methods take have a row for each.
        group_of_cell: 0 or 1 for each of `cells`, or 2 for a cell in neither group.
    """

    context: AnalysisContext
    cells: IntArray | slice
    group_of_cell: IntArray

    @cached_property
    def paired_patients(self) -> IntArray:
        """The indices of the patients with at least `MIN_MEAN_CELLS` cells in each group.

        It is empty if cells are compared instead: with too few patients, or in the published form.
        """
        patient_count = len(self.context.study.cohort.patients)
        cell_counts = np.bincount(
            self._patient_group_codes, minlength=_GROUP_CODE_COUNT * patient_count
        ).reshape(-1, _GROUP_CODE_COUNT)
        patients = np.flatnonzero(cell_counts[:, :2].min(axis=1) >= MIN_MEAN_CELLS)
        if len(patients) < _MIN_PAIRED_PATIENTS or self.context.selection.is_published_form:
            return patients[:0]
        return patients

    @property
    def is_paired(self) -> bool:
        """Whether patients are the replicates."""
        return len(self.paired_patients) > 0

    @property
    def sample_size_text(self) -> str:
        """The sample size, as "12 patients who have both" or "80 and 95 cells"."""
        if self.is_paired:
            return f"{format_count(len(self.paired_patients), 'patient')} who have both"
        first_count, second_count = (int(np.sum(self.group_of_cell == group)) for group in (0, 1))
        return f"{first_count:,} and {format_count(second_count, 'cell')}"

    @property
    def caveat(self) -> str:
        """A sentence that states the unit of replication."""
        if not self.is_paired:
            return PSEUDOREPLICATION_CAVEAT
        return (
            f"Each patient with at least {MIN_MEAN_CELLS} cells in both groups counts once, by the "
            "mean in each group."
        )

    def compute_patient_means(self, values: Matrix) -> list[FloatArray]:
        """Return the (paired patients, columns) means of `values` in each of the two groups."""
        patient_count = len(self.context.study.cohort.patients)
        means = compute_marker_means(
            values, self._patient_group_codes, _GROUP_CODE_COUNT * patient_count
        )
        means = means.reshape(patient_count, _GROUP_CODE_COUNT, -1)[self.paired_patients]
        return [means[:, 0], means[:, 1]]

    def run_rank_tests(self, values: FloatArray) -> pd.DataFrame:
        """Return each column's `mean`, `mean_against`, two-sided Wilcoxon `p` and `superiority`."""
        if self.is_paired:
            tests = compare_pairs(*map(pd.DataFrame, self.compute_patient_means(values)))
            return tests[["mean", "mean_against", "p", "superiority"]]
        first, second = values[self.group_of_cell == 0], values[self.group_of_cell == 1]
        return pd.DataFrame(
            {
                "mean": np.nanmean(first, axis=0),
                "mean_against": np.nanmean(second, axis=0),
                "p": run_mann_whitney_test(first, second),
                "superiority": compute_superiority(first, second),
            }
        )

    @cached_property
    def _patient_group_codes(self) -> IntArray:
        cohort = self.context.study.cohort
        patient_of_slide = pd.factorize(cohort.slides["patient"])[0]
        patient_of_cell = patient_of_slide[cohort.slide_of_cell[self.cells]]
        codes: IntArray = _GROUP_CODE_COUNT * patient_of_cell + self.group_of_cell
        return codes


def _list_unselected_populations(context: AnalysisContext) -> list[int]:
    selected = get_selected_populations(context)
    unselected = [
        index for index in range(context.populations.population_count) if index not in selected
    ]
    if not unselected:
        raise MissingDataError("No population is left to compare with. Choose fewer.")
    return unselected


def _get_selected_partners(context: AnalysisContext) -> list[int]:
    partners = context.populations.get_indices(context.selection.partners)
    if duplicates := set(partners) & set(get_selected_populations(context)):
        raise InputError(
            f"{format_population_id(min(duplicates))} is on both sides of the comparison. Remove "
            "it from the partners.",
            options=["partners"],
        )
    return partners
