"""Applying a frozen run to another cohort, and validating a finding there."""

from itertools import count, product

import numpy as np
import pandas as pd
import pytest
from paths import COHORTS_DIRECTORY
from quick_runs import run_quickly

from nicheboard.analysis import InputError, Progress, apply, attach, panel, rename, simulate, table
from nicheboard.analysis.config.defaults import LEVELS, UNITS
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.panels.catalogue import PANELS


@pytest.fixture
def apply_run(tmp_path):
    """A function that calls `apply` silently, with a new output directory each time."""
    directories = (tmp_path / f"applied-{index}" for index in count())

    def apply_to_cells(study, cells, clinical=None, **options):
        return apply(study, cells, next(directories), clinical, progress=Progress(), **options)

    return apply_to_cells


def get_labels(study, **selection):
    return table(study, "cells", **selection)["neighbourhood"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "mean"},
        {"method": "composition"},
        {"method": "mean", "transform": "rank-gauss"},
    ],
    ids=str,
)
def test_apply_reproduces_labels_of_the_source_cells(cells, tmp_path, apply_run, options):
    cells = cells.assign(x=cells["x"] // 5, y=cells["y"] // 5)  # whole pixels, with many ties
    source = run_quickly(cells, tmp_path / "source", **options)
    rename(source, {2: "Nest"}, k=9)  # a k outside the sweep
    applied = apply_run(source, cells.rename(columns={"CD3": "cd-3"}).iloc[:, ::-1])
    for level, unit in product(LEVELS, UNITS):
        expected = table(source, "cells", level=level, unit=unit)
        assert table(applied, "cells", level=level, unit=unit).equals(expected)
    assert "cd-3" in applied.read_manifest().markers
    for name in ("slides", "names"):
        assert table(applied, name, k=9).equals(table(source, name, k=9))


@pytest.fixture(scope="module")
def is_subset_cell(study, simulation):
    return simulation.cells["slide"].isin(study.cohort.slides["slide"][:3])


@pytest.fixture(scope="module")
def subset_study(study, simulation, is_subset_cell, tmp_path_factory):
    """The simulated study's run, applied to its first three slides."""
    cells, directory = simulation.cells[is_subset_cell], tmp_path_factory.mktemp("subset") / "study"
    return apply(study, cells, directory, simulation.clinical, finding="SG 1", progress=Progress())


def test_apply_labels_a_slide_independently_of_other_slides(study, subset_study, is_subset_cell):
    # Other batch shapes change the rounding, which may move a cell on a cluster's border.
    assert np.mean(get_labels(subset_study).to_numpy() == get_labels(study)[is_subset_cell]) > 0.999
    assert list(table(subset_study, "slides")["group"]) == list(table(study, "slides")["group"][:3])


def test_panels_handle_empty_neighbourhoods_and_groups(subset_study):
    for name in PANELS:
        try:
            result = panel(subset_study, name)
            assert "nan" not in result.sentence.split(), name
            assert result.figure is None or result.figure.data, name
        except MissingDataError:
            continue


def test_applied_run_rejects_k_without_stored_centroids(subset_study):
    with pytest.raises(InputError, match="frozen, with 2 to 12"):
        get_labels(subset_study, k=13)


def test_applied_run_rejects_other_slide_profiles(subset_study):
    with pytest.raises(InputError, match="only with the default settings"):
        table(subset_study, "slides", profile="counts")


def test_validation_panel_confirms_planted_finding(applied_study, study):
    result = panel(applied_study, "validation")
    finding = applied_study.read_manifest().origin.finding.finding
    assert ": confirmed." in result.sentence
    for row, cohort_study in enumerate((study, applied_study)):
        expected = table(cohort_study, "cox", by=finding, k=5).iloc[0][["hazard_ratio", "p", "n"]]
        assert list(result.table.iloc[row][["ratio", "p", "n"]]) == pytest.approx(list(expected))


def test_validation_panel_gives_no_verdict_on_overlapping_cohorts(
    shared_small_study, small_simulation, apply_run
):
    cells, clinical = small_simulation.cells, small_simulation.clinical
    applied = apply_run(shared_small_study, cells, clinical, finding="CN 1", finding_trait="age>62")
    assert "no verdict, as the cohorts overlap" in panel(applied, "validation").sentence


def test_unfamiliar_panel_flags_few_cells_of_a_similar_cohort(applied_study):
    # By the definition of the novelty threshold, about 1% are expected.
    assert table(applied_study, "unfamiliar")["share"].mean() < 0.03


def test_unfamiliar_panel_flags_novel_tissue(study, apply_run):
    cells = simulate(cells=6_000, slides=10, markers=12, seed=3).cells
    markers = list(study.read_manifest().markers)[:6]
    is_novel = cells["slide"] == "SIM-002A"
    cells.loc[is_novel, markers] = cells[markers].quantile(0.99).to_numpy(np.float32)
    proportions = table(apply_run(study, cells), "unfamiliar").set_index("slide")["share"]
    assert proportions["SIM-002A"] > 0.9
    assert proportions.drop("SIM-002A").mean() < 0.03


@pytest.fixture
def rescaled_cells(cells):
    """The cells at four times their positions, with no record of the unit."""
    rescaled = cells.assign(x=cells["x"] * 4, y=cells["y"] * 4)
    rescaled.attrs = {}
    return rescaled


def test_apply_asks_for_the_scale_of_another_unit(shared_small_study, rescaled_cells, apply_run):
    with pytest.raises(
        InputError, match=r"another unit\. Specify the scale.* about 0\.25"
    ) as error:
        apply_run(shared_small_study, rescaled_cells)
    assert error.value.options == ("scale",)


@pytest.mark.parametrize("option", ["scale", "pixel_size"])
def test_apply_converts_another_unit(small_study, rescaled_cells, apply_run, option):
    applied = apply_run(small_study, rescaled_cells, **{option: 0.25})
    assert get_labels(applied).equals(get_labels(small_study))


def test_apply_rejects_missing_marker(shared_small_study, cells, apply_run):
    for incomplete_cells in (cells.drop(columns="CD3"), cells.assign(CD3=np.nan)):
        with pytest.raises(InputError, match="1 marker that these cells lack: CD3"):
            apply_run(shared_small_study, incomplete_cells)


def test_apply_rejects_markers_on_another_scale(shared_small_study, cells, apply_run):
    markers = list(shared_small_study.read_manifest().markers)
    with pytest.raises(InputError, match="Most markers are on another scale"):
        apply_run(shared_small_study, cells.assign(**cells[markers] / 1_000))


def test_apply_records_a_shifted_marker(shared_small_study, cells, apply_run):
    applied = apply_run(shared_small_study, cells.assign(CD3=cells["CD3"] * 99))
    assert applied.read_manifest().origin.shifted == ("CD3",)


def test_apply_matches_cell_types_by_name(cells, tmp_path, apply_run):
    source = run_quickly(cells, tmp_path / "source", method="composition")
    applied = apply_run(source, cells.assign(cell_type=cells["cell_type"].str.upper()))
    assert get_labels(applied).equals(get_labels(source))
    with pytest.raises(InputError, match="types that the run does not know: Stroma"):
        apply_run(source, cells.replace({"cell_type": {"Fibroblast": "Stroma"}}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"finding": "CN 9", "k": 3}, "There is no CN 9"),
        ({"finding": "age"}, "A finding must be like"),
        ({"covariates": "age"}, "Specify the finding to test"),
    ],
)
def test_apply_rejects_invalid_finding_before_reading(small_study, apply_run, options, message):
    with pytest.raises(InputError, match=message):
        apply_run(small_study, "no such file.csv", **options)


