"""Leiden clustering of a nearest-neighbour graph, and CellLENS's refinement of the clusters."""

import random

import igraph
import numpy as np
from scipy.stats import entropy

from nicheboard.analysis.core.arrays import IntArray, compute_contingency_table

# Entropies are in nats: of the labels in a cluster, and of the clusters that hold a label.
_MIN_MIXED_CLUSTER_ENTROPY = 0.75
_MAX_COMPACT_LABEL_ENTROPY = 1.0
_MAX_SPLITS_PER_CLUSTER = 2
_MIN_SPLIT_CELLS = 50


def build_neighbour_graph(neighbours: IntArray) -> igraph.Graph:
    """Build the undirected graph of (points, k) `neighbours`, without loops or repeated edges."""
    point_count, neighbour_count = neighbours.shape
    sources = np.repeat(np.arange(point_count), neighbour_count)
    targets = neighbours.ravel()
    edge_keys = np.minimum(sources, targets) * point_count + np.maximum(sources, targets)
    unique_keys = np.unique(edge_keys[sources != targets])
    return igraph.Graph(point_count, np.column_stack(np.divmod(unique_keys, point_count)))


def run_leiden(graph: igraph.Graph, resolution: float, seed: int) -> IntArray:
    """Return each vertex's cluster, maximising the modularity at `resolution`."""
    igraph.set_random_number_generator(random.Random(seed))
    partition = graph.community_leiden("modularity", resolution=resolution, n_iterations=2)
    return np.array(partition.membership)


def refine_clusters(clusters: IntArray, initial_labels: IntArray) -> IntArray:
    """Split the two most frequent `initial_labels` off each mixed cluster, as new clusters.

    A label is not split off if it is spread over many clusters, or has few cells in this one.
    """
    cluster_count, label_count = clusters.max() + 1, initial_labels.max() + 1
    counts = compute_contingency_table(clusters, initial_labels, (cluster_count, label_count))
    is_mixed = entropy(counts + 1e-12, axis=1) > _MIN_MIXED_CLUSTER_ENTROPY
    is_compact = entropy(counts + 1e-12, axis=0) < _MAX_COMPACT_LABEL_ENTROPY
    new_cluster_of_pair = np.arange(len(counts))[:, None].repeat(label_count, axis=1)
    for cluster in np.flatnonzero(is_mixed):
        for label in np.argsort(-counts[cluster], kind="stable")[:_MAX_SPLITS_PER_CLUSTER]:
            if counts[cluster, label] >= _MIN_SPLIT_CELLS and is_compact[label]:
                new_cluster_of_pair[cluster, label] = new_cluster_of_pair.max() + 1
    return np.asarray(new_cluster_of_pair[clusters, initial_labels])
