"""Agreement between two clusterings of the same cells."""

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray, IntArray


def compute_adjusted_rand_index(tables: IntArray) -> FloatArray:
    """Return the adjusted Rand index of each contingency table in (..., rows, columns) `tables`.

    The index is NaN where it is undefined, as when both clusterings have a single cluster.
    """
    counts = tables.astype(float)
    joint_pairs = _count_ordered_pairs(counts)
    row_pairs = _count_ordered_pairs(counts.sum(axis=-1, keepdims=True))
    column_pairs = _count_ordered_pairs(counts.sum(axis=-2, keepdims=True))
    all_pairs = _count_ordered_pairs(counts.sum(axis=(-2, -1), keepdims=True))
    expected_pairs = row_pairs * column_pairs / all_pairs.clip(1)
    max_excess = (row_pairs + column_pairs) / 2 - expected_pairs
    return np.asarray((joint_pairs - expected_pairs) / np.where(max_excess > 0, max_excess, np.nan))


def _count_ordered_pairs(counts: FloatArray) -> FloatArray:
    return np.asarray((counts * (counts - 1)).sum(axis=(-2, -1)))
