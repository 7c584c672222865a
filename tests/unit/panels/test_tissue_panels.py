"""The slide, gallery and annotation panels, read back from their figures and tables."""

import math

import numpy as np
import pandas as pd
import pytest
from figure_images import read_pixels
from quick_runs import run_quickly
from sklearn.metrics import adjusted_rand_score

from nicheboard.analysis import panel, table
from nicheboard.analysis.config.colours import get_neighbourhood_colour
from nicheboard.analysis.figures.cell_colours import FADED_COLOUR


def read_points(figure):
    trace = figure.data[0]
    colours = [trace.marker.colorscale[index][1] for index in trace.marker.color]
    return pd.DataFrame({"x": trace.x, "y": trace.y, "colour": colours, "hover": trace.hovertext})


def test_tissue_panel_rasterises_each_cell_in_its_colour(large_study):
    result = panel(large_study, "tissue", k=5)
    cells = result.table
    (image,) = result.figure.layout.images
    palette = np.array(
        [[*bytes.fromhex(get_neighbourhood_colour(index)[1:])] for index in range(5)]
    )
    is_correct = read_pixels(image, cells["x"], cells["y"]) == palette[cells["neighbourhood"] - 1]
    # Two cells of different neighbourhoods occasionally share a pixel.
    assert is_correct.all(axis=1).mean() > 0.995


def test_tissue_panel_sends_every_cell_of_a_window(large_study):
    result = panel(large_study, "tissue", window="2000,2000,2300,2200")
    cells = result.table.query("2000 < x < 2300 and 2000 < y < 2200")
    points = cells.merge(read_points(result.figure), on=["x", "y"])
    assert len(points) == len(cells) > 100
    assert (points["colour"] == (points["neighbourhood"] - 1).map(get_neighbourhood_colour)).all()
    expected_hover = points["name"].astype(str) + "<br>" + points["cell_type"].astype(str)
    assert (points["hover"] == expected_hover).all()


def test_tissue_panel_fits_scale_bar_to_window(large_study):
    layout = panel(large_study, "tissue", window="2000,2000,2300,2200").figure.layout
    _, bar = layout.shapes
    label, _ = layout.annotations
    assert bar.x1 - bar.x0 == pytest.approx(50)
    assert label.text == "50 µm"


@pytest.mark.parametrize("window", [None, "0,0,4000,4000", "1000,1000,1700,1700", "-9e9,0,-8e9,1"])
def test_tissue_panel_stays_under_two_megabytes(large_study, window):
    # These colourings vary from cell to cell, so their images compress poorly.
    selection = {"colour": "CD20", "beside": "cell type", "outline": "planted_neighbourhood"}
    figure = panel(large_study, "tissue", window=window, **selection).figure
    assert len(figure.to_json()) < 1_900_000


def test_tissue_panel_colours_only_matching_cells_by_marker(study, simulation):
    conditions = ["neighbourhood=CN 1", "neighbourhood=CN 2", "cell type != Tumour"]
    result = panel(study, "tissue", colour="sma", only=conditions)
    points = result.table.merge(read_points(result.figure))
    points = points.merge(simulation.cells[["x", "y", "SMA"]])
    is_match = (points["neighbourhood"] <= 2) & (points["cell_type"] != "Tumour")
    assert is_match.any()
    assert ((points["colour"] != FADED_COLOUR) == is_match).all()
    # The green channel of viridis increases along the scale.
    green_levels = points[is_match].sort_values("SMA")["colour"].str[3:5]
    assert green_levels.is_monotonic_increasing
    assert green_levels.nunique() > 10


def test_annotations_panel_matches_scikit_learn_on_untidy_labels(cells, tmp_path):
    truth = cells.pop("planted_neighbourhood").astype(str).mask(cells.index % 7 == 0)
    untidy_labels = truth.mask(cells.index % 5 == 0, truth.str.upper() + " ").fillna("NA")
    cells["area"] = cells["x"].map("{:.2f}".format).str.replace(".", ",")
    cells = cells.assign(note=untidy_labels, cell_id=cells.index.astype(str))
    cells = cells.sample(frac=1, random_state=0)
    study = run_quickly(cells, tmp_path / "study", method="mean")
    assert list(study.cell_annotations) == ["area", "note"]
    np.testing.assert_allclose(
        study.cell_annotations["area"], study.cohort.positions[:, 0], atol=0.01
    )

    labels = table(study, "cells").assign(truth=truth[cells.index].to_numpy()).dropna()
    result = table(study, "annotations")
    counts = result.pivot(index="neighbourhood", columns="label", values="count")
    np.testing.assert_array_equal(counts, pd.crosstab(labels["neighbourhood"], labels["truth"]))
    pooled_ari = adjusted_rand_score(labels["truth"], labels["neighbourhood"])
    assert result["ari"][0] == pytest.approx(pooled_ari)
    slide_aris = [
        adjusted_rand_score(slide["truth"], slide["neighbourhood"])
        for _, slide in labels.groupby("slide", observed=True)
    ]
    assert result["ari_by_slide"][0] == pytest.approx(np.mean(slide_aris))


def test_annotations_panel_accepts_numeric_and_later_annotations(cells, tmp_path):
    cells = cells.assign(grade=cells["planted_neighbourhood"].cat.codes)
    study = run_quickly(cells, tmp_path / "study", method="mean", ignore=["grade"])
    expected_ari = pytest.approx(table(study, "annotations")["ari"][0])
    assert table(study, "annotations", annotation="grade")["ari"][0] == expected_ari

    cells = cells.rename(columns={"planted_neighbourhood": "second opinion", "grade": "score"})
    study = run_quickly(cells, tmp_path / "study", method="mean", ignore=["score"])
    assert list(study.annotations) == ["planted_neighbourhood", "grade", "second opinion", "score"]
    for name in ("second opinion", "score"):
        assert table(study, "annotations", annotation=name)["ari"][0] == expected_ari


def test_typical_slides_panel_lists_top_slide_of_each_patient(study):
    slides = table(study, "slides", k=5, groups=2)
    expected = slides.sort_values(slides.columns[-1], ascending=False).drop_duplicates("patient")
    typical_slides = table(study, "typical-slides", k=5).query("neighbourhood == 5")
    assert typical_slides["slide"].tolist() == expected["slide"][:12].tolist()


def test_gallery_panel_shows_every_slide_exactly_once(study):
    slides = table(study, "slides", k=5, groups=2)
    click_actions = []
    for group, slide_count in slides["group"].value_counts().items():
        for sheet in range(1, math.ceil(slide_count / 48) + 1):
            figure = panel(study, "gallery", k=5, groups=2, group=group, sheet=sheet).figure
            click_actions += figure.data[1].customdata
    assert sorted(click_actions) == sorted("slide=" + slides["slide"])
