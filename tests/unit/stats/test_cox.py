"""Cox models: their design, their estimates, and the fallback to Firth's penalty."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from outcomes import simulate_staged_patients
from statsmodels.duration.hazard_regression import PHReg

from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.stats.survival.cox import fit_cox
from nicheboard.analysis.stats.survival.firth import is_likelihood_monotone
from nicheboard.analysis.stats.survival.risk_sets import RiskSets

# Rows of (covariate, time, event, stratum), with at least one event.
SMALL_DATASETS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 4), st.booleans(), st.integers(0, 1)),
    min_size=2,
    max_size=8,
).filter(lambda rows: any(row[2] for row in rows))


@pytest.fixture
def patients():
    return simulate_staged_patients()


def test_fit_cox_matches_statsmodels_on_tied_times(patients):
    terms = fit_cox(patients, patients[["stage", "age"]]).terms
    columns = [patients["stage"] == "II", patients["stage"] == "III", patients["age"]]
    expected = PHReg(
        patients["time"], np.column_stack(columns), patients["event"], ties="efron"
    ).fit()
    assert terms["term"].tolist() == ["stage: II", "stage: III", "age"]
    assert_allclose(terms["hazard_ratio"], np.exp(expected.params), rtol=1e-4)
    assert_allclose(terms[["ci_low", "ci_high"]], np.exp(expected.conf_int()), rtol=1e-4)
    assert_allclose(terms["p"], expected.pvalues, rtol=1e-3)


def test_fit_cox_excludes_and_names_patients_with_a_missing_covariate(patients):
    patients.loc[[4, 9], "age"] = np.nan
    design = fit_cox(patients, patients[["age"]]).design
    assert design.patient_count == 78
    assert design.left_out == ['2 patients with no "age" were left out (4, 9).']


def test_fit_cox_drops_and_names_constant_and_collinear_terms(patients):
    proportions = np.random.default_rng(0).dirichlet([1, 1, 1], 80)
    model = fit_cox(patients, pd.DataFrame(proportions, columns=list("abc")).assign(constant=2.0))
    assert model.terms["term"].tolist() == ["a", "b"]
    assert model.design.dropped_terms == ["c", "constant"]


@pytest.mark.parametrize("event_free_stage", ["I", "III"])
def test_fit_cox_uses_firth_for_a_level_without_events(patients, event_free_stage):
    patients["event"] &= patients["stage"] != event_free_stage
    terms = fit_cox(patients, patients[["stage"]]).terms
    assert terms["estimate"].eq("Firth").all()
    assert np.isfinite(np.log(terms[["hazard_ratio", "ci_low", "ci_high"]])).all(axis=None)
    assert (terms["hazard_ratio"].iloc[-1] > 1) == (event_free_stage == "I")


@given(st.integers(0, 10_000))
def test_fit_cox_converges_for_rare_terms(seed):
    rng = np.random.default_rng(seed)
    variables = pd.DataFrame(rng.gamma(0.05, size=(25, 2)), columns=["a", "b"])
    outcome = pd.DataFrame({"time": rng.exponential(size=25), "event": np.arange(25) % 3 > 0})
    model = fit_cox(outcome, variables)
    reference = PHReg(outcome["time"], model.design.matrix, outcome["event"], ties="efron")
    assert model.is_penalised or abs(reference.score(model.fit.coefficients)).max() < 1e-3


def test_fit_cox_merges_a_level_that_strata_make_collinear_with_the_reference(patients):
    model = fit_cox(patients.assign(stratum=patients["stage"] == "I"), patients[["stage"]])
    assert model.terms[["term", "compared_with"]].to_numpy().tolist() == [["stage: II", "I or III"]]


def test_fit_cox_rejects_an_outcome_without_events(patients):
    with pytest.raises(MissingDataError, match="None of these patients has an event"):
        fit_cox(patients.assign(event=False), patients[["age"]])


@given(SMALL_DATASETS)
def test_is_likelihood_monotone_matches_a_check_of_all_pairs(rows):
    values, time, event, stratum = map(np.array, zip(*rows, strict=True))
    differences = np.concatenate(
        [
            values[case] - values[(time >= time[case]) & (stratum == stratum[case])]
            for case in np.flatnonzero(event)
        ]
    )
    expected = differences.any() and ((differences >= 0).all() or (differences <= 0).all())
    design_matrix = values[:, None].astype(float)
    assert is_likelihood_monotone(design_matrix, RiskSets(time, event, stratum)) == expected
