"""Spatial smoothing of embeddings: the published fixed radius, and an adaptive diffusion."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.parallel import count_free_cores, map_in_threads

from .coherence import compute_coherence
from .tissue_graph import TissueGraph, build_averaging_matrix

_MIN_ITERATIONS, _MAX_VALIDATED_ITERATIONS = 4, 32
# Separating neighbourhoods needs somewhat more smoothing than predicting held-out bags.
_ITERATION_MULTIPLIER = 1.2
_BETWEEN_SLIDE_WEIGHT = 0.5
# The proportions of the iteration count for diffusion over cells, and over bags.
_CELL_ITERATION_PROPORTION, _BAG_ITERATION_PROPORTION = 0.5, 0.7
# In mean squared norms of the diffused cells.
_SATURATION_MULTIPLE = 3
# In median squared differences between adjacent bags.
_EDGE_MULTIPLE = 6


def average_within_radius(
    embedding: FloatArray, coordinates: FloatArray, radius: float
) -> FloatArray:
    """Average each row of `embedding` over the rows within `radius`, itself included.

    This is the published smoothing. It removes the arbitrary borders between bags.
    """
    row_count = len(coordinates)
    first, second = KDTree(coordinates).query_pairs(radius, output_type="ndarray").T
    weights = np.ones(len(first), np.float32)
    pairs = coo_array((weights, (first, second)), (row_count, row_count)).tocsr()
    degrees = np.bincount(first, minlength=row_count) + np.bincount(second, minlength=row_count)
    averaged: FloatArray = embedding + pairs @ embedding + pairs.T @ embedding
    averaged /= 1 + degrees[:, None]
    return averaged


@dataclass(frozen=True)
class AdaptiveSmoother:
    """Diffuses the coherent directions of an embedding at a short and a long range.

    The short-range diffusion runs over adjacent cells. The long-range one runs over adjacent bags
    and preserves edges: it is damped between bags that differ.

    Attributes:
        axes: (width, directions), the projection of the embedding.
        centre: (directions,), the mean of the projected embedding.
        iteration_count: the amount of diffusion, chosen by hold-out validation.
        saturation_scale: the squared norm at which a cell's norm starts to saturate.
        edge_scale: the squared difference between bags at which their edge is damped by 1/e.
    """

    axes: FloatArray
    centre: FloatArray
    iteration_count: float
    saturation_scale: float
    edge_scale: float

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, FloatArray]) -> Self:
        """Restore the smoother from the result of `to_arrays`."""
        iteration_count, saturation_scale, edge_scale = arrays["scales"].tolist()
        return cls(arrays["axes"], arrays["centre"], iteration_count, saturation_scale, edge_scale)

    def to_arrays(self) -> dict[str, FloatArray]:
        """Return the arrays by their keys in the study format."""
        scales = np.array([self.iteration_count, self.saturation_scale, self.edge_scale])
        return {"axes": self.axes, "centre": self.centre, "scales": scales}

    def transform(self, embedding: FloatArray, tissue: TissueGraph) -> FloatArray:
        """Smooth a (cells, width) `embedding`, giving (cells, 2 × directions)."""
        cell_averaging = build_averaging_matrix(tissue.adjacency)
        cell_iterations = _CELL_ITERATION_PROPORTION * self.iteration_count
        diffused = _diffuse_values(
            embedding @ self.axes - self.centre, cell_averaging, cell_iterations
        )
        short_range = _bound_norms(diffused, self.saturation_scale)

        bag_values = tissue.compute_bag_means(short_range)
        bag_weights = tissue.bag_adjacency.copy()
        differences = _compute_edge_differences(bag_values, bag_weights)
        bag_weights.data *= np.exp(-differences / self.edge_scale)
        bag_iterations = _BAG_ITERATION_PROPORTION * self.iteration_count
        long_range = _diffuse_values(
            bag_values, build_averaging_matrix(bag_weights), bag_iterations
        )
        return np.hstack([short_range, cell_averaging @ long_range[tissue.bag_of_cell]])


def fit_adaptive_smoother(
    embedding: FloatArray, tissue: TissueGraph, feature_count: int
) -> AdaptiveSmoother:
    """Fit a smoother to the (cells, width) `embedding` of `feature_count` input features."""
    coherence = compute_coherence(embedding, tissue, feature_count, _BETWEEN_SLIDE_WEIGHT)
    # Row-major, as a stored run reads it: BLAS rounds products differently in the other layout.
    axes = np.ascontiguousarray(coherence.weighted_axes)
    projected = embedding @ axes
    centre = projected.mean(axis=0, dtype=np.float64).astype(np.float32)

    averaging_matrix = build_averaging_matrix(tissue.adjacency)
    validated_count = _select_iteration_count(projected, tissue, averaging_matrix)
    iteration_count = max(_MIN_ITERATIONS, _ITERATION_MULTIPLIER * validated_count)
    cell_iterations = _CELL_ITERATION_PROPORTION * iteration_count
    diffused = _diffuse_values(projected - centre, averaging_matrix, cell_iterations)
    mean_squared_norm = float(_compute_squared_norms(diffused).mean(dtype=np.float64))
    saturation_scale = _SATURATION_MULTIPLE * mean_squared_norm or 1.0

    bag_values = tissue.compute_bag_means(_bound_norms(diffused, saturation_scale))
    differences = _compute_edge_differences(bag_values, tissue.bag_adjacency)
    differences = differences[differences > 0]
    edge_scale = _EDGE_MULTIPLE * float(np.median(differences)) if len(differences) else 1.0
    return AdaptiveSmoother(axes, centre, iteration_count, saturation_scale, edge_scale)


def _select_iteration_count(
    values: FloatArray, tissue: TissueGraph, averaging_matrix: csr_array
) -> int:
    """Return the iteration count at which a random half of the bags best predicts the rest."""
    values = tissue.centre_by_slide(values)
    is_observed = (np.random.default_rng(0).random(len(values)) < 0.5)[tissue.bag_of_cell]
    held_out_cells = np.flatnonzero(~is_observed)
    targets = values[held_out_cells]
    # The last column diffuses the weight of the observed cells, which normalises the others.
    sums = np.column_stack([values, np.ones(len(values), np.float32)]) * is_observed[:, None]
    errors = []
    for _ in range(_MAX_VALIDATED_ITERATIONS):
        sums = averaging_matrix @ sums
        held_out_sums = sums[held_out_cells]
        predictions = held_out_sums[:, :-1] / held_out_sums[:, -1:].clip(1e-12)
        errors.append(_compute_squared_norms(predictions - targets).sum(dtype=np.float64))
    return 1 + int(np.argmin(errors))


def _diffuse_values(
    values: FloatArray, averaging_matrix: csr_array, iteration_count: float
) -> FloatArray:
    """Apply `averaging_matrix` repeatedly. A fractional last iteration is interpolated."""

    def diffuse_columns(columns: FloatArray) -> FloatArray:
        for _ in range(int(iteration_count)):
            columns = averaging_matrix @ columns
        fraction = iteration_count % 1
        diffused: FloatArray = columns + fraction * (averaging_matrix @ columns - columns)
        return diffused

    column_groups = np.array_split(values, min(count_free_cores(), values.shape[1]), axis=1)
    return np.hstack(list(map_in_threads(diffuse_columns, column_groups)))


def _bound_norms(values: FloatArray, saturation_scale: float) -> FloatArray:
    """Shrink each row to a norm below 1, so that k-means does not cut an extreme patch in rings."""
    divisors = np.sqrt(_compute_squared_norms(values) + saturation_scale)
    bounded: FloatArray = values / divisors[:, None]
    return bounded


def _compute_edge_differences(values: FloatArray, adjacency: csr_array) -> FloatArray:
    """Return the squared difference of `values` across each edge, aligned with `adjacency.data`."""
    source_values = np.repeat(values, np.diff(adjacency.indptr), axis=0)
    return _compute_squared_norms(source_values - values[adjacency.indices])


def _compute_squared_norms(rows: FloatArray) -> FloatArray:
    squared_norms: FloatArray = np.einsum("ij,ij->i", rows, rows)
    return squared_norms
