"""Survival tests of small groups, on simulated outcomes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from false_positive_rates import (
    MAX_REJECTION_RATE,
    QUICK_PERMUTATION_COUNT,
    TRIAL_COUNT,
    compute_rejection_rate,
)

from nicheboard.analysis.stats.survival import small_groups
from nicheboard.analysis.stats.survival.cox import fit_cox
from nicheboard.analysis.stats.survival.kaplan_meier import fit_kaplan_meier, run_log_rank_test
from nicheboard.analysis.stats.survival.restricted_mean import (
    compare_restricted_means,
    resolve_horizon,
)


def simulate_outcome(rng, small_count, hazard_ratio=1, follow_up_ratio=1, patient_count=100):
    """Simulate two groups. The ratios are those of the small group to the large one."""
    small_mask = np.arange(patient_count) < small_count
    event_time = rng.exponential(np.where(small_mask, 1 / hazard_ratio, 1))
    censoring_time = rng.uniform(0, 2, patient_count) * np.where(small_mask, follow_up_ratio, 1)
    return pd.DataFrame(
        {
            "time": np.minimum(event_time, censoring_time),
            "event": event_time <= censoring_time,
            "group": pd.Categorical.from_codes(small_mask.astype(int), ["large", "small"]),
        }
    )


def build_single_patient_group(rank):
    """Return 100 events, of which the one at index `rank` in time forms the small group."""
    group = pd.Categorical(np.where(np.arange(100) == rank, "small", "large"))
    return pd.DataFrame({"time": np.arange(1.0, 101), "event": True, "group": group})


def compute_mean_difference(outcome):
    """Return the small group's row of `compare_restricted_means`."""
    curves = [fit_kaplan_meier(*group) for group in outcome.groupby("group", observed=True)]
    return compare_restricted_means(curves, 0, resolve_horizon(curves, None)).iloc[1]


@pytest.mark.parametrize(("small_count", "follow_up_ratio"), [(1, 1), (3, 4)])
def test_log_rank_holds_its_level_for_a_small_group(small_count, follow_up_ratio, monkeypatch):
    # The fewest permutations that allow p < 0.001.
    monkeypatch.setattr(small_groups, "SMALL_GROUP_PERMUTATIONS", 1_000)
    rng = np.random.default_rng(0)
    outcomes = (
        simulate_outcome(rng, small_count, follow_up_ratio=follow_up_ratio, patient_count=40)
        for _ in range(TRIAL_COUNT)
    )
    p = np.array([run_log_rank_test(outcome, outcome["group"]) for outcome in outcomes])
    assert compute_rejection_rate(p) <= MAX_REJECTION_RATE
    # One is expected, and more than five have a probability of 0.0006.
    assert (p < 0.001).sum() <= 5


def test_log_rank_p_of_one_patient_is_the_probability_of_the_first_event():
    outcome = build_single_patient_group(0)
    # The tolerance is three standard errors of 9,999 permutations.
    assert run_log_rank_test(outcome, outcome["group"]) == pytest.approx(1 / 100, abs=0.003)


def test_log_rank_detects_a_strong_effect_in_a_small_group():
    rng = np.random.default_rng(0)
    outcomes = (simulate_outcome(rng, 5, hazard_ratio=8) for _ in range(20))
    p = [run_log_rank_test(outcome, outcome["group"]) for outcome in outcomes]
    # The conventional minimum of power.
    assert compute_rejection_rate(p) >= 0.8


def test_log_rank_detects_large_groups_beside_a_one_patient_level():
    outcome = simulate_outcome(np.random.default_rng(0), 50, hazard_ratio=4)
    labels = outcome["group"].cat.add_categories("single").mask(outcome.index == 99, "single")
    assert run_log_rank_test(outcome, labels) < 0.001


def test_log_rank_permutes_within_strata():
    outcome = build_single_patient_group(0).assign(stratum=np.arange(100) < 4)
    # The patient is first of four in their stratum. The standard error is 0.004.
    assert run_log_rank_test(outcome, outcome["group"]) == pytest.approx(1 / 4, abs=0.02)


@pytest.mark.parametrize("levels", [["large", "small"], ["small", "large"]])
def test_fit_cox_does_not_overstate_a_one_patient_level_or_reference(levels):
    outcome = build_single_patient_group(1)
    term = fit_cox(outcome, outcome["group"].cat.reorder_categories(levels).to_frame()).terms.iloc[
        0
    ]
    assert term["estimate"] == "ordinary"
    # One patient of 100 has the first or second event with probability 0.02.
    assert term["p"] > 0.01


def test_restricted_mean_holds_its_level_for_a_small_group(monkeypatch):
    monkeypatch.setattr(small_groups, "SMALL_GROUP_PERMUTATIONS", QUICK_PERMUTATION_COUNT)
    rng = np.random.default_rng(0)
    outcomes = (simulate_outcome(rng, 2, patient_count=30) for _ in range(TRIAL_COUNT))
    rows = pd.DataFrame([compute_mean_difference(outcome) for outcome in outcomes])
    excludes_zero = (rows["difference_low"] > 0) | (rows["difference_high"] < 0)
    assert compute_rejection_rate(rows["p"]) <= MAX_REJECTION_RATE
    assert excludes_zero.mean() <= MAX_REJECTION_RATE


def test_restricted_mean_permutes_a_few_long_survivors():
    group = np.where(np.arange(100) < 96, "large", "small")
    outcome = build_single_patient_group(0).assign(group=group)
    assert compute_mean_difference(outcome)["test"] == "permutation"


def test_permute_mean_difference_matches_the_curves_of_every_subset():
    outcome = pd.DataFrame({"time": [2.0, 1, 2, 2, 4, 6], "event": [0, 1, 1, 1, 0, 1]})
    expected = set()
    for subset in map(list, combinations(range(6), 2)):
        curves = (
            fit_kaplan_meier("", rows) for rows in (outcome.loc[subset], outcome.drop(subset))
        )
        first_mean, second_mean = (curve.compute_restricted_mean(5)[0] for curve in curves)
        expected.add(round(abs(first_mean - second_mean), 9))
    null_differences = small_groups.permute_mean_difference(outcome, np.arange(6) < 2, 5)
    assert set(null_differences.round(9)) == expected
