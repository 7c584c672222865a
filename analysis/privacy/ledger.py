"""Decide which patient counts a document can print, so that no subtraction gives 1 to 4.

The counts in a table are the sizes of the parts of a partition of the cohort. The patients whom the
table omits form one more part, because the cohort's size is printed too. A reader can add parts of
one partition and subtract parts of another. The smallest number of patients that this isolates is
the minimum cut of the bipartite graph whose edges are the overlaps between the parts.
"""

from collections.abc import Sequence
from itertools import compress

import igraph
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.core.arrays import BoolArray, IntArray


def is_small_count(count: ArrayLike) -> BoolArray:
    """Return which counts are positive and below `MIN_GROUP_PATIENTS`."""
    counts = np.asarray(count)
    return np.asarray((counts > 0) & (counts < MIN_GROUP_PATIENTS))


class CountLedger:
    """The partitions of a cohort whose counts a document has printed so far."""

    def __init__(self, patients: Sequence[str]) -> None:
        self._patients = pd.Index(patients)
        # Each part is a bit-packed row. Partition i has rows _offsets[i] to _offsets[i + 1].
        self._parts = np.packbits(np.ones((1, len(patients)), bool), axis=1)
        self._offsets = [0, 1]

    def admit_group(self, group: pd.Index) -> bool:
        """Record the size of `group` as printed if that is safe, and return whether it is."""
        return self.admit_blocks([[group]])[0]

    def admit_blocks(self, blocks: Sequence[Sequence[pd.Index]]) -> list[bool]:
        """Record as many `blocks` as is safe, the largest first, and return which those are.

        A block is a list of groups whose sizes are printed together or not at all. No patient may
        be in two groups of one call.
        """
        block_masks = [[self._patients.isin(group) for group in block] for block in blocks]
        is_admitted = [True] * len(blocks)
        partition = self._build_partition(block_masks, is_admitted)
        if not self._is_safe(partition):
            is_admitted = [False] * len(blocks)
            for index in np.argsort([-np.sum(masks) for masks in block_masks], kind="stable"):
                is_admitted[index] = True
                is_admitted[index] = self._is_safe(self._build_partition(block_masks, is_admitted))
            partition = self._build_partition(block_masks, is_admitted)
        if len(partition) > 1:
            self._parts = np.vstack([self._parts, partition])
            self._offsets.append(len(self._parts))
        return is_admitted

    def _build_partition(
        self, block_masks: list[list[BoolArray]], is_admitted: list[bool]
    ) -> IntArray:
        """Return the admitted groups and the remaining patients, as non-empty bit-packed rows."""
        group_masks = [mask for masks in compress(block_masks, is_admitted) for mask in masks]
        parts = np.array(group_masks, bool).reshape(len(group_masks), len(self._patients))
        parts = np.vstack([parts, ~parts.any(axis=0)])
        return np.packbits(parts[parts.any(axis=1)], axis=1)

    def _is_safe(self, partition: IntArray) -> bool:
        """Return whether `partition` gives no small count, alone or with any earlier partition."""
        if is_small_count(np.bitwise_count(partition).sum(axis=1)).any():
            return False
        # (earlier parts, new parts) numbers of patients.
        overlaps = np.stack(
            [np.bitwise_count(self._parts & part).sum(axis=1, dtype=int) for part in partition], 1
        )
        # (earlier partitions, new parts, new parts) capacity of the two-edge paths between parts.
        capacities = np.stack(
            [
                np.add.reduceat(np.minimum(overlaps, column[:, None]), self._offsets[:-1])
                for column in overlaps.T
            ],
            axis=1,
        )
        # No small cut separates two parts with a large capacity between them, directly or through
        # a third part. That avoids the minimum cut for most partitions.
        is_large = capacities >= MIN_GROUP_PATIENTS
        needs_check = ((capacities > 0) & ~(is_large @ is_large)).any(axis=(1, 2))
        return not any(
            _has_small_cut(overlaps[self._offsets[index] : self._offsets[index + 1]])
            for index in np.flatnonzero(needs_check)
        )


def _has_small_cut(overlaps: IntArray) -> bool:
    """Return whether a union of rows and one of columns of `overlaps` differ by a small count."""
    rows, columns = overlaps.nonzero()
    edges = np.column_stack([rows, len(overlaps) + columns]).tolist()
    graph = igraph.Graph(edges, edge_attrs={"patients": overlaps[rows, columns].tolist()})
    return any(
        component.mincut_value(capacity="patients") < MIN_GROUP_PATIENTS
        for component in graph.decompose(minelements=2)
    )
