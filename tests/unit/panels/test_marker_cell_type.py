"""Marker volcano plots that are restricted to one cell type."""

import numpy as np
import pytest

from nicheboard.analysis import InputError, panel, table
from nicheboard.analysis.config.defaults import MIN_MEAN_CELLS

SELECTION = {"k": 5, "by": "sex", "features": "markers", "cell_type": "B cell"}


@pytest.fixture(scope="module")
def b_cells(study):
    """Each B cell's slide, patient, neighbourhood, and transformed level of CD20."""
    run = study.read_run(None)
    levels = np.asarray(run.expression[:, run.manifest.markers.index("CD20")], float)
    cells = table(study, "cells", k=5).assign(CD20=levels[np.argsort(study.cohort.input_rows)])
    return cells[cells["cell_type"] == "B cell"]


def compute_slide_means(cells):
    slides = cells.groupby(["patient", "slide"], observed=True)["CD20"]
    return slides.mean()[slides.size() >= MIN_MEAN_CELLS]


def test_box_plot_of_a_marker_averages_only_the_cell_type(study, b_cells):
    expected = compute_slide_means(b_cells).groupby("patient", observed=True).mean()
    values = table(study, "box-plot", feature="CD20", **SELECTION).set_index("patient")["value"]
    assert values.to_dict() == pytest.approx(expected.to_dict(), rel=1e-3)


def test_marker_contrast_compares_only_the_cell_type(study, b_cells):
    number = b_cells["neighbourhood"].mode()[0]
    is_inside = b_cells["neighbourhood"] == number
    differences = compute_slide_means(b_cells[is_inside]) - compute_slide_means(b_cells[~is_inside])
    expected = differences.dropna().groupby("patient", observed=True).mean().mean()
    tests = table(study, "marker-contrast", neighbourhood=number, **SELECTION)
    assert tests.set_index("feature")["difference"]["CD20"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["volcano", "box-plot", "marker-contrast"])
def test_marker_panel_names_the_cell_type(study, name):
    sentence = panel(study, name, **SELECTION | {"cell_type": "macrophage"}).sentence
    assert "cells of type Macrophage" in sentence


def test_marker_volcano_refuses_an_unknown_cell_type(study):
    with pytest.raises(InputError, match="Neuron") as error_info:
        table(study, "volcano", **SELECTION | {"cell_type": "Neuron"})
    assert error_info.value.options == ("cell_type",)
