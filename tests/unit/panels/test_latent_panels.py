"""The panels of the latent space, and the flow of cells between levels."""

import numpy as np
import pandas as pd
import pytest

from nicheboard.analysis import panel, table
from nicheboard.analysis.results import neighbourhoods


@pytest.mark.parametrize("unit", ["cell", "bag"])
def test_latent_map_shows_the_space_that_was_clustered(study, unit):
    points = table(study, "latent-map", unit=unit, level=1, k=4)
    # The level has one dimension, so its clusters are disjoint intervals.
    ranges = points.groupby("neighbourhood")["LD 1"].agg(["min", "max"]).sort_values("min")
    assert (ranges["max"].to_numpy()[:-1] <= ranges["min"].to_numpy()[1:]).all()


@pytest.mark.parametrize("unit", ["cell", "bag"])
def test_variance_table_matches_the_dimensions_of_the_levels(study, unit):
    variance = table(study, "variance", unit=unit)
    assert (variance["level"] <= 75).sum() == study.read_manifest().levels[unit][75].dimensions
    assert variance["cumulative"].iloc[-1] == pytest.approx(1)


def test_dimension_tables_agree_for_a_cell_type_and_its_marker(study):
    tumour = table(study, "dimension-cell-types").query("cell_type == 'Tumour'")["correlation"]
    marker = table(study, "dimension-markers").query("marker == 'PanCK'")["correlation"]
    # Tumour against stroma is the simulation's main contrast, and PanCK marks tumour cells.
    assert abs(tumour.iloc[0]) > 0.5
    assert np.corrcoef(tumour, marker)[0, 1] > 0.9


@pytest.mark.parametrize("colour", ["slide", "patient", "slide group", "age", "stage", "LD 3"])
def test_diffusion_map_is_coloured_by_each_kind_of_variable(study, colour):
    trace = panel(study, "diffusion-map", colour=colour).figure.data[0]
    assert len(set(trace.marker.color)) > 1


def test_diffusion_map_labels_each_point_with_its_patients_trait(study):
    trace = panel(study, "diffusion-map", colour="stage").figure.data[0]
    expected = study.clinical.patients["stage"][table(study, "diffusion-map")["patient"]]
    hover_labels = pd.Series(trace.hovertext).str.partition("<br>")[0]
    assert hover_labels.value_counts().to_dict() == expected.value_counts().to_dict()


def test_flow_panel_samples_a_large_cohort_but_tabulates_all_cells(study_copy, study, monkeypatch):
    expected = table(study, "flow", k=3)
    monkeypatch.setattr(neighbourhoods, "SUMMARY_SAMPLE_SIZE", 10_000)
    result = panel(study_copy, "flow", k=3)
    assert "an even sample of 9,000 of 72,000 cells" in result.sentence
    pd.testing.assert_series_equal(result.table["cells"], expected["cells"])
    # In a mixed neighbourhood, sampling can reverse a near tie between two cell types.
    is_largest = expected["neighbourhood"] == 1
    actual_names, expected_names = (rows["name"][is_largest] for rows in (result.table, expected))
    assert list(actual_names.str[:11]) == list(expected_names.str[:11])


def test_flow_table_is_the_contingency_table_of_adjacent_levels(study):
    coarse = table(study, "cells", level=50, k=9)["neighbourhood"]
    standard = table(study, "cells", level=75, k=9)["neighbourhood"]
    flows = table(study, "flow", k=9).query("level == 50")
    counts = flows.pivot(index="neighbourhood", columns="next_neighbourhood", values="cells")
    np.testing.assert_array_equal(counts.fillna(0), pd.crosstab(coarse, standard))
