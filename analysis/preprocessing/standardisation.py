"""Column-wise z-scores."""

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray


def compute_column_moments(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and population standard deviation of each column of (rows, columns) `values`.

    Both are float64, and NaNs are ignored. A constant column has a deviation of exactly 0, even if
    its mean has a rounding error.
    """
    is_missing = np.isnan(values)
    observed_counts = (len(values) - is_missing.sum(axis=0)).clip(1)
    means = np.nansum(values, axis=0, dtype=np.float64) / observed_counts
    # `values` can be a whole cohort, so only one float64 copy is allocated.
    residuals = values - means
    residuals[is_missing] = 0
    deviations = np.sqrt(np.square(residuals, out=residuals).sum(axis=0) / observed_counts)
    maxima = np.fmax.reduce(values, axis=0, initial=-np.inf)
    minima = np.fmin.reduce(values, axis=0, initial=np.inf)
    return means, np.where(maxima > minima, deviations, 0)


def standardise_columns(values: FloatArray) -> FloatArray:
    """Return the float64 z-scores of each column of (rows, columns) `values`.

    NaNs are ignored and stay NaN. A constant column becomes 0.
    """
    means, deviations = compute_column_moments(values)
    z_scores: FloatArray = (values - means) / np.where(deviations > 0, deviations, np.inf)
    return z_scores
