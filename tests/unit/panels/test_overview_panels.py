"""The panels of the Overview page: counts, traits, findings and quality checks."""

import numpy as np
import pandas as pd
import pytest
from outcomes import shuffle_outcomes, with_patients
from quick_runs import run_quickly

from nicheboard.analysis import Study, panel, simulate, table
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.dashboard.urls import parse_selection_changes


def test_cohort_panel_applies_patient_filter(study, simulation):
    women = simulation.clinical.query("sex == 'Female'")
    cells = simulation.cells[simulation.cells["patient"].isin(women["patient"])]
    counts = table(study, "cohort", where="sex=Female").set_index("item")["count"]
    expected = [len(women), cells["slide"].nunique(), len(cells), women["os_event"].sum()]
    assert counts[["patients", "slides", "cells", "events"]].tolist() == expected


def test_traits_panel_applies_patient_filter(study, simulation):
    women = simulation.clinical.query("sex == 'Female'")
    traits = table(study, "traits", where="sex=Female").set_index(["trait", "level"])
    assert traits.loc["stage", "patients"].to_dict() == women["stage"].value_counts().to_dict()
    assert traits.loc[("age", ""), "median"] == women["age"].median()


def test_traits_panel_click_selects_the_patients_of_its_bar(study):
    clickable_bars, *_, count_labels = panel(study, "traits").figure.data
    assert len(count_labels.text) > 10
    for click_action, label in zip(clickable_bars.customdata, count_labels.text, strict=True):
        counts = table(study, "cohort", **parse_selection_changes(click_action))["count"]
        assert counts[0] == int(label.split()[0])


@pytest.fixture(scope="module")
def findings_panel(study):
    return panel(study, "findings")


def test_findings_panel_reports_planted_effects(findings_panel):
    findings = findings_panel.table.query("corrected_p < 0.05")["finding"]
    assert findings.str.contains("B cell.* lower risk").any()
    assert findings.str.contains("response").any()


def test_findings_panel_links_reproduce_p_values(study, findings_panel):
    for item, row in zip(findings_panel.items, findings_panel.table.itertuples(), strict=True):
        # The box plot's table has the patients' values. Its test is in the volcano plot's table.
        panel_name = item.link.panel_name.replace("box-plot", "volcano")
        linked_table = table(study, panel_name, **item.link.changes)
        if row.kind == "outcome":
            assert linked_table["p_search"].min() == row.corrected_p
        else:
            assert np.isclose(linked_table["p"], row.p, rtol=1e-9, atol=0).any()


def test_findings_panel_reports_skipped_search(study):
    study_without_endpoint = Study(study.directory)
    study_without_endpoint.clinical = ClinicalTable(study.clinical.patients[["response"]], ())
    result = panel(study_without_endpoint, "findings")
    assert set(result.table["kind"]) == {"trait", "slide group"}
    assert result.caveats[0].startswith("No search of the outcome was made. No survival endpoint")


def test_findings_panel_controls_false_positives_on_shuffled_patients(study):
    rng = np.random.default_rng(0)
    traits = study.clinical.patients[["sex", "stage", "age"]]
    false_positive_count = 0
    for _ in range(20):
        shuffled_traits = traits.iloc[rng.permutation(len(traits))].set_axis(traits.index)
        patients = shuffle_outcomes(study, rng).join(shuffled_traits)
        findings = table(with_patients(study, patients), "findings")
        false_positive_count += findings.query("corrected_p < 0.05")["kind"].nunique()
    # Of 60 searches at a rate of 5%, 3 are expected, and over 6 have a probability of 3%.
    assert false_positive_count <= 6


@pytest.mark.real_data
def test_findings_panel_reports_follicles_of_schurch(schurch):
    # The suggested k differs between processors, and five are too few to separate the follicles.
    findings = table(schurch, "findings", k=10).query("corrected_p < 0.05")
    assert (findings["finding"] + findings["detail"]).str.contains("B cell.*Group: CLR").any()


def test_checks_panel_passes_clean_cohort(study):
    results = table(study, "checks")["result"]
    assert results.value_counts().to_dict() == {"sound": 5, "not checked": 1}


def test_checks_panel_names_each_planted_defect(tmp_path):
    cohort = simulate(16_000, 40, 8, seed=3)
    cells = cohort.cells.astype({"slide": str})
    slide_index = pd.factorize(cells["slide"])[0]
    cells = cells.assign(
        TMA=np.where(slide_index < 20, "first", "second"),
        CD8=0.0,
        CD68=cells["CD68"].mask(slide_index == 5, 0),
        CD31=cells["CD31"] * np.where(slide_index < 20, 1, 300),
        region_code=slide_index / 7,
    )
    cells = cells[(slide_index != 9) | (cells.index % 20 == 0)]
    study = run_quickly(cells, tmp_path / "study", cohort.clinical[2:], method="mean")

    checks = table(study, "checks").set_index("check")
    details = checks["detail"]
    assert "1 of 40" in details["Thin slides"]
    assert (
        details["Dead markers"]
        == "Signal in under 0.1% of cells: CD8. No signal on some slides: CD68."
    )
    assert details["Slide effects on markers"].endswith("variance of CD31.")
    assert checks["result"]["Batch effects"] == "doubtful"
    assert "2 of 20" in details["Clinical rows"]
