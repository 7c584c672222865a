"""The statistics against R's outputs in tests/oracle."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from paths import TESTS_DIRECTORY
from scipy.stats import norm

from nicheboard.analysis.stats.contingency_tests import run_overlap_tests
from nicheboard.analysis.stats.survival import ridge
from nicheboard.analysis.stats.survival.added_value import count_concordant_pairs
from nicheboard.analysis.stats.survival.cox import fit_cox
from nicheboard.analysis.stats.survival.cox_diagnostics import (
    run_interaction_test,
    run_proportional_hazards_test,
)
from nicheboard.analysis.stats.survival.kaplan_meier import (
    fit_cumulative_incidence,
    fit_kaplan_meier,
    run_log_rank_test,
)
from nicheboard.analysis.stats.survival.risk_sets import RiskSets

# Relative tolerances: for closed forms, for Newton's method, and for searches that stop after about
# four digits.
EXACT_TOLERANCE = 1e-9
NEWTON_TOLERANCE = 1e-5
SEARCH_TOLERANCE = 1e-3
RATIO_COLUMNS = ["hazard_ratio", "ci_low", "ci_high", "p"]


def read_oracle(name):
    return pd.read_csv(TESTS_DIRECTORY / "oracle" / f"{name}.csv")


@pytest.fixture
def patients():
    return read_oracle("patients").astype({"arm": "category"})


@pytest.fixture(params=["plain", "stratified"])
def design_name(request, patients):
    """The suffix of an oracle file. It also sets the `stratum` column of `patients`."""
    patients["stratum"] = patients["site"] if request.param == "stratified" else 0
    return request.param


@pytest.mark.parametrize("arm", ["a", "b", "c"])
def test_kaplan_meier_curve_and_band_match_r(patients, arm):
    curve = fit_kaplan_meier(arm, patients[patients["arm"] == arm])
    expected = read_oracle("kaplan-meier").set_index("arm").loc[arm].set_index("time")
    steps = curve.steps.set_index("time").loc[expected.index, expected.columns]
    has_band = expected["estimate"] < 1
    assert_allclose(steps[has_band], expected[has_band], rtol=EXACT_TOLERANCE)


@pytest.mark.parametrize("arm", ["a", "b", "c"])
def test_median_and_restricted_mean_match_r(patients, arm):
    curve = fit_kaplan_meier(arm, patients[patients["arm"] == arm])
    medians = [curve.compute_median(column) for column in ("estimate", "ci_low", "ci_high")]
    expected = read_oracle("medians-and-means").set_index("arm").loc[arm].fillna(np.inf)
    assert_allclose([*medians, *curve.compute_restricted_mean(15)], expected, rtol=EXACT_TOLERANCE)


@pytest.mark.parametrize("arm", ["a", "b", "c"])
def test_cumulative_incidence_matches_r(patients, arm):
    steps = fit_cumulative_incidence(arm, patients[patients["arm"] == arm]).steps
    expected = read_oracle("incidence").set_index("arm").loc[arm]
    columns = ["time", "estimate"]
    assert_allclose(steps[columns], expected[columns], rtol=EXACT_TOLERANCE)

    # Inverting the log-log band gives the standard error, which R reports.
    has_band = (steps["estimate"] > 0) & (steps["at_risk"] > steps["events"] + steps["competing"])
    estimate, low = steps["estimate"][has_band], steps["ci_low"][has_band]
    log_log_margin = np.log(np.log(low) / np.log(estimate))
    standard_error = log_log_margin * -estimate * np.log(estimate) / norm.isf(0.025)
    assert_allclose(standard_error, expected["error"].to_numpy()[has_band], rtol=EXACT_TOLERANCE)


def test_log_rank_matches_r(patients, design_name):
    p = run_log_rank_test(patients, patients["arm"])
    assert_allclose(p, read_oracle("log-rank")[design_name], rtol=EXACT_TOLERANCE)


def test_cox_terms_and_residuals_match_r(patients, design_name):
    model = fit_cox(patients, patients[["arm", "age"]])
    expected_terms = read_oracle(f"cox-{design_name}")
    expected_residuals = read_oracle(f"residuals-{design_name}")["martingale"]
    assert_allclose(model.terms[RATIO_COLUMNS], expected_terms, rtol=NEWTON_TOLERANCE)
    assert_allclose(
        model.likelihood.martingale_residuals, expected_residuals, atol=NEWTON_TOLERANCE
    )


def test_proportional_hazards_test_matches_r(patients, design_name):
    tests = run_proportional_hazards_test(fit_cox(patients, patients[["arm", "age"]]))
    expected = read_oracle(f"schoenfeld-{design_name}")
    assert_allclose(tests.set_index("variable"), expected, rtol=NEWTON_TOLERANCE)


def test_firth_estimate_and_profile_interval_match_r(patients, design_name):
    model = fit_cox(patients.assign(event=patients["event_but_c"]), patients[["arm", "age"]])
    expected = read_oracle(f"firth-{design_name}")
    assert model.terms["estimate"].eq("Firth").all()
    assert_allclose(model.terms[RATIO_COLUMNS], expected, rtol=SEARCH_TOLERANCE)


def test_interaction_test_matches_r(patients):
    model = fit_cox(patients.assign(stratum=patients["old"]), patients[["arm", "age"]])
    p = run_interaction_test(model, np.array([True, True, False]), patients["old"].to_numpy())
    assert_allclose(p, read_oracle("others")["interaction"], rtol=NEWTON_TOLERANCE)


def test_concordance_matches_r(patients):
    risk_sets = RiskSets.from_outcome(patients)
    concordant_count, pair_count = count_concordant_pairs(
        risk_sets.time, risk_sets.event, patients[["age"]].to_numpy()
    )
    expected = read_oracle("others")["concordance"]
    assert_allclose(concordant_count / pair_count, expected, rtol=EXACT_TOLERANCE)


def test_fit_ridge_with_an_offset_matches_r(patients, monkeypatch):
    monkeypatch.setattr(ridge, "_CANDIDATE_PENALTIES", np.array([10.0]))
    design_matrices = np.column_stack([patients["age"] / 10, patients["old"]])[:, None]
    offset = (patients["arm"] == "b").to_numpy(float)
    coefficients = ridge.fit_ridge(design_matrices, offset, RiskSets.from_outcome(patients))
    expected = read_oracle("others")[["ridge_age", "ridge_old"]]
    assert_allclose(coefficients, expected, rtol=SEARCH_TOLERANCE)


@pytest.mark.parametrize("alternative", ["one_sided", "two_sided"])
def test_run_overlap_tests_matches_r(patients, design_name, alternative):
    indicators = patients[["arm"]] == "b", patients[["event"]]
    test = run_overlap_tests(*indicators, patients["stratum"], alternative == "two_sided").squeeze()
    expected = read_oracle(f"overlap-{design_name}").squeeze()
    odds_columns = ["odds_ratio", "ci_low", "ci_high"]
    assert_allclose(test["p"], expected[alternative], rtol=EXACT_TOLERANCE)
    assert_allclose(test[odds_columns], expected[odds_columns], rtol=SEARCH_TOLERANCE)
