"""Sample patches of adjacent cells, so that geometry checks cost the same at any slide size."""

from typing import Final

import numpy as np
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import FloatArray, IntArray

_PATCH_COUNT = 4
# The result of `compute_exclusion` for uniformly random points. Segmented cells give about 0.7.
RANDOM_EXCLUSION: Final = 0.42
_MIN_CELL_EXCLUSION = 0.52
# The ratio of the 75th to the 25th percentile of nearest-neighbour distances.
_MAX_GRID_SPREAD = 1.1


def sample_patches(positions: FloatArray, max_count: int) -> IntArray:
    """Return the sorted indices of at most `max_count` `positions` in a few square patches."""
    if len(positions) <= max_count:
        return np.arange(len(positions))
    x, y = np.ascontiguousarray(positions.T)
    patch_size = max_count // _PATCH_COUNT
    centre_rows = (2 * np.arange(_PATCH_COUNT) + 1) * len(x) // (2 * _PATCH_COUNT)
    distances = (np.maximum(np.abs(x - x[row]), np.abs(y - y[row])) for row in centre_rows)
    return np.unique([np.argpartition(distance, patch_size)[:patch_size] for distance in distances])


def find_neighbours(positions: FloatArray, rank: int = 1) -> tuple[FloatArray, IntArray]:
    """Return the distance to each row's `rank`-th nearest other row, and that row's index."""
    distances, indices = KDTree(positions, balanced_tree=False).query(positions, k=[1, rank + 1])
    # Among coincident points, the tree may return another point before the query point itself.
    is_self = indices[:, 1] == np.arange(len(positions))
    return distances[:, 1], np.where(is_self, indices[:, 0], indices[:, 1])


def compute_exclusion(distances: FloatArray) -> float:
    """Measure volume exclusion as the 5th over the 25th percentile of neighbour `distances`.

    The result is 1 on a grid, and lower the more often points come close together.
    """
    percentile_5, percentile_25 = np.quantile(distances, [0.05, 0.25], method="nearest")
    return float(percentile_5 / percentile_25) if percentile_25 else 0


def has_exclusion(distances: FloatArray) -> bool:
    """Return whether neighbour `distances` show the volume exclusion of cells in one tissue."""
    return compute_exclusion(distances) > _MIN_CELL_EXCLUSION


def is_grid(distances: FloatArray) -> bool:
    """Return whether neighbour `distances` are as uniform as in a regular array of spots."""
    lower, upper = np.quantile(distances, [0.25, 0.75], method="nearest")
    return bool(upper < _MAX_GRID_SPREAD * lower)
