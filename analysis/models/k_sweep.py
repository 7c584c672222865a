"""The k sweep: k-means at every k of one level, with the stability of each k.

An ascending pass fits each k from independent seeds, which gives the stability. With
`settings.search`, that pass runs on a subsample and also extends the best fit of k - 1. A
descending pass then tries merges of the best fit of k + 1, and refines the winner on all points.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from nicheboard.analysis.clustering.centroids import count_distinct_points
from nicheboard.analysis.clustering.stability import compute_stability_curve
from nicheboard.analysis.config.defaults import KMEANS_SEED_COUNT
from nicheboard.analysis.config.stage_settings import KSweepSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_evenly
from nicheboard.analysis.core.errors import InputError

from .device import to_device_if_it_fits
from .kmeans import (
    BatchedKMeans,
    KMeansResult,
    add_centroid,
    init_kmeans_plus_plus,
    merge_centroids,
)

_SUBSAMPLE_SIZE = 4_000
_SUBSAMPLE_ITERATIONS = 10
_STARTS_FROM_ADJACENT_K = 2
_CPU = torch.device("cpu")


def run_k_sweep(
    points: FloatArray,
    settings: KSweepSettings,
    seed: int,
    device: torch.device,
    on_fit: Callable[[], None],
) -> tuple[dict[int, FloatArray], dict[int, float]]:
    """Return each k's centroids, largest cluster first, and each k's stability.

    `points` is (points, dimensions). `on_fit` is called twice for each k, once in each pass.
    """
    max_k = min(settings.max_k, count_distinct_points(points))
    if max_k < 2:
        raise InputError(
            "All cells have the same embedding, so no neighbourhoods can be distinguished. Check "
            "that the markers vary and that the x and y columns hold the cells' positions.",
            options=["x", "y"],
        )
    ks = range(min(settings.min_k, max_k), max_k + 1)
    generator = torch.Generator().manual_seed(seed)
    points = points.astype(np.float32)
    subsample = torch.from_numpy(points[sample_evenly(len(points), _SUBSAMPLE_SIZE)])
    # For a sample, synchronising with a GPU at every iteration costs more than it saves.
    device = _CPU if settings.sample else device
    full_kmeans = BatchedKMeans(to_device_if_it_fits(points, device), device)
    search_kmeans = BatchedKMeans(subsample, _CPU) if settings.search else full_kmeans
    search_iterations = _SUBSAMPLE_ITERATIONS if settings.search else settings.iterations
    # Even and odd ks get separate starts: shared starts would inflate the stability.
    all_starts = init_kmeans_plus_plus(subsample, 2 * KMEANS_SEED_COUNT, max_k, generator)
    starts_by_parity = all_starts.split(KMEANS_SEED_COUNT)

    best_fits: dict[int, KMeansResult] = {}
    labels_by_k: dict[int, IntArray] = {}
    for k in ks:
        starts = starts_by_parity[k % 2][:, :k]
        if settings.search and k - 1 in best_fits:
            extended = add_centroid(best_fits[k - 1], subsample, _STARTS_FROM_ADJACENT_K, generator)
            starts = torch.cat([starts, extended])
        fits = search_kmeans.fit(starts, search_iterations)
        best_fits[k] = _select_best_fit(fits)
        independent_centroids = torch.stack([fit.centroids for fit in fits[:KMEANS_SEED_COUNT]])
        labels_by_k[k] = search_kmeans.predict(independent_centroids).numpy()
        on_fit()

    for k in reversed(ks):
        if settings.search:
            starts = best_fits[k].centroids[None]
            if k + 1 in best_fits:
                merged = merge_centroids(best_fits[k + 1], _STARTS_FROM_ADJACENT_K)
                starts = torch.cat([starts, merged])
            subsample_fit = _select_best_fit(search_kmeans.fit(starts, search_iterations))
            (best_fits[k],) = full_kmeans.fit(subsample_fit.centroids[None], settings.iterations)
        on_fit()

    centroids_by_k = {
        k: fit.centroids[(-fit.sizes).argsort(stable=True)].numpy() for k, fit in best_fits.items()
    }
    return centroids_by_k, compute_stability_curve(labels_by_k)


def _select_best_fit(fits: Iterable[KMeansResult]) -> KMeansResult:
    return min(fits, key=lambda fit: fit.inertia)
