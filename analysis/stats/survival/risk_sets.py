"""The Cox partial likelihood and its derivatives, in time linear in the number of patients.

lifelines fits the ordinary models. This module supports what it lacks: Firth's penalty, exact
score tests, residuals within strata, and thousands of ridge models at once.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray

# Keeps `exp` from underflowing to zero, which would leave a risk set with no hazard.
_MIN_LOG_RELATIVE_HAZARD = -300.0


def get_stratum_indices(outcome: pd.DataFrame) -> IntArray:
    """Return each patient's zero-based stratum. All are 0 if `outcome` has no `stratum` column."""
    if "stratum" not in outcome:
        return np.zeros(len(outcome), int)
    return pd.factorize(outcome["stratum"])[0]


class RiskSets:
    """The patients who are at risk at each event, within strata.

    Tied events are handled by Efron's method, or by Breslow's if `efron` is false.

    Attributes:
        order: (patients,) indices, sorted by stratum and then by decreasing follow-up time.
        case_indices: (events,) the index of the patient who had each event.
        end_indices: (events,) the position in `order` of the last member of each risk set.
    """

    def __init__(
        self, time: FloatArray, event: BoolArray, stratum: IntArray, efron: bool = True
    ) -> None:
        self.time, self.event, self.stratum = time, event, stratum
        self.order = np.lexsort((event, -time, stratum))
        starts_stratum = np.r_[True, np.diff(stratum[self.order]) != 0]
        starts_time = starts_stratum | np.r_[True, np.diff(time[self.order]) != 0]
        stratum_bounds = [*np.flatnonzero(starts_stratum), len(time)]
        self._stratum_slices = [slice(*bounds) for bounds in pairwise(stratum_bounds)]

        event_positions = np.flatnonzero(event[self.order])
        self.case_indices = self.order[event_positions]
        tie_group = np.cumsum(starts_time)[event_positions]
        first_tied = event_positions[np.searchsorted(tie_group, tie_group)]
        last_tied = event_positions[np.searchsorted(tie_group, tie_group, side="right") - 1]
        self.end_indices = last_tied

        # Efron's method removes a growing fraction of the tied cases, so each risk-set sum is a
        # weighted mean of two cumulative sums: one with the tied cases and one without them.
        removed_fraction = efron * (event_positions - first_tied) / (last_tied - first_tied + 1)
        weights = np.r_[1 - removed_fraction, removed_fraction * ~starts_stratum[first_tied]]
        event_count = len(event_positions)
        rows = np.tile(np.arange(event_count), 2)
        columns = np.r_[last_tied, (first_tied - 1).clip(0)]
        self._tie_weights = csr_array((weights, (rows, columns)), shape=(event_count, len(time)))

    @classmethod
    def from_outcome(cls, outcome: pd.DataFrame) -> RiskSets:
        """Return the risk sets of a table with `time`, `event` and, optionally, `stratum`."""
        time, event = outcome["time"].to_numpy(float), outcome["event"].to_numpy(bool)
        return cls(time, event, get_stratum_indices(outcome))

    def sum_over_patients(self, values: FloatArray) -> FloatArray:
        """Sum (patients, ...) `values` over each event's risk set, giving (events, ...)."""
        cumulative = values[self.order].reshape(len(values), -1)
        for rows in self._stratum_slices:
            np.cumsum(cumulative[rows], axis=0, out=cumulative[rows])
        sums = np.asarray(self._tie_weights @ cumulative)
        return sums.reshape(len(self.case_indices), *values.shape[1:])

    def sum_over_events(self, values: FloatArray) -> FloatArray:
        """Sum (events, ...) `values` over the risk sets of each patient, giving (patients, ...).

        This is the transpose of `sum_over_patients`.
        """
        cumulative = np.asarray(self._tie_weights.T @ values.reshape(len(values), -1))
        for rows in self._stratum_slices:
            np.cumsum(cumulative[rows][::-1], axis=0, out=cumulative[rows][::-1])
        return cumulative[self.order.argsort()].reshape(len(cumulative), *values.shape[1:])


