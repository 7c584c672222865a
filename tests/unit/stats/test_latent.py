"""The diffusion map and rank correlations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from nicheboard.analysis.stats.latent import compute_diffusion_map, compute_rank_correlations


@pytest.mark.parametrize("published", [False, True])
def test_diffusion_map_recovers_the_angle_along_an_arc(published):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 1.6 * np.pi, 1_500)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.03, (1_500, 2))
    first_component = compute_diffusion_map(points, 2, published)[:, 0]
    # Neither coordinate orders the points, and only the noise keeps the map from doing so exactly.
    assert abs(spearmanr(points, angles).statistic[-1, :2]).max() < 0.9
    assert abs(spearmanr(first_component, angles).statistic) > 0.99


def test_published_diffusion_map_matches_a_dense_eigendecomposition():
    points = np.random.default_rng(1).uniform(0, [1, 5], (400, 2))
    whitened = points / points.std(axis=0)
    squared_distances = cdist(whitened, whitened, "sqeuclidean")
    is_neighbour = squared_distances <= np.sort(squared_distances)[:, [63]]
    kernel = np.exp(-squared_distances / 0.04) * (is_neighbour | is_neighbour.T)
    densities = kernel.sum(axis=1) ** 0.1
    kernel /= np.outer(densities, densities)
    eigenvalues, eigenvectors = np.linalg.eig(kernel / kernel.sum(axis=1, keepdims=True))
    expected = eigenvectors[:, np.argsort(-eigenvalues.real)[1:3]].real
    actual = compute_diffusion_map(points, 2, published=True)
    for index in range(2):
        # Eigenvectors have arbitrary signs and scales.
        assert abs(np.corrcoef(actual[:, index], expected[:, index])[0, 1]) > 0.999


def test_rank_correlations_match_scipy_with_ties():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(200, 2)), rng.poisson(0.5, (200, 600)).astype(float)
    expected = spearmanr(first, second).statistic[:2, 2:]
    np.testing.assert_allclose(compute_rank_correlations(first, second), expected, atol=1e-12)


def test_rank_correlations_are_nan_for_a_constant_column():
    values = np.random.default_rng(0).normal(size=(200, 2))
    assert np.isnan(compute_rank_correlations(values, np.ones((200, 1)))).all()