@pytest.mark.real_data
def test_apply_transfers_b_cell_neighbourhood_between_halves_of_schurch(tmp_path, apply_run):
    cells = pd.read_parquet(COHORTS_DIRECTORY / "schurch_crc" / "cells.parquet")
    clinical = COHORTS_DIRECTORY / "schurch_crc" / "clinical.csv"
    is_first_half = cells["patient"].isin(sorted(cells["patient"].unique())[::2])
    settings = {"training": {"repeats": 1}, "scan": {"max_k": 12}}
    source = run_quickly(cells[is_first_half], tmp_path / "source", clinical, **settings)

    def get_b_cell_proportions(study):
        composition = table(study, "composition", k=10).query("cell_type == 'B cells'")
        return composition.set_index("neighbourhood")["share"]

    follicle = get_b_cell_proportions(source).idxmax()
    finding = {"finding": f"CN {follicle}", "finding_trait": "Group=CLR", "k": 10}
    applied = apply_run(source, cells[~is_first_half], clinical, **finding)
    assert get_b_cell_proportions(applied).idxmax() == follicle
    assert get_b_cell_proportions(applied).max() > 0.5  # B cells are the majority of a follicle
    # Follicles define the group CLR, so it must have more of them in both halves.
    assert table(applied, "validation")["ratio"].min() > 1


def test_validation_panel_uses_the_endpoint_of_the_finding(
    small_study, small_simulation, apply_run
):
    clinical = small_simulation.clinical
    clinical = clinical.assign(rfs_months=clinical["os_months"] / 2, rfs_event=1)
    attach(small_study, clinical, progress=Progress())
    renamed = clinical.rename(columns={"rfs_months": "dfs_months", "rfs_event": "dfs_event"})
    applied = apply_run(
        small_study, small_simulation.cells, renamed, finding="CN 1", finding_event="rfs_event"
    )
    endpoints = table(applied, "validation", event="os_event")["against"]
    assert list(endpoints) == ["rfs_months", "dfs_months"]


def test_validation_panel_keeps_filter_and_endpoint_and_counts_findings(study, tmp_path):
    cohort = simulate(cells=8_000, slides=40, markers=12, seed=13)
    selection = {"where": "age>55", "k": 5}
    for finding in ("CN 1", "CN 2"):
        options = {"finding": finding, "progress": Progress(), **selection}
        applied = apply(study, cohort.cells, tmp_path, cohort.clinical, **options)
    result = panel(applied, "validation")
    cox_tables = [table(source, "cox", by="CN 2", **selection) for source in (study, applied)]
    assert list(result.table["p"]) == pytest.approx([cox["p"][0] for cox in cox_tables])
    assert "2 findings have been tested on this cohort, so p must be under 0.025." in result.caveats

    renamed = cohort.clinical.rename(columns={"os_months": "pfs_months", "os_event": "pfs_event"})
    attach(applied, renamed, replace=True, progress=Progress())
    assert "no verdict, as the finding was about os_months" in panel(applied, "validation").sentence
