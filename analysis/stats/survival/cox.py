"""Cox models: lifelines' ordinary estimates, or Firth's where those would be infinite."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import pandas as pd
from scipy.stats import norm

from nicheboard.analysis.config.defaults import ALPHA, MIN_GROUP_PATIENTS
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray
from nicheboard.analysis.core.caching import cache_by_array_contents
from nicheboard.analysis.core.errors import MissingDataError, format_count

from .design import PER_UNIT, CoxDesign, build_cox_design
from .firth import FirthFit, is_likelihood_monotone
from .newton import maximise_partial_likelihood
from .profile_likelihood import ProfileLikelihood
from .risk_sets import PartialLikelihood, RiskSets

# The `compared_with` value of a term whose hazard ratio is per standard deviation.
PER_STANDARD_DEVIATION: Final = "one standard deviation less"
# The `estimate` value of a term that was fitted with Firth's penalty.
FIRTH_ESTIMATE: Final = "Firth"

_LIFELINES_STEP_SIZES = (0.95, 0.1)
_WARM_START_ITERATIONS = 6
# A fit has converged when each gradient, times its standard error, is below this.
_MAX_SCALED_GRADIENT = 1e-3
# A hazard ratio above 1,000 per standard deviation is treated as infinite.
_MAX_FINITE_COEFFICIENT = np.log(1_000)


@dataclass(frozen=True)
class _OrdinaryFit:
    """Maximum partial likelihood estimates."""

    coefficients: FloatArray
    standard_errors: FloatArray

    @property
    def inference(self) -> FloatArray:
        """The (3, terms) lower limits, upper limits and p, from the Wald test."""
        margin = norm.isf(ALPHA / 2) * self.standard_errors
        p = 2 * norm.sf(abs(self.coefficients / self.standard_errors))
        return np.array([self.coefficients - margin, self.coefficients + margin, p])


@dataclass(frozen=True, eq=False)
class CoxModel:
    """A fitted Cox model.

    Attributes:
        fit: the estimates, for the z-scored columns of `design.matrix`.
        standardised_variables: the variables whose hazard ratios are per standard deviation.
    """

    design: CoxDesign
    fit: _OrdinaryFit | FirthFit
    standardised_variables: Collection[str]

    @property
    def is_penalised(self) -> bool:
        """Whether the model was fitted with Firth's penalty."""
        return isinstance(self.fit, FirthFit)

    @cached_property
    def likelihood(self) -> PartialLikelihood:
        """The partial likelihood at the estimates."""
        return PartialLikelihood(self.design.risk_sets, self.design.matrix @ self.fit.coefficients)

    @cached_property
    def standardised_mask(self) -> BoolArray:
        """The terms whose hazard ratios are per standard deviation."""
        return self.design.terms["variable"].isin(self.standardised_variables).to_numpy()

    @property
    def term_scales(self) -> FloatArray:
        """The divisors that convert the coefficients to the reported log hazard ratios."""
        return np.where(self.standardised_mask, 1, self.design.standard_deviations)

    @cached_property
    def small_level_mask(self) -> BoolArray:
        """The terms that compare two levels, of which one has under `MIN_GROUP_PATIENTS`."""
        design = self.design
        level_sizes = design.terms["term_n"].to_numpy(int)
        size_by_variable = design.references.set_index("variable")["term_n"]
        reference_sizes = size_by_variable.reindex(design.terms["variable"]).to_numpy(float)
        # A boolean term has no reference row: it is compared with all other patients.
        reference_sizes = np.where(
            np.isnan(reference_sizes), design.patient_count - level_sizes, reference_sizes
        )
        is_small = np.minimum(level_sizes, reference_sizes) < MIN_GROUP_PATIENTS
        return np.asarray(is_small & (design.terms["compared_with"] != PER_UNIT).to_numpy(bool))

    @cached_property
    def terms(self) -> pd.DataFrame:
        """The design's terms with `hazard_ratio`, `ci_low`, `ci_high`, `p`, `n` and `events`."""
        terms = self.design.terms
        low, high, p = self._compute_inference()
        with np.errstate(over="ignore"):
            ratios = np.exp(np.array([self.fit.coefficients, low, high]) / self.term_scales)
        comparisons = np.where(
            self.standardised_mask, PER_STANDARD_DEVIATION, terms["compared_with"]
        )
        return pd.DataFrame(
            {
                "term": terms["term"],
                "hazard_ratio": ratios[0],
                "ci_low": ratios[1],
                "ci_high": ratios[2],
                "p": p,
                "n": self.design.patient_count,
                "events": self.design.event_count,
                "variable": terms["variable"],
                "compared_with": comparisons,
                "term_n": terms["term_n"],
                "term_events": terms["term_events"],
                "estimate": FIRTH_ESTIMATE if self.is_penalised else "ordinary",
            }
        )

    def _compute_inference(self) -> FloatArray:
        """Return the (3, terms) lower limits, upper limits and p of the coefficients."""
        inference = self.fit.inference
        # The Wald test is far too liberal for a small level, so it gets the likelihood-ratio test.
        if not self.is_penalised and self.small_level_mask.any():
            design = self.design
            profile = ProfileLikelihood(design.matrix, design.risk_sets, self.fit.coefficients)
            for term_index in np.flatnonzero(self.small_level_mask):
                inference[:, term_index] = profile.compute_inference(int(term_index))
        return inference


