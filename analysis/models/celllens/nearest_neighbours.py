"""Nearest-neighbour search on any device: exhaustive, or approximate by an inverted file index."""

import math

import numpy as np
import torch
from torch import Tensor

from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks

from ..kmeans import BatchedKMeans

_MAX_EXHAUSTIVE_POINTS = 4_096
_CHUNK_DISTANCES = 2**22
_CHUNK_QUERIES = 2**17
_PROBE_COUNT = 8
_TRAINING_POINTS_PER_LIST = 32
_CENTROID_ITERATIONS = 4


def find_nearest_neighbours(
    queries: FloatArray,
    points: FloatArray,
    neighbour_count: int,
    device: torch.device,
    exact: bool = False,
) -> IntArray:
    """Return the (queries, neighbour_count) indices of the nearest `points`, nearest first.

    There are fewer columns if there are fewer points. Among many points the search is approximate,
    unless `exact`.
    """
    point_tensor = torch.as_tensor(points, device=device).float()
    neighbour_count = min(neighbour_count, len(points))
    is_exhaustive = exact or len(points) <= _MAX_EXHAUSTIVE_POINTS
    index = _FlatIndex(point_tensor) if is_exhaustive else _InvertedFileIndex(point_tensor)
    neighbours = np.empty((len(queries), neighbour_count), np.int32)
    for rows in iter_chunks(len(queries), _CHUNK_QUERIES):
        chunk = torch.as_tensor(queries[rows], device=device).float()
        neighbours[rows] = index.find_neighbours(chunk, neighbour_count)[1].cpu().numpy()
    return neighbours


def compute_majority_labels(neighbours: IntArray, labels: IntArray) -> IntArray:
    """Return the most frequent of `labels` in each row of `neighbours`. The nearest wins a tie."""
    majority_labels = np.empty(len(neighbours), labels.dtype)
    for rows in iter_chunks(len(neighbours), _CHUNK_QUERIES):
        votes = labels[neighbours[rows].T]
        vote_counts = sum((votes == vote for vote in votes), np.zeros(votes.shape, np.uint8))
        majority_labels[rows] = votes[vote_counts.argmax(axis=0), np.arange(votes.shape[1])]
    return majority_labels


class _FlatIndex:
    """Exhaustive search. The score x·p - |p|²/2 is highest for the point p nearest to x."""

    def __init__(self, points: Tensor) -> None:
        self._points = points
        self._offsets = points.square().sum(dim=1) / -2

    def find_neighbours(self, queries: Tensor, neighbour_count: int) -> tuple[Tensor, Tensor]:
        """Return the (queries, neighbour_count) scores and indices of the nearest points."""
        chunk_rows = min(len(queries), max(1, _CHUNK_DISTANCES // len(self._points)))
        # The buffers are allocated once, to avoid fragmenting the heap.
        score_buffer = queries.new_empty(chunk_rows, len(self._points))
        top_scores = queries.new_empty(len(queries), neighbour_count)
        top_indices = torch.empty_like(top_scores, dtype=torch.long)
        for rows in iter_chunks(len(queries), chunk_rows):
            scores = score_buffer[: rows.stop - rows.start]
            torch.addmm(self._offsets, queries[rows], self._points.T, out=scores)
            torch.topk(scores, neighbour_count, out=(top_scores[rows], top_indices[rows]))
        return top_scores, top_indices


class _InvertedFileIndex:
    """Partitions n points into √n lists. A query searches the lists of its nearest centroids."""

    def __init__(self, points: Tensor) -> None:
        list_count = math.isqrt(len(points))
        self._centroid_index = _FlatIndex(_fit_list_centroids(points, list_count))
        list_of_point = self._centroid_index.find_neighbours(points, 1)[1][:, 0]
        self._members = _group_indices(list_of_point, list_count)
        self._lists = [_FlatIndex(points[members]) for members in self._members]

    def find_neighbours(self, queries: Tensor, neighbour_count: int) -> tuple[Tensor, Tensor]:
        """Return the (queries, neighbour_count) scores and indices of the nearest points found."""
        # A probe is a pair of a query and one of its nearest lists.
        list_of_probe = self._centroid_index.find_neighbours(queries, _PROBE_COUNT)[1].flatten()
        probe_scores = queries.new_full((len(list_of_probe), neighbour_count), -torch.inf)
        probe_neighbours = torch.zeros_like(probe_scores, dtype=torch.long)
        probes_by_list = _group_indices(list_of_probe, len(self._lists))
        for members, index, probes in zip(self._members, self._lists, probes_by_list, strict=True):
            result_count = min(neighbour_count, len(members))
            if result_count and len(probes):
                scores, indices = index.find_neighbours(
                    queries[probes // _PROBE_COUNT], result_count
                )
                probe_scores[probes, :result_count] = scores
                probe_neighbours[probes, :result_count] = members[indices]
        scores, columns = probe_scores.view(len(queries), -1).topk(neighbour_count)
        neighbours = probe_neighbours.view(len(queries), -1).gather(1, columns)
        # If the probed lists hold too few points, the nearest one is repeated.
        return scores, torch.where(scores.isfinite(), neighbours, neighbours[:, :1])


def _fit_list_centroids(points: Tensor, list_count: int) -> Tensor:
    """Return rough centroids, from a few Lloyd iterations on a random sample of `points`."""
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
    sample = points[order[: _TRAINING_POINTS_PER_LIST * list_count].to(points.device)]
    starts = sample[None, :list_count]
    (fit,) = BatchedKMeans(sample, points.device).fit(starts, _CENTROID_ITERATIONS)
    return fit.centroids.to(points.device)


def _group_indices(labels: Tensor, label_count: int) -> tuple[Tensor, ...]:
    """Return the ascending indices that have each label."""
    group_sizes = labels.bincount(minlength=label_count).tolist()
    return tuple(labels.argsort(stable=True).split(group_sizes))
