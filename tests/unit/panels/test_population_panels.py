"""The panels on CellLENS populations, and the use of populations in other panels."""

import shutil

import numpy as np
import pandas as pd
import pytest
from quick_runs import POPULATION_PANELS

from nicheboard.analysis import (
    InputError,
    Progress,
    Study,
    panel,
    rename,
    report,
    retrain,
    table,
    to_anndata,
)
from nicheboard.analysis.panels.public.registry import has_public_form


def find_top_population(study, marker):
    """Return the id of the population with the highest mean of `marker`."""
    means = table(study, "population-markers").query("marker == @marker")
    return f"P {means.loc[means['mean'].idxmax(), 'population']}"


def select_alternate_populations(study):
    ids = [f"P {number}" for number in table(study, "populations")["population"]]
    return {"populations": ids[::2], "partners": ids[1::2]}


@pytest.fixture
def renamed_study(celllens_study, tmp_path):
    """A copy of the CellLENS study in which the second population is named "Custom"."""
    study = Study(shutil.copytree(celllens_study.directory, tmp_path / "study"))
    rename(study, populations={2: "Custom"})
    return study


@pytest.fixture(scope="module")
def stroma_against_tumour(celllens_study):
    return {
        "populations": find_top_population(celllens_study, "SMA"),
        "partners": find_top_population(celllens_study, "PanCK"),
    }


@pytest.mark.parametrize("name", sorted(POPULATION_PANELS - {"ligand-scores"}))
def test_population_panel_has_result(celllens_study, name):
    result = panel(celllens_study, name)
    assert result.sentence.endswith(".")
    assert "nan" not in result.sentence.split()
    assert len(result.table)
    assert result.items or result.figure.to_json()


@pytest.mark.parametrize("name", sorted(POPULATION_PANELS))
def test_population_panel_requires_celllens_run(study, name):
    with pytest.raises(InputError, match="with the method CellLENS") as error_info:
        panel(study, name)
    assert error_info.value.options == ("method",)


def test_populations_agree_with_withheld_cell_types(celllens_study):
    # A simulated type occurs in several neighbourhoods, so populations split the types, which
    # lowers the AMI, but should not mix them, so that their purity stays high.
    labels = table(celllens_study, "cells")["population"]
    counts = pd.crosstab(labels, celllens_study.annotations["cell_type"])
    assert counts.max(axis=1).sum() > 0.9 * len(celllens_study.cohort)
    agreement = table(celllens_study, "population-agreement").set_index("embedding")
    assert agreement["ami_types"][["CellLENS", "Markers"]].min() > 0.6


def test_population_matching_panel_matches_runs_with_different_seeds(celllens_study):
    # The panel itself counts a similarity over 0.8 as a match.
    assert table(celllens_study, "population-matching")["similarity"].median() > 0.9


def test_population_matching_panel_matches_run_with_itself(celllens_study):
    matches = table(celllens_study, "population-matching", versus_study=celllens_study)
    assert (matches["population"] == matches["other_population"]).all()


def test_populations_panel_has_more_rows_at_higher_resolution(celllens_study):
    counts = [len(table(celllens_study, "populations", resolution=value)) for value in (0.25, 1, 2)]
    assert counts[0] < counts[1] < counts[2]


def test_composition_panel_uses_populations_as_cell_types(celllens_study):
    cells = table(celllens_study, "cells", k=4)
    expected = pd.crosstab(cells["neighbourhood"], cells["population"], normalize="index")
    proportions = table(celllens_study, "composition", k=4)["share"]
    np.testing.assert_allclose(proportions, expected.to_numpy().ravel())


def test_rename_names_population_at_one_resolution(renamed_study):
    assert "P 2 · Custom" in set(table(renamed_study, "composition", k=4)["cell_type"])
    assert "P 2 · Custom" in set(to_anndata(renamed_study).obs["population"])
    assert "Custom" not in table(renamed_study, "populations", resolution=2).to_csv()


def test_composition_panel_uses_populations_of_another_run(renamed_study):
    celllens_run = renamed_study.run_ids[-1]
    retrain(renamed_study, method="mean", progress=Progress())
    cell_types = table(renamed_study, "composition", types=celllens_run)["cell_type"]
    assert "P 2 · Custom" in set(cell_types)
    with pytest.raises(InputError, match="Choose run 1, 2"):
        table(renamed_study, "populations")


