"""Tests of which features differ between two groups of patients."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy  # `scipy.stats` is slow to import, and loads on first use

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import BoolArray, FloatArray

_BOOTSTRAP_SAMPLE_COUNT = 1_000


def compute_q_values(p: pd.Series) -> FloatArray:
    """Return Benjamini-Hochberg q-values. A missing p is not counted as a test, and has no q."""
    from statsmodels.stats.multitest import fdrcorrection  # slow to import

    q = np.full(len(p), np.nan)
    is_tested = p.notna().to_numpy()
    q[is_tested] = fdrcorrection(p.to_numpy()[is_tested])[1]
    return q


def compare_groups(
    focus: pd.DataFrame,
    against: pd.DataFrame,
    pseudocount: float | None,
    use_rank_test: bool = True,
) -> pd.DataFrame:
    """Test each column of two (patients, features) tables, by Mann-Whitney or Student's t-test.

    The effect is the `log2_fold_change` of the means if there is a `pseudocount`, and otherwise
    their `difference`. Its confidence interval is from a bootstrap of the rows. The rank test's
    effect size is `superiority`, whose direction can differ from that of the means.
    """
    samples = focus.to_numpy(float), against.to_numpy(float)
    rng = np.random.default_rng(0)
    focus_means, against_means = (_bootstrap_means(sample, rng) for sample in samples)
    if pseudocount is None:
        effect_column = "difference"
        effects = focus_means - against_means
    else:
        effect_column = "log2_fold_change"
        effects = np.log2((focus_means + pseudocount) / (against_means + pseudocount))
    low, high = _compute_bootstrap_interval(effects[1:], min(map(len, samples)))
    if use_rank_test:
        p = run_mann_whitney_test(*samples)
    else:
        p = _compute_p_values(scipy.stats.ttest_ind, samples, np.ones(focus.shape[1], bool))
    p = p.mask(np.isnan(effects[0]))
    return pd.DataFrame(
        {
            "feature": focus.columns,
            "mean": focus_means[0],
            "mean_against": against_means[0],
            effect_column: effects[0],
            "ci_low": low,
            "ci_high": high,
            "p": p,
            "q": compute_q_values(p),
            "n": focus.count().to_numpy(),
            "n_against": against.count().to_numpy(),
            "superiority": compute_superiority(*samples) if use_rank_test else np.nan,
        }
    )


def run_mann_whitney_test(*samples: FloatArray) -> pd.Series:
    """Return the Mann-Whitney p of each column of two (patients, features) arrays."""
    sorted_values = np.sort(np.vstack(samples), axis=0)
    has_ties = (sorted_values[1:] == sorted_values[:-1]).any(axis=0)
    return _compute_p_values(scipy.stats.mannwhitneyu, samples, has_ties)


def compute_superiority(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return, by column, the proportion of pairs of rows in which `first` has the larger value.

    Ties count half. This is Mann-Whitney's U divided by its maximum, so 0.5 is no effect.
    """
    ranks = pd.DataFrame(np.vstack([first, second])).rank()
    first_ranks, second_ranks = ranks[: len(first)], ranks[len(first) :]
    return np.asarray(0.5 + (first_ranks.mean() - second_ranks.mean()) / ranks.count())


def is_opposed_to_means(
    superiority: FloatArray | float, mean_difference: FloatArray | float
) -> BoolArray:
    """Return where a rank test and the difference of the means have opposite directions."""
    return np.asarray((superiority - 0.5) * mean_difference < 0)


def compare_pairs(inside: pd.DataFrame, outside: pd.DataFrame) -> pd.DataFrame:
    """Test each column of two paired (patients, features) tables, by Wilcoxon's signed-rank test.

    `superiority` is the test's effect size: the positive differences' proportion of the rank sum.
    """
    differences = (inside - outside).to_numpy(float)
    effects = _bootstrap_means(differences, np.random.default_rng(0))
    low, high = _compute_bootstrap_interval(effects[1:], len(differences))
    sorted_magnitudes = np.sort(abs(differences), axis=0)
    has_ties_or_zeros = (np.diff(sorted_magnitudes, axis=0, prepend=0) == 0).any(axis=0)
    p = _compute_p_values(
        scipy.stats.wilcoxon, (differences,), has_ties_or_zeros, method="asymptotic"
    )
    p = p.mask(np.isnan(effects[0]) | (len(differences) < 2))
    return pd.DataFrame(
        {
            "feature": inside.columns,
            "mean": inside.mean().to_numpy(),
            "mean_against": outside.mean().to_numpy(),
            "difference": effects[0],
            "ci_low": low,
            "ci_high": high,
            "p": p,
            "q": compute_q_values(p),
            "n": inside.count().to_numpy(),
            "superiority": _compute_paired_superiority(differences),
        }
    )


def _compute_paired_superiority(differences: FloatArray) -> FloatArray:
    nonzero = pd.DataFrame(differences).replace(0, np.nan)
    ranks = nonzero.abs().rank()
    return np.asarray((ranks.where(nonzero > 0).sum() / ranks.sum()).fillna(0.5))


def _compute_p_values(
    run_test: Callable[..., Any],
    samples: tuple[FloatArray, ...],
    has_ties: np.ndarray,
    **tie_options: str,
) -> pd.Series:
    """Apply a scipy test to each column, passing `tie_options` for the columns in `has_ties`."""
    p = np.ones(len(has_ties))
    # scipy would use the approximate test for all columns if any of them had ties.
    for column_mask, options in ((has_ties, tie_options), (~has_ties, {})):
        if column_mask.any():
            columns = [sample[:, column_mask] for sample in samples]
            # scipy warns about a constant column and returns NaN, which becomes p = 1 below.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                p[column_mask] = run_test(*columns, nan_policy="omit", **options).pvalue
    return pd.Series(p).fillna(1)


def _bootstrap_means(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the column means of `values` in row 0, and of a bootstrap sample in each other row."""
    row_count = len(values)
    resamples = rng.multinomial(row_count, [1 / row_count] * row_count, _BOOTSTRAP_SAMPLE_COUNT)
    weights = np.vstack([np.ones(row_count), resamples])
    value_counts = weights @ np.isfinite(values).astype(float)
    sums = weights @ np.nan_to_num(values)
    return np.asarray(sums / np.where(value_counts > 0, value_counts, np.nan))


def _compute_bootstrap_interval(effects: FloatArray, sample_size: int) -> FloatArray:
    """Return the expanded percentile interval (Hesterberg 2015), which suits small samples."""
    if sample_size < 2:
        return np.full((2, effects.shape[1]), np.nan)
    critical_t = scipy.stats.t.isf(ALPHA / 2, sample_size - 1)
    tail = scipy.stats.norm.sf(np.sqrt(sample_size / (sample_size - 1)) * critical_t)
    return np.asarray(np.quantile(effects, [tail, 1 - tail], axis=0))
