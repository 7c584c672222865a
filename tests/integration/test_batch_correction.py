"""Batch correction in whole runs, on simulated cohorts with strong staining effects."""

import numpy as np
import pandas as pd
import pytest
from quick_runs import run_quickly
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from nicheboard.analysis import InputError, Progress, apply, panel, retrain, simulate, table

PLANTED = "planted_neighbourhood"
SETTINGS = {"training": {"steps": 20, "repeats": 1}}


def apply_batch_gains(cells, batch_of_cell, seed=0):
    """Give each batch a gain for each marker, as large as the differences between cell types."""
    markers = cells.columns[cells.columns.get_loc(PLANTED) + 1 :]
    codes, batch_names = pd.factorize(batch_of_cell)
    gains = np.random.default_rng(seed).lognormal(0, 1, (len(batch_names), len(markers)))
    return cells.assign(lot=batch_of_cell, **(cells[markers] * gains[codes]))


def assign_lots(cells, lot_count):
    return "lot " + (cells["slide"].cat.codes % lot_count).astype(str)


def get_labels(study, k=5, **selection):
    return table(study, "cells", k=k, **selection)["neighbourhood"]


@pytest.fixture(scope="module")
def lot_cells():
    cells = simulate(cells=24_000, slides=20, markers=12, seed=2).cells
    return apply_batch_gains(cells, assign_lots(cells, 10))


@pytest.fixture(scope="module")
def lot_study(lot_cells, tmp_path_factory):
    """A study with an uncorrected run, and a later run that is corrected for the lots."""
    study = run_quickly(lot_cells, tmp_path_factory.mktemp("lots") / "study", **SETTINGS)
    retrain(study, batch="lot", progress=Progress())
    return study


def test_uncorrected_run_follows_the_batches(lot_cells, lot_study):
    run_id = lot_study.run_ids[0]
    labels = get_labels(lot_study, 10, run=run_id)
    # It is 0.25, whereas the planted neighbourhoods have an AMI of 0.04 with the lots.
    assert adjusted_mutual_info_score(lot_cells["lot"], labels) > 0.2
    checks = table(lot_study, "checks", run=run_id, k=10, batch="lot")
    assert 'correct for "lot"' in checks["detail"].sum()


def test_corrected_run_recovers_planted_neighbourhoods(lot_cells, lot_study):
    lots = lot_cells["lot"]
    # The lots differ in composition by chance, and that association must remain.
    planted_ami = adjusted_mutual_info_score(lots, lot_cells[PLANTED])
    assert adjusted_mutual_info_score(lots, get_labels(lot_study, 10)) < planted_ami + 0.02
    assert adjusted_mutual_info_score(lots, get_labels(lot_study, 5)) < 0.05
    # It is 0.69 without the correction, and 0.83 with it.
    assert adjusted_rand_score(lot_cells[PLANTED], get_labels(lot_study)) > 0.75


def test_batches_panel_reports_the_correction(lot_study):
    caveat = panel(lot_study, "batches", batch="lot").caveats[1]
    assert 'corrected for "lot"' in caveat


def test_retrain_removes_the_correction(cells, tmp_path):
    cells = cells.assign(lot=cells["slide"].str[-1])
    study = run_quickly(cells, tmp_path / "study", method="mean", batch="Lot")
    assert study.read_manifest().settings.batch
    run_id = retrain(study, batch="none", progress=Progress())
    assert study.read_manifest(run_id).settings.batch is None


def test_correction_by_slide_preserves_a_rare_neighbourhood(tmp_path):
    cells = simulate(cells=30_000, slides=20, markers=12, seed=4).cells
    is_follicle = cells[PLANTED] == "Lymphoid follicle"
    carriers = is_follicle.groupby(cells["patient"], observed=True).mean().nlargest(2).index
    cells = cells[~is_follicle | cells["patient"].isin(carriers)].reset_index(drop=True)
    cells = apply_batch_gains(cells, cells["slide"]).drop(columns="lot")

    labels = get_labels(run_quickly(cells, tmp_path / "study", batch="slide", **SETTINGS))

    is_follicle = cells[PLANTED] == "Lymphoid follicle"
    is_match = labels == labels[is_follicle].mode()[0]
    # From a Jaccard index of 0.75, the product calls two clusters the same.
    assert (is_match & is_follicle).sum() / (is_match | is_follicle).sum() > 0.75


def test_uncorrected_run_preserves_differences_between_slides(tmp_path):
    cells = simulate(cells=12_000, slides=2, markers=12, seed=1).cells
    cells["slide"] = cells["slide"].astype(str) + cells[PLANTED].astype(str)
    labels = get_labels(run_quickly(cells, tmp_path / "study"), cells[PLANTED].nunique())
    # Each slide is one neighbourhood, so there are no borders to blur.
    assert adjusted_rand_score(cells[PLANTED], labels) > 0.9


@pytest.mark.parametrize(("lot_count", "seed"), [(3, 1), (1, 2)])
def test_apply_corrects_the_new_cohorts_batches(lot_study, tmp_path, lot_count, seed):
    cells = simulate(cells=9_000, slides=9, markers=12, seed=8).cells
    cells = apply_batch_gains(cells, assign_lots(cells, lot_count), seed)
    if lot_count == 1:
        cells = cells.drop(columns="lot")
    applied = apply(lot_study, cells, tmp_path / "applied", progress=Progress())
    # Lower than in the source cohort, as nothing is refitted. Cell types alone score about 0.57.
    assert adjusted_rand_score(cells[PLANTED], get_labels(applied)) > 0.65


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": "lots"}, "Did you mean lot"),
        ({"batch": "cell_type"}, 'one value per slide: there is no column "cell_type"'),
        ({"batch": "partial"}, "is missing for the slides"),
        ({"batch": "slide", "method": "composition"}, "Only markers"),
    ],
)
def test_run_rejects_unusable_batch_column(cells, tmp_path, options, message):
    is_first_slide = cells["slide"] == cells["slide"][0]
    cells = cells.assign(
        lot=np.where(is_first_slide, "a", "b"), partial=np.where(is_first_slide, None, "b")
    )
    with pytest.raises(InputError, match=message):
        run_quickly(cells, tmp_path / "study", **options)
