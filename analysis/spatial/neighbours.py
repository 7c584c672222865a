"""The spatial nearest neighbours of cells, within their slides."""

import numpy as np
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.parallel import count_free_cores
from nicheboard.analysis.data.cohort import Cohort


def find_nearest_cells(
    cohort: Cohort, neighbour_count: int, cells: IntArray | None = None
) -> IntArray:
    """Return the (cells, neighbour_count) cohort indices of each cell's neighbours, nearest first.

    `cells` must be ascending, and defaults to all. The first neighbour is the cell itself, or one
    at the same position. On a slide with too few cells, the neighbours repeat cyclically.
    """
    cells = np.arange(len(cohort)) if cells is None else cells
    neighbours = np.empty((len(cells), neighbour_count), np.int32)
    for slide_cells in cohort.iter_slide_slices():
        rows = slice(*np.searchsorted(cells, [slide_cells.start, slide_cells.stop]))
        if rows.stop == rows.start:
            continue
        available_count = min(neighbour_count, slide_cells.stop - slide_cells.start)
        tree = KDTree(cohort.positions[slide_cells])
        _, indices = tree.query(
            cohort.positions[cells[rows]],
            np.arange(available_count) + 1,
            workers=count_free_cores(),
        )
        columns = np.arange(neighbour_count) % available_count
        neighbours[rows] = slide_cells.start + np.asarray(indices)[:, columns]
    return neighbours
