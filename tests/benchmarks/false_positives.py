"""Measure how often the survival tests reject on a study's tissue, under simulated outcomes.

    python tests/benchmarks/false_positives.py STUDY [--outcomes 1000] [--scenario NAME]...

Each scenario has its own random generator, so its rates are the same when it is run alone.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from outcomes import (
    compute_patient_abundances,
    compute_z_scores,
    shuffle_outcomes,
    simulate_confounded_outcomes,
    simulate_driven_outcomes,
    with_patients,
)

from nicheboard.analysis import InputError, Study, table

MIN_CELL_TYPE_PROPORTION = 0.02


def run_scan(study, covariates=()):
    scan = table(study, "scan", covariates=covariates)
    return {"smallest raw p": scan["p"].min(), "smallest p_search": scan["p_search"].min()}


def run_optimal_cutpoint(study):
    curves = table(study, "kaplan-meier", by="CN 1", split="best")
    return {"best cut of CN 1": curves["logrank_p"][0]}


def run_added_value(study, covariates=()):
    return {"space": table(study, "space", covariates=covariates)["p"].iloc[-1]}


def run_small_group_test(name, column, study):
    return {name: table(study, name, by="level")[column].min()}


def simulate_small_level(study, patient_count, rng):
    patients = shuffle_outcomes(study, rng)
    labels = np.where(np.arange(len(patients)) < patient_count, "small", "large")
    return patients.assign(level=pd.Categorical(labels))


def compute_cell_type_proportions(study):
    cells = table(study, "cells")
    by_slide = pd.crosstab(cells["slide"], cells["cell_type"], normalize="index")
    patient_of_slide = cells.groupby("slide", observed=True)["patient"].first().astype(str)
    by_patient = by_slide.groupby(patient_of_slide).mean()
    return by_patient.loc[:, by_patient.mean() > MIN_CELL_TYPE_PROPORTION]


def simulate_from_random_column(proportions, rng):
    column = proportions.iloc[:, rng.integers(proportions.shape[1])]
    return simulate_driven_outcomes(compute_z_scores(column**0.5), rng)


def build_scenarios(study):
    """Return, for each scenario, a function that simulates a clinical table, and its tests."""
    neighbourhoods = compute_patient_abundances(study)
    cell_types = compute_cell_type_proportions(study).loc[neighbourhoods.index]
    adjusted_tests = [
        partial(test, covariates=["covariate"]) for test in (run_scan, run_added_value)
    ]
    p_columns = {"kaplan-meier": "logrank_p", "cox": "p", "restricted-mean": "p"}
    small_group_tests = [partial(run_small_group_test, *entry) for entry in p_columns.items()]
    return {
        "shuffled": (
            partial(shuffle_outcomes, study),
            [run_scan, run_optimal_cutpoint, run_added_value],
        ),
        "confounded-adjusted": (
            partial(simulate_confounded_outcomes, neighbourhoods),
            adjusted_tests,
        ),
        "confounded-unadjusted": (
            partial(simulate_confounded_outcomes, neighbourhoods),
            [run_scan],
        ),
        "cell-type": (partial(simulate_from_random_column, cell_types), [run_added_value]),
        "neighbourhood": (
            partial(simulate_from_random_column, neighbourhoods),
            [run_scan, run_added_value],
        ),
        "level-of-1": (partial(simulate_small_level, study, 1), small_group_tests),
        "level-of-5": (partial(simulate_small_level, study, 5), small_group_tests),
    }


def compute_p_values(study, tests):
    p_values = {}
    for test in tests:
        try:
            p_values |= test(study)
        except InputError:  # too few events; the outcome is not counted for this test
            continue
    return p_values


def print_rates(scenario, p_values):
    for test, p in p_values.items():
        rate = binomtest(int((p < 0.05).sum()), p.count())
        low, high = rate.proportion_ci()
        print(
            f"{scenario:24}{test:30}{rate.statistic:7.1%} ({low:.1%} to {high:.1%}) "
            f"of {p.count():,}; p < 0.001 in {(p < 0.001).sum() / p.count():.1%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Study)
    parser.add_argument("--outcomes", type=int, default=1_000)
    parser.add_argument("--scenario", action="append")
    options = parser.parse_args()
    scenarios = build_scenarios(options.study)
    if unknown_names := set(options.scenario or ()) - scenarios.keys():
        parser.error(f"unknown scenario {sorted(unknown_names)}; choose from {list(scenarios)}")
    print("Proportion of outcomes with p < 0.05 (95% interval)")
    for name in options.scenario or scenarios:
        simulate_patients, tests = scenarios[name]
        rng = np.random.default_rng(0)
        studies = (
            with_patients(options.study, simulate_patients(rng)) for _ in range(options.outcomes)
        )
        print_rates(name, pd.DataFrame([compute_p_values(study, tests) for study in studies]))


if __name__ == "__main__":
    main()
