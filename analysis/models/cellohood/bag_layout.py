"""The layout of bags in rows of equal width, which a batched transformer needs."""

from dataclasses import dataclass

import numpy as np

from nicheboard.analysis.core.arrays import IntArray

EMPTY_SLOT = -1


@dataclass(frozen=True)
class BagLayout:
    """The (rows, slots) cell and bag of each slot, or `EMPTY_SLOT`. A bag's slots are adjacent."""

    cell_of_slot: IntArray
    bag_of_slot: IntArray


def pack_bags(bag_of_cell: IntArray, bags: IntArray, width: int) -> BagLayout:
    """Pack `bags` into rows of `width` slots with almost no padding. No bag may be wider.

    A row repeatedly takes the largest bag that still fits. Bags of one size are interchangeable,
    so each such pattern of sizes is applied to as many rows as possible at once.
    """
    sizes = np.bincount(bag_of_cell)[bags]
    size_order = np.argsort(sizes, kind="stable")
    remaining_by_size = np.bincount(sizes, minlength=width + 1)
    offset_by_size = np.cumsum(remaining_by_size) - remaining_by_size
    start_slots = np.empty(len(bags), np.int64)
    row_count = 0
    while remaining_by_size.any():
        pattern = _select_row_pattern(remaining_by_size, width)
        uses_by_size = np.bincount(pattern)
        repeat_count = int((remaining_by_size[pattern] // uses_by_size[pattern]).min())
        next_slots = (row_count + np.arange(repeat_count)) * width
        for size in pattern:
            remaining_by_size[size] -= repeat_count
            offset = offset_by_size[size] + remaining_by_size[size]
            start_slots[size_order[offset : offset + repeat_count]] = next_slots
            next_slots = next_slots + size
        row_count += repeat_count
    return _build_layout(bag_of_cell, bags, start_slots, (row_count, width))


def pad_bags(bag_of_cell: IntArray, bags: IntArray, width: int) -> BagLayout:
    """Give each of `bags` its own row of `width` slots, as the published method does."""
    return _build_layout(bag_of_cell, bags, np.arange(len(bags)) * width, (len(bags), width))


def split_wide_bags(bag_of_cell: IntArray, width: int) -> IntArray:
    """Return each cell's new bag after splitting all bags into parts of at most `width` cells."""
    part_counts = (np.bincount(bag_of_cell) + width - 1) // width
    first_parts = np.cumsum(part_counts) - part_counts
    part_within_bag = _rank_within_bags(bag_of_cell) % part_counts[bag_of_cell]
    part_of_cell: IntArray = first_parts[bag_of_cell] + part_within_bag
    return part_of_cell


def _select_row_pattern(remaining_by_size: IntArray, width: int) -> list[int]:
    """Return the bag sizes that fill one row greedily, from the remaining count of each size."""
    pattern: list[int] = []
    free_slots = width
    for size in np.flatnonzero(remaining_by_size)[::-1].tolist():
        bag_count = min(int(remaining_by_size[size]), free_slots // size)
        pattern += [size] * bag_count
        free_slots -= bag_count * size
    return pattern


def _rank_within_bags(bag_of_cell: IntArray) -> IntArray:
    """Return each cell's index among the cells of its bag."""
    sizes = np.bincount(bag_of_cell)
    ranks = np.empty(len(bag_of_cell), np.int64)
    ranks[np.argsort(bag_of_cell, kind="stable")] = np.arange(len(bag_of_cell))
    ranks -= (np.cumsum(sizes) - sizes)[bag_of_cell]
    return ranks


def _build_layout(
    bag_of_cell: IntArray, bags: IntArray, start_slots: IntArray, shape: tuple[int, int]
) -> BagLayout:
    """Put the cells of each of `bags` into consecutive slots, from its flat start index."""
    start_of_bag = np.full(bag_of_cell.max() + 1, EMPTY_SLOT)
    start_of_bag[bags] = start_slots
    cells = np.flatnonzero(start_of_bag[bag_of_cell] != EMPTY_SLOT)
    slots = start_of_bag[bag_of_cell[cells]] + _rank_within_bags(bag_of_cell)[cells]
    cell_of_slot = np.full(shape, EMPTY_SLOT)
    cell_of_slot.flat[slots] = cells
    bag_of_slot = np.where(cell_of_slot == EMPTY_SLOT, EMPTY_SLOT, bag_of_cell[cell_of_slot])
    return BagLayout(cell_of_slot, bag_of_slot)
