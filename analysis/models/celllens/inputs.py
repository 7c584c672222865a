"""The inputs of CellLENS: its graphs, initial labels and neighbour compositions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array

from nicheboard.analysis.clustering.centroids import relabel_by_size
from nicheboard.analysis.clustering.leiden import build_neighbour_graph, run_leiden
from nicheboard.analysis.config.defaults import GRAPH_NEIGHBOUR_COUNT
from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.preprocessing.pca import project_on_principal_axes

from .nearest_neighbours import compute_majority_labels, find_nearest_neighbours

_COMPONENT_COUNT = 25
# With fewer components, correlations take too few distinct values to rank neighbours.
_MIN_COMPONENTS_FOR_CORRELATION = 4
_INITIAL_RESOLUTION = 0.5
_VOTING_NEIGHBOUR_COUNT = 7


@dataclass(frozen=True)
class LeidenClusterer:
    """Clusters a sample of `points` by Leiden, and labels the rest by their nearest neighbours.

    Attributes:
        exact: whether neighbours are found by exhaustive search.
    """

    points: FloatArray
    sample_indices: IntArray
    device: torch.device
    exact: bool

    def compute_labels(self, resolutions: Sequence[float], seed: int) -> list[IntArray]:
        """Return every point's cluster at each of `resolutions`."""
        sample = self.points[self.sample_indices]
        graph = build_neighbour_graph(find_graph_neighbours(sample, self.device, self.exact))
        sample_labellings: list[IntArray] = [
            run_leiden(graph, resolution, seed).astype(np.int32) for resolution in resolutions
        ]
        if len(sample) == len(self.points):
            return sample_labellings
        neighbours = find_nearest_neighbours(
            self.points, sample, _VOTING_NEIGHBOUR_COUNT, self.device, self.exact
        )
        labellings = []
        for sample_labels in sample_labellings:
            labels = compute_majority_labels(neighbours, sample_labels)
            labels[self.sample_indices] = sample_labels
            labellings.append(labels)
        return labellings


def find_graph_neighbours(points: FloatArray, device: torch.device, exact: bool) -> IntArray:
    """Return the indices of each point itself and of its `GRAPH_NEIGHBOUR_COUNT` neighbours."""
    return find_nearest_neighbours(points, points, GRAPH_NEIGHBOUR_COUNT + 1, device, exact)


def project_to_correlation_space(features: FloatArray, fit_rows: IntArray) -> FloatArray:
    """Return points whose Euclidean distances rank like the cells' correlation distances.

    Cells are correlated over their leading principal components, which are fitted on `fit_rows`.
    """
    points = project_on_principal_axes(features, fit_rows, _COMPONENT_COUNT)
    if points.shape[1] < _MIN_COMPONENTS_FOR_CORRELATION:
        return points
    points -= points.mean(axis=1, keepdims=True)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    return points


def compute_initial_labels(clusterer: LeidenClusterer, seed: int) -> IntArray:
    """Return the initial labels of a cohort without cell types, numbered by descending size."""
    return relabel_by_size(clusterer.compute_labels([_INITIAL_RESOLUTION], seed)[0])


def build_convolution_matrix(neighbours: IntArray) -> csr_array:
    """Return the GCN matrix D^-½ A D^-½ of (cells, k) `neighbours`.

    A is the binary adjacency, symmetrised and with self-loops, and D holds its degrees.
    """
    cell_count, neighbour_count = neighbours.shape
    row_starts = np.arange(0, neighbours.size + 1, neighbour_count)
    columns = neighbours.ravel().copy()  # `sum_duplicates` sorts in place
    edges = csr_array((np.ones(len(columns), bool), columns, row_starts), (cell_count, cell_count))
    edges.sum_duplicates()
    adjacency: csr_array = csr_array(edges + edges.T + eye_array(cell_count, dtype=bool))
    degrees = np.diff(adjacency.indptr)
    scales = (degrees**-0.5).astype(np.float32)
    adjacency.data = np.repeat(scales, degrees) * scales[adjacency.indices]
    return adjacency


def compute_neighbour_composition(neighbours: IntArray, labels: IntArray) -> FloatArray:
    """Return the (cells, labels) proportions of `labels` among (cells, k) `neighbours`."""
    cell_count, neighbour_count = neighbours.shape
    proportions = np.zeros((cell_count, labels.max() + 1), np.float32)
    for column in neighbours.T:
        proportions[np.arange(cell_count), labels[column]] += 1 / neighbour_count
    return proportions