def test_scan_panel_includes_every_population(celllens_study):
    result = panel(celllens_study, "scan")
    tests = result.table.query("unit == 'population' and resolution == 1")
    assert len(tests) == len(table(celllens_study, "populations"))
    assert result.figure.layout.xaxis.ticktext[-1] == "Cell<br>populations"


def test_survival_panels_split_patients_by_population(celllens_study):
    b_cells = find_top_population(celllens_study, "CD20")
    tests = table(celllens_study, "scan").query("unit == 'population' and resolution == 1")
    scan_row = tests[tests["feature"].str.startswith(f"{b_cells} ")].iloc[0]
    cox_row = table(celllens_study, "cox", by=b_cells).iloc[0]
    assert cox_row["hazard_ratio"] < 1
    assert scan_row["risk"] == "lower"
    assert cox_row["p_search"] == scan_row["p_search"]
    assert "in tissue" in panel(celllens_study, "kaplan-meier", by=b_cells).links[0].text


def test_volcano_panel_compares_every_population(celllens_study):
    features = table(celllens_study, "volcano", features="populations")["feature"]
    assert list(features) == list(table(celllens_study, "populations")["population_name"])


def test_differential_panel_finds_planted_markers_by_patient(celllens_study, stroma_against_tumour):
    result = panel(celllens_study, "differential", **stroma_against_tumour)
    tests = result.table.set_index("feature")
    # Twice the panel's minimum log fold change.
    assert tests["difference"]["SMA"] > 1
    assert tests["difference"]["PanCK"] < -1
    assert tests["marked"][["SMA", "CD20"]].tolist() == [True, False]
    assert "patients who have both" in result.sentence


def test_differential_panel_warns_of_pseudoreplication(celllens_study, stroma_against_tumour):
    result = panel(celllens_study, "differential", **stroma_against_tumour, form="published")
    assert "not replicates" in " ".join(result.caveats)


def test_module_scores_panel_scores_pasted_genes_like_stored_set(celllens_study):
    result = panel(celllens_study, "module-scores", genes="cd3 CD8;FOXP3")
    expected = table(celllens_study, "module-scores", gene_set="t cells")
    pd.testing.assert_frame_equal(result.table, expected)
    assert find_top_population(celllens_study, "CD8") + " " in result.sentence
    assert "FOXP3" in " ".join(result.caveats)


def test_ligand_receptor_panel_rejects_pairs_that_only_follow_regions(celllens_study):
    selection = select_alternate_populations(celllens_study)
    result = panel(celllens_study, "ligand-receptor", **selection)
    assert result.table["p"].notna().all()
    assert not result.table["kept"].any()
    assert "of 20 patients" in result.sentence


def test_ligand_scores_panel_covers_significant_pairs(celllens_study):
    populations = table(celllens_study, "populations")

    def select_by_name(pattern):
        name_mask = populations["population_name"].str.contains(pattern)
        return [f"P {number}" for number in populations["population"][name_mask]]

    # The published test keeps pairs that share a region, as these T and tumour cells do (z > 20).
    selection = {
        "populations": select_by_name("CD4 |Ki67"),
        "partners": select_by_name("CD8|PanCK"),
        "form": "published",
    }
    pairs = table(celllens_study, "ligand-receptor", **selection).set_index("pair")
    assert "CD3+CD8 → CD4" in pairs.index
    assert pairs["kept"].any()
    result = panel(celllens_study, "ligand-scores", **selection)
    assert set(result.table["pair"]) == set(pairs.index[pairs["kept"]])
    assert result.figure.to_json()


def test_report_of_populations_describes_celllens_and_has_no_ids(celllens_study, tmp_path):
    names = [name for name in sorted(POPULATION_PANELS) if has_public_form(name)]
    report(celllens_study, tmp_path / "report.html", panels=names)
    text = (tmp_path / "report.html").read_text("utf-8").partition("</main>")[0]
    assert all(phrase in text for phrase in ("embedded by CellLENS", "Smyth GK", "Kotliar D"))
    assert "SIM-" not in text
    assert "auto-encoder (Cellohood" not in text
