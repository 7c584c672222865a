"""The composition of clusters, and the names that are suggested from it."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    Matrix,
    build_indicator_matrix,
    iter_chunks,
    to_dense,
)
from nicheboard.analysis.preprocessing.standardisation import standardise_columns

_CELLS_PER_CHUNK = 2**16
# A cell type or a marker appears in a cluster's name only from these values.
_MIN_NAMING_PROPORTION = 0.15
_MIN_NAMING_Z = 0.5


def compute_row_proportions(counts: IntArray) -> FloatArray:
    """Divide each row of `counts` by its total. A row of zeros stays zero."""
    return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1))


def compute_marker_means(expression: Matrix, labels: IntArray, k: int) -> FloatArray:
    """Return the (k, markers) cluster means of (cells, markers) `expression`, ignoring NaN."""
    sums, value_counts = np.zeros((2, k, expression.shape[1]))
    is_sparse = isinstance(expression, csr_array)
    for chunk in iter_chunks(len(labels), _CELLS_PER_CHUNK):
        indicators, values = build_indicator_matrix(labels[chunk], k), expression[chunk]
        product = indicators.tocsr() @ values if is_sparse else indicators @ values
        chunk_sums = to_dense(cast(Matrix, product))
        value_counts += np.bincount(labels[chunk], minlength=k)[:, None]
        if np.isnan(chunk_sums).any():
            missing_mask = np.isnan(to_dense(values))
            value_counts -= indicators @ missing_mask.astype(np.float32)
            chunk_sums = indicators @ np.where(missing_mask, np.float32(0), to_dense(values))
        sums += chunk_sums
    return np.asarray(sums / np.where(value_counts > 0, value_counts, np.nan))


def compute_mean_bag_sizes(bag_of_cell: IntArray, labels: IntArray, k: int) -> FloatArray:
    """Return each cluster's cells per bag. A bag in several clusters counts in proportion."""
    bag_counts = np.bincount(labels, 1 / np.bincount(bag_of_cell)[bag_of_cell], k)
    return np.bincount(labels, minlength=k) / np.where(bag_counts > 0, bag_counts, np.nan)


def describe_by_cell_types(proportions: FloatArray, cell_types: Sequence[str]) -> list[str]:
    """Name each row of (clusters, cell types) `proportions` by its top types: "B cell + CD4 T"."""
    top_types = (_rank_names(row, cell_types, _MIN_NAMING_PROPORTION) for row in proportions)
    return [" + ".join(names[:2]) or "mixed" for names in top_types]


def describe_by_markers(means: FloatArray, markers: Sequence[str]) -> list[str]:
    """Name each row of (clusters, markers) `means` by its highest z-scores: "CD20 + CD21"."""
    z_scores = standardise_columns(means)
    top_markers = (_rank_names(row, markers, _MIN_NAMING_Z) for row in z_scores)
    return [" + ".join(names[:2]) or "no marker stands out" for names in top_markers]


def disambiguate_names(
    descriptions: Sequence[str], means: FloatArray, markers: Sequence[str]
) -> list[str]:
    """Add to each duplicate description the marker that best distinguishes it: "Tumour, Ki67"."""
    names = list(descriptions)
    z_scores = standardise_columns(means)
    for description in set(descriptions):
        clusters = [index for index, text in enumerate(descriptions) if text == description]
        contrasts = z_scores[clusters] - z_scores[clusters].mean(axis=0)
        for cluster, contrast in zip(clusters, contrasts, strict=True):
            top_marker = _rank_names(contrast, markers, _MIN_NAMING_Z)[:1]
            names[cluster] = ", ".join([description, *top_marker])
    return names


def _rank_names(scores: FloatArray, names: Sequence[str], min_score: float) -> list[str]:
    """Return the `names` whose score is at least `min_score`, from the highest score down."""
    order = np.argsort(-scores, kind="stable")
    return [names[index] for index in order if scores[index] >= min_score]
