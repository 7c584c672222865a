"""Ridge Cox models, each with the penalty that maximises its marginal likelihood."""

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray

from .newton import maximise_partial_likelihood
from .risk_sets import RiskSets

# For z-scored terms, the prior standard deviation of a log hazard ratio runs from 1 to 0.01.
_CANDIDATE_PENALTIES = np.logspace(0, 4, 17)
_MAX_ITERATIONS = 30
_TOLERANCE = 0.01


def fit_ridge(design_matrices: FloatArray, offset: FloatArray, risk_sets: RiskSets) -> FloatArray:
    """Fit (patients, models, terms) `design_matrices` and return (models, terms) coefficients.

    `offset` holds the patients' fixed log hazards, which every model starts from.
    """
    return maximise_partial_likelihood(
        design_matrices,
        risk_sets,
        max_iterations=_MAX_ITERATIONS,
        tolerance=_TOLERANCE,
        offset=offset,
        select_penalties=_select_penalties,
    )


def _select_penalties(gradient: FloatArray, information: FloatArray) -> FloatArray:
    """Return each model's penalty with the highest marginal likelihood, by Laplace's method."""
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    squared_scores = np.einsum("mt,mta->ma", gradient, eigenvectors)[..., None] ** 2
    eigenvalues = eigenvalues[..., None].clip(0)
    fit_gain = squared_scores / (eigenvalues + _CANDIDATE_PENALTIES)
    complexity = np.log1p(eigenvalues / _CANDIDATE_PENALTIES)
    log_evidence = (fit_gain - complexity).sum(axis=1)
    return np.asarray(_CANDIDATE_PENALTIES[log_evidence.argmax(axis=1)])
