"""The partition of each slide into bags, which are small groups of adjacent cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    compress_labels,
    sample_evenly,
    split_at_label_boundaries,
)
from nicheboard.analysis.core.parallel import map_in_threads

from .ward import TIE_TOLERANCE, Dendrogram, compute_ward_dendrogram

# A threshold exceeds a group of tied merges by this factor, so rounding cannot split the group.
_TIE_MARGIN = 1 + 10 * TIE_TOLERANCE
_GRID_TOLERANCE = 0.02
_CHUNK_CELLS = 25_000

# The dendrograms are computed up to a height that is estimated from a few strips of tissue.
_STRIP_COUNT = 10
_MIN_STRIP_CELLS = 2_000
_MIN_STRIP_WIDTH_IN_CELLS = 20
_HEIGHT_SAFETY_FACTOR = 1.15
_HEIGHT_GROWTH_FACTOR = 1.5


@dataclass(frozen=True)
class Bags:
    """A partition of the cells into bags.

    Attributes:
        bag_of_cell: (cells,) indices. Bags are numbered in the order of their first cells.
        threshold: the height at which the Ward dendrograms were cut, in the unit of the positions.
    """

    bag_of_cell: IntArray
    threshold: float


def find_bags(
    positions: FloatArray,
    slide_of_cell: IntArray,
    mean_size: float,
    thresholds: Sequence[float] = (),
) -> Bags:
    """Cut every slide's Ward dendrogram at the one height that best gives `mean_size` cells a bag.

    The height is one of `thresholds`, or is unrestricted if that is empty. `positions` is
    (cells, 2), and `slide_of_cell` must be ascending.
    """
    cell_count = len(positions)
    candidates: FloatArray
    if thresholds:
        dendrograms, heights = _compute_dendrograms(positions, slide_of_cell, max(thresholds))
        candidates = np.asarray(thresholds, np.float64)
    else:
        max_merge_count = cell_count - len(np.unique(slide_of_cell))
        merge_count = max(1, min(round(cell_count - cell_count / mean_size), max_merge_count))
        max_height = _estimate_max_height(positions, slide_of_cell, mean_size)
        while True:
            dendrograms, heights = _compute_dendrograms(positions, slide_of_cell, max_height)
            if np.sum(heights <= max_height) >= merge_count or np.isinf(max_height):
                break
            max_height = _HEIGHT_GROWTH_FACTOR * max_height or np.inf
        candidates = _find_bracketing_thresholds(heights, merge_count)
    bag_counts = cell_count - np.searchsorted(heights, candidates)
    threshold = float(candidates[np.abs(cell_count / bag_counts - mean_size).argmin()])
    return Bags(_label_bags(dendrograms, threshold), threshold)


def detect_grid_spacing(positions: FloatArray) -> float | None:
    """Return the spacing of one slide's spots if they lie on a regular grid, as on Visium."""
    if len(positions) < 3:
        return None
    nearest_distances = KDTree(positions).query(positions, k=[2])[0]
    lower, median, upper = np.quantile(nearest_distances, [0.1, 0.5, 0.9])
    return float(median) if upper - lower < _GRID_TOLERANCE * median else None


def _compute_dendrograms(
    positions: FloatArray, slide_of_cell: IntArray, max_height: float
) -> tuple[list[Dendrogram], FloatArray]:
    """Return a dendrogram for each chunk of whole slides, and all their heights, sorted."""

    def cluster_chunk(cells: slice) -> Dendrogram:
        return compute_ward_dendrogram(positions[cells], slide_of_cell[cells], max_height)

    chunks = split_at_label_boundaries(slide_of_cell, _CHUNK_CELLS)
    dendrograms = list(map_in_threads(cluster_chunk, chunks))
    return dendrograms, np.sort(np.concatenate([dendrogram.heights for dendrogram in dendrograms]))


def _label_bags(dendrograms: Sequence[Dendrogram], threshold: float) -> IntArray:
    """Return each cell's bag, numbered consecutively across `dendrograms`."""
    labellings = list(
        map_in_threads(lambda dendrogram: dendrogram.compute_labels(threshold), dendrograms)
    )
    offsets = np.cumsum([0, *(labels.max() + 1 for labels in labellings[:-1])], dtype=np.int32)
    return np.concatenate(list(map(np.add, labellings, offsets, strict=True)))


def _find_bracketing_thresholds(heights: FloatArray, merge_count: int) -> FloatArray:
    """Return the thresholds just below and above the tied merges that include the `merge_count`-th.

    `heights` is ascending.
    """
    if not len(heights):
        return np.zeros(1)
    group_ends = np.flatnonzero(np.append(heights[1:] > heights[:-1] * _TIE_MARGIN**2, True))
    group = min(int(np.searchsorted(group_ends, merge_count - 1)), len(group_ends) - 1)
    end_heights = heights[group_ends[max(group - 1, 0) : group + 1]]
    thresholds: FloatArray = np.nextafter(end_heights * _TIE_MARGIN, np.inf)
    return thresholds


def _estimate_max_height(positions: FloatArray, slide_of_cell: IntArray, mean_size: float) -> float:
    """Return a height slightly above the threshold of a few evenly spaced strips of tissue."""
    # A strip across a large slide must be wide enough that its edges do not dominate.
    slide_height_in_cells = np.sqrt(np.bincount(slide_of_cell).max())
    strip_size = max(_MIN_STRIP_CELLS, int(_MIN_STRIP_WIDTH_IN_CELLS * slide_height_in_cells))
    strip_count = max(3, _STRIP_COUNT * _MIN_STRIP_CELLS // strip_size)
    strip_of_cell = np.arange(len(positions)) // strip_size
    is_sampled = np.isin(strip_of_cell, sample_evenly(int(strip_of_cell[-1]) + 1, strip_count))
    # Both indices ascend, so their sum changes at each new strip and at each new slide.
    segment_of_cell = compress_labels(slide_of_cell[is_sampled] + strip_of_cell[is_sampled])

    merge_count = max(1, round(len(segment_of_cell) - len(segment_of_cell) / mean_size))
    dendrogram = compute_ward_dendrogram(
        positions[is_sampled], segment_of_cell, min_merge_count=merge_count
    )
    if len(dendrogram.heights) < merge_count:
        return np.inf
    return _HEIGHT_SAFETY_FACTOR * float(np.sort(dendrogram.heights)[merge_count - 1])
