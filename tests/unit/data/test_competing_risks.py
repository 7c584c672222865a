"""Deaths after the last disease assessment, in simulated cohorts with a known incidence."""

import numpy as np
import pandas as pd
import pytest
from outcomes import with_patients

from nicheboard.analysis import panel
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.stats.survival.kaplan_meier import (
    fit_cumulative_incidence,
    fit_kaplan_meier,
)

RELAPSE_RATE, DEATH_RATE, HORIZON = 1 / 40, 1 / 100, 48
TRUE_EVENT_FREE = np.exp(-(RELAPSE_RATE + DEATH_RATE) * HORIZON)
TRUE_INCIDENCE = RELAPSE_RATE / (RELAPSE_RATE + DEATH_RATE) * (1 - TRUE_EVENT_FREE)
# The standard error of an estimate from 20,000 patients is at most about 0.01 (at the highest
# dropout rate), and discrete visits add a small bias.
TOLERANCE = 0.02
ENDPOINTS = ("dfs", "relapse"), ("os", "dead")


def simulate_patients(mean_dropout, visit_interval, patient_count=20_000):
    """Assessments stop at dropout, and vital status is followed for 120 months regardless."""
    rng = np.random.default_rng(0)
    relapse, death, dropout, death_after_relapse = rng.exponential(
        [[1 / RELAPSE_RATE], [1 / DEATH_RATE], [mean_dropout], [30]], (4, patient_count)
    )
    last_assessment = np.minimum.reduce([death, dropout, np.full(patient_count, 120)])
    has_relapse = relapse <= last_assessment
    if visit_interval:
        last_assessment -= (last_assessment + rng.uniform(0, 99, patient_count)) % visit_interval
    death = np.where(relapse < death, relapse + death_after_relapse, death)
    return pd.DataFrame(
        {
            "dfs": np.where(has_relapse, relapse, last_assessment.clip(0)),
            "relapse": 1.0 * has_relapse,
            "os": death.clip(max=120),
            "dead": 1.0 * (death <= 120),
        }
    )


def read_outcome(patients, count_deaths=False):
    endpoints = tuple(Endpoint(time=time, event=event) for time, event in ENDPOINTS)
    return ClinicalTable(patients, endpoints).get_outcome(None, None, None, count_deaths).table


def get_estimate(curve):
    return curve.steps.query("time <= @HORIZON")["estimate"].iloc[-1]


@pytest.mark.parametrize("days_per_unit", [1, 30.4])
@pytest.mark.parametrize(
    ("mean_dropout", "visit_interval"), [(60, 0), (20, 0), (60, 3), (np.inf, 0), (np.inf, 6)]
)
def test_cumulative_incidence_recovers_the_truth(mean_dropout, visit_interval, days_per_unit):
    patients = simulate_patients(mean_dropout, visit_interval)
    outcome = read_outcome(patients.assign(os=days_per_unit * patients["os"]))
    curve = fit_cumulative_incidence("", outcome.assign(time=outcome["end"]))
    assert get_estimate(curve) == pytest.approx(TRUE_INCIDENCE, abs=TOLERANCE)


@pytest.mark.parametrize(("mean_dropout", "visit_interval"), [(20, 0), (60, 3), (np.inf, 6)])
def test_combined_endpoint_recovers_the_truth(mean_dropout, visit_interval):
    outcome = read_outcome(simulate_patients(mean_dropout, visit_interval), count_deaths=True)
    assert get_estimate(fit_kaplan_meier("", outcome)) == pytest.approx(
        TRUE_EVENT_FREE, abs=TOLERANCE
    )


def test_get_outcome_does_not_mistake_late_deaths_for_another_time_unit():
    columns = {
        "dfs_months": [10, 12, 20],
        "relapse": 0.0,
        "os_months": [100, 120, 200],
        "dead": 1.0,
    }
    endpoints = (
        Endpoint(time="dfs_months", event="relapse"),
        Endpoint(time="os_months", event="dead"),
    )
    outcome = ClinicalTable(pd.DataFrame(columns), endpoints).get_outcome(None, None, None)
    assert outcome.table["late_death"].all()


@pytest.fixture
def dropout_study(study):
    patients = simulate_patients(30, 0, 60).set_axis(study.clinical.patients.index)
    return with_patients(study, patients.assign(sex=study.clinical.patients["sex"]), *ENDPOINTS)


@pytest.mark.parametrize("window", [0, 24, 1_000])
def test_incidence_panel_counts_deaths_within_the_death_window(dropout_study, window):
    deaths = dropout_study.clinical.patients.query("dead == 1 and relapse == 0")
    result = panel(dropout_study, "incidence", by="sex", death_window=window)
    assert result.table["competing"].sum() == (deaths["os"] - deaths["dfs"] <= window).sum()


@pytest.mark.parametrize(("name", "deaths"), [("incidence", None), ("cox", "count")])
def test_survival_panel_states_how_many_deaths_are_too_late(dropout_study, name, deaths):
    late_deaths = dropout_study.clinical.patients.query("dead == 1 and relapse == 0 and os > dfs")
    caveats = panel(dropout_study, name, by="sex", deaths=deaths, death_window=0).caveats
    assert f"censored at the last assessment: {len(late_deaths)} patients" in " ".join(caveats)
