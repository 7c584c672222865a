"""The test of the neighbourhoods' added value: its power and its false-positive rate."""

import numpy as np
import pandas as pd
import pytest
from false_positive_rates import TRIAL_COUNT, assert_nominal_rejection_rate, compute_rejection_rate
from outcomes import simulate_driven_outcomes

from nicheboard.analysis.stats.survival import added_value


def run_trial(rng, driver_name):
    """Test neighbourhoods that are the sum of a covariate, cell types and a spatial component."""
    covariate, cell_types, spatial = (rng.normal(size=(100, width)) for width in (1, 3, 3))
    drivers = {"covariate": covariate, "cell type": cell_types, "spatial": spatial}
    outcome = simulate_driven_outcomes(pd.Series(drivers[driver_name][:, 0]), rng)
    time, event = outcome["time"].to_numpy(), outcome["event"].to_numpy(bool)
    neighbourhoods = covariate + cell_types + spatial
    return added_value.estimate_added_value(time, event, covariate, cell_types, neighbourhoods)


def test_estimate_added_value_holds_its_level_when_the_baseline_drives_the_outcome(monkeypatch):
    # With 20 permutations, a valid test has p < 0.05 with probability 1 / 21.
    monkeypatch.setattr(added_value, "ADDED_VALUE_PERMUTATION_COUNT", 20)
    monkeypatch.setattr(added_value, "_MAX_REPEATS", 1)
    rng = np.random.default_rng(3)
    p_values_by_driver = [
        [run_trial(rng, driver_name).p for _ in range(TRIAL_COUNT // 2)]
        for driver_name in ("covariate", "cell type")
    ]
    assert_nominal_rejection_rate(np.concatenate(p_values_by_driver))
    for p_values in p_values_by_driver:
        # Each driver alone has 500 trials, for which 0.03 is three standard errors.
        assert compute_rejection_rate(p_values) == pytest.approx(0.05, abs=0.03)


def test_estimate_added_value_detects_a_spatial_effect():
    rng = np.random.default_rng(4)
    results = [run_trial(rng, "spatial") for _ in range(10)]
    # A hazard ratio of 2.5 per standard deviation in 100 patients is nearly always detectable.
    assert compute_rejection_rate([result.p for result in results]) >= 0.8
    _, baseline, full = np.mean([result.models["concordance"] for result in results], axis=0)
    # The baseline has no information, and the mean of 10 trials has a standard error near 0.015.
    assert baseline == pytest.approx(0.5, abs=0.05)
    assert full > baseline + 0.05
