"""Variance-stabilising transforms of measured markers, and their automatic detection."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import ndtri

from nicheboard.analysis.config.defaults import MIN_GENE_PANEL_SIZE
from nicheboard.analysis.config.option_types import TransformKind
from nicheboard.analysis.config.stage_settings import FeatureSettings
from nicheboard.analysis.core.arrays import FloatArray, Matrix, to_dense
from nicheboard.analysis.core.errors import InputError

# log2 of the largest 16-bit intensity. Logged, arcsinh-scaled and 0-to-1 markers stay below it.
_MAX_SCALED_VALUE = 16
# A marker counts as centred if its mean is within this many standard deviations of zero.
_MAX_CENTRED_MEAN = 0.1
_MIN_SPARSE_GENE_PANEL_SIZE = 20


@dataclass(frozen=True)
class MarkerTransform:
    """A fitted transform.

    Attributes:
        constant: for arcsinh, each marker's cofactor; for log-counts, the total to which each
            cell's counts are scaled.
    """

    kind: TransformKind
    constant: FloatArray

    def transform(self, markers: Matrix) -> Matrix:
        """Transform (cells, markers) values.

        Sparse input stays sparse, except under rank-gauss, which must be given one whole slide.
        """
        if self.kind == "arcsinh":
            return _apply_elementwise(np.arcsinh, markers * (1 / self.constant[None, :]))
        if self.kind == "log-counts":
            validate_transform(self.kind, markers)
            totals = _sum_rows(markers)
            factors = (self.constant / np.where(totals > 0, totals, 1)).astype(np.float32)
            return _apply_elementwise(np.log1p, markers * factors[:, None])
        if self.kind == "rank-gauss":
            from scipy.stats import rankdata  # slow to import

            values = to_dense(markers)
            ranks = rankdata(values, axis=0, nan_policy="omit")
            quantiles: FloatArray = (ranks - 0.5) / np.isfinite(values).sum(axis=0)
            return np.asarray(ndtri(quantiles), np.float32)
        return markers


def detect_transform(sample: Matrix, is_raw: bool = False) -> tuple[TransformKind, str]:
    """Return the transform that suits a (cells, markers) `sample`, and the reason as a clause.

    Small values are assumed to be scaled already, unless `is_raw`.
    """
    columns = [column for column in _split_columns(sample) if column.any()]
    has_negatives = any(column.min() < 0 for column in columns)
    is_integral = all((column == np.rint(column)).all() for column in columns)
    if is_integral and not has_negatives:
        is_sparse = isinstance(sample, csr_array)
        if sample.shape[1] >= (_MIN_SPARSE_GENE_PANEL_SIZE if is_sparse else MIN_GENE_PANEL_SIZE):
            return "log-counts", "the values are counts"
        return "arcsinh", "the values are whole numbers, of too few markers to scale by their total"
    if has_negatives:
        is_centred = [abs(column.mean()) < _MAX_CENTRED_MEAN * column.std() for column in columns]
        if np.mean(is_centred) > 0.5:
            return "none", "the markers are already centred"
    if not is_raw and all(np.quantile(column, 0.999) <= _MAX_SCALED_VALUE for column in columns):
        return "none", "the markers' range shows that they are already scaled"
    return "arcsinh", "the values look like raw intensities"


def fit_marker_transform(
    kind: TransformKind, sample: Matrix, settings: FeatureSettings
) -> MarkerTransform:
    """Return a transform with the constants in `settings`, or else estimated from `sample`."""
    constant = np.ones(1)
    if kind == "arcsinh":
        columns = _split_columns(sample)
        constant = np.array([settings.cofactor or _estimate_cofactor(column) for column in columns])
    elif kind == "log-counts":
        totals = _sum_rows(sample)
        constant = np.array([settings.count_total or np.median(totals[totals > 0])])
    return MarkerTransform(kind, constant.astype(np.float32))


def validate_transform(kind: TransformKind, markers: Matrix) -> None:
    """Raise `InputError` if the transform `kind` cannot be applied to `markers`."""
    values = markers.data if isinstance(markers, csr_array) else markers
    if kind == "log-counts" and (values < 0).any():
        raise InputError(
            "The log-counts transform needs counts, but some marker values are negative. "
            'If they are already scaled, set the transform to "none".',
            options=["transform"],
        )
    is_sparse_panel = isinstance(markers, csr_array) and markers.shape[1] >= MIN_GENE_PANEL_SIZE
    if kind == "rank-gauss" and is_sparse_panel:
        raise InputError(
            f"The rank-gauss transform would make all {markers.shape[1]:,} sparse markers dense. "
            'Set the transform to "log-counts", or select fewer markers.',
            options=["transform", "markers"],
        )


def _split_columns(sample: Matrix) -> list[FloatArray]:
    """Return each marker's finite values, without the implicit zeros of a sparse matrix."""
    if isinstance(sample, csr_array):
        column_major = sample.tocsc()
        return np.split(column_major.data, column_major.indptr[1:-1])
    return [column[np.isfinite(column)] for column in sample.T]


def _estimate_cofactor(values: FloatArray) -> float:
    """Return a marker's median positive value: arcsinh is linear below it and logarithmic above."""
    positive_values = values[values > 0]
    return float(np.median(positive_values)) if len(positive_values) else 1.0


def _sum_rows(counts: Matrix) -> FloatArray:
    if isinstance(counts, csr_array):
        return np.asarray(counts.sum(axis=1))
    return np.asarray(np.nansum(counts, axis=1))


def _apply_elementwise(function: np.ufunc, values: FloatArray | coo_array) -> Matrix:
    """Apply `function`, which must map zero to zero, to dense or sparse `values`."""
    if isinstance(values, np.ndarray):
        return np.asarray(function(values))
    result = csr_array(values)
    result.data = function(result.data)
    return result
