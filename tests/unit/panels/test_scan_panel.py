"""The scan panel, the `p_search` that it gives to other panels, and the added-value panel."""

from urllib.parse import parse_qsl

import numpy as np
import pytest
from outcomes import compute_patient_abundances, shuffle_outcomes, with_patients
from quick_runs import run_quickly

from nicheboard.analysis import panel, table
from nicheboard.analysis.config.defaults import LEVELS, UNITS
from nicheboard.analysis.stats.survival import added_value


def assert_scan_covers_all_candidates(study, scan):
    """Check that `scan` has exactly k neighbourhoods for each candidate k, level and unit."""
    for unit in UNITS:
        for level in LEVELS:
            stability = table(study, "stability", unit=unit, level=level)
            candidate_ks = stability.query("candidate or suggested")["k"]
            rows = scan.query("unit == @unit and level == @level and groups.isna()")
            assert rows["k"].value_counts().to_dict() == {k: k for k in candidate_ks}


def test_scan_tests_each_candidate_of_each_level_and_unit(study):
    assert_scan_covers_all_candidates(study, table(study, "scan"))


def test_scan_is_sorted_by_a_p_search_that_is_at_least_p(study):
    scan = table(study, "scan")
    assert scan["p_search"].is_monotonic_increasing
    assert (scan["p"] <= scan["p_search"]).all()


def test_scan_ranks_the_planted_effect_first_among_rare_neighbourhoods(simulation, cached_study):
    def build_study(output_directory):
        sweep = {"max_k": 40, "sample": 5_000}
        run_quickly(
            simulation.cells, output_directory, simulation.clinical, method="mean", scan=sweep
        )

    study = cached_study("full-sweep", build_study)
    scan = panel(study, "scan")
    assert_scan_covers_all_candidates(study, scan.table)
    # The test is meaningful only if the scan is large and has rare neighbourhoods.
    assert len(scan.table) > 800
    assert (compute_patient_abundances(study, level=100, k=40).median() < 0.01).sum() >= 5

    top_row = scan.table[scan.table["groups"].isna()].iloc[0]
    abundances = compute_patient_abundances(study, **top_row[["level", "unit", "k"]])
    is_follicle = simulation.cells["planted_neighbourhood"].str.contains("follicle", case=False)
    planted_abundances = is_follicle.groupby(simulation.cells["patient"].astype(str)).mean()
    assert top_row["p_search"] < 0.05
    # Only a neighbourhood that is the follicle, or its complement, correlates this strongly.
    assert abs(abundances[top_row["feature"]].corr(planted_abundances)) > 0.8
    assert "are associated with outcome after correction for multiple testing" in scan.sentence


@pytest.mark.parametrize(
    "selection", [{}, {"where": "age>55"}, {"subset": "cells>550"}, {"strata": "sex"}]
)
def test_scan_row_opens_panels_with_the_same_p_search(study, selection):
    scan = panel(study, "scan", **selection)
    for is_slide_group in (False, True):
        row_index = int((scan.table["groups"].notna() == is_slide_group).idxmax())
        row_selection = dict(parse_qsl(scan.list_click_actions()[row_index])) | selection
        expected = scan.table["p_search"][row_index]
        assert table(study, "kaplan-meier", **row_selection)["p_search"][0] == expected
        assert table(study, "restricted-mean", **row_selection)["p_search"].max() == expected
        if not is_slide_group:
            assert table(study, "cox", **row_selection)["p_search"][0] == expected
    assert scan.table["z"].equals(table(study, "scan")["z"]) == (not selection)


def test_cox_panel_uses_the_adjusted_scan_only_for_the_joint_model(study):
    selection = {"covariates": "response", "by": "CN 2"}
    joint = table(study, "cox", models="joint", **selection)
    single = table(study, "cox", models="single", **selection)
    adjusted = table(study, "neighbourhood-cox", covariates="response")
    unadjusted = table(study, "neighbourhood-cox")
    assert not adjusted["p_search"].equals(unadjusted["p_search"])
    assert joint["p_search"][0] == adjusted["p_search"][1]
    assert single["p_search"][0] == unadjusted["p_search"][1]
    assert joint["exploratory"].tolist() == [False, True]


@pytest.mark.parametrize(
    "selection", [{"by": "stage"}, {"by": "CN 1", "k": 17}, {"groups": 11}, {"profile": "counts"}]
)
@pytest.mark.parametrize("panel_name", ["kaplan-meier", "cox", "restricted-mean"])
def test_survival_panel_is_exploratory_outside_the_scan(study, panel_name, selection):
    result = panel(study, panel_name, **selection)
    assert result.table["p_search"].isna().all()
    assert "exploratory" in result.sentence
    assert "exploratory" in result.figure.to_json()


@pytest.mark.parametrize(
    ("panel_name", "expected_text"),
    [("scan", "None of "), ("space", "add no significant prognostic information")],
)
def test_panel_reports_no_association_for_shuffled_outcomes(
    study, panel_name, expected_text, monkeypatch
):
    monkeypatch.setattr(added_value, "ADDED_VALUE_PERMUTATION_COUNT", 20)
    monkeypatch.setattr(added_value, "_MAX_REPEATS", 1)
    rng = np.random.default_rng(0)
    studies = (with_patients(study, shuffle_outcomes(study, rng)) for _ in range(20))
    sentences = [panel(shuffled_study, panel_name).sentence for shuffled_study in studies]
    # At a true rate of 5%, more than five false positives have a probability of 0.0003.
    assert sum(expected_text in sentence for sentence in sentences) >= 15
