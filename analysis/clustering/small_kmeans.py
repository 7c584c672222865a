"""Many k-means fits of a few thousand points, vectorised over the fits.

Slides are grouped at every k and from several seeds for every clustering of a run, and also in the
server. One scikit-learn call per fit is too slow for that, and the server cannot import PyTorch.
"""

from collections.abc import Sequence

import numpy as np

from nicheboard.analysis.config.defaults import KMEANS_SEED_COUNT
from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks

from .centroids import relabel_by_size

_KS_PER_BATCH = 9
_CANDIDATES_PER_CENTROID = 3
_MAX_ITERATIONS = 100
_RELATIVE_TOLERANCE = 1e-6


def fit_kmeans_for_each_k(points: FloatArray, ks: Sequence[int], seed: int) -> dict[int, IntArray]:
    """Return the (seeds, points) labels of (points, dimensions) `points` for each of `ks`.

    Fits are in ascending order of inertia. Within a fit, label 0 is the largest cluster.
    """
    centred_points = points - points.mean(axis=0)
    labels_by_k: dict[int, IntArray] = {}
    for chunk in iter_chunks(len(ks), _KS_PER_BATCH):
        batch_ks = ks[chunk]
        k_of_fit = np.repeat(batch_ks, KMEANS_SEED_COUNT)
        rng = np.random.default_rng([seed, *batch_ks])
        initial_centroids = _init_centroids(centred_points, k_of_fit, rng)
        labels, inertias = _run_lloyd(centred_points, initial_centroids, k_of_fit)
        for k in batch_ks:
            ranked_fits = labels[k_of_fit == k][inertias[k_of_fit == k].argsort(kind="stable")]
            labels_by_k[k] = np.array([relabel_by_size(fit) for fit in ranked_fits], np.uint8)
    return labels_by_k


def _init_centroids(points: FloatArray, k_of_fit: IntArray, rng: np.random.Generator) -> FloatArray:
    """Return (fits, max k, dimensions) initial centroids, by greedy k-means++."""
    squared_norms = (points**2).sum(axis=1)
    centroids = np.zeros((len(k_of_fit), k_of_fit.max(), points.shape[1]), np.float32)
    # The squared distance to the nearest centroid. Ones make the first draw uniform.
    min_distances = np.ones((len(k_of_fit), len(points)))
    for cluster in range(k_of_fit.max()):
        fits = np.flatnonzero(k_of_fit > cluster)
        cumulative = min_distances[fits].cumsum(axis=1)
        candidate_count = _CANDIDATES_PER_CENTROID if cluster else 1
        draws = rng.random((len(fits), candidate_count)) * cumulative[:, -1:]
        candidates = (cumulative[:, None] < draws[..., None]).sum(axis=2)

        distances = (-2 * points[candidates.ravel()] @ points.T).reshape(*candidates.shape, -1)
        distances += squared_norms
        distances += squared_norms[candidates][..., None]
        distances.clip(0, min_distances[fits, None] if cluster else None, out=distances)
        best_candidates = np.arange(len(fits)), distances.sum(axis=2).argmin(axis=1)
        min_distances[fits] = distances[best_candidates]
        centroids[fits, cluster] = points[candidates[best_candidates]]
    return centroids


def _run_lloyd(
    points: FloatArray, centroids: FloatArray, k_of_fit: IntArray
) -> tuple[IntArray, FloatArray]:
    """Update `centroids` in place until each fit converges.

    Returns the (fits, points) labels, and each fit's inertia up to a shared constant.
    """
    # The column of ones adds the centroids' norms in one product and counts members in the other.
    augmented = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
    is_used = np.arange(centroids.shape[1]) < k_of_fit[:, None]
    unused_penalty = np.where(is_used, 0, np.float32(1e30))

    def compute_scores(fits: IntArray) -> FloatArray:
        """Return |c|² - 2 c·x as (fits, clusters, points)."""
        max_k = k_of_fit[fits].max()
        used_centroids = centroids[fits, :max_k]
        squared_norms = (used_centroids**2).sum(axis=2) + unused_penalty[fits, :max_k]
        weights = np.dstack([-2 * used_centroids, squared_norms]).reshape(squared_norms.size, -1)
        return np.asarray(weights @ augmented.T).reshape(*squared_norms.shape, -1)

    active_fits = all_fits = np.arange(len(k_of_fit))
    for _ in range(_MAX_ITERATIONS):
        memberships = compute_scores(active_fits)
        np.equal(memberships, memberships.min(axis=1, keepdims=True), out=memberships)
        fit_count, max_k, point_count = memberships.shape
        totals = (memberships.reshape(-1, point_count) @ augmented).reshape(fit_count, max_k, -1)
        sums, counts = totals[..., :-1], totals[..., -1:]
        previous = centroids[active_fits, :max_k]
        updated = np.where(counts > 0, sums / counts.clip(1), previous)
        centroids[active_fits, :max_k] = updated
        shifts = abs(updated - previous).max(axis=(1, 2))
        active_fits = active_fits[shifts > _RELATIVE_TOLERANCE * abs(updated).max()]
        if not len(active_fits):
            break
    scores = compute_scores(all_fits)
    return scores.argmin(axis=1), scores.min(axis=1).sum(axis=1, dtype=np.float64)
