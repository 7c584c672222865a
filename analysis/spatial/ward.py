"""Exact Ward clustering of cell positions, without a distance matrix.

Ward's cost is reducible: merging two clusters never brings them nearer to a third. So all pairs
of mutual nearest neighbours can be merged at once, and a k-d tree can find them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.core.parallel import map_in_threads

# Costs within this relative difference are tied: a change of unit or offset moves them by less.
TIE_TOLERANCE = 1e-7
_INITIAL_NEIGHBOUR_COUNT = 6
_CANDIDATES_PER_CHUNK = 2**16
# Merges slightly above `max_height` are included, so that the limit never splits a tied group.
_MAX_HEIGHT_SLACK = 1.001

# A cell of each of the two merged clusters, and the height, for several merges.
type _Merges = tuple[IntArray, IntArray, FloatArray]


@dataclass(frozen=True)
class Dendrogram:
    """The lowest merges of a dendrogram.

    Merge `i` joins the clusters of `first_cells[i]` and `second_cells[i]` at `heights[i]`. Heights
    are on the scale of scikit-learn's `distance_threshold`, and are not sorted.
    """

    cell_count: int
    first_cells: IntArray
    second_cells: IntArray
    heights: FloatArray

    def compute_labels(self, threshold: float) -> IntArray:
        """Return each cell's cluster after all merges below `threshold`."""
        is_merged = self.heights < threshold
        edges = self.first_cells[is_merged], self.second_cells[is_merged]
        graph = coo_array((np.ones(is_merged.sum(), np.int8), edges), (self.cell_count,) * 2)
        labels: IntArray = connected_components(graph, directed=False)[1]
        return labels


def compute_ward_dendrogram(
    positions: FloatArray,
    slide_of_cell: IntArray,
    max_height: float = np.inf,
    min_merge_count: int | None = None,
) -> Dendrogram:
    """Find all merges within each slide up to `max_height`.

    With `min_merge_count`, stop once that many of the lowest merges are known. `positions` is
    (cells, 2). The result does not depend on the order of the rows.
    """
    representatives, sizes, centroids, initial_merges = _init_clusters(positions, slide_of_cell)
    merges = [initial_merges]
    # Ties are broken by rank within the slide, so `max_height` and other slides have no effect.
    ranks = np.arange(len(centroids)) - np.searchsorted(centroids[:, 2], centroids[:, 2])
    while len(centroids) > 1:
        slide_offsets = centroids[:, 2]
        partners, heights = _find_merge_partners(centroids, sizes, ranks)
        is_low = heights <= max_height * _MAX_HEIGHT_SLACK
        is_active = is_low & (slide_offsets[partners] == slide_offsets)
        if not is_active.any():
            break
        clusters = np.arange(len(centroids))
        first = np.flatnonzero(is_active & (partners[partners] == clusters) & (clusters < partners))
        if not len(first):  # near-ties can form a cycle without a mutual pair
            first = np.flatnonzero(is_active)[[heights[is_active].argmin()]]
        second = partners[first]
        merges.append((representatives[first], representatives[second], heights[first]))

        sizes[first] += sizes[second]
        second_weights = (sizes[second] / sizes[first])[:, None]
        centroids[first] += (centroids[second] - centroids[first]) * second_weights
        is_active[second] = False
        representatives, ranks = representatives[is_active], ranks[is_active]
        sizes, centroids = sizes[is_active], centroids[is_active]

        all_heights = np.concatenate([merge_heights for _, _, merge_heights in merges])
        if min_merge_count and len(all_heights) >= min_merge_count:
            last_index = min_merge_count - 1
            max_height = min(max_height, float(np.partition(all_heights, last_index)[last_index]))
    columns = (np.concatenate(column) for column in zip(*merges, strict=True))
    return Dendrogram(len(positions), *columns)


