"""Properties of all panels: metadata, error messages and the escaping of user-supplied text."""

import json

import numpy as np
import pytest
from quick_runs import MULTI_RUN_PANELS, POPULATION_PANELS, run_quickly

from nicheboard.analysis import InputError, panel, simulate
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.panels.catalogue import PANELS

MARKUP = "<a href='x'>%{y}</a>"
NEIGHBOURHOOD_PANELS = [name for name in PANELS if name not in POPULATION_PANELS]
PANELS_WITHOUT_FIGURE = {"cells", "run", "cohort", "findings", "checks"}
PANELS_WITHOUT_USER_TEXT = {
    "stability",
    "group-stability",
    "heterogeneity",
    "cross-counts",
    "space",
    "variance",
    "typical-slides",
}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        (name, form)
        for name in NEIGHBOURHOOD_PANELS
        for form in (["default"] if name in MULTI_RUN_PANELS else ["default", "published"])
    ],
)
def test_panel_metadata_agrees_with_its_text(request, name, form):
    if name in MULTI_RUN_PANELS:
        result = panel(request.getfixturevalue("applied_study"), name)
    else:
        selection = {"event": "relapse", "where": "age > 50", "groups": 3, "batch": "sex"}
        result = panel(request.getfixturevalue("relapse_study"), name, form=form, **selection)
    assert len(result.table)
    assert result.title
    assert len(PANELS[name].help) > 50
    # Reports select their text by these fields, so each must agree with the panel's wording.
    caveats = " ".join(result.caveats)
    assert "click" not in (PANELS[name].help + caveats).lower()
    assert result.has_firth_estimates == ("Firth" in caveats)
    assert result.has_p_search == ("p_search" in result.sentence + caveats)
    assert "The data are simulated." in result.caveats
    assert result.figure is None or "Simulated data" in result.figure.to_json()


@pytest.mark.parametrize(
    ("columns", "remedy_by_panel"),
    [
        (["slide", "x", "y", "cell_type"], {"markers": "a column for each marker"}),
        (
            ["slide", "x", "y", "CD3", "CD20"],
            {
                "composition": "select it as the cell type column",
                "kaplan-meier": "no clinical table. Add one",
            },
        ),
        (
            ["x", "y", "CD3", "CD20"],
            {
                "slides": "specify its slide column",
                "annotations": "Add a column of labels",
                "findings": "no clinical table. Add one",
            },
        ),
    ],
)
def test_panel_says_how_to_supply_missing_data(cells, tmp_path, columns, remedy_by_panel):
    if "slide" not in columns:
        cells = cells[cells["slide"] == cells["slide"].iloc[0]]
    study = run_quickly(cells[columns], tmp_path / "study", method="mean")
    for name, remedy in remedy_by_panel.items():
        with pytest.raises(MissingDataError, match=remedy):
            panel(study, name)


@pytest.mark.parametrize(
    ("name", "selection", "message"),
    [
        ("nothing", {}, "There are cohort"),
        ("cells", {"level": 60}, "1, 50, 75, 100"),
        ("cells", {"k": 1}, "k cannot be 1"),
        ("cells", {"run": "../cohort"}, "has no run"),
        ("cox", {"by": "stag"}, "Did you mean stage"),
        ("cox", {"covariates": ["os_months"]}, "the outcome itself"),
        ("kaplan-meier", {"by": "os_event"}, "the outcome itself"),
        ("cox", {"where": "os_event=1"}, "the outcome itself"),
        ("cox", {"set_a": "os_months>12"}, "the outcome itself"),
        ("cox", {"where": "stage=IV"}, "It has I, II, III"),
        ("cox", {"where": "stage>2"}, "holds no numbers"),
        ("cox", {"where": "age>old"}, "is not a number"),
        ("cox", {"where": "age"}, "needs a column and a value"),
        ("cox", {"where": "age>200"}, "No patient has age > 200"),
        ("cox", {"subset": "cells<0"}, "No slide of 50 cells or more has cells < 0"),
        ("cox", {"by": "stage", "strata": "stage"}, "within strata"),
        ("cox", {"by": "CN 99"}, "Choose from CN 1"),
        ("cox", {"by": "stage", "references": "stage=IV"}, "It has I, II, III"),
        ("cox", {"by": "sex", "numbers": "sex"}, "holds text"),
        ("restricted-mean", {"horizon": 500}, "followed only until"),
        ("cox", {"where": "=" * 100_000}, "at most 2000 characters"),
        ("incidence", {}, "censors no known death"),
        ("box-plot", {"features": "markers", "feature": "CD02"}, "Did you mean"),
        ("cross-counts", {"versus_study": "nowhere"}, "is not a study"),
        ("tissue", {"slide": "x"}, 'no slide "x"'),
        ("tissue", {"window": "0,0,nan,5"}, "left,top,right,bottom"),
        ("tissue", {"window": "5,5,1,1"}, "left,top,right,bottom"),
        ("tissue", {"colour": "CD02"}, "Did you mean CD20"),
        ("tissue", {"colour": "class"}, "no classes yet"),
        ("tissue", {"only": "neighbourhood=CN 99"}, 'no value "CN 99"'),
        ("tissue", {"only": "CD20=3"}, "use < or >"),
        ("latent-map", {"outline": "regions"}, "It has planted_neighbourhood"),
        ("gallery", {"group": 40}, "Choose another group"),
        ("batches", {"batch": "patient"}, "several patients in a batch"),
        ("volcano", {"by": "sex", "focus": "x"}, "Female, Male"),
    ],
)
def test_panel_explains_invalid_selection(study, name, selection, message):
    with pytest.raises(InputError, match=message):
        _ = panel(study, name, **selection).figure


