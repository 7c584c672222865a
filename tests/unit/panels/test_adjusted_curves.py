"""Adjustment for covariates in the survival panels, and what a click on one of their rows opens."""

from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
from outcomes import (
    compute_patient_abundances,
    compute_z_scores,
    simulate_driven_outcomes,
    with_patients,
)
from quick_runs import run_quickly

from nicheboard.analysis import panel, simulate, table
from nicheboard.analysis.core.number_formats import format_p_value
from nicheboard.analysis.stats.survival.cox import fit_cox

SIGNIFICANT_VERDICT = "is associated with outcome after correction for multiple testing"
MULTI_SLIDE_PATIENT_COUNT = 40


@pytest.fixture(scope="module")
def confounded_study(study):
    """Age drives the outcome, and is strongly correlated with CN 1."""
    rng = np.random.default_rng(0)
    root_abundance = compute_z_scores(compute_patient_abundances(study).iloc[:, 0] ** 0.5)
    age = root_abundance + rng.normal(0, 0.4, 60)
    return with_patients(study, simulate_driven_outcomes(age, rng, 4).assign(age=age))


@pytest.fixture(scope="module")
def multi_slide_study(tmp_path_factory):
    """A simulated study whose patients have three slides each, often in different groups."""
    simulation = simulate(18_000, 120, 0, seed=2)
    cells = simulation.cells.astype({"slide": str, "patient": str})
    patient_of_slide = np.tile(simulation.clinical["patient"][:MULTI_SLIDE_PATIENT_COUNT], 3)
    cells["patient"] = patient_of_slide[pd.factorize(cells["slide"])[0]]
    directory = tmp_path_factory.mktemp("multi-slide") / "study"
    return run_quickly(cells, directory, simulation.clinical, method="composition")


def list_forest_changes(cox_panel):
    """Return the changes to the selection that a click on each row of the forest plot makes."""
    return [dict(parse_qsl(action)) for action in cox_panel.figure.data[-1].customdata]


@pytest.mark.parametrize("panel_name", ["kaplan-meier", "restricted-mean"])
def test_curve_panel_shows_the_p_search_of_the_adjusted_scan(confounded_study, panel_name):
    scan = panel(confounded_study, "scan", covariates="age")
    changes = dict(parse_qsl(scan.list_click_actions()[0]))
    result = panel(confounded_study, panel_name, covariates="age", **changes)
    expected = scan.table["p_search"][0]
    assert result.table["p_search"].max() == expected
    assert result.sentence.count("p_search") == 1
    assert format_p_value(expected) in result.sentence
    assert format_p_value(expected) in result.figure.to_json()
    assert "unadjusted" in result.figure.to_json()


@pytest.mark.parametrize("split", ["median", "best"])
def test_kaplan_meier_verdict_is_adjusted_for_a_confounder(confounded_study, split):
    unadjusted = panel(confounded_study, "kaplan-meier", by="CN 1", split=split)
    adjusted = panel(confounded_study, "kaplan-meier", by="CN 1", split=split, covariates="age")
    assert SIGNIFICANT_VERDICT in unadjusted.sentence
    assert SIGNIFICANT_VERDICT not in adjusted.sentence
    assert adjusted.sentence.startswith("When adjusted for age")


def test_kaplan_meier_table_has_the_adjusted_hazard_ratio(study):
    curves = table(study, "kaplan-meier", by="sex", covariates="age")
    expected = table(study, "cox", by="sex", covariates="age")["hazard_ratio"][0]
    assert curves["adjusted_hazard_ratio"].iloc[-1] == pytest.approx(expected)


def test_cox_figure_marks_univariable_models_as_unadjusted(study):
    result = panel(study, "cox", by="CN 1", covariates="age", models="single")
    assert "unadjusted" in result.figure.to_json()


@pytest.mark.parametrize("option", ["covariates", "strata"])
def test_scan_row_keeps_its_p_search_with_heterogeneity(multi_slide_study, option):
    selection = {option: "heterogeneity"}
    scan = panel(multi_slide_study, "scan", **selection)
    for row_index in scan.table.drop_duplicates(["level", "k"]).index[:4]:
        changes = dict(parse_qsl(scan.list_click_actions()[row_index]))
        curves = table(multi_slide_study, "kaplan-meier", **selection, **changes)
        assert curves["p_search"][0] == scan.table["p_search"][row_index]


def test_scan_adjusts_each_row_for_the_heterogeneity_of_its_clustering(multi_slide_study):
    study = multi_slide_study
    scan = table(study, "scan", covariates="heterogeneity")
    row = scan[scan["groups"].isna()].iloc[0]
    clustering = row[["level", "unit", "k"]].to_dict()
    levels = table(study, "heterogeneity", **clustering).set_index("patient")["heterogeneity"]
    outcome = study.clinical.get_outcome(None, None, None).table.loc[levels.index]
    residuals = fit_cox(outcome, outcome[[]]).likelihood.martingale_residuals
    root_abundance = compute_patient_abundances(study, **clustering)[row["feature"]] ** 0.5
    values = pd.DataFrame({"abundance": root_abundance[levels.index], "residual": residuals})
    partial_correlation = (values - values.groupby(levels).transform("mean")).corr().iloc[0, 1]
    expected_z = partial_correlation * np.sqrt(MULTI_SLIDE_PATIENT_COUNT - levels.nunique())
    assert levels.nunique() > 1
    assert row["z"] == pytest.approx(expected_z, rel=1e-4)


@pytest.mark.parametrize(
    ("selection", "reference"),
    [
        ({"by": "stage"}, "I"),
        ({"by": "age", "covariates": "stage"}, "I"),
        ({"by": "stage", "references": "stage=II"}, "II"),
    ],
)
def test_forest_row_opens_the_two_levels_that_it_compares(study, selection, reference):
    changes = list_forest_changes(panel(study, "cox", **selection))[-1]
    assert table(study, "kaplan-meier", **changes)["set"].unique().tolist() == ["III", reference]


def test_forest_reference_row_opens_all_levels(study):
    changes = list_forest_changes(panel(study, "cox", by="stage"))[0]
    assert table(study, "kaplan-meier", **changes)["set"].nunique() == 3


def test_forest_row_does_not_reset_custom_groups(study):
    assert "by" not in list_forest_changes(panel(study, "cox", set_a="stage=III"))[-1]


@pytest.mark.parametrize("panel_name", ["volcano", "box-plot"])
def test_compare_panel_states_that_the_cutpoint_depends_on_the_outcome(study, panel_name):
    optimal = panel(study, panel_name, by="age", split="best")
    median = panel(study, panel_name, by="age", split="median")
    assert "age at its best cut for os_months" in optimal.sentence
    assert "age at its best cut for os_months" in optimal.figure.to_json()
    assert "best cut" not in median.sentence + median.figure.to_json()


def test_volcano_uses_the_optimal_cutpoint_of_the_curves(study):
    selection = {"by": "age", "split": "best", "strata": "stage"}
    curves, volcano = (table(study, name, **selection) for name in ("kaplan-meier", "volcano"))
    assert volcano["set"][0] == f"age: {curves['set'].iloc[-1]}"
