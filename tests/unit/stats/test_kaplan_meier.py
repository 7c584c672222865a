"""Kaplan-Meier curves and the log-rank test."""

import numpy as np
import pandas as pd
import pytest
from outcomes import simulate_staged_patients
from scipy import stats

from nicheboard.analysis.stats.survival.kaplan_meier import fit_kaplan_meier, run_log_rank_test


@pytest.fixture
def patients():
    return simulate_staged_patients()


def test_fit_kaplan_meier_counts_events_at_time_zero():
    outcome = pd.DataFrame({"time": [0, 0, 2, 3, 5], "event": [True, True, False, True, False]})
    curve = fit_kaplan_meier("a", outcome)
    assert curve.steps["estimate"].tolist() == pytest.approx([3 / 5, 3 / 5, 3 / 10, 3 / 10])
    assert curve.steps["at_risk"].tolist() == [5, 3, 2, 1]
    assert curve.count_at_risk(curve.steps["time"].to_numpy()).tolist() == [5, 3, 2, 1]
    assert curve.compute_median() == 3


def test_log_rank_matches_scipy(patients):
    is_late_stage = patients["stage"] == "III"
    samples = [
        stats.CensoredData.right_censored(rows["time"], ~rows["event"])
        for rows in (patients[is_late_stage], patients[~is_late_stage])
    ]
    expected = stats.logrank(*samples).pvalue
    assert run_log_rank_test(patients, is_late_stage) == pytest.approx(expected)


def test_log_rank_is_nan_if_no_stratum_has_two_groups(patients):
    outcome = patients.assign(stratum=patients["stage"])
    assert np.isnan(run_log_rank_test(outcome, patients["stage"]))


def test_log_rank_ignores_a_group_that_is_alone_in_its_stratum(patients):
    is_late_stage = patients["stage"] == "III"
    expected = run_log_rank_test(patients[~is_late_stage], patients["stage"])
    actual = run_log_rank_test(patients.assign(stratum=is_late_stage), patients["stage"])
    assert actual == pytest.approx(expected)
