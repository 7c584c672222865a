"""limma's moderated t-test, which shrinks each gene's variance towards a prior (Smyth 2004).

The tests return a row for each gene, with `difference`, `ci_low`, `ci_high`, `t`, `p` and `q`.
"""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from nicheboard.analysis.core.arrays import FloatArray

from .differential import compute_q_values


def run_two_sample_test(
    first: tuple[int, FloatArray, FloatArray], second: tuple[int, FloatArray, FloatArray]
) -> pd.DataFrame:
    """Compare two groups, each as its size and its (genes,) means and centred sums of squares."""
    first_size, first_means, first_squares = first
    second_size, second_means, second_squares = second
    residual_df = first_size + second_size - 2
    return _run_moderated_test(
        first_means - second_means,
        (first_squares + second_squares) / residual_df,
        residual_df,
        variance_factor=1 / first_size + 1 / second_size,
    )


def run_paired_test(differences: FloatArray) -> pd.DataFrame:
    """Test the columns of (pairs, genes) `differences` against zero."""
    pair_count = len(differences)
    return _run_moderated_test(
        differences.mean(axis=0),
        differences.var(axis=0, ddof=1),
        pair_count - 1,
        variance_factor=1 / pair_count,
    )


def _run_moderated_test(
    effects: FloatArray, variances: FloatArray, residual_df: int, variance_factor: float
) -> pd.DataFrame:
    """Test `effects`, whose sampling variances are `variance_factor` times `variances`.

    A gene with a missing variance is not tested.
    """
    finite_variances = variances[np.isfinite(variances)]
    prior_df, prior_variance = _fit_variance_prior(finite_variances, residual_df)
    prior_weight = 1 if np.isinf(prior_df) else prior_df / (prior_df + residual_df)
    posterior_variances = prior_weight * prior_variance + (1 - prior_weight) * variances
    standard_errors = np.sqrt(variance_factor * posterior_variances)
    total_df = min(residual_df + prior_df, residual_df * max(1, len(finite_variances)))
    t = effects / standard_errors.clip(1e-300)
    margins = stats.t.isf(0.025, total_df) * standard_errors
    p = pd.Series(2 * stats.t.sf(abs(t), total_df))
    return pd.DataFrame(
        {
            "difference": effects,
            "ci_low": effects - margins,
            "ci_high": effects + margins,
            "t": t,
            "p": p,
            "q": compute_q_values(p),
        }
    )


def _fit_variance_prior(variances: FloatArray, residual_df: int) -> tuple[float, float]:
    """Return the prior's degrees of freedom and variance.

    They are those of a scaled F distribution, fitted by the moments of the log `variances`.
    """
    if len(variances) < 2:
        return 0, 0
    variances = variances.clip(1e-5 * (np.median(variances) or 1))
    log_variances = np.log(variances) - special.digamma(residual_df / 2) + np.log(residual_df / 2)
    excess_variance = log_variances.var(ddof=1) - special.polygamma(1, residual_df / 2)
    if excess_variance <= 1e-10:
        return np.inf, float(variances.mean())
    half_df = optimize.brentq(
        lambda x: float(special.polygamma(1, x) - excess_variance), 1e-6, 1e11
    )
    log_prior_variance = log_variances.mean() + special.digamma(half_df) - np.log(half_df)
    return 2 * half_df, float(np.exp(log_prior_variance))
