"""Likelihood-ratio tests and profile-likelihood intervals of Cox coefficients."""

import numpy as np
from scipy import optimize, stats

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import BoolArray, FloatArray

from .risk_sets import PartialLikelihood, RiskSets

# A confidence limit that is farther than this from the estimate is reported as infinite.
_MAX_LIMIT_DISTANCE = 200.0


class ProfileLikelihood:
    """The log partial likelihood of a (patients, terms) design matrix, profiled term by term.

    Attributes:
        coefficients: the maximum-likelihood estimates, optimised from `initial_coefficients`.
    """

    def __init__(
        self, design_matrix: FloatArray, risk_sets: RiskSets, initial_coefficients: FloatArray
    ) -> None:
        self._design_matrix = design_matrix
        self._risk_sets = risk_sets
        free_mask = np.ones(len(initial_coefficients), bool)
        self.coefficients, self._maximum = self._maximise_objective(initial_coefficients, free_mask)

    def compute_inference(self, term_index: int) -> tuple[float, float, float]:
        """Return a coefficient's lower and upper confidence limits and its likelihood-ratio p."""
        p = float(stats.chi2.sf(self._compute_deviance(term_index, 0), 1))
        return self._find_limit(term_index, -1), self._find_limit(term_index, 1), p

    def _compute_deviance(self, term_index: int, value: float) -> float:
        """Return twice the loss of log likelihood when one coefficient is fixed at `value`."""
        free_mask = np.arange(len(self.coefficients)) != term_index
        initial_coefficients = np.where(free_mask, self.coefficients, value)
        _, constrained_maximum = self._maximise_objective(initial_coefficients, free_mask)
        return 2 * (self._maximum - constrained_maximum)

    def _find_limit(self, term_index: int, direction: int) -> float:
        """Return the lower confidence limit if `direction` is -1, and the upper one if it is 1."""
        estimate = float(self.coefficients[term_index])
        critical_z = float(stats.norm.isf(ALPHA / 2))

        def compute_excess_z(distance: float) -> float:
            # The square root of the deviance is nearly linear, so few iterations find its root.
            deviance = self._compute_deviance(term_index, estimate + direction * distance)
            return float(np.sqrt(max(deviance, 0))) - critical_z

        inner, outer = 0.0, 1.0
        while compute_excess_z(outer) < 0:
            inner, outer = outer, 2 * outer
            if outer > _MAX_LIMIT_DISTANCE:
                return direction * np.inf
        distance = float(optimize.brentq(compute_excess_z, inner, outer, xtol=1e-5))
        return estimate + direction * distance

    def _maximise_objective(
        self, initial_coefficients: FloatArray, free_mask: BoolArray
    ) -> tuple[FloatArray, float]:
        """Optimise the coefficients in `free_mask`. Return all coefficients and the maximum."""
        coefficients = initial_coefficients.copy()

        def compute_loss(free_values: FloatArray) -> tuple[float, FloatArray]:
            coefficients[free_mask] = free_values
            objective, gradient = self._evaluate_objective(coefficients)
            return -objective, -gradient[free_mask]

        optimum = initial_coefficients[free_mask]
        if free_mask.any():
            optimum = optimize.minimize(compute_loss, optimum, jac=True).x
        loss, _ = compute_loss(optimum)  # also stores the optimum in `coefficients`
        return coefficients, -loss

    def _evaluate_objective(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        """Return the log partial likelihood and its gradient."""
        likelihood = PartialLikelihood(self._risk_sets, self._design_matrix @ coefficients)
        gradient = likelihood.martingale_residuals @ self._design_matrix
        return float(likelihood.log_likelihood), gradient
