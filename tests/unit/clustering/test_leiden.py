"""CellLENS's refinement of Leiden clusters."""

import numpy as np

from nicheboard.analysis.clustering.centroids import relabel_by_size
from nicheboard.analysis.clustering.leiden import refine_clusters


def test_refine_clusters_splits_off_compact_labels_only():
    # Rows are clusters and columns initial labels. The first cluster is mixed; of its two most
    # frequent labels, the first is compact and the second is spread over three clusters.
    counts = np.array([[100, 90, 60, 0], [0, 90, 0, 900], [0, 90, 0, 900], [0, 0, 0, 40]])
    clusters, labels = (
        np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape)
    )
    refined = relabel_by_size(refine_clusters(clusters, labels))
    assert np.bincount(refined).tolist() == [990, 990, 150, 100, 40]
