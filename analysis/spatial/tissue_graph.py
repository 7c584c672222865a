"""A subset of a cohort's bags, with the adjacency graphs of its cells and bags."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    build_indicator_matrix,
    compress_labels,
    compute_group_means,
)
from nicheboard.analysis.core.parallel import count_free_cores
from nicheboard.analysis.data.cohort import Cohort

from .bags import Bags
from .ward import TIE_TOLERANCE

_NEIGHBOUR_COUNT = 6
# In Ward thresholds. A longer edge would cross a gap in the tissue.
_MAX_EDGE_LENGTH = 2
_DEFAULT_TILE_CELLS = 8_000


@dataclass(frozen=True, eq=False)
class TissueGraph:
    """Whole bags of one or more slides.

    Attributes:
        bags: the bags of the whole cohort.
        cells: the ascending cohort indices of the included cells.
    """

    cohort: Cohort
    bags: Bags
    cells: IntArray

    @cached_property
    def bag_of_cell(self) -> IntArray:
        """Each cell's bag, numbered from 0 within this subset."""
        return compress_labels(self.bags.bag_of_cell[self.cells])

    @cached_property
    def slide_of_cell(self) -> IntArray:
        """Each cell's slide, numbered from 0 within this subset."""
        return compress_labels(self.cohort.slide_of_cell[self.cells])

    @cached_property
    def coordinates(self) -> FloatArray:
        """(cells, 3): x, y, and a z that separates the slides, so one k-d tree serves them all."""
        positions = self.cohort.positions[self.cells]
        slide_gap = 2 * (np.ptp(positions, axis=0).max() + _MAX_EDGE_LENGTH * self.bags.threshold)
        return np.column_stack([positions, slide_gap * self.slide_of_cell])

    @cached_property
    def adjacency(self) -> csr_array:
        """The binary (cells, cells) nearest-neighbour graph: symmetric, with self-loops.

        Neighbours that tie with the first excluded one are excluded too, so that the graph does
        not depend on the unit or offset of the positions.
        """
        cell_count = len(self.cells)
        tree = KDTree(self.coordinates, balanced_tree=False, compact_nodes=False)
        query_result = tree.query(
            self.coordinates,
            k=_NEIGHBOUR_COUNT + 2,  # with the cell itself and the first excluded neighbour
            distance_upper_bound=_MAX_EDGE_LENGTH * self.bags.threshold,
            workers=count_free_cores(),
        )
        distances, neighbours = map(np.asarray, query_result)
        is_edge = distances < distances[:, -1:] * (1 - TIE_TOLERANCE)
        row_starts = np.r_[0, np.cumsum(is_edge.sum(axis=1))].astype(np.int32)
        weights = np.ones(row_starts[-1], np.float32)
        columns = neighbours[is_edge].astype(np.int32)
        directed = csr_array((weights, columns, row_starts), (cell_count, cell_count))
        adjacency = csr_array(directed + directed.T + eye_array(cell_count, dtype=np.float32))
        adjacency.data[:] = 1
        return adjacency

    @cached_property
    def bag_adjacency(self) -> csr_array:
        """The (bags, bags) counts of the edges between the bags' cells."""
        bag_count = int(self.bag_of_cell.max()) + 1
        indicators = build_indicator_matrix(self.bag_of_cell, bag_count).tocsr()
        return csr_array(indicators @ self.adjacency @ indicators.T)

    def compute_bag_means(self, values: FloatArray) -> FloatArray:
        """Average (cells, columns) `values` by bag, giving (bags, columns)."""
        return compute_group_means(values, self.bag_of_cell)

    def centre_by_slide(self, values: FloatArray) -> FloatArray:
        """Subtract each slide's mean from (cells, columns) `values`."""
        slide_means = compute_group_means(values, self.slide_of_cell)
        centred: FloatArray = values - slide_means[self.slide_of_cell]
        return centred


def build_averaging_matrix(adjacency: csr_array) -> csr_array:
    """Scale each row of `adjacency` to a sum of one. An empty row stays empty."""
    return csr_array(diags_array(1 / adjacency.sum(axis=1).clip(1e-30)) @ adjacency)


def sample_tiles(
    cohort: Cohort,
    bags: Bags,
    cells: IntArray,
    max_cells: int | None,
    cells_per_tile: int = _DEFAULT_TILE_CELLS,
) -> TissueGraph:
    """Return all `cells`, or evenly spread tiles of about `max_cells` in total if there are more.

    Tiles are contiguous, which preserves spatial structure, and are extended to whole bags.
    """
    if max_cells is None or len(cells) <= max_cells:
        return TissueGraph(cohort, bags, cells)
    cells_by_slide = np.split(cells, np.flatnonzero(np.diff(cohort.slide_of_cell[cells])) + 1)
    tiles = [
        tile
        for slide_cells in cells_by_slide
        for tile in _split_into_tiles(cohort.positions, slide_cells, cells_per_tile)
    ]
    tile_count = math.ceil(len(tiles) * max_cells / len(cells))
    # Golden-ratio steps cannot alias with a periodic order of slides, such as core and margin.
    tile_order = np.argsort(np.arange(len(tiles)) * (1 + 5**0.5) / 2 % 1)
    is_sampled_bag = np.zeros(int(bags.bag_of_cell.max()) + 1, bool)
    for tile_index in tile_order[:tile_count]:
        is_sampled_bag[bags.bag_of_cell[tiles[tile_index]]] = True
    return TissueGraph(cohort, bags, np.flatnonzero(is_sampled_bag[bags.bag_of_cell]))


def _split_into_tiles(positions: FloatArray, cells: IntArray, max_cells: int) -> list[IntArray]:
    """Split one slide's `cells`, which are sorted by x, into a grid of equally populated tiles."""
    grid_size = math.ceil(math.sqrt(len(cells) / max_cells))
    tiles = []
    for strip in np.array_split(cells, grid_size):
        tiles += np.array_split(strip[np.argsort(positions[strip, 1], kind="stable")], grid_size)
    return tiles