@pytest.mark.parametrize(
    ("name", "selection", "message", "options"),
    [
        ("cox", {"covariates": ["weight"]}, 'no column "weight"', ("covariates",)),
        ("cox", {"strata": "age"}, "Specify cut-points", ("cuts",)),
        ("cox", {"covariates": "CN 1"}, "split the patients by it", ("covariates", "by")),
        ("cox", {"by": "age", "categories": "age"}, "Bin it at cut-points", ("cuts",)),
        ("subgroups", {}, "requires a patient filter", ("where",)),
        ("volcano", {"by": "own sets"}, "Define the first group", ("set_a",)),
        ("markers", {"cell_type": "Neuron"}, '"Neuron"', ("cell_type",)),
    ],
)
def test_panel_error_names_the_options_to_change(study, name, selection, message, options):
    with pytest.raises(InputError, match=message) as error_info:
        panel(study, name, **selection)
    assert error_info.value.options == options


@pytest.fixture(scope="module")
def markup_study(tmp_path_factory):
    """A study with `MARKUP` in the names of a marker, a cell type, a slide and clinical columns."""
    cohort = simulate(12_000, 60, 6, seed=5)
    cells = cohort.cells.astype(dict.fromkeys(["slide", "patient", "cell_type"], str))
    cells = cells.rename(columns={"CD3": MARKUP}).replace({"Tumour": MARKUP, "SIM-001A": MARKUP})
    is_stroma = cells.pop("planted_neighbourhood") == "Stroma"
    cells[f"{MARKUP} region"] = np.where(is_stroma, MARKUP, "b")
    clinical = cohort.clinical.replace({"Responder": MARKUP}).assign(os_event=1)
    clinical[f"{MARKUP} time"] = clinical["os_months"]
    clinical["relapse"] = clinical.index % 4 > 0
    clinical = clinical.rename(columns={"response": MARKUP, "sex": f"{MARKUP} sex"})
    output_directory = tmp_path_factory.mktemp("markup") / "study"
    return run_quickly(cells, output_directory, clinical, time=f"{MARKUP} time", event="relapse")


def test_panel_figures_escape_user_text(markup_study):
    selection = {
        "by": MARKUP,
        "features": "markers",
        "batch": f"{MARKUP} sex",
        "outline": f"{MARKUP} region",
    }
    for name in sorted({*NEIGHBOURHOOD_PANELS} - PANELS_WITHOUT_FIGURE - MULTI_RUN_PANELS):
        filters = {"where": f"{MARKUP} sex = Male", "subset": "cells > 0"}
        result = panel(markup_study, name, **selection, **(filters if name == "subgroups" else {}))
        # Plotly's JSON writes "<" as a Unicode escape, which this round trip undoes.
        figure_json = json.dumps(json.loads(result.figure.to_json()))
        assert name in PANELS_WITHOUT_USER_TEXT or "&lt;a" in figure_json, name
        assert "<a" not in figure_json, name
        assert "&gt;%{y}" not in figure_json, name
