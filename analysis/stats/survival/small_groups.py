"""Permutation tests for groups with too few events for the large-sample approximations.

Every `outcome` has `time`, `event` and optionally `stratum`. `group` holds each row's group index.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd
from scipy.special import xlogy

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray, iter_chunks

from .risk_sets import PartialLikelihood, RiskSets, get_stratum_indices

# Cochran's rule for the chi-square approximation.
MIN_EXPECTED_EVENTS: Final = 5
# A small group with long follow-up can expect many events and still break the approximation.
MIN_APPROXIMATION_PATIENTS: Final = 10
SMALL_GROUP_PERMUTATIONS: Final = 9_999

_MAX_CHUNK_VALUES = 1_000_000
_TIE_TOLERANCE = 1e-9
SMALL_GROUP_RULE: Final = (
    f"has under {MIN_APPROXIMATION_PATIENTS} patients or expects under {MIN_EXPECTED_EVENTS} events"
)


def has_small_group(outcome: pd.DataFrame, group: IntArray) -> bool:
    """Return whether a group at risk has few patients, or expects few events under the null."""
    if not outcome["event"].any():
        return False
    expected = np.bincount(group, _compute_expected_events(outcome))
    is_small = (expected < MIN_EXPECTED_EVENTS) | (np.bincount(group) < MIN_APPROXIMATION_PATIENTS)
    return bool((is_small & (expected > 0)).any())


def permute_log_rank(outcome: pd.DataFrame, group: IntArray) -> float:
    """Return the permutation p of the log-rank test's observed and expected events per group.

    The statistic is their Poisson deviance. The chi-square statistic would be dominated by a
    one-patient group, and the unscaled difference is invalid if follow-up differs between groups.
    """
    patient_events = np.array([outcome["event"].to_numpy(float), _compute_expected_events(outcome)])

    def compute_deviance(groups: IntArray) -> FloatArray:
        """Return the statistic, up to constants, for each row of (permutations, patients)."""
        deviance = np.zeros(len(groups))
        for index in np.unique(group):
            observed_count, expected_count = patient_events @ (groups == index).T
            deviance += xlogy(observed_count, observed_count)
            deviance -= xlogy(observed_count, expected_count)
        return deviance

    permutations = _iter_permutations(group, get_stratum_indices(outcome))
    null_deviances = np.concatenate([compute_deviance(chunk) for chunk in permutations])
    return compute_permutation_p(float(compute_deviance(group[None])[0]), null_deviances)


def permute_mean_difference(
    outcome: pd.DataFrame, group_mask: BoolArray, horizon: float
) -> FloatArray:
    """Return the null distribution of the absolute difference of two restricted means.

    A permuted curve that ends before `horizon` is extended at its last value.
    """
    # Sorting events before censorings lets tied patients be processed one at a time.
    order = np.lexsort((~outcome["event"].to_numpy(bool), outcome["time"]))
    event = outcome["event"].to_numpy(bool)[order]
    widths = np.diff(outcome["time"].to_numpy(float)[order].clip(max=horizon), append=horizon)

    def compute_area(masks: BoolArray) -> FloatArray:
        """Return the restricted mean of the patients in each row of (permutations, patients)."""
        at_risk = masks[:, ::-1].cumsum(axis=1)[:, ::-1]
        return np.asarray(np.cumprod(1 - (masks & event) / at_risk.clip(1), axis=1) @ widths)

    permutations = _iter_permutations(group_mask[order], np.zeros(len(order), int))
    differences = [compute_area(masks) - compute_area(~masks) for masks in permutations]
    return abs(np.concatenate(differences))


def compute_permutation_p(statistic: float, null_statistics: FloatArray) -> float:
    """Return the proportion of permutations, the observed one included, that reach `statistic`."""
    threshold = statistic - _TIE_TOLERANCE * max(abs(statistic), 1)
    return float((1 + (null_statistics >= threshold).sum()) / (1 + len(null_statistics)))


def _compute_expected_events(outcome: pd.DataFrame) -> FloatArray:
    """Return each patient's Nelson-Aalen cumulative hazard, within their stratum."""
    time, event = outcome["time"].to_numpy(float), outcome["event"].to_numpy(bool)
    risk_sets = RiskSets(time, event, get_stratum_indices(outcome), efron=False)
    return PartialLikelihood(risk_sets, np.zeros(len(time))).compute_expected_events(1)


def _iter_permutations(labels: np.ndarray, stratum: IntArray) -> Iterator[np.ndarray]:
    """Yield (permutations, patients) chunks of `labels`, permuted within strata."""
    rng = np.random.default_rng(0)
    for chunk in iter_chunks(SMALL_GROUP_PERMUTATIONS, max(_MAX_CHUNK_VALUES // len(labels), 1)):
        permuted = np.tile(labels, (chunk.stop - chunk.start, 1))
        for stratum_mask in stratum == np.unique(stratum)[:, None]:
            permuted[:, stratum_mask] = rng.permuted(permuted[:, stratum_mask], axis=1)
        yield permuted