def _init_clusters(
    positions: FloatArray, slide_of_cell: IntArray
) -> tuple[IntArray, FloatArray, FloatArray, _Merges]:
    """Create one cluster for each distinct position, sorted by slide, x and y.

    Returns a cell of each cluster, the clusters' sizes, their (x, y, slide offset) centroids, and
    the merges of coincident cells at height 0.
    """
    order = np.lexsort((positions[:, 1], positions[:, 0], slide_of_cell))
    shifted_positions = positions[order].astype(np.float64) - positions.min(axis=0)
    # Slides are stacked far enough apart that one tree serves them all.
    slide_gap = 4 * np.sqrt(len(order)) * (shifted_positions.max() or 1.0)
    points = np.column_stack([shifted_positions, slide_of_cell[order] * slide_gap])
    is_duplicate = np.r_[False, (points[1:] == points[:-1]).all(axis=1)]
    starts, duplicates = np.flatnonzero(~is_duplicate), np.flatnonzero(is_duplicate)
    sizes = np.diff(starts, append=len(order)).astype(np.float64)
    merges = order[duplicates - 1], order[duplicates], np.zeros(len(duplicates))
    return order[starts], sizes, points[starts], merges


def _find_merge_partners(
    centroids: FloatArray, sizes: FloatArray, ranks: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return each cluster's cheapest partner and the height of that merge."""
    cluster_count = len(centroids)
    tree = KDTree(centroids, balanced_tree=False, compact_nodes=False)
    partners, heights = np.empty(cluster_count, np.int64), np.empty(cluster_count)
    min_size = float(sizes.min())
    neighbour_count = _INITIAL_NEIGHBOUR_COUNT

    def search_neighbours(clusters: IntArray) -> IntArray:
        """Store the best of `neighbour_count` neighbours. Return the clusters that need more."""
        distances, neighbours = tree.query(centroids[clusters], neighbour_count + 1)
        costs = distances * _compute_ward_factor(sizes[clusters, None], sizes[neighbours])
        costs[neighbours == clusters[:, None]] = np.inf
        min_costs = costs.min(axis=1)
        is_tied = costs <= min_costs[:, None] * (1 + TIE_TOLERANCE)
        priorities = np.where(
            is_tied, _hash_rank_pairs(ranks[clusters, None], ranks[neighbours]), 0
        )
        partners[clusters] = neighbours[np.arange(len(clusters)), priorities.argmax(axis=1)]
        heights[clusters] = min_costs
        # A small cluster beyond the furthest neighbour might still be cheaper.
        lower_bounds = distances[:, -1] * _compute_ward_factor(sizes[clusters], min_size)
        uncertain_clusters: IntArray = clusters[lower_bounds <= min_costs * (1 + TIE_TOLERANCE)]
        return uncertain_clusters

    pending = np.arange(cluster_count)
    while len(pending):
        neighbour_count = min(neighbour_count, cluster_count - 1)
        chunk_count = min(1 + len(pending) * neighbour_count // _CANDIDATES_PER_CHUNK, len(pending))
        chunks = np.array_split(pending, chunk_count)
        pending = np.concatenate(list(map_in_threads(search_neighbours, chunks)))
        if neighbour_count == cluster_count - 1:
            break
        neighbour_count *= 3
    return partners, heights


def _compute_ward_factor(first_sizes: FloatArray, second_sizes: FloatArray | float) -> FloatArray:
    """Return the ratio of a merge's height to the distance between the two centroids."""
    return np.sqrt(2 * first_sizes * second_sizes / (first_sizes + second_sizes))


def _hash_rank_pairs(first_ranks: IntArray, second_ranks: IntArray) -> IntArray:
    """Return a symmetric, non-zero hash of each pair of ranks, with which ties are broken.

    If the lowest rank won, a regular grid would have one mutual pair per round. A hash gives many.
    """
    lower, upper = np.minimum(first_ranks, second_ranks), np.maximum(first_ranks, second_ranks)
    hashes: IntArray = (lower << 32 | upper).astype(np.uint64)
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(32)
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes |= np.uint64(1)
    return hashes
