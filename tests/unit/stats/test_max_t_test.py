"""The max-T test and the optimal cut-point: their power and their false-positive rates."""

import numpy as np
import pandas as pd
import pytest
from false_positive_rates import (
    QUICK_PERMUTATION_COUNT,
    TRIAL_COUNT,
    assert_nominal_rejection_rate,
    compute_rejection_rate,
    fit_null_model,
)
from outcomes import compute_z_scores, simulate_driven_outcomes

from nicheboard.analysis.stats.survival import max_t_test
from nicheboard.analysis.stats.survival.cox import fit_cox
from nicheboard.analysis.stats.survival.max_t_test import (
    compute_cutpoint_p,
    find_optimal_cutpoint,
    run_max_t_test,
)


@pytest.fixture
def few_permutations(monkeypatch):
    monkeypatch.setattr(max_t_test, "PERMUTATION_COUNT", QUICK_PERMUTATION_COUNT)


def simulate_outcome(driver, rng, hazard_ratio=2.5):
    return simulate_driven_outcomes(pd.Series(driver), rng, hazard_ratio).astype({"event": bool})


def test_max_t_test_detects_an_effect_among_many_rare_features():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(20):
        common = rng.gamma(2, size=(80, 20)) ** 0.5
        rare = rng.gamma(2, size=(80, 1_500)) ** 0.5 * (rng.random((80, 1_500)) < 0.03)
        outcome = simulate_outcome(compute_z_scores(common[:, 0]), rng, 0.4)
        result = run_max_t_test(np.hstack([common, rare]), fit_cox(outcome, outcome[[]]))
        p_values.append(result.p_search[0])
    # If rare features dominated the maximum, this strong effect would seldom be significant.
    assert compute_rejection_rate(p_values) >= 0.7


@pytest.mark.parametrize("adjustment", ["covariate", "strata"])
@pytest.mark.usefixtures("few_permutations")
def test_max_t_test_holds_its_level_under_an_adjusted_confounder(adjustment):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(TRIAL_COUNT):
        confounder = rng.integers(0, 3, 60) - 1.0
        features = confounder[:, None] + rng.gamma(1, size=(60, 100))
        outcome = simulate_outcome(confounder, rng)
        if adjustment == "strata":
            null_model = fit_null_model(outcome.assign(stratum=confounder))
        else:
            null_model = fit_null_model(outcome, confounder[:, None])
        p_values.append(run_max_t_test(features, null_model).p_search.min())
    assert_nominal_rejection_rate(p_values)
    # Without the adjustment, the confounder is detected.
    assert run_max_t_test(features, fit_null_model(outcome)).p_search.min() < 0.05


@pytest.mark.usefixtures("few_permutations")
def test_max_t_test_holds_its_level_with_a_category_for_each_feature():
    rng, p_values = np.random.default_rng(1), []
    for _ in range(TRIAL_COUNT):
        confounder, unrelated = rng.integers(0, 3, (2, 60, 1))
        categories = np.repeat(np.hstack([confounder, unrelated]), 20, axis=1)
        features = categories + rng.gamma(1, size=categories.shape)
        null_model = fit_null_model(simulate_outcome(confounder[:, 0] - 1.0, rng))
        p_values.append(run_max_t_test(features, null_model, categories).p_search.min())
    assert_nominal_rejection_rate(p_values)
    # Without the categories, the confounder is detected.
    assert run_max_t_test(features, null_model).p_search.min() < 0.05


def test_max_t_test_gives_the_same_z_with_the_quick_null_model():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"age": rng.normal(size=60)})
    outcome = simulate_outcome(covariates["age"], rng).assign(stratum=np.arange(60) % 2)
    features = rng.normal(size=(60, 5))
    expected = run_max_t_test(features, fit_cox(outcome, covariates))
    actual = run_max_t_test(features, fit_null_model(outcome, covariates.to_numpy()))
    np.testing.assert_allclose(actual.z, expected.z, atol=1e-4)


def test_find_optimal_cutpoint_recovers_a_step_in_the_hazard():
    values = pd.Series(np.arange(100.0))
    outcome = simulate_outcome(1.0 * (values > 70), np.random.default_rng(2), 20)
    cutpoint, _ = find_optimal_cutpoint(values, outcome)
    assert cutpoint == pytest.approx(70, abs=3)


@pytest.mark.usefixtures("few_permutations")
def test_find_optimal_cutpoint_holds_its_level(monkeypatch):
    monkeypatch.setattr(max_t_test, "fit_cox", lambda outcome, _: fit_null_model(outcome))
    rng, values = np.random.default_rng(2), pd.Series(np.arange(100.0))
    outcomes = (simulate_outcome(0 * values, rng) for _ in range(TRIAL_COUNT))
    assert_nominal_rejection_rate(
        [find_optimal_cutpoint(values, outcome)[1] for outcome in outcomes]
    )


def test_compute_cutpoint_p_corrects_for_all_candidate_cutpoints():
    values = pd.Series(np.arange(100.0))
    outcome = simulate_outcome(1.0 * (values > 50), np.random.default_rng(0), 1.5)
    null_model = fit_cox(outcome, outcome[[]])
    naive_p = run_max_t_test((values > 50).to_numpy(float)[:, None], null_model).p[0]
    # There are 81 correlated candidates, so the correction is well over twofold.
    assert compute_cutpoint_p(values, values > 50, null_model) > 2 * naive_p
