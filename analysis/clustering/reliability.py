"""The reliability of a clustering: the recurrence of clusters and the confidence of labels."""

import numpy as np
from scipy.special import expit

from nicheboard.analysis.core.arrays import (
    FloatArray,
    compute_contingency_table,
    compute_jaccard_matrix,
    iter_chunks,
)

from .centroids import assign_to_centroids, fit_kmeans

_CHUNK_ROWS = 2**14
_RANDOM_START_COUNT = 2
_MAX_INERTIA_RATIO = 1.005
# Smaller singular values, relative to the largest, are float16 rounding error.
_SINGULAR_VALUE_CUTOFF = 1e-3


def transfer_displacement(points: FloatArray, before: FloatArray, after: FloatArray) -> FloatArray:
    """Displace (points, width) `points` as reference points moved from `before` to `after`.

    The affine part of the displacement is fitted by least squares. Its residuals are resampled
    and added to `points`.
    """
    reference_design = np.column_stack([before, np.ones(len(before))])
    design = np.column_stack([points, np.ones(len(points))])
    displacement = after.astype(np.float64) - before
    coefficients = np.linalg.lstsq(reference_design, displacement, rcond=_SINGULAR_VALUE_CUTOFF)[0]
    residuals = displacement - reference_design @ coefficients
    resampled_residuals = np.random.default_rng(0).choice(residuals, len(points))
    displaced: FloatArray = points + design @ coefficients + resampled_residuals
    return displaced


def compute_cluster_recurrence(
    points: FloatArray, replicates: FloatArray, centroids: FloatArray
) -> FloatArray:
    """Return each cluster's best Jaccard index with a cluster of each replicate: (replicates, k).

    `replicates` (replicates, points, dimensions) are other embeddings of `points`. Each is
    clustered from `centroids` and from random starts. The random fit is used unless its inertia is
    clearly higher, as a rerun could have produced it. An empty cluster gets NaN.
    """
    k = len(centroids)
    labels = assign_to_centroids(points, centroids)
    best_indices = []
    for seed, replicate in enumerate(replicates.astype(np.float64)):
        warm_fit = fit_kmeans(replicate, k, initial_centroids=centroids)
        random_fit = fit_kmeans(replicate, k, seed=seed, start_count=_RANDOM_START_COUNT)
        fit = random_fit if random_fit.inertia < _MAX_INERTIA_RATIO * warm_fit.inertia else warm_fit
        overlap_counts = compute_contingency_table(labels, fit.labels, (k, k))
        best_indices.append(compute_jaccard_matrix(overlap_counts).max(axis=1))
    return np.where(np.bincount(labels, minlength=k) > 0, best_indices, np.nan)


def compute_pair_variances(sample: FloatArray, centroids: FloatArray) -> FloatArray:
    """Return the pooled within-cluster variance along the line between two centroids: (k, k)."""
    residuals = sample.astype(np.float64) - centroids[assign_to_centroids(sample, centroids)]
    covariance = residuals.T @ residuals / len(sample)
    differences = centroids[:, None] - centroids
    quadratic_forms = np.sum(differences @ covariance * differences, axis=2)
    squared_lengths = np.sum(differences**2, axis=2).clip(1e-20)
    variances: FloatArray = (quadratic_forms / squared_lengths).clip(1e-20)
    return variances


def compute_assignment_confidence(
    points: FloatArray, centroids: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return each point's probability of its nearest cluster against the second nearest.

    `variances` is the result of `compute_pair_variances`. Values range from 0.5 to 1.
    """
    confidence = np.empty(len(points), np.float32)
    squared_norms = np.sum(centroids**2, axis=1)
    for rows in iter_chunks(len(points), _CHUNK_ROWS):
        # Squared distances without the term |x|², which cancels in the margin.
        distances = squared_norms - 2 * points[rows].astype(np.float32) @ centroids.T
        row_indices = np.arange(len(distances))
        nearest = distances.argmin(axis=1)
        min_distances = distances[row_indices, nearest]
        distances[row_indices, nearest] = np.inf
        second_nearest = distances.argmin(axis=1)
        margins = distances[row_indices, second_nearest] - min_distances
        confidence[rows] = expit(margins / (2 * variances[nearest, second_nearest]))
    return confidence
