"""The marker profiles of clusters."""

import numpy as np

from nicheboard.analysis.stats.profiles import compute_marker_means


def test_compute_marker_means_ignores_missing_values():
    expression = np.array([[1, np.nan], [3, 4], [5, 6]], np.float32)
    assert compute_marker_means(expression, np.array([0, 0, 1]), 2).tolist() == [[2, 4], [5, 6]]
