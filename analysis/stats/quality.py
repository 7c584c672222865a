"""Quality-control statistics: markers without signal, slide effects and batch effects."""

from typing import cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nicheboard.analysis.core.arrays import FloatArray, IntArray, Matrix, build_indicator_matrix

_PERMUTATION_COUNT = 999


def count_cells_with_signal(markers: Matrix) -> IntArray:
    """Count, for each column of one slide's (cells, markers), the cells above its minimum."""
    if isinstance(markers, csr_array):
        return np.bincount(markers.indices[markers.data != 0], minlength=markers.shape[1])
    return np.asarray(np.count_nonzero(markers > np.fmin.reduce(markers), axis=0))


def compute_slide_effects(expression: Matrix, slides: IntArray, cell_types: IntArray) -> FloatArray:
    """Return the proportion of each marker's variance within cell types that the slide explains.

    This is an adjusted R², so without an effect it is about zero for any number of slides.
    """
    type_index = pd.factorize(cell_types)[0]
    type_slide_index = pd.factorize(cell_types + (cell_types.max() + 1) * slides.astype(int))[0]
    values: Matrix = expression.astype(float)
    if isinstance(values, np.ndarray):
        values = np.nan_to_num(values - pd.DataFrame(values).mean().to_numpy())
    total = _compute_pooled_variance(values, type_index)
    residual = _compute_pooled_variance(values, type_slide_index)
    return np.asarray(1 - residual / np.where(total > 0, total, np.nan)).clip(0, 1)


def estimate_batch_effect(profiles: FloatArray, batches: IntArray) -> tuple[float, float]:
    """Return the adjusted R² of `batches` for (slides, features) `profiles`, and its p."""
    centred = profiles - profiles.mean(axis=0)
    batch_sizes = np.bincount(batches)
    batch_offsets = np.cumsum(batch_sizes) - batch_sizes

    def compute_between_sum_of_squares(labels: IntArray) -> float:
        sums = np.add.reduceat(centred[np.argsort(labels)], batch_offsets)
        return float(np.sum(sums**2 / batch_sizes[:, None]))

    rng = np.random.default_rng(0)
    permutations = (rng.permutation(batches) for _ in range(_PERMUTATION_COUNT))
    null_statistics = np.array([*map(compute_between_sum_of_squares, permutations)])
    threshold = compute_between_sum_of_squares(batches) * (1 - 1e-9)
    p = (1 + np.sum(null_statistics >= threshold)) / (1 + _PERMUTATION_COUNT)

    total = _compute_pooled_variance(profiles, np.zeros_like(batches)).sum()
    residual = _compute_pooled_variance(profiles, batches).sum()
    r_squared = max(0, float(1 - residual / total)) if total > 1e-12 else 0
    return r_squared, float(p)


def _compute_pooled_variance(values: Matrix, groups: IntArray) -> FloatArray:
    """Return each column's variance within `groups`, without densifying a sparse matrix."""
    group_sizes = np.bincount(groups)
    sums = cast(Matrix, build_indicator_matrix(groups, len(group_sizes)) @ values)
    sum_of_squares = (values * values).sum(axis=0) - (1 / group_sizes) @ (sums * sums)
    degrees_of_freedom = len(groups) - len(group_sizes)
    return np.asarray(sum_of_squares / (degrees_of_freedom or np.nan))