def fit_cox(
    outcome: pd.DataFrame, variables: pd.DataFrame, standardised_variables: Collection[str] = ()
) -> CoxModel:
    """Fit a Cox model to the patients of `outcome` who have all `variables`.

    `variables` is indexed by patient and may have no columns, which gives the null model.

    Raises:
        MissingDataError: if there are no events, or fewer events than terms.
    """
    design = build_cox_design(outcome, variables)
    if len(design.terms) > design.event_count:
        raise MissingDataError(
            f"{format_count(len(design.terms), 'term')} cannot be estimated from "
            f"{format_count(design.event_count, 'event')}. Use fewer groups or covariates."
        )
    risk_sets = design.risk_sets
    fit = _fit_coefficients(design.matrix, risk_sets.time, risk_sets.event, risk_sets.stratum)
    return CoxModel(design, fit, standardised_variables)


@cache_by_array_contents
def _fit_coefficients(
    design_matrix: FloatArray, time: FloatArray, event: BoolArray, stratum: IntArray
) -> _OrdinaryFit | FirthFit:
    """Return the ordinary estimates if they converge and are finite, and otherwise Firth's."""
    if not design_matrix.shape[1]:
        return _OrdinaryFit(np.empty(0), np.empty(0))
    risk_sets = RiskSets(time, event, stratum)
    if not is_likelihood_monotone(design_matrix, risk_sets):
        fit = _fit_with_lifelines(design_matrix, risk_sets)
        if fit and abs(fit.coefficients).max() < _MAX_FINITE_COEFFICIENT:
            return fit
    return FirthFit(design_matrix, risk_sets)


def _fit_with_lifelines(design_matrix: FloatArray, risk_sets: RiskSets) -> _OrdinaryFit | None:
    """Return lifelines' estimates, with Efron's method for ties, or None if they diverge."""
    from lifelines import CoxPHFitter  # slow to import
    from lifelines.exceptions import ConvergenceError

    table = pd.DataFrame(design_matrix).add_prefix("term")
    table = table.assign(time=risk_sets.time, event=risk_sets.event)
    strata = ["stratum"] if risk_sets.stratum.any() else None
    if strata:
        table["stratum"] = risk_sets.stratum
    # Each lifelines iteration loops over the patients in Python, so a warm start saves time.
    # It expects the initial point in units of the sample standard deviations.
    (warm_start,) = maximise_partial_likelihood(
        design_matrix[:, None], risk_sets, max_iterations=_WARM_START_ITERATIONS
    )
    initial_point = warm_start * design_matrix.std(axis=0, ddof=1)
    # lifelines warns about separation, which is ruled out, and convergence, which is checked below.
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="lifelines")
    with np.errstate(all="ignore"):
        # Its first step can overshoot on a rare term, and it may then stop without an error.
        for step_size in _LIFELINES_STEP_SIZES:
            options = {"precision": 1e-9, "r_precision": 1e-12, "step_size": step_size}
            try:
                fitter = CoxPHFitter(strata=strata).fit(
                    table, "time", "event", initial_point=initial_point.copy(), fit_options=options
                )
            except ConvergenceError:
                continue
            fit = _OrdinaryFit(fitter.params_.to_numpy(), fitter.standard_errors_.to_numpy())
            likelihood = PartialLikelihood(risk_sets, design_matrix @ fit.coefficients)
            gradient = likelihood.martingale_residuals @ design_matrix
            if abs(gradient * fit.standard_errors).max() < _MAX_SCALED_GRADIENT:
                return fit
    return None
