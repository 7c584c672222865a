"""Statistical evidence that groups of rows on a slide are separate, superimposed tissues.

Cell types are as spatially mixed as superimposed tissues, so mixing alone proves nothing. The tests
rely on volume exclusion instead: two cells of one tissue cannot occupy the same position, but cells
of different tissues can. Such a close pair is called a collision.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import bdtr

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray

from .patches import RANDOM_EXCLUSION, compute_exclusion, find_neighbours, has_exclusion, is_grid

MIN_GROUP_CELLS = 10
_MIN_GROUP_PROPORTION = 0.02
# Cohen's kappa between the groups of nearest neighbours: 0 if fully mixed, 1 if spatially separate.
_MAX_MIXED_KAPPA = 0.25
_MAX_COLLIDING_KAPPA = 0.7

# Same-group pairs are counted among each of these closest proportions of neighbour pairs.
_CLOSE_PROPORTIONS = np.array([0.02, 0.05, 0.1, 0.2, 0.5])
_MIN_CLEAR_PROPORTION = 0.1
# Limits on that count divided by its expectation, for clear and for possible collisions.
_MAX_CLEAR_RATIO = 0.2
_MAX_POSSIBLE_RATIO = 0.7
_MAX_P_VALUE = 1e-6

_MIN_EXCLUSION_GAIN = 0.15
_MIN_CELLS_FOR_EXCLUSION = 600
_MIN_CELLS_FOR_GAIN = 2_000
# For random points, this proportion of neighbour distances is below half of their median.
_RANDOM_CLOSE_PROPORTION = 0.16
_MAX_LAYER_P_VALUE = 0.01

# Distances relative to the median distance between nearest neighbours of the same group.
_MAX_COLLISION_DISTANCE = 0.5
_MAX_GRID_OFFSET = 0.75
_MAX_COINCIDENT_DISTANCE = 0.25

_MIN_COINCIDENT_PROPORTION = 0.7
_MAX_COINCIDENT_GROUPS = 4
_MIN_ASPECT_RATIO = 0.05


@dataclass(frozen=True, eq=False)
class SlideSample:
    """Square patches of one slide.

    Attributes:
        rows: (cells,) row indices into the table, in ascending order.
        positions: (cells, 2) the positions of those rows.
    """

    rows: IntArray
    positions: FloatArray

    @cached_property
    def _nearest_neighbours(self) -> tuple[FloatArray, IntArray]:
        return find_neighbours(self.positions)

    @property
    def distances(self) -> FloatArray:
        """(cells,) the distance to the nearest neighbour."""
        return self._nearest_neighbours[0]

    @property
    def neighbours(self) -> IntArray:
        """(cells,) the index of the nearest neighbour."""
        return self._nearest_neighbours[1]

    @cached_property
    def closest_pairs(self) -> IntArray:
        """One cell index for each distinct pair of nearest neighbours, by ascending distance.

        If only a minority of pairs are at distance zero, those are duplicate rows and are omitted.
        """
        indices = np.arange(len(self.rows))
        is_repeat = (self.neighbours[self.neighbours] == indices) & (self.neighbours < indices)
        is_duplicate = (self.distances == 0) & (np.median(self.distances) > 0)
        indices = indices[~is_repeat & ~is_duplicate]
        return indices[np.argsort(self.distances[indices], kind="stable")]

    @cached_property
    def is_one_layer(self) -> bool:
        """Whether the cells show volume exclusion, with fewer close pairs than random points."""
        if len(self.rows) >= _MIN_CELLS_FOR_EXCLUSION and has_exclusion(self.distances):
            return True
        distances = self.distances[self.closest_pairs]
        close_count = (distances < np.median(distances) / 2).sum()
        return bool(
            bdtr(close_count, len(distances), _RANDOM_CLOSE_PROPORTION) < _MAX_LAYER_P_VALUE
        )


@dataclass(frozen=True, eq=False)
class RowGrouping:
    """A `sample` with a group for each cell. The `labels` are consecutive integers from 0."""

    sample: SlideSample
    labels: IntArray

    @classmethod
    def from_codes(cls, sample: SlideSample, codes: IntArray) -> RowGrouping:
        """Group `sample` by arbitrary integer `codes`, one per cell."""
        return cls(sample, pd.factorize(codes)[0])

    @cached_property
    def sizes(self) -> IntArray:
        """(groups,) the number of cells in each group."""
        return np.bincount(self.labels)

    @cached_property
    def is_mixed(self) -> bool:
        """Whether the groups are spatially mixed, as superimposed tissues and cell types are."""
        max_kappa = _MAX_MIXED_KAPPA + len(self.labels) ** -0.5  # Adds about one standard error.
        return bool(self._kappa < max_kappa) and self._has_planar_groups

    @property
    def is_contiguous(self) -> bool:
        """Whether each group is one block of the table's rows."""
        return int(np.count_nonzero(np.diff(self.labels))) == len(self.sizes) - 1

    @cached_property
    def has_collisions(self) -> bool:
        """Whether cells of different groups clearly come closer than cells of the same group."""
        if self._kappa >= _MAX_COLLIDING_KAPPA:
            return False
        sample = self.sample
        min_same_group_rate = _MAX_CLEAR_RATIO * self._same_group_probability
        if self._same_group_mask.mean() < min_same_group_rate and self.are_grids:
            is_close = np.median(sample.distances) < _MAX_GRID_OFFSET * self._within_group_spacing
            return bool(is_close) and self._has_planar_groups
        if self._has_pair_deficit(_MIN_CLEAR_PROPORTION, _MAX_CLEAR_RATIO):
            return True
        # With many layers, same-group neighbours are rare at any distance, so a deficit cannot
        # show. Test instead whether exclusion is stronger within the groups than overall.
        if len(sample.rows) < _MIN_CELLS_FOR_GAIN or not self.is_mixed or sample.is_one_layer:
            return False
        baseline = max(compute_exclusion(sample.distances), RANDOM_EXCLUSION)
        return compute_exclusion(self._distances_within_groups) > baseline + _MIN_EXCLUSION_GAIN

    @cached_property
    def has_possible_collisions(self) -> bool:
        """Whether there is weaker evidence of collisions, as when tissues overlap only in part."""
        return self._kappa < _MAX_COLLIDING_KAPPA and self._has_pair_deficit(0, _MAX_POSSIBLE_RATIO)

    def _has_pair_deficit(self, min_proportion: float, max_ratio: float) -> bool:
        """Return whether same-group pairs are significantly rare among the closest pairs.

        A binomial test is run at each of `_CLOSE_PROPORTIONS` from `min_proportion` upwards. The
        observed count must also be at most `max_ratio` times the expected count.
        """
        pairs = self.sample.closest_pairs
        proportions = _CLOSE_PROPORTIONS[min_proportion <= _CLOSE_PROPORTIONS]
        counts = np.ceil(proportions * len(pairs)).astype(int)
        observed = np.cumsum(self._same_group_mask[pairs])[counts - 1]
        probability = max(self._same_group_probability, self._same_group_mask.mean())
        is_deficit = observed <= max_ratio * probability * counts
        is_deficit &= bdtr(observed, counts, probability) < _MAX_P_VALUE
        if not is_deficit.any():
            return False
        distance = self.sample.distances[pairs[counts[is_deficit][0] // 2]]
        return (
            bool(distance < _MAX_COLLISION_DISTANCE * self._within_group_spacing)
            and self._has_planar_groups
        )

    @cached_property
    def has_coincident_rows(self) -> bool:
        """Whether most rows nearly coincide with a row of another group, such as a nucleus."""
        if len(self.sizes) > _MAX_COINCIDENT_GROUPS or not self.is_mixed or self.are_grids:
            return False
        coincident_mask = ~self._same_group_mask & (
            self.sample.distances < _MAX_COINCIDENT_DISTANCE * self._within_group_spacing
        )
        return bool(coincident_mask.mean() >= _MIN_COINCIDENT_PROPORTION)

    @cached_property
    def are_grids(self) -> bool:
        """Whether each group is a regular array of spots."""
        return is_grid(self._distances_within_groups)

    @cached_property
    def _same_group_probability(self) -> float:
        """The probability that two random cells are in the same group."""
        return float(np.square(self.sizes / len(self.labels)).sum())

    @cached_property
    def _same_group_mask(self) -> BoolArray:
        """(cells,) whether the nearest neighbour is in the same group."""
        mask: BoolArray = self.labels == self.labels[self.sample.neighbours]
        return mask

    @cached_property
    def _kappa(self) -> float:
        """Cohen's kappa, or 1 if the groups are too small for tissues or one dominates."""
        cell_count = len(self.labels)
        minority_count = cell_count - self.sizes.max()
        min_minority_count = max(MIN_GROUP_CELLS, _MIN_GROUP_PROPORTION * cell_count)
        if self.sizes.mean() < MIN_GROUP_CELLS or minority_count < min_minority_count:
            return 1
        expected = self._same_group_probability
        return float((self._same_group_mask.mean() - expected) / (1 - expected))

    @cached_property
    def _distances_within_groups(self) -> FloatArray:
        """(cells,) the distance to the nearest neighbour in the same group."""
        # A third coordinate puts the groups further apart than any two cells, so one tree suffices.
        positions = self.sample.positions
        heights = self.labels * 2 * np.ptp(positions, axis=0).sum()
        return find_neighbours(np.c_[positions, heights])[0]

    @cached_property
    def _within_group_spacing(self) -> float:
        return float(np.median(self._distances_within_groups))

    @cached_property
    def _has_planar_groups(self) -> bool:
        """Whether the largest group spans an area, unlike one row or column of a spot array."""
        largest_group = self.sample.positions[self.labels == self.sizes.argmax()]
        singular_values = np.linalg.svd(
            largest_group - largest_group.mean(axis=0), compute_uv=False
        )
        return bool(singular_values[1] > _MIN_ASPECT_RATIO * singular_values[0])
