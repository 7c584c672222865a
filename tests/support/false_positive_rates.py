"""The design that the tests of false-positive rates have in common."""

from types import SimpleNamespace

import numpy as np

from nicheboard.analysis.stats.survival.newton import maximise_partial_likelihood
from nicheboard.analysis.stats.survival.risk_sets import PartialLikelihood, RiskSets

# In 1,000 independent trials, a test whose true rate is 9% exceeds the upper bound with probability
# 0.99. A test whose true rate is 5% stays within both bounds with probability 0.996.
TRIAL_COUNT = 1_000
MIN_REJECTION_RATE = 0.03
MAX_REJECTION_RATE = 0.07
# A valid permutation test then has p < 0.05 with probability 5 / 101.
QUICK_PERMUTATION_COUNT = 100


def compute_rejection_rate(p_values):
    """Return the proportion of `p_values` below 0.05."""
    return float(np.mean(np.asarray(p_values) < 0.05))


def assert_nominal_rejection_rate(p_values, trial_count=TRIAL_COUNT):
    """Check that about 5% of `trial_count` p-values under the null hypothesis are significant."""
    assert len(p_values) == trial_count
    rate = compute_rejection_rate(p_values)
    assert MIN_REJECTION_RATE <= rate <= MAX_REJECTION_RATE, f"the rejection rate is {rate:.1%}"


def fit_null_model(outcome, covariates=None):
    """Return the attributes of `fit_cox`'s result that `run_max_t_test` reads.

    `covariates` is a (patients, terms) array. Skipping lifelines makes 1,000 fits affordable.
    """
    risk_sets = RiskSets.from_outcome(outcome)
    matrix, coefficients = np.empty((len(outcome), 0)), np.empty(0)
    if covariates is not None:
        matrix = covariates - covariates.mean(axis=0)
        (coefficients,) = maximise_partial_likelihood(
            matrix[:, None], risk_sets, max_iterations=30, tolerance=1e-6
        )
    return SimpleNamespace(
        likelihood=PartialLikelihood(risk_sets, matrix @ coefficients),
        design=SimpleNamespace(matrix=matrix, risk_sets=risk_sets),
    )