@dataclass(frozen=True)
class PartialLikelihood:
    """The partial likelihood at a (patients, ...) `linear_predictor` of log hazards.

    Any further axes index independent models. In the methods, `design_matrix` has shape
    (patients, ..., terms), and `event_weights` is a scalar or has one row for each event.
    """

    risk_sets: RiskSets
    linear_predictor: FloatArray

    @cached_property
    def _relative_hazards(self) -> FloatArray:
        shifted = self.linear_predictor - self.linear_predictor.max(axis=0)
        return np.asarray(np.exp(shifted.clip(_MIN_LOG_RELATIVE_HAZARD)))

    @cached_property
    def _risk_set_totals(self) -> FloatArray:
        return self.risk_sets.sum_over_patients(self._relative_hazards)

    @property
    def log_likelihood(self) -> FloatArray:
        """The log partial likelihood of each model."""
        case_hazards = self._relative_hazards[self.risk_sets.case_indices]
        return np.asarray(np.log(case_hazards / self._risk_set_totals).sum(axis=0))

    @property
    def martingale_residuals(self) -> FloatArray:
        """Each patient's observed minus expected events.

        Their product with the design matrix is the gradient of the log likelihood.
        """
        return np.asarray((self.risk_sets.event - self.compute_expected_events(1).T).T)

    def compute_expected_events(self, event_weights: FloatArray | float) -> FloatArray:
        """Distribute each event's weight over its risk set, in proportion to the hazards."""
        cumulative_hazards = self.risk_sets.sum_over_events(event_weights / self._risk_set_totals)
        return self._relative_hazards * cumulative_hazards

    def compute_risk_set_means(self, design_matrix: FloatArray) -> FloatArray:
        """Return the (events, ..., terms) hazard-weighted means over each risk set."""
        sums = self.risk_sets.sum_over_patients(self._relative_hazards[..., None] * design_matrix)
        return sums / self._risk_set_totals[..., None]

    def compute_schoenfeld_residuals(self, design_matrix: FloatArray) -> FloatArray:
        """Return each case's values minus the means of its risk set, as (events, ..., terms)."""
        case_values = design_matrix[self.risk_sets.case_indices]
        return case_values - self.compute_risk_set_means(design_matrix)

    def compute_information(
        self, design_matrix: FloatArray, event_weights: FloatArray | float = 1
    ) -> FloatArray:
        """Return the (..., terms, terms) information matrix, which is the negative Hessian.

        `event_weights` scale each event's contribution, as a time-varying effect requires.
        """
        means = self.compute_risk_set_means(design_matrix)
        expected_events = self.compute_expected_events(event_weights)[..., None]
        second_moments = _sum_outer_products(design_matrix * expected_events, design_matrix)
        weighted_means = means * np.asarray(event_weights)[..., None]
        return second_moments - _sum_outer_products(weighted_means, means)


def run_score_test(
    gradient: FloatArray, information: FloatArray, fitted_count: int
) -> tuple[float, int, float]:
    """Test the terms after the first `fitted_count`. Return chi-square, degrees of freedom and p.

    Directions without information add no degree of freedom. If none remains, p is NaN.
    """
    fitted, tested = slice(fitted_count), slice(fitted_count, None)
    fitted_covariance = np.linalg.pinv(information[fitted, fitted], hermitian=True)
    projection = information[tested, fitted] @ fitted_covariance
    efficient_information = information[tested, tested] - projection @ information[fitted, tested]
    eigenvalues, eigenvectors = np.linalg.eigh(efficient_information)
    is_informative = eigenvalues > 1e-9 * information.diagonal().max(initial=1)
    scores = (gradient[tested] - projection @ gradient[fitted]) @ eigenvectors[:, is_informative]
    chi_square = float((scores**2 / eigenvalues[is_informative]).sum())
    degrees_of_freedom = int(is_informative.sum())
    return chi_square, degrees_of_freedom, float(stats.chi2.sf(chi_square, degrees_of_freedom))


def _sum_outer_products(first: FloatArray, second: FloatArray) -> FloatArray:
    """Sum the outer products of two (rows, ..., terms) arrays over their rows."""
    return np.asarray(np.moveaxis(first, 0, -1) @ np.moveaxis(second, 0, -2))
