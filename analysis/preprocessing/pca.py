"""Principal component analysis of dense matrices, by eigendecomposition of the scatter matrix."""

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks, normalise_signs

_CHUNK_ROWS = 2**16


def compute_principal_axes(scatter: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the eigenvalues of a (width, width) `scatter` matrix, and its axes as columns.

    Both are in descending order of eigenvalue. The axes' signs are deterministic.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(scatter)
    return eigenvalues[::-1].clip(0), normalise_signs(eigenvectors[:, ::-1])


def project_on_principal_axes(
    values: FloatArray, fit_rows: IntArray, component_count: int, centred: bool = True
) -> FloatArray:
    """Return the leading principal components of (rows, columns) `values`, as float32.

    The axes are fitted on `fit_rows`. With `centred=False` this is a truncated SVD.
    """
    mean = values[fit_rows].mean(axis=0, dtype=np.float64) * centred
    sample = values[fit_rows] - mean
    _, axes = compute_principal_axes(sample.T @ sample)
    axes = axes[:, :component_count].astype(np.float32)
    projected_mean = (mean @ axes).astype(np.float32)
    components = np.empty((len(values), axes.shape[1]), np.float32)
    for rows in iter_chunks(len(values), _CHUNK_ROWS):
        components[rows] = values[rows].astype(np.float32) @ axes - projected_mean
    return components
