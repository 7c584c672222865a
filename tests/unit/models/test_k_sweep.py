"""The PyTorch k-means and the k sweep."""

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import fowlkes_mallows_score, pairwise_distances_argmin

from nicheboard.analysis.clustering.centroids import assign_to_centroids
from nicheboard.analysis.config.stage_settings import KSweepSettings
from nicheboard.analysis.models.k_sweep import run_k_sweep
from nicheboard.analysis.models.kmeans import BatchedKMeans, init_kmeans_plus_plus

CPU = torch.device("cpu")


def run_sweep(points, **settings):
    return run_k_sweep(points, KSweepSettings(**settings), 0, CPU, lambda: None)


@pytest.mark.parametrize(("dimension_count", "k"), [(1, 6), (5, 12), (40, 30)])
def test_batched_kmeans_matches_scikit_learn(dimension_count, k):
    points = make_blobs(9_000, dimension_count, centers=20, cluster_std=4, random_state=0)[0]
    points = (points - points.mean(axis=0)).astype(np.float32)
    tensor, generator = torch.as_tensor(points), torch.Generator().manual_seed(0)
    kmeans = BatchedKMeans(tensor, CPU)
    fits = kmeans.fit(init_kmeans_plus_plus(tensor, 5, k, generator), 40)
    inertias = [fit.inertia + np.square(points, dtype=float).sum() for fit in fits]
    # Both take the best of five starts, which differ by up to 2% between local optima.
    assert min(inertias) < 1.02 * KMeans(k, n_init=5, random_state=0).fit(points).inertia_

    labellings = kmeans.predict(torch.stack([fit.centroids for fit in fits])).numpy()
    for fit, labels, inertia in zip(fits, labellings, inertias, strict=True):
        centroids = fit.centroids.numpy()
        expected = pairwise_distances_argmin(points, centroids)
        # float32 rounding may reassign a point that is equidistant from two centroids.
        assert (labels == expected).mean() > 0.999
        assert (assign_to_centroids(points, centroids) == expected).mean() > 0.999
        assert inertia == pytest.approx(((points - centroids[expected]) ** 2).sum(), rel=0.01)


def test_k_sweep_search_lowers_the_inertia():
    points = make_blobs(3_000, 6, centers=40, cluster_std=2, random_state=0)[0]

    def compute_total_inertia(search):
        centroids_by_k, _ = run_sweep(points, max_k=25, search=search)
        return sum(
            np.sum((points - centroids[assign_to_centroids(points, centroids)]) ** 2)
            for centroids in centroids_by_k.values()
        )

    # A gain of 0.5% over all k is far above the convergence tolerance of 0.01%.
    assert compute_total_inertia(search=True) < 0.995 * compute_total_inertia(search=False)


def test_k_sweep_recovers_separated_clusters_as_most_stable():
    points, true_labels = make_blobs(3_000, 8, centers=7, random_state=1)
    centroids_by_k, stability = run_sweep(points, max_k=14)
    assert fowlkes_mallows_score(true_labels, assign_to_centroids(points, centroids_by_k[7])) == 1
    assert stability[7] > max(stability[5], stability[6], stability[14])


def test_k_sweep_stops_at_the_number_of_distinct_points():
    centroids_by_k, _ = run_sweep(np.repeat(np.eye(4), [40, 30, 20, 10], axis=0))
    assert list(centroids_by_k) == [2, 3, 4]
    np.testing.assert_allclose(centroids_by_k[4], np.eye(4), atol=1e-5)
