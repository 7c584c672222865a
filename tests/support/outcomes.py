"""Simulated outcomes for the patients of a study, to measure false-positive rates."""

import numpy as np
import pandas as pd

from nicheboard.analysis import Study, table
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Endpoint

CONFOUNDER_CORRELATION = 0.8
HAZARD_RATIO = 2.5


def with_patients(study, patients, *endpoints):
    """Return `study` with `patients` as its clinical table, in memory only.

    Each of `endpoints` is a pair of column names: time and event.
    """
    study = Study(study.directory)
    pairs = endpoints or [("time", "event")]
    endpoints = tuple(Endpoint(time=time, event=event) for time, event in pairs)
    study.clinical = ClinicalTable(patients, endpoints)
    return study


def compute_patient_abundances(study, **selection):
    """Return each patient's mean proportion of each neighbourhood."""
    slides = table(study, "slides", **selection).dropna()
    return slides.filter(regex=r"^CN \d").groupby(slides["patient"], sort=False).mean()


def compute_z_scores(values):
    return (values - values.mean()) / values.std()


def shuffle_outcomes(study, rng):
    """Permute the study's real (time, event) pairs among its patients."""
    outcomes = study.clinical.get_outcome(None, None, None).table[["time", "event"]].astype(float)
    return outcomes.iloc[rng.permutation(len(outcomes))].set_axis(outcomes.index)


def simulate_driven_outcomes(driver, rng, hazard_ratio=HAZARD_RATIO):
    """Simulate outcomes with `hazard_ratio` per unit of `driver`. About half are censored."""
    event_time = rng.exponential(hazard_ratio ** -driver.to_numpy())
    censoring_time = rng.uniform(0, 2, len(driver))
    columns = {
        "time": np.minimum(event_time, censoring_time),
        "event": 1.0 * (event_time <= censoring_time),
    }
    return pd.DataFrame(columns, driver.index)


def simulate_confounded_outcomes(abundances, rng):
    """Simulate outcomes from a covariate that is correlated with a random neighbourhood."""
    root_abundance = compute_z_scores(abundances.iloc[:, rng.integers(abundances.shape[1])] ** 0.5)
    noise = np.sqrt(1 - CONFOUNDER_CORRELATION**2) * rng.normal(size=len(root_abundance))
    covariate = CONFOUNDER_CORRELATION * root_abundance + noise
    return simulate_driven_outcomes(covariate, rng).assign(covariate=covariate)


def simulate_staged_patients():
    """Return 80 patients with tied times, whose hazard rises with `age` and `stage`."""
    rng = np.random.default_rng(3)
    age, stage = rng.normal(60, 10, 80), rng.integers(0, 3, 80)
    event_time = rng.exponential(20 / np.exp(0.03 * (age - 60) + 0.5 * stage))
    censoring_time = rng.uniform(5, 40, 80)
    return pd.DataFrame(
        {
            "time": np.minimum(event_time, censoring_time).round(),
            "event": event_time < censoring_time,
            "age": age,
            "stage": pd.Categorical.from_codes(stage, ["I", "II", "III"]),
        }
    )
