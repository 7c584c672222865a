"""k-means from several starts at once, as matrix products on any device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from nicheboard.analysis.core.arrays import iter_chunks

_CANDIDATES_PER_CENTROID = 3
_CANDIDATES_PER_ADDED_CENTROID = 12
# Stepping past each cluster's mean speeds up convergence.
_OVER_RELAXATION = 1.7
# The squared shift of the centroids at convergence, relative to the mean variance of the points.
_TOLERANCE = 1e-4
# On a CPU, a chunk of distances should fit in the cache.
_CHUNK_DISTANCES = {"cpu": 2**18, "cuda": 2**27}
_MAX_CHUNK_ROWS = 2**20


@dataclass(frozen=True)
class KMeansResult:
    """One fit, on the CPU.

    Attributes:
        centroids: (k, dimensions).
        sizes: (k,), the number of points in each cluster.
        inertia: up to a constant that depends only on the points.
    """

    centroids: Tensor
    sizes: Tensor
    inertia: float


class BatchedKMeans:
    """Clusters (points, dimensions) `points`, which are moved to `device` a chunk at a time."""

    def __init__(self, points: Tensor, device: torch.device) -> None:
        # A column of ones adds the centroids' norms in one product and counts members in the other.
        self._augmented_points = torch.nn.functional.pad(points, (0, 1), value=1)
        self._device = device
        self._tolerance = _TOLERANCE * float(points.var(dim=0, correction=0).mean())

    def fit(self, starts: Tensor, max_iterations: int) -> list[KMeansResult]:
        """Run Lloyd's algorithm from each of the (fits, k, dimensions) initial centroids."""
        fit_count, k, dimension_count = starts.shape
        centroids = means = starts.to(self._device)
        for _ in range(max_iterations):
            totals = centroids.new_zeros(fit_count * k, dimension_count + 1)
            for points, memberships in self._iter_memberships(centroids):
                totals.addmm_(memberships.flatten(0, 1), points)
            sums, counts = totals.view(fit_count, k, -1).tensor_split([-1], dim=2)
            means = torch.where(counts > 0, sums / counts, means)
            if (means - centroids).square().sum(dim=(1, 2)).max() <= self._tolerance:
                break
            centroids = centroids.lerp(means, _OVER_RELAXATION)
        inertias = -(counts * means.double().square()).sum(dim=(1, 2))
        sizes = counts[..., 0].cpu()
        return list(map(KMeansResult, means.cpu(), sizes, inertias.tolist(), strict=True))

    def predict(self, centroids: Tensor) -> Tensor:
        """Return the (fits, points) uint8 labels for (fits, k, dimensions) `centroids`."""
        cluster_indices = torch.arange(centroids.shape[1], device=self._device).float()[:, None]
        label_chunks = [
            memberships.mul_(cluster_indices).amax(dim=1).byte()
            for _, memberships in self._iter_memberships(centroids.to(self._device))
        ]
        return torch.cat(label_chunks, dim=1).cpu()

    def _iter_memberships(self, centroids: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each chunk of points, with (fits, k, points) indicators of the nearest centroid."""
        squared_norms = centroids.square().sum(dim=2, keepdim=True)
        weights = torch.cat([-2 * centroids, squared_norms], dim=2).flatten(0, 1)
        chunk_rows = min(_CHUNK_DISTANCES[self._device.type] // len(weights), _MAX_CHUNK_ROWS)
        for rows in iter_chunks(len(self._augmented_points), chunk_rows):
            points = self._augmented_points[rows].to(self._device)
            scores = (weights @ points.T).view(*centroids.shape[:2], -1)  # |c|² - 2 c·x
            # `amin` and a comparison are vectorised on the CPU, whereas `argmin` is not.
            yield points, scores.eq_(scores.amin(dim=1, keepdim=True))


def init_kmeans_plus_plus(
    points: Tensor, start_count: int, k: int, generator: torch.Generator
) -> Tensor:
    """Return (start_count, k, dimensions) initial centroids, by greedy k-means++.

    The leading centroids of a start are a valid start for a lower k.
    """
    starts = points[torch.randint(len(points), (start_count, 1), generator=generator)]
    min_distances = torch.cdist(starts, points)[:, 0].square_()
    start_indices = torch.arange(start_count)
    for _ in range(k - 1):
        candidates = _sample_by_distance(points, min_distances, _CANDIDATES_PER_CENTROID, generator)
        distances = torch.cdist(candidates, points).square_().clamp_max_(min_distances[:, None])
        best = distances.sum(dim=2).argmin(dim=1)
        min_distances = distances[start_indices, best]
        starts = torch.cat([starts, candidates[start_indices, best, None]], dim=1)
    return starts


def add_centroid(
    fit: KMeansResult, points: Tensor, start_count: int, generator: torch.Generator
) -> Tensor:
    """Return starts for k + 1 that each add to `fit` a candidate that reduces the inertia most."""
    min_distances = torch.cdist(fit.centroids, points).amin(dim=0, keepdim=True).square_()
    (candidates,) = _sample_by_distance(
        points, min_distances, _CANDIDATES_PER_ADDED_CENTROID, generator
    )
    inertias = torch.cdist(candidates, points).square_().clamp_max_(min_distances).sum(dim=1)
    new_centroids = candidates[inertias.argsort(stable=True)[:start_count], None]
    return torch.cat([fit.centroids.expand(start_count, -1, -1), new_centroids], dim=1)


def merge_centroids(fit: KMeansResult, start_count: int) -> Tensor:
    """Return starts for k - 1 that each merge a pair of clusters with the lowest Ward cost."""
    centroids, sizes = fit.centroids, fit.sizes.clamp_min(1e-6)
    k = len(sizes)
    first, second = torch.triu_indices(k, k, offset=1)
    second_weights = sizes[second] / (sizes[first] + sizes[second])
    squared_distances = (centroids[first] - centroids[second]).square().sum(dim=1)
    costs = sizes[first] * second_weights * squared_distances
    starts = []
    for pair in costs.argsort(stable=True)[:start_count]:
        target, source = first[pair], second[pair]
        merged = centroids.clone()
        merged[target] = centroids[target].lerp(centroids[source], second_weights[pair])
        starts.append(merged[torch.arange(k) != source])
    return torch.stack(starts)


def _sample_by_distance(
    points: Tensor, squared_distances: Tensor, sample_size: int, generator: torch.Generator
) -> Tensor:
    """Draw points in proportion to each row of (starts, points) `squared_distances`."""
    cumulative = squared_distances.cumsum(dim=1)
    draws = torch.rand(len(cumulative), sample_size, generator=generator) * cumulative[:, -1:]
    return points[torch.searchsorted(cumulative, draws).clamp_max(len(points) - 1)]
