"""Nearest-centroid assignment, and k-means through scikit-learn."""

from typing import NamedTuple

import numpy as np

from nicheboard.analysis.config.defaults import KMEANS_SEED_COUNT
from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks

_CHUNK_ROWS = 2**12
# Below this width, a contiguous copy of the transpose makes the product faster.
_MIN_WIDTH_WITHOUT_COPY = 16


class KMeansFit(NamedTuple):
    """The (k, dimensions) centroids of a fit, its (points,) labels and its inertia."""

    centroids: FloatArray
    labels: IntArray
    inertia: float


def fit_kmeans(
    points: FloatArray,
    k: int,
    *,
    seed: int = 0,
    start_count: int = 1,
    initial_centroids: FloatArray | None = None,
) -> KMeansFit:
    """Cluster (points, dimensions) `points`, and return the best of `start_count` fits.

    Each fit starts from `initial_centroids`, or by default from k-means++.
    """
    from sklearn.cluster import KMeans  # slow to import, and most tables never need it

    init = "k-means++" if initial_centroids is None else initial_centroids
    estimator = KMeans(k, init=init, n_init=start_count, random_state=seed).fit(points)
    return KMeansFit(estimator.cluster_centers_, estimator.labels_, estimator.inertia_)


def fit_centroids(points: FloatArray, k: int, seed: int) -> FloatArray:
    """Return the (k, dimensions) centroids of the best of several fits, largest cluster first."""
    start_seeds = np.random.SeedSequence([seed, k]).generate_state(KMEANS_SEED_COUNT)
    points = points.astype(np.float64)
    fits = [fit_kmeans(points, k, seed=int(start_seed)) for start_seed in start_seeds]
    # Threads sum the inertia in any order. Rounding keeps that noise from breaking ties.
    best_fit = min(fits, key=lambda fit: np.float32(fit.inertia))
    return sort_centroids_by_size(best_fit.centroids, best_fit.labels)


def sort_centroids_by_size(centroids: FloatArray, labels: IntArray) -> FloatArray:
    """Sort `centroids` in descending order of their number of `labels`."""
    cluster_sizes = np.bincount(labels, minlength=len(centroids))
    return centroids[np.argsort(-cluster_sizes, kind="stable")]


def relabel_by_size(labels: IntArray) -> IntArray:
    """Renumber `labels` from 0 without gaps, in descending order of frequency."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def count_distinct_points(points: FloatArray) -> int:
    """Count the distinct rows of `points`, which is the largest possible k."""
    return len(np.unique(points, axis=0))


def assign_to_centroids(points: FloatArray, centroids: FloatArray) -> IntArray:
    """Return the uint8 index of the nearest centroid to each row of finite `points`."""
    k = len(centroids)
    labels = np.empty(len(points), np.uint8)
    half_squared_norms = (centroids**2).sum(axis=1, keepdims=True) / 2
    reversed_ranks = np.arange(k, 0, -1, dtype=np.uint8)[:, None]
    for rows in iter_chunks(len(points), _CHUNK_ROWS):
        # c·x - |c|²/2 is largest for the nearest centroid.
        scores = np.dot(centroids, _to_columns(points[rows]))
        scores -= half_squared_norms
        # Equivalent to argmax, which is several times slower over so short an axis.
        is_nearest = (scores == scores.max(axis=0)).view(np.uint8)
        labels[rows] = k - (is_nearest * reversed_ranks).max(axis=0)
    return labels


def _to_columns(points: FloatArray) -> FloatArray:
    """Return `points` as (dimensions, points), with float16 converted to float32."""
    is_narrow = points.shape[1] < _MIN_WIDTH_WITHOUT_COPY
    transposed = np.ascontiguousarray(points.T) if is_narrow else points.T
    return _convert_to_float32(transposed) if points.dtype == np.float16 else transposed


def _convert_to_float32(values: FloatArray) -> FloatArray:
    """Convert finite float16 `values` by bit operations, as numpy's cast is slow."""
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13  # aligns the mantissas
    bits &= ~0x7000_0000  # clears the sign extension from the exponent
    converted = bits.view(np.float32)
    converted *= np.float32(2.0**112)  # the difference between the exponent biases
    return converted
