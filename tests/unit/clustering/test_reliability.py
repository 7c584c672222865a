"""Assignment confidence and cluster recurrence, on points with a known answer."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from nicheboard.analysis.clustering.reliability import (
    compute_assignment_confidence,
    compute_cluster_recurrence,
    compute_pair_variances,
    transfer_displacement,
)


def test_assignment_confidence_equals_gaussian_posterior():
    centroids = np.array([[0, 0], [5, 0]], np.float32)
    points = np.random.default_rng(0).normal(size=(20_000, 2)) + centroids.repeat(10_000, axis=0)
    densities = np.array([multivariate_normal(centroid).pdf(points) for centroid in centroids])
    variances = compute_pair_variances(points, centroids)
    confidence = compute_assignment_confidence(points, centroids, variances)
    # The variance is estimated from hard assignments, so it is slightly too small.
    np.testing.assert_allclose(confidence, densities.max(axis=0) / densities.sum(axis=0), atol=0.02)


CENTROIDS = np.array([[0.0, 0], [20, 0], [20, 6]])


@pytest.fixture
def points_and_replicates():
    """Three clusters, and one replicate in which the points of the last two are shuffled."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(900, 2)) + CENTROIDS.repeat(300, axis=0)
    return points, np.r_[points[:300], rng.permutation(points[300:])][None]


def test_cluster_recurrence_is_low_for_shuffled_clusters(points_and_replicates):
    (overlaps,) = compute_cluster_recurrence(*points_and_replicates, CENTROIDS)
    assert overlaps[0] == 1
    assert overlaps[1:].max() < 0.45  # two random halves have a Jaccard index of 1/3


def test_cluster_recurrence_is_nan_for_empty_cluster(points_and_replicates):
    centroids = np.r_[CENTROIDS, [[99, 99]]]
    assert np.isnan(compute_cluster_recurrence(*points_and_replicates, centroids)[0, 3])


def test_transfer_displacement_reproduces_affine_map_and_noise():
    rng, stretch = np.random.default_rng(0), np.array([1.2, 1, 0.7])
    before, points = rng.normal(size=(5_000, 3)), rng.normal(1, size=(5_000, 3))
    after = before * stretch + 2 + rng.normal(0, 0.1, before.shape)
    noise = transfer_displacement(points, before, after) - (points * stretch + 2)
    # With 5,000 points, the standard errors are about 0.003.
    np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.01)
    np.testing.assert_allclose(noise.std(axis=0), 0.1, atol=0.01)
