"""The spatially coherent directions of an embedding: those in which adjacent bags agree.

They solve a generalised eigenproblem that maximises the proportion of the bags' variance that
remains after local averaging.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array

from nicheboard.analysis.core.arrays import FloatArray, normalise_signs

from .tissue_graph import TissueGraph, build_averaging_matrix

_MIN_DIRECTIONS, _MAX_DIRECTIONS = 3, 24
# Relative to the total variance per input feature.
_RIDGE_PENALTY = 0.1
_AVERAGING_ITERATIONS = 2
# A direction's weight falls steeply below this multiple of the shuffled bags' retained variance.
_NULL_MULTIPLE = 1.4
_SIGNAL_EXPONENT = 3
# After weighting, a direction's variance is its retained variance to this power.
_VARIANCE_EXPONENT = 0.85
# Directions with a smaller weighted standard deviation, relative to the first, are dropped.
_MIN_RELATIVE_DEVIATION = 0.1
# The retained variance at which a direction has weight 0.5 in a bag's context.
_HALF_WEIGHT_VARIANCE = 0.1


@dataclass(frozen=True)
class Coherence:
    """Directions of an embedding, in descending order of spatial coherence.

    Attributes:
        axes: (width, directions). The bags have unit variance along each.
        retained_variance: (directions,), the proportion of it that remains after local averaging.
        null_retained_variance: the highest such proportion after the bags are shuffled.
    """

    axes: FloatArray
    retained_variance: FloatArray
    null_retained_variance: float

    @property
    def weighted_axes(self) -> FloatArray:
        """The axes weighted by their coherence relative to chance, without the weakest."""
        retained = self.retained_variance
        noise_level = _NULL_MULTIPLE * self.null_retained_variance
        signal = retained**2 / (retained**2 + noise_level**2)
        weights = np.sqrt(retained ** (_VARIANCE_EXPONENT - 1) * signal**_SIGNAL_EXPONENT)
        deviations = weights * np.sqrt(retained)
        strong_count = int(np.sum(deviations >= _MIN_RELATIVE_DEVIATION * deviations[0]))
        direction_count = max(_MIN_DIRECTIONS, strong_count)
        return (self.axes * weights / weights.max())[:, :direction_count].astype(np.float32)


def compute_coherence(
    values: FloatArray, tissue: TissueGraph, feature_count: int, between_slide_weight: float = 0
) -> Coherence:
    """Find the coherent directions of (cells, width) `values` on `tissue`.

    `feature_count` is the number of input features from which `values` were computed. Differences
    between slides may be staining, so they are multiplied by `between_slide_weight`.
    """
    bag_sizes = np.bincount(tissue.bag_of_cell)[:, None]
    root_weights = np.sqrt(bag_sizes / bag_sizes.sum()).astype(np.float32)
    bag_means = tissue.compute_bag_means(values)
    centred = bag_means - np.average(bag_means, axis=0, weights=bag_sizes[:, 0]).astype(np.float32)
    covariance = _compute_scatter(centred * root_weights)
    ridge = _RIDGE_PENALTY * np.trace(covariance) / feature_count or 1
    covariance += np.eye(len(covariance)) * ridge
    averaging_matrix = build_averaging_matrix(tissue.bag_adjacency)

    def solve_eigenproblem(bag_values: FloatArray) -> tuple[FloatArray, FloatArray]:
        for _ in range(_AVERAGING_ITERATIONS):
            bag_values = averaging_matrix @ bag_values
        eigenvalues, eigenvectors = eigh(_compute_scatter(bag_values * root_weights), covariance)
        return eigenvalues[::-1].clip(1e-9), eigenvectors[:, ::-1]

    within_slide = tissue.compute_bag_means(tissue.centre_by_slide(values))
    between_slides = centred - within_slide
    retained, axes = solve_eigenproblem(within_slide + between_slide_weight * between_slides)
    shuffled = np.random.default_rng(0).permutation(within_slide * root_weights) / root_weights
    null_retained, _ = solve_eigenproblem(shuffled)
    direction_count = min(_MAX_DIRECTIONS, feature_count)
    return Coherence(
        axes=normalise_signs(axes[:, :direction_count]),
        retained_variance=retained[:direction_count],
        null_retained_variance=float(null_retained[0]),
    )


def compute_bag_context(features: FloatArray, tissue: TissueGraph) -> FloatArray:
    """Return the context of each cell's bag, as (cells, directions).

    The context is the mean of the adjacent bags, centred by slide and projected on the coherent
    directions of the (cells, features) `features`.
    """
    coherence = compute_coherence(features, tissue, features.shape[1])
    retained = coherence.retained_variance
    axes = coherence.axes * retained / (retained + _HALF_WEIGHT_VARIANCE)
    bag_means = tissue.compute_bag_means(tissue.centre_by_slide(features))
    bag_scores = bag_means @ axes.astype(np.float32)
    without_loops = csr_array(tissue.bag_adjacency - diags_array(tissue.bag_adjacency.diagonal()))
    context: FloatArray = build_averaging_matrix(without_loops) @ bag_scores
    return context[tissue.bag_of_cell]


def _compute_scatter(rows: FloatArray) -> FloatArray:
    rows = rows.astype(np.float64)
    scatter: FloatArray = rows.T @ rows
    return scatter
