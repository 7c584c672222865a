"""Restricted mean survival time, which compares curves without assuming proportional hazards."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import InputError

from .kaplan_meier import SurvivalCurve
from .small_groups import compute_permutation_p, has_small_group, permute_mean_difference


def resolve_horizon(curves: list[SurvivalCurve], requested_horizon: float | None) -> float:
    """Return `requested_horizon`, or by default the latest time at which all `curves` are known.

    Raises:
        InputError: if `requested_horizon` is after that time.
    """
    # A curve is known until its last follow-up time, or indefinitely once it has reached zero.
    end_times = [curve.times.max() for curve in curves if curve.steps["estimate"].iloc[-1] > 0]
    max_horizon = float(min(end_times, default=max(curve.times.max() for curve in curves)))
    if requested_horizon and requested_horizon > max_horizon:
        raise InputError(
            f"One group is followed only until {max_horizon:,.6g}. Choose a horizon no later than "
            "that.",
            options=["horizon"],
        )
    return requested_horizon or max_horizon


def compare_restricted_means(
    curves: list[SurvivalCurve], reference_index: int, horizon: float
) -> pd.DataFrame:
    """Return each curve's restricted mean and its difference from that of the reference curve.

    If either of two curves has few patients or expected events, the difference's `p` and interval
    come from its permutation distribution, and `test` is "permutation". A mean with zero variance
    has no interval.
    """
    means, errors = np.array([curve.compute_restricted_mean(horizon) for curve in curves]).T
    critical_z = norm.isf(ALPHA / 2)
    is_compared = np.arange(len(curves)) != reference_index
    differences = means - means[reference_index]
    difference_errors = np.hypot(errors, errors[reference_index])
    difference_errors = np.where(is_compared & (difference_errors > 0), difference_errors, np.nan)
    margins = critical_z * difference_errors
    p = 2 * norm.sf(abs(differences / difference_errors))
    test_names = np.where(is_compared, "normal", "").astype(object)
    for index in np.flatnonzero(is_compared):
        null_differences = _permute_if_small(curves[index], curves[reference_index], horizon)
        if null_differences is not None:
            margins[index] = np.quantile(null_differences, 1 - ALPHA, method="higher")
            p[index] = compute_permutation_p(abs(differences[index]), null_differences)
            test_names[index] = "permutation"
    errors = np.where(errors > 0, errors, np.nan)
    return pd.DataFrame(
        {
            "set": [curve.name for curve in curves],
            "n": [len(curve.times) for curve in curves],
            "events": [curve.event_count for curve in curves],
            "restricted_mean": means,
            "ci_low": means - critical_z * errors,
            "ci_high": means + critical_z * errors,
            "difference": np.where(is_compared, differences, np.nan),
            "difference_low": differences - margins,
            "difference_high": differences + margins,
            "p": p,
            "test": test_names,
        }
    )


def _permute_if_small(
    curve: SurvivalCurve, reference: SurvivalCurve, horizon: float
) -> FloatArray | None:
    """Return the null distribution of the absolute difference, or None if both groups are large."""
    outcome = pd.concat([curve.to_outcome(), reference.to_outcome()], ignore_index=True)
    outcome["event"] &= outcome["time"] < horizon
    curve_mask = np.arange(len(outcome)) < len(curve.times)
    if not has_small_group(outcome, curve_mask.astype(int)):
        return None
    return permute_mean_difference(outcome, curve_mask, horizon)
