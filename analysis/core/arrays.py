"""The array types that pass between layers, and the operations that several layers need."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, vstack

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type Matrix = FloatArray | csr_array


def build_indicator_matrix(labels: IntArray, label_count: int) -> csc_array:
    """Return the (labels, items) 0/1 matrix whose product with a matrix sums its rows by label."""
    item_count = len(labels)
    ones = np.ones(item_count, np.float32)
    return csc_array((ones, labels, np.arange(item_count + 1)), shape=(label_count, item_count))


def sample_rows(row_count: int, max_count: int | None, seed: int) -> IntArray:
    """Return up to `max_count` random row indices, drawn without replacement and sorted."""
    if max_count is None or row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, max_count, replace=False))


def sample_evenly(row_count: int, max_count: int | None) -> IntArray:
    """Return up to `max_count` evenly spaced row indices.

    Cells are stored by slide, so each slide is represented in proportion, and no seed is needed.
    """
    sample_size = min(row_count, max_count or row_count)
    return np.arange(sample_size) * row_count // max(sample_size, 1)


def compress_labels(labels: IntArray) -> IntArray:
    """Renumber `labels` from 0 without gaps, preserving their order."""
    shifted_labels = labels - labels.min()
    new_labels: IntArray = np.cumsum(np.bincount(shifted_labels) > 0) - 1
    return new_labels[shifted_labels]


def normalise_signs(axes: FloatArray) -> FloatArray:
    """Flip each column of `axes` so that its entry of largest magnitude is positive.

    The sign of an eigenvector is arbitrary. Fixing it keeps plots from flipping between runs.
    """
    signs: FloatArray = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return axes * signs


def to_dense(matrix: Matrix) -> FloatArray:
    """Return `matrix` as a dense array. Limit this to a slide, a sample or a few columns."""
    return matrix.toarray() if isinstance(matrix, csr_array) else matrix


def iter_chunks(row_count: int, chunk_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `chunk_size` rows that cover `row_count` rows."""
    starts = range(0, row_count, chunk_size)
    return (slice(start, min(start + chunk_size, row_count)) for start in starts)


def split_at_label_boundaries(labels: IntArray, chunk_size: int) -> list[slice]:
    """Split sorted `labels` into slices of about `chunk_size` rows, never within one label."""
    ends = np.searchsorted(labels, labels[chunk_size - 1 :: chunk_size], side="right")
    boundaries = np.union1d(ends, [0, len(labels)]).tolist()
    return [slice(start, end) for start, end in pairwise(boundaries)]


def compute_contingency_table(
    row_labels: IntArray, column_labels: IntArray, shape: tuple[int, int]
) -> IntArray:
    """Return the number of items that have each pair of labels, as an array of `shape`."""
    flat_indices = row_labels.astype(np.int64) * shape[1] + column_labels
    return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)


def compute_jaccard_matrix(counts: IntArray) -> FloatArray:
    """Return the Jaccard index of each pair of clusters, from their contingency table `counts`."""
    union_sizes = counts.sum(axis=1, keepdims=True) + counts.sum(axis=0) - counts
    jaccard: FloatArray = counts / union_sizes.clip(1)
    return jaccard


def compute_group_means(values: FloatArray, labels: IntArray) -> FloatArray:
    """Average the rows of `values` (items, columns) by label. No label may be unused."""
    sizes = np.bincount(labels)
    sums: FloatArray = build_indicator_matrix(labels, len(sizes)) @ values
    return sums / sizes[:, None].astype(sums.dtype)


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    """Stack `matrices` vertically. The result is sparse if any of them is."""
    if any(isinstance(matrix, csr_array) for matrix in matrices):
        return csr_array(vstack([csr_array(matrix) for matrix in matrices], format="csr"))
    return np.concatenate([to_dense(matrix) for matrix in matrices])


def build_categorical(codes: IntArray, names: Iterable[str]) -> pd.Categorical:
    """Return the categorical whose `codes` index `names`. A code of -1 is a missing value."""
    return pd.Categorical.from_codes(cast(list[int], codes), pd.Index(list(names), dtype=object))


def join_columns(*tables: pd.DataFrame) -> pd.DataFrame:
    """Concatenate the columns of `tables`. Of two columns with one name, the first is retained."""
    table = pd.concat(tables, axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def encode_combinations(table: pd.DataFrame) -> pd.Series:
    """Return an integer code for each row's combination of values, for use as a stratum."""
    return table.groupby(list(table.columns), observed=True).ngroup()
