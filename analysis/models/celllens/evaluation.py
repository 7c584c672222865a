"""The evaluation of CellLENS: baseline embeddings, the four published scores, and UMAP layouts."""

import random
from collections.abc import Sequence

import igraph
import numpy as np
import torch
from sklearn import config_context, metrics

from nicheboard.analysis.clustering.leiden import build_neighbour_graph, run_leiden
from nicheboard.analysis.config.stage_settings import CellLensSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_rows
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.preprocessing.pca import project_on_principal_axes
from nicheboard.analysis.preprocessing.standardisation import compute_column_moments
from nicheboard.analysis.storage.populations import (
    SCORE_NAMES,
    SCORED_CLUSTER_COUNTS,
    SCORED_RESOLUTIONS,
)

from .inputs import find_graph_neighbours

_MIN_RESOLUTION, _MAX_RESOLUTION = 0.005, 12.0
_MAX_BISECTION_STEPS = 7
_MAX_CANONICAL_VARIATES = 20
_UMAP_EPOCHS = 200
_UMAP_MIN_DISTANCE = 0.3


def standardise_embedding(embedding: FloatArray) -> FloatArray:
    """Return float32 z-scores. A nearly constant column is noise, and is not scaled up fully."""
    means, deviations = compute_column_moments(embedding)
    scales = deviations.clip(1e-4 * deviations.max() or 1)
    return np.asarray((embedding - means.astype(np.float32)) / scales.astype(np.float32))


def compute_baseline_embeddings(markers: FloatArray, composition: FloatArray) -> list[FloatArray]:
    """Return three baselines, from (cells, markers) and (cells, labels) arrays.

    They are the markers, their concatenation with the composition, and the markers' canonical
    variates (CCA) against the composition.
    """
    blocks = [standardise_embedding(block).astype(np.float64) for block in (markers, composition)]
    marker_basis, composition_basis = map(_compute_column_basis, blocks)
    rotation = np.linalg.svd(marker_basis.T @ composition_basis, full_matrices=False).U
    canonical_variates = marker_basis @ rotation[:, :_MAX_CANONICAL_VARIATES]
    return [
        markers,
        np.hstack(blocks).astype(np.float32),
        standardise_embedding(canonical_variates.astype(np.float32)),
    ]


def compute_published_scores(
    embeddings: Sequence[FloatArray],
    settings: CellLensSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> FloatArray:
    """Score random samples of each z-scored embedding, as in `_compute_sample_scores`.

    Returns (embeddings, scores, cluster counts, samples).
    """
    sample_count = settings.score_samples
    shape = len(embeddings), len(SCORE_NAMES), len(SCORED_CLUSTER_COUNTS), sample_count
    scores = np.full(shape, np.nan, np.float32)
    for index, embedding in enumerate(embeddings):
        for sample_index in range(sample_count):
            completed_count = index * sample_count + sample_index
            progress.update(RunStage.SCORING, completed_count, len(embeddings) * sample_count)
            rows = sample_rows(len(embedding), settings.score_cells, seed + sample_index)
            points = standardise_embedding(embedding[rows])
            scores[index, ..., sample_index] = _compute_sample_scores(points, seed, device)
    return scores


def compute_umap(points: FloatArray, seed: int, device: torch.device) -> FloatArray:
    """Return the (points, 2) UMAP layout of `points`, initialised from their first two PCs."""
    neighbours = find_graph_neighbours(points, device, exact=True)
    sources = np.repeat(np.arange(len(points)), neighbours.shape[1])
    targets = neighbours.ravel()
    edges = np.column_stack([sources, targets])[sources != targets]
    graph = igraph.Graph(len(points), edges, directed=True)
    distances = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)

    components = project_on_principal_axes(points, np.arange(len(points)), 2)
    initial_layout = np.random.default_rng(seed).normal(0, 0.01, (len(points), 2))
    initial_layout[:, : components.shape[1]] += 4 * standardise_embedding(components)
    igraph.set_random_number_generator(random.Random(seed))
    layout = graph.layout_umap(
        dist=(distances + 1e-6).tolist(),
        seed=initial_layout.tolist(),
        min_dist=_UMAP_MIN_DISTANCE,
        epochs=_UMAP_EPOCHS,
    )
    return np.array(layout.coords, np.float32)


def _compute_column_basis(values: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the columns, without numerically negligible directions."""
    vectors, singular_values, _ = np.linalg.svd(values, full_matrices=False)
    rank = max(1, np.sum(singular_values > 1e-3 * singular_values[0]))
    return vectors[:, :rank]


def _compute_sample_scores(points: FloatArray, seed: int, device: torch.device) -> FloatArray:
    """Return the (scores, cluster counts) quality of the Leiden clusterings of `points`.

    The rows are the silhouette, Calinski-Harabasz and Davies-Bouldin scores at each of
    `SCORED_CLUSTER_COUNTS` (NaN if no resolution gives it), and the modularity at each of
    `SCORED_RESOLUTIONS`.
    """
    graph = build_neighbour_graph(find_graph_neighbours(points, device, exact=True))
    clusterings = {
        resolution: run_leiden(graph, resolution, seed) for resolution in SCORED_RESOLUTIONS
    }
    scores = np.full((len(SCORE_NAMES), len(SCORED_CLUSTER_COUNTS)), np.nan)
    modularities = [graph.modularity(labels.tolist()) for labels in clusterings.values()]
    scores[3, : len(modularities)] = modularities
    distances = metrics.pairwise_distances(points)
    for index, cluster_count in enumerate(SCORED_CLUSTER_COUNTS):
        labels = _find_clustering(graph, cluster_count, clusterings, seed)
        if labels is None:
            continue
        # Checking the distance matrix for NaNs at every call would double the time.
        with config_context(assume_finite=True):
            scores[:3, index] = (
                metrics.silhouette_score(distances, labels, metric="precomputed"),
                metrics.calinski_harabasz_score(points, labels),
                metrics.davies_bouldin_score(points, labels),
            )
    return scores


def _find_clustering(
    graph: igraph.Graph, target_count: int, clusterings: dict[float, IntArray], seed: int
) -> IntArray | None:
    """Bisect the log resolution for `target_count` ± 1 clusters. Return None on failure.

    `clusterings` caches the labels by resolution, and is extended.
    """
    for _ in range(_MAX_BISECTION_STEPS):
        counts = {resolution: int(labels.max()) + 1 for resolution, labels in clusterings.items()}
        closest = min(counts, key=lambda resolution: abs(counts[resolution] - target_count))
        if abs(counts[closest] - target_count) <= 1:
            return clusterings[closest] if counts[closest] < graph.vcount() else None
        too_coarse = [resolution for resolution, count in counts.items() if count < target_count]
        too_fine = [resolution for resolution, count in counts.items() if count > target_count]
        lower = max(too_coarse, default=_MIN_RESOLUTION)
        upper = min(too_fine, default=_MAX_RESOLUTION)
        if abs(np.log(upper / lower)) < 0.1:
            break
        midpoint = float(np.sqrt(lower * upper))
        clusterings[midpoint] = run_leiden(graph, midpoint, seed)
    return None
