"""Nearest-centroid assignment and the vectorised k-means for slides."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from nicheboard.analysis.clustering.centroids import assign_to_centroids
from nicheboard.analysis.clustering.small_kmeans import fit_kmeans_for_each_k


@given(st.integers(0, 1_000))
def test_fit_kmeans_for_each_k_converges_near_scikit_learns_inertia(seed):
    points = np.random.default_rng(seed).dirichlet(np.ones(5), 150) ** 0.5
    for k, fits in fit_kmeans_for_each_k(points, range(2, 13, 5), seed).items():
        labels = fits[0]
        centroids = np.array([points[labels == cluster].mean(axis=0) for cluster in range(k)])
        assert np.array_equal(assign_to_centroids(points, centroids), labels)
        assert (np.diff(np.bincount(labels)) <= 0).all()
        inertia = ((points - centroids[labels]) ** 2).sum()
        # The points have no clusters, so two sets of five starts reach different local optima.
        assert inertia < 1.08 * KMeans(k, n_init=5, random_state=seed).fit(points).inertia_


@given(st.integers(0, 999), st.sampled_from([1, 3, 20]), st.sampled_from([1e-6, 1, 1e3]))
def test_assign_to_centroids_handles_float16(seed, dimension_count, scale):
    rng = np.random.default_rng(seed)
    points = (scale * rng.normal(size=(300, 64))).astype(np.float16)[:, :dimension_count]
    centroids = (scale * rng.normal(size=(7, dimension_count))).astype(np.float32)
    distances = np.linalg.norm(points.astype(float)[:, None] - centroids, axis=2)
    assigned_distances = distances[np.arange(300), assign_to_centroids(points, centroids)]
    np.testing.assert_allclose(assigned_distances, distances.min(axis=1), atol=1e-3 * scale)
