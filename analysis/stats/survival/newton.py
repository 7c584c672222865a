"""The Newton-Raphson solver for Cox models, which fits a batch of models at once."""

from collections.abc import Callable

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray

from .risk_sets import PartialLikelihood, RiskSets

# A rare term can make a full Newton step overshoot the optimum by far.
_MAX_PREDICTOR_STEP = 2.0

type PenaltySelector = Callable[[FloatArray, FloatArray], FloatArray]


def maximise_partial_likelihood(
    design_matrices: FloatArray,
    risk_sets: RiskSets,
    *,
    max_iterations: int,
    tolerance: float = 0,
    offset: FloatArray | None = None,
    select_penalties: PenaltySelector | None = None,
) -> FloatArray:
    """Estimate (models, terms) Cox coefficients by damped Newton-Raphson, starting from zero.

    Each step is scaled so that no patient's linear predictor changes by more than
    `_MAX_PREDICTOR_STEP`.

    Args:
        design_matrices: (patients, models, terms). Without a penalty, each must have full rank.
        risk_sets: the patients' risk sets, which all models have in common.
        max_iterations: the largest number of steps.
        tolerance: a model has converged when a step changes no linear predictor by more.
        offset: (patients,) fixed log hazards that are added to each linear predictor.
        select_penalties: maps the gradients and information matrices at zero to each model's
            ridge penalty.
    """
    patient_count, model_count, term_count = design_matrices.shape
    initial_predictor = (np.zeros(patient_count) if offset is None else offset)[:, None]
    gradient, information = _compute_derivatives(design_matrices, risk_sets, initial_predictor)
    penalties: FloatArray = np.zeros(model_count)
    if select_penalties:
        penalties = select_penalties(gradient, information)

    coefficients = np.zeros((model_count, term_count))
    predictors = np.repeat(initial_predictor, model_count, axis=1)
    active_models = np.arange(model_count)
    for _ in range(max_iterations):
        penalty = penalties[active_models, None]
        penalised_information = information + penalty[..., None] * np.eye(term_count)
        penalised_gradient = gradient - penalty * coefficients[active_models]
        step = np.linalg.solve(penalised_information, penalised_gradient[..., None])[..., 0]
        predictor_change = compute_linear_predictors(design_matrices, step)
        max_change = abs(predictor_change).max(axis=0)
        damping = _MAX_PREDICTOR_STEP / max_change.clip(_MAX_PREDICTOR_STEP)
        coefficients[active_models] += damping[:, None] * step

        is_active = max_change > tolerance
        if not is_active.any():
            break
        predictors = (predictors + damping * predictor_change)[:, is_active]
        active_models, design_matrices = active_models[is_active], design_matrices[:, is_active]
        gradient, information = _compute_derivatives(design_matrices, risk_sets, predictors)
    return coefficients


def compute_linear_predictors(design_matrices: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Multiply (patients, models, terms) by (models, terms), giving (patients, models)."""
    return np.asarray(np.einsum("pmt,mt->pm", design_matrices, coefficients))


def _compute_derivatives(
    design_matrices: FloatArray, risk_sets: RiskSets, predictors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (models, terms) gradients and the (models, terms, terms) information."""
    likelihood = PartialLikelihood(risk_sets, predictors)
    residuals = np.broadcast_to(likelihood.martingale_residuals, design_matrices.shape[:2])
    gradient = np.einsum("pmt,pm->mt", design_matrices, residuals)
    return gradient, likelihood.compute_information(design_matrices)
