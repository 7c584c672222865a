"""Cox estimates that stay finite when a group has no events (Heinze and Schemper 2001)."""

from functools import cached_property

import numpy as np
from scipy import optimize, sparse

from nicheboard.analysis.core.arrays import FloatArray

from .profile_likelihood import ProfileLikelihood
from .risk_sets import PartialLikelihood, RiskSets


def is_likelihood_monotone(design_matrix: FloatArray, risk_sets: RiskSets) -> bool:
    """Return whether the ordinary estimate for a (patients, terms) design matrix is infinite.

    It is infinite if some direction gives every case a risk score at least as high as all others
    in its risk set. A linear programme searches for that direction. Its variables are the
    coefficients and, for each patient, an upper bound on the running maximum of the risk score.
    """
    patient_count, term_count = design_matrix.shape
    identity = sparse.eye_array(patient_count, format="csr")
    has_successor = np.flatnonzero(np.diff(risk_sets.stratum[risk_sets.order]) == 0)
    constraint_blocks: list[list[sparse.csr_array]] = [
        # A patient's bound is at least their score,
        [sparse.csr_array(design_matrix[risk_sets.order]), -identity],
        # the bounds do not decrease within a stratum,
        [
            sparse.csr_array((len(has_successor), term_count)),
            identity[has_successor] - identity[has_successor + 1],
        ],
        # and a case's score reaches the bound of its risk set.
        [sparse.csr_array(-design_matrix[risk_sets.case_indices]), identity[risk_sets.end_indices]],
    ]
    null_likelihood = PartialLikelihood(risk_sets, np.zeros(patient_count))
    gradient = null_likelihood.martingale_residuals @ design_matrix
    limits = np.r_[np.ones(term_count), np.full(patient_count, np.inf)]
    solution = optimize.milp(
        np.r_[-gradient, np.zeros(patient_count)],
        constraints=optimize.LinearConstraint(sparse.block_array(constraint_blocks), ub=0),
        bounds=optimize.Bounds(-limits, limits),
    )
    return solution.fun is not None and bool(solution.fun < -1e-6)


class FirthFit(ProfileLikelihood):
    """Maximises the log partial likelihood plus half the log determinant of its information.

    Ties are handled by Breslow's method, as in the program of the method's authors.
    """

    def __init__(self, design_matrix: FloatArray, risk_sets: RiskSets) -> None:
        breslow_sets = RiskSets(risk_sets.time, risk_sets.event, risk_sets.stratum, efron=False)
        super().__init__(design_matrix, breslow_sets, np.zeros(design_matrix.shape[1]))

    @cached_property
    def inference(self) -> FloatArray:
        """The (3, terms) lower limits, upper limits and p, from the profile likelihood."""
        return np.array([*map(self.compute_inference, range(len(self.coefficients)))]).T

    def _evaluate_objective(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalised log likelihood and its gradient."""
        design_matrix = self._design_matrix
        likelihood = PartialLikelihood(self._risk_sets, design_matrix @ coefficients)
        eigenvalues, eigenvectors = np.linalg.eigh(likelihood.compute_information(design_matrix))
        eigenvalues = eigenvalues.clip(1e-12)

        # The penalty's gradient is a third moment over each risk set: the squared Mahalanobis
        # distance from the set's mean, times the deviation from that mean.
        whitening = eigenvectors / np.sqrt(eigenvalues)
        means = likelihood.compute_risk_set_means(design_matrix)
        whitened_rows, whitened_means = design_matrix @ whitening, means @ whitening
        row_norms = (whitened_rows**2).sum(axis=1)
        mean_norms = (whitened_means**2).sum(axis=1)
        # The extra axis broadcasts the hazards over the terms.
        broadcast = PartialLikelihood(self._risk_sets, likelihood.linear_predictor[:, None])
        cross_terms = (broadcast.compute_expected_events(whitened_means) * whitened_rows).sum(1)
        patient_distances = (
            likelihood.compute_expected_events(1) * row_norms
            + likelihood.compute_expected_events(mean_norms)
            - 2 * cross_terms
        )
        event_distances = likelihood.compute_risk_set_means(row_norms[:, None])[:, 0] - mean_norms
        residuals = likelihood.martingale_residuals + patient_distances / 2
        gradient = residuals @ design_matrix - event_distances @ means / 2
        return float(likelihood.log_likelihood + np.log(eigenvalues).sum() / 2), gradient
