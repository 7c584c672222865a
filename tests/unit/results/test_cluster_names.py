"""Suggested names, custom names and classes of neighbourhoods."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from quick_runs import run_quickly

from nicheboard.analysis import InputError, panel, rename, table
from nicheboard.analysis.results import neighbourhoods


def test_rename_applies_to_every_panel_of_that_clustering_only(study_copy):
    before = table(study_copy, "scan")
    rename(study_copy, {2: "  Our   own "})
    for name in ("composition", "cells", "slides", "scan", "flow", "volcano", "neighbourhood-cox"):
        assert "CN 2 · Our own" in table(study_copy, name).to_csv(), name
    for name in ("tissue", "gallery", "latent-map", "markers", "kaplan-meier"):
        assert "Our own" in panel(study_copy, name, by="CN 2").figure.to_json(), name
    assert (table(study_copy, "scan")["feature"] != before["feature"]).sum() == 1
    assert "Our own" not in table(study_copy, "composition", level=50).to_csv()


def test_rename_with_empty_text_restores_the_suggested_name(study_copy):
    before = table(study_copy, "scan")
    rename(study_copy, {2: "Our own"})
    rename(study_copy, {2: ""})
    pd.testing.assert_frame_equal(table(study_copy, "scan"), before)


def test_suggested_names_without_cell_types_ignore_nuclear_stains(cells, tmp_path):
    cells = cells.drop(columns="cell_type").assign(DAPI=cells["PanCK"] ** 2)
    names = table(run_quickly(cells, tmp_path / "study", method="mean"), "names", k=3)["name"]
    assert names.str.contains("PanCK").any()
    assert not names.str.contains("DAPI").any()


def test_class_is_the_sum_of_its_neighbourhoods(study_copy):
    rename(study_copy, classes={1: "Tumour", 3: "tumour", 2: "Stroma"}, k=5)
    cells = table(study_copy, "cells", k=5)
    expected = cells["neighbourhood"].map({1: "Tumour", 3: "Tumour", 2: "Stroma"})
    assert cells["class"].astype(object).fillna("").tolist() == expected.fillna("").tolist()

    by_slide = (
        (expected == "Tumour").groupby([cells["patient"], cells["slide"]], observed=True).mean()
    )
    proportions = by_slide.groupby("patient", observed=True).mean()
    plotted = table(study_copy, "box-plot", k=5, features="classes", feature="Tumour")
    np.testing.assert_allclose(plotted["value"], proportions[plotted["patient"]])
    curves = table(study_copy, "kaplan-meier", k=5, by="class: tumour")
    assert curves.groupby("set")["at_risk"].max().tolist() == [30, 30]
    assert curves["p_search"].isna().all()  # classes are not part of the outcome scan
    assert "With your classes" in panel(study_copy, "annotations", k=5).sentence


def test_named_clustering_outside_the_k_sweep_is_not_refitted(study_copy, monkeypatch):
    labels = table(study_copy, "cells", k=17)["neighbourhood"]
    rename(study_copy, {17: "Rare"}, k=17)
    neighbourhoods.get_neighbourhood_clustering.cache_clear()
    monkeypatch.setattr(neighbourhoods, "fit_centroids", pytest.fail)
    pd.testing.assert_series_equal(table(study_copy, "cells", k=17)["neighbourhood"], labels)


def test_rename_keeps_concurrent_changes(study_copy):
    def rename_neighbourhood(number):
        rename(study_copy.directory, {number: f"No. {number}"}, k=12)

    numbers = range(1, 13)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(rename_neighbourhood, numbers))
    expected = [f"CN {number} · No. {number}" for number in numbers]
    assert table(study_copy, "names", k=12)["name"].tolist() == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [({99: "A"}, "Choose from CN 1"), ({2: "A" * 61}, "up to 60"), ({2: "a\0b"}, "plain text")],
)
def test_rename_saves_nothing_if_a_name_is_invalid(study_copy, names, message):
    with pytest.raises(InputError, match=message):
        rename(study_copy, {1: "Fine", **names})
    assert study_copy.read_cluster_names(study_copy.run_ids[0]) == {}


def test_rename_reports_damaged_notes_without_overwriting_them(study_copy):
    rename(study_copy, {1: "Fine"})
    path = next((study_copy.directory / "notes").glob("*.json"))
    path.write_bytes(damaged := path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        rename(study_copy, {2: "More"})
    assert path.read_bytes() == damaged
