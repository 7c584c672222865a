"""Batch correction that preserves each batch's cell composition.

A batch is modelled as a shift and a stretch of each feature, the same for all its cells. Both are
estimated by comparing the batch's cells of each state (a k-means cluster) with that state in the
whole cohort. A patient who is rich in one state therefore stays so after the correction.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nicheboard.analysis.clustering.centroids import (
    assign_to_centroids,
    count_distinct_points,
    fit_kmeans,
)
from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    build_indicator_matrix,
    compress_labels,
    compute_group_means,
    sample_evenly,
)

_SAMPLE_CELLS = 200_000
_MIN_SAMPLE_CELLS_PER_BATCH = 300
_STATE_SAMPLE_CELLS = 20_000
_STATE_COUNT = 24
_STATE_REFIT_COUNT = 3
_ITERATION_COUNT = 6
# A state with this many cells in a batch has weight 0.5. Weights saturate at 1, so that large
# states do not dominate the regression.
_HALF_WEIGHT_CELLS = 10
# Shrinks the stretch towards 1.
_RIDGE_PENALTY = 1.0
_MAX_STRETCH = 2.0


@dataclass(frozen=True)
class BatchCorrection:
    """The effect of each group on each feature, as (groups, features) arrays.

    A group is a batch, or a slide in a stored run.
    """

    shift: FloatArray
    stretch: FloatArray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, FloatArray]) -> Self:
        """Restore the correction from the result of `to_arrays`."""
        return cls(shift=arrays["shift"], stretch=arrays["stretch"])

    def to_arrays(self) -> dict[str, FloatArray]:
        """Return the arrays by their keys in the study format."""
        return {"shift": self.shift, "stretch": self.stretch}

    def correct_features(self, features: FloatArray, group_of_cell: IntArray) -> FloatArray:
        """Remove the effect of each cell's group from (cells, features) `features`."""
        corrected: FloatArray = (features - self.shift[group_of_cell]) / self.stretch[group_of_cell]
        return corrected


def sample_batches_evenly(batch_of_cell: IntArray) -> IntArray:
    """Return ascending cell indices, with about the same number from each batch."""
    batch_sizes = np.bincount(batch_of_cell)
    batch_count = int(np.count_nonzero(batch_sizes))
    max_cells = max(_MIN_SAMPLE_CELLS_PER_BATCH, _SAMPLE_CELLS // batch_count)
    cells_by_batch = np.split(np.argsort(batch_of_cell, kind="stable"), np.cumsum(batch_sizes)[:-1])
    samples = [cells[sample_evenly(len(cells), max_cells)] for cells in cells_by_batch]
    return np.sort(np.concatenate(samples))


def fit_cell_states(features: FloatArray, batch_of_cell: IntArray) -> FloatArray:
    """Return the (states, features) centroids of the cells after batch correction.

    The states and the correction depend on each other, so they are fitted alternately.
    """
    batch_of_cell = compress_labels(batch_of_cell)
    sample = sample_evenly(len(features), _STATE_SAMPLE_CELLS)
    correction = _init_correction(features, batch_of_cell, features.mean(axis=0))
    for _ in range(_STATE_REFIT_COUNT):
        points = correction.correct_features(features[sample], batch_of_cell[sample])
        states = fit_kmeans(points, min(_STATE_COUNT, count_distinct_points(points))).centroids
        correction = _refine_correction(correction, features, batch_of_cell, states)
    return states


def fit_batch_correction(
    features: FloatArray, batch_of_cell: IntArray, states: FloatArray
) -> BatchCorrection:
    """Fit the correction that aligns each batch with `states`. Batches are numbered from 0."""
    correction = _init_correction(features, batch_of_cell, np.zeros(1))
    return _refine_correction(correction, features, batch_of_cell, states)


def _init_correction(
    features: FloatArray, batch_of_cell: IntArray, target_mean: FloatArray
) -> BatchCorrection:
    """Shift each batch's mean to `target_mean`.

    This overcorrects on purpose, so that no state forms around the staining of one batch.
    """
    shift = (compute_group_means(features, batch_of_cell) - target_mean).astype(np.float32)
    return BatchCorrection(shift, np.ones_like(shift))


def _refine_correction(
    correction: BatchCorrection, features: FloatArray, batch_of_cell: IntArray, states: FloatArray
) -> BatchCorrection:
    """Alternately assign cells to `states` and regress each batch's state means on `states`."""
    batch_count, state_count = len(correction.shift), len(states)
    for _ in range(_ITERATION_COUNT):
        corrected = correction.correct_features(features, batch_of_cell)
        pair_of_cell = batch_of_cell * state_count + assign_to_centroids(corrected, states)
        indicators = build_indicator_matrix(pair_of_cell, batch_count * state_count)
        counts = indicators.sum(axis=1).reshape(batch_count, state_count, 1)
        means = (indicators @ features).reshape(batch_count, state_count, -1) / counts.clip(1)

        # Weighted ridge regression over the states, for each batch and feature.
        weights = counts / (counts + _HALF_WEIGHT_CELLS)
        reference_mean = (weights * states).sum(axis=1) / weights.sum(axis=1)
        batch_mean = (weights * means).sum(axis=1) / weights.sum(axis=1)
        centred_states = states - reference_mean[:, None]
        covariance = (weights * centred_states * means).sum(axis=1)
        variance = (weights * centred_states**2).sum(axis=1)
        stretch = (covariance + _RIDGE_PENALTY) / (variance + _RIDGE_PENALTY)
        stretch = stretch.clip(1 / _MAX_STRETCH, _MAX_STRETCH)
        shift = (batch_mean - stretch * reference_mean).astype(np.float32)
        correction = BatchCorrection(shift, stretch)
    return correction
