"""Test whether a receptor follows its ligand in adjacent cells beyond their regional trend.

Two genes that follow the same regions covary at all short distances, and their covariance falls
about linearly with distance. The test measures the covariance between a receiver and its adjacent
senders in excess of that line, which is fitted with the senders farther away. Its replicates are
whole blocks of tissue, so spatial autocorrelation within a block does not inflate the evidence.
"""

from typing import Final

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

from nicheboard.analysis.config.defaults import SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray, build_indicator_matrix

from .ligands import standardise_within_groups

# The number of nearest neighbours over which the trend with distance is fitted.
TREND_CELLS: Final = 2 * SPATIAL_NEIGHBOUR_COUNT
_MIN_TILE_COUNT = 24


def compute_excess_weights(distances: FloatArray, sender_mask: BoolArray) -> FloatArray:
    """Return the weights whose product with the cell pairs' covariances is the excess.

    All arrays have shape (receivers, `TREND_CELLS`), nearest first, and the first
    `SPATIAL_NEIGHBOUR_COUNT` are adjacent. The weights give the coefficient of adjacency in a
    regression on adjacency, distance and an intercept for each receiver. They are 0 if
    the senders do not separate adjacency from distance.
    """
    adjacent_mask = sender_mask & (np.arange(sender_mask.shape[1]) < SPATIAL_NEIGHBOUR_COUNT)

    def compute_row_means(values: FloatArray | BoolArray, mask: BoolArray) -> FloatArray:
        return np.asarray((values * mask).sum(axis=1) / mask.sum(axis=1).clip(1))[:, None]

    # Adjacent senders all get their mean distance, so that the nearest are not weighted down.
    distances = np.where(adjacent_mask, compute_row_means(distances, adjacent_mask), distances)
    centred_adjacency = (
        adjacent_mask - compute_row_means(adjacent_mask, sender_mask)
    ) * sender_mask
    centred_distances = (distances - compute_row_means(distances, sender_mask)) * sender_mask
    sum_of_squares = max((centred_distances**2).sum(), np.finfo(float).tiny)
    slope = (centred_adjacency * centred_distances).sum() / sum_of_squares
    weights = centred_adjacency - slope * centred_distances
    total = (weights * adjacent_mask).sum()
    return np.asarray(weights / total if total > 1e-6 else 0 * weights)


def run_excess_test(
    ligands: FloatArray,
    receptors: FloatArray,
    weights: csr_array,
    groups: tuple[IntArray, IntArray],
    block_index: IntArray,
) -> pd.DataFrame:
    """Return each pair's `excess`, and the one-sided t-test of its blocks' sums as `z` and `p`.

    `ligands` is (senders, pairs), `receptors` (receivers, pairs) and `weights` (receivers,
    senders). Values are centred within the senders' and the receivers' `groups`. A pair whose
    sums do not vary has no test.
    """
    weighted_ligands = weights @ standardise_within_groups(ligands, groups[0])
    products = standardise_within_groups(receptors, groups[1]) * weighted_ligands
    block_count = int(block_index.max()) + 1
    sums = build_indicator_matrix(block_index, block_count) @ products.astype(float)
    standard_error = sums.std(axis=0, ddof=1) / np.sqrt(block_count)
    t = sums.mean(axis=0) / np.where(standard_error > 1e-12, standard_error, np.nan)
    p = stats.t.sf(t, block_count - 1)
    z = np.sign(t) * stats.norm.isf(stats.t.sf(abs(t), block_count - 1))
    return pd.DataFrame({"excess": sums.sum(axis=0), "z": z, "p": p})


def split_into_tiles(positions: FloatArray, slide_index: IntArray) -> IntArray:
    """Return each cell's tile: slides are halved along their longer side until tiles are small."""
    max_size = max(len(positions) // _MIN_TILE_COUNT, 1)
    pending_tiles = [np.flatnonzero(slide_index == slide) for slide in np.unique(slide_index)]
    tile_index = np.empty(len(positions), int)
    tile_count = 0
    while pending_tiles:
        cells = pending_tiles.pop()
        if len(cells) <= max_size:
            tile_index[cells] = tile_count
            tile_count += 1
        else:
            axis = np.ptp(positions[cells], axis=0).argmax()
            order = positions[cells, axis].argsort(kind="stable")
            pending_tiles += np.array_split(cells[order], 2)
    return tile_index
