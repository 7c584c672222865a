"""Slide effects on markers, and the permutation test of batch effects."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from nicheboard.analysis.stats.quality import compute_slide_effects, estimate_batch_effect


@pytest.fixture(scope="module")
def marker_data():
    """Two markers, slides and cell types. Half of the second's variance lies between slides."""
    rng = np.random.default_rng(0)
    slides, cell_types = rng.integers(700, size=20_000), rng.integers(4, size=20_000)
    values = rng.normal(size=(20_000, 2)) + 5 * cell_types[:, None]
    values[:, 1] += rng.normal(size=700)[slides]
    return values, slides, cell_types


def test_compute_slide_effects_recovers_planted_variance(marker_data):
    # With 700 slides, the standard error of the second estimate is about 0.015.
    assert compute_slide_effects(*marker_data) == pytest.approx([0, 0.5], abs=0.03)


def test_compute_slide_effects_matches_for_sparse_input(marker_data):
    values, slides, cell_types = marker_data
    counts = values.clip(0).round()
    np.testing.assert_allclose(
        compute_slide_effects(counts, slides, cell_types),
        compute_slide_effects(csr_array(counts), slides, cell_types),
    )


def test_estimate_batch_effect_gives_uniform_p_without_effect():
    rng, batches = np.random.default_rng(0), np.arange(24) % 3
    p_values = [estimate_batch_effect(rng.normal(size=(24, 4)), batches)[1] for _ in range(60)]
    # The mean of 60 uniform values has a standard error of 0.037.
    assert 0.4 < np.mean(p_values) < 0.6
