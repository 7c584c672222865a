"""Exact tests of the overlap between two sets, optionally within strata."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, softmax

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .differential import compute_q_values

_MAX_LOG_ODDS_RATIO = 40.0
_BISECTION_STEPS = 32


def run_overlap_tests(
    first: pd.DataFrame, second: pd.DataFrame, strata: pd.Series, two_sided: bool
) -> pd.DataFrame:
    """Test each indicator column of `first` against each of `second`, which may contain NaN.

    With one stratum this is the hypergeometric test, and with more the exact Mantel-Haenszel test.
    The result is indexed by the pair of columns, and has `both`, `expected`, `n_first`, `n_second`,
    `n`, the conditional `odds_ratio`, its `ci_low` and `ci_high`, `p` and `q`.
    """
    in_first, in_second = first.to_numpy(float), second.to_numpy(float)
    has_second = 1.0 - np.isnan(in_second)
    in_second = np.nan_to_num(in_second)
    stratum_masks = strata.to_numpy() == strata.unique()[:, None]

    def count_overlaps(left: FloatArray, right: FloatArray) -> IntArray:
        """Return the (column pairs, strata) numbers of rows that are 1 in both columns."""
        counts = [(left[mask].T @ right[mask]).ravel() for mask in stratum_masks]
        return np.stack(counts, axis=1).astype(int)

    all_rows = np.ones_like(in_first)
    observed = count_overlaps(in_first, in_second).sum(axis=1)
    totals = count_overlaps(all_rows, has_second)
    first_sizes = count_overlaps(in_first, has_second)
    second_sizes = count_overlaps(all_rows, in_second)
    log_pmf = _compute_null_log_pmf(totals, first_sizes, second_sizes)
    # Each possible overlap minus the observed one.
    excess = np.arange(log_pmf.shape[1]) - observed[:, None]
    observed_log_pmf = log_pmf[excess == 0][:, None]
    is_extreme = log_pmf <= observed_log_pmf + 1e-7 if two_sided else excess >= 0
    p = pd.Series(np.exp(logsumexp(np.where(is_extreme, log_pmf, -np.inf), axis=1)).clip(max=1))
    table = pd.DataFrame(
        {
            "both": observed,
            "expected": (first_sizes * second_sizes / totals.clip(1)).sum(axis=1),
            "n_first": first_sizes.sum(axis=1),
            "n_second": second_sizes.sum(axis=1),
            "n": totals.sum(axis=1),
            **_estimate_odds_ratios(log_pmf, excess),
            "p": p,
            "q": compute_q_values(p),
        }
    )
    return table.set_axis(pd.MultiIndex.from_product([first.columns, second.columns]))


def _compute_null_log_pmf(
    totals: IntArray, first_sizes: IntArray, second_sizes: IntArray
) -> FloatArray:
    """Return (pairs, overlaps) log probabilities of the total overlap, from (pairs, strata)."""
    distributions = [
        reduce(_convolve_log_pmfs, map(_compute_hypergeometric_log_pmf, *margins, strict=True))
        for margins in zip(totals, first_sizes, second_sizes, strict=True)
    ]
    log_pmf = np.full((len(distributions), max(map(len, distributions))), -np.inf)
    for row, distribution in zip(log_pmf, distributions, strict=True):
        row[: len(distribution)] = distribution
    return log_pmf


def _compute_hypergeometric_log_pmf(total: int, first_size: int, second_size: int) -> FloatArray:
    """Return the log probability of each overlap of two random subsets, from 0 upwards."""
    both = np.arange(min(first_size, second_size) + 1)
    neither = total - first_size - second_size + both
    cells = np.array([both, first_size - both, second_size - both, neither])
    margins = np.array([first_size, total - first_size, second_size, total - second_size])
    log_pmf = gammaln(margins + 1).sum() - gammaln(total + 1) - gammaln(cells + 1).sum(axis=0)
    return np.where(neither >= 0, log_pmf, -np.inf)


def _convolve_log_pmfs(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the distribution of the sum of two counts, in log space to avoid underflow."""
    shorter, longer = sorted((first, second), key=len)
    result = np.full(len(first) + len(second) - 1, -np.inf)
    for count, log_probability in enumerate(shorter):
        window = result[count : count + len(longer)]
        np.logaddexp(window, log_probability + longer, out=window)
    return result


def _estimate_odds_ratios(log_pmf: FloatArray, excess: IntArray) -> dict[str, FloatArray]:
    """Return the conditional maximum-likelihood odds ratios and their exact intervals."""

    def find_root(compute_summands: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Bisect for the odds ratios at which the summands' increasing row sums are zero."""
        log_ratios = np.zeros(len(excess))
        for step in _MAX_LOG_ODDS_RATIO / 2 ** np.arange(1, _BISECTION_STEPS + 1):
            pmf = softmax(log_pmf + log_ratios[:, None] * excess, axis=1)
            log_ratios -= step * np.sign(compute_summands(pmf).sum(axis=1))
        return np.exp(log_ratios)

    tail_per_column = ALPHA / 2 / excess.shape[1]
    estimate = find_root(lambda pmf: pmf * excess)
    low = find_root(lambda pmf: pmf * (excess >= 0) - tail_per_column)
    high = find_root(lambda pmf: tail_per_column - pmf * (excess <= 0))
    # At the smallest or largest possible overlap, the estimate and one limit are 0 or infinite.
    is_possible = np.isfinite(log_pmf)
    is_above_min = (is_possible & (excess < 0)).any(axis=1)
    is_below_max = (is_possible & (excess > 0)).any(axis=1)
    conditions = [is_above_min & is_below_max, is_above_min, is_below_max]
    return {
        "odds_ratio": np.select(conditions, [estimate, np.inf, 0], np.nan),
        "ci_low": np.where(is_above_min, low, 0),
        "ci_high": np.where(is_below_max, high, np.inf),
    }
