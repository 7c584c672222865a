"""Diffusion maps of an embedding, and rank correlations of its dimensions with other features."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, eigsh

from nicheboard.analysis.core.arrays import FloatArray, Matrix, iter_chunks, to_dense

_NEIGHBOUR_COUNT = 64
_DENSITY_EXPONENT = 0.1
_PUBLISHED_EPSILON = 0.01
_COLUMNS_PER_CHUNK = 512


def compute_diffusion_map(points: FloatArray, component_count: int, published: bool) -> FloatArray:
    """Return the (points, `component_count`) diffusion components of (points, dimensions).

    With `published`, the points are whitened and the kernel has a fixed bandwidth, as in the paper.
    That disconnects the graph in more than a few dimensions, so the default bandwidth is adaptive.
    """
    points = points - points.mean(axis=0)
    if published:
        points = points / points.std(axis=0).clip(1e-6)
    kernel = _build_kernel(points, published)
    density_scaling = diags_array(kernel.sum(axis=1) ** -_DENSITY_EXPONENT)
    kernel = density_scaling @ kernel @ density_scaling
    root_degrees = np.sqrt(kernel.sum(axis=1))
    degree_scaling = diags_array(1 / root_degrees)
    transition_matrix = csr_array(degree_scaling @ kernel @ degree_scaling)
    stationary_vector = root_degrees / np.linalg.norm(root_degrees)
    eigenvectors = _find_leading_eigenvectors(transition_matrix, stationary_vector, component_count)
    components = eigenvectors / root_degrees[:, None]
    components /= components.std(axis=0).clip(1e-30)
    # An eigenvector's sign is arbitrary. Fixing it keeps maps from flipping between levels.
    signs = np.where(points[:, 0] @ components < 0, -1, 1)
    return np.asarray(components * signs, np.float32)


def compute_rank_correlations(first: FloatArray, second: Matrix) -> FloatArray:
    """Return Spearman's correlation of each column of `first` with each column of `second`.

    A missing value takes the middle rank, and a constant column gives NaN.
    """
    first_ranks = _compute_unit_ranks(first).T
    correlations = [
        first_ranks @ _compute_unit_ranks(to_dense(second[:, chunk]))
        for chunk in iter_chunks(second.shape[1], _COLUMNS_PER_CHUNK)
    ]
    return np.hstack([np.empty((len(first_ranks), 0)), *correlations])


def _compute_unit_ranks(values: FloatArray) -> FloatArray:
    """Return each column's ranks, centred and scaled to unit length."""
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata(values, axis=0, nan_policy="omit")
    centred = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    norms = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(norms > 0, norms, np.nan))


def _build_kernel(points: FloatArray, has_fixed_bandwidth: bool) -> csr_array:
    """Return the symmetric Gaussian kernel over each point's nearest neighbours and itself."""
    from sklearn.neighbors import NearestNeighbors  # slow to import

    point_count, neighbour_count = len(points), min(_NEIGHBOUR_COUNT, len(points))
    points = points.astype(np.float32)
    index = NearestNeighbors(n_neighbors=neighbour_count).fit(points)
    distances, neighbours = index.kneighbors(points)
    squared_distances = distances.astype(float) ** 2
    bandwidths: FloatArray = np.full(point_count, 2 * np.sqrt(_PUBLISHED_EPSILON))
    if not has_fixed_bandwidth:
        # Without a floor, many equal points (tissue of one cell type) would be disconnected.
        radii = np.sqrt(squared_distances.max(axis=1))
        bandwidths = radii.clip(max(float(radii.mean()), 1e-6))
    weights = np.exp(-squared_distances / (bandwidths[:, None] * bandwidths[neighbours]))
    row_offsets = neighbour_count * np.arange(point_count + 1)
    kernel = csr_array(
        (weights.ravel(), neighbours.ravel(), row_offsets), shape=(point_count, point_count)
    )
    return kernel.maximum(kernel.T)


def _find_leading_eigenvectors(
    transition_matrix: csr_array, stationary_vector: FloatArray, count: int
) -> FloatArray:
    """Return the `count` leading eigenvectors after the trivial `stationary_vector`."""

    def apply_deflated_matrix(vector: FloatArray) -> FloatArray:
        stationary_part = stationary_vector * (stationary_vector @ vector)
        return np.asarray(transition_matrix @ vector - stationary_part)

    initial_vector = np.random.default_rng(0).normal(size=len(stationary_vector))
    operator = LinearOperator(transition_matrix.shape, apply_deflated_matrix, dtype=float)
    eigenvalues, eigenvectors = eigsh(
        operator, count, which="LA", v0=initial_vector, ncv=min(40, len(initial_vector)), tol=1e-5
    )
    return np.asarray(eigenvectors[:, np.argsort(-eigenvalues)])
