"""Whole runs: what they recover, what must not change them, and what they reject."""

import numpy as np
import pandas as pd
import pytest
import torch
from quick_runs import run_quickly
from sklearn.metrics import adjusted_rand_score

from nicheboard.analysis import InputError, panel, simulate, table
from nicheboard.analysis.config.defaults import LEVELS, UNITS
from nicheboard.analysis.simulation.cohort import FOLLICLE_HAZARD_RATIO


def get_labels(study, **selection):
    return table(study, "cells", **selection)["neighbourhood"].to_numpy()


@pytest.mark.parametrize("unit", UNITS)
def test_run_recovers_planted_neighbourhoods(study, simulation, unit):
    planted, labels = simulation.cells["planted_neighbourhood"], get_labels(study, k=5, unit=unit)
    cell_type_ari = adjusted_rand_score(planted, simulation.cells["cell_type"])
    # Spatial context must add clearly to the 0.57 of the cell types. It gives 0.80 and 0.75.
    assert adjusted_rand_score(planted, labels) > max(0.68, cell_type_ari + 0.1)
    assert pd.crosstab(planted, labels).idxmax(axis=1).nunique() == 5


def test_run_recovers_planted_survival_effect(study):
    models = table(study, "neighbourhood-cox", k=5, covariates=["age", "stage"])
    follicle = models[models["term"].str.contains("· B cell")].squeeze()
    assert follicle["ci_low"] < FOLLICLE_HAZARD_RATIO < follicle["ci_high"] < 1
    assert follicle["q"] < 0.01  # a hazard ratio of 0.4 per SD in 60 patients is a strong effect
    sentence = panel(study, "kaplan-meier", k=5, groups=2).sentence
    # Two groups are not a split that the scan tests at this k, so the p-value is uncorrected.
    assert "is nominally associated with outcome: log-rank p < 0.0001" in sentence


@pytest.mark.parametrize("unit", UNITS)
def test_run_stores_every_level(study, unit):
    run = study.read_run()
    dimensions = [run.manifest.levels[unit][level].dimensions for level in LEVELS]
    assert dimensions[0] == 1 < dimensions[1] < dimensions[2] < dimensions[3]
    assert dimensions[3] == run.embeddings[unit].shape[1]
    for level in LEVELS:
        assert set(get_labels(study, unit=unit, level=level, k=7)) == set(range(1, 8))


def test_bag_unit_gives_all_cells_of_a_bag_one_label(study):
    cells_by_bag = table(study, "cells", unit="bag").groupby("bag")
    assert cells_by_bag[["slide", "neighbourhood"]].nunique().eq(1).all(axis=None)


def test_table_fits_k_outside_the_sweep(study):
    assert len(set(get_labels(study, k=17))) == 17


def test_table_rejects_k_above_the_limit(study):
    with pytest.raises(InputError, match="at most 100"):
        get_labels(study, k=101)
    with pytest.raises(InputError, match="at most 56"):
        table(study, "slides", groups=500)


def test_run_ignores_row_order(cells, tmp_path):
    cells = cells.round({"x": -1, "y": -1})  # so that many cells share a position
    shuffled = cells.sample(frac=1, random_state=0)
    expected = table(run_quickly(cells, tmp_path / "ordered"), "cells")
    result = table(run_quickly(shuffled, tmp_path / "shuffled"), "cells")
    assert result[["x", "y"]].equals(shuffled[["x", "y"]].reset_index(drop=True))
    pd.testing.assert_frame_equal(result.set_axis(shuffled.index).sort_index(), expected)


def test_run_depends_on_the_seed(cells, tmp_path):
    first, second = (
        run_quickly(cells, tmp_path / "study", seed=seed).read_run() for seed in (0, 1)
    )
    assert not np.array_equal(first.embeddings["cell"], second.embeddings["cell"])


def test_run_does_not_mix_slides_with_equal_coordinates(cells, tmp_path):
    positions = cells[cells["slide"] == "SIM-001A"][["x", "y"]]
    two_slides = pd.concat([positions.assign(slide=name, cell_type=name) for name in "AB"])
    study = run_quickly(two_slides, tmp_path / "study", method="composition")
    for embedding in study.read_run().embeddings.values():
        assert len(np.unique(embedding.round(3), axis=0)) == 2


@pytest.mark.parametrize("method", ["cellohood", "mean", "composition"])
def test_run_labels_every_cell_of_degenerate_slides(cells, tmp_path, method):
    outlier = cells[:1].assign(x=5e3)
    single = cells[:1].assign(slide="single")
    coincident = cells[:200].assign(slide="coincident", patient="coincident")
    coincident.loc[:19, ["x", "y"]] = 1.0  # the most cells that one position may hold
    all_cells = pd.concat([cells, outlier, single, coincident])
    study = run_quickly(all_cells, tmp_path / "study", method=method)
    assert all(np.isfinite(embedding).all() for embedding in study.read_run().embeddings.values())
    assert len(get_labels(study)) == len(cells) + 202
    assert "1 slide (single)" in panel(study, "slides").left_out[0]


def test_run_rejects_identical_positions(cells, tmp_path):
    with pytest.raises(InputError) as error:
        run_quickly(cells.assign(slide="s", patient="p", x=0.0, y=0.0), tmp_path / "study")
    assert {"x", "y"} <= set(error.value.options)
    assert not list(tmp_path.iterdir())


def test_run_rejects_and_names_a_slide_in_another_unit(tmp_path):
    cells = simulate(30_000, 8, 0).cells
    cells.loc[cells["slide"] == "SIM-002A", ["x", "y"]] /= 40
    with pytest.raises(InputError, match=r'\("SIM-002A"\) .* pixels may differ in size'):
        run_quickly(cells, tmp_path / "study")
    with pytest.raises(InputError, match=r"SIM-002A\. All slides need the same unit"):
        run_quickly(cells, tmp_path / "study", pixel_sizes=["same"])


def test_paper_preset_uses_published_settings(cells, tmp_path):
    options = {"preset": "paper", "training": {"epochs": 1}, "scan": {"max_k": 7}}
    run = run_quickly(cells, tmp_path / "study", **options).read_run()
    assert run.manifest.bag_threshold in (25, 50, 75, 100)
    assert (run.model["transform.constant"] == 5).all()
    assert list(run.manifest.levels["bag"][50].stability) == [5, 6, 7]
    assert len(run.manifest.losses.training) == np.ceil(0.9 * run.bag_of_cell.max() / 512)


def test_paper_preset_uses_five_spacings_on_a_grid(cells, tmp_path):
    x, y = np.divmod(np.arange(len(cells)), 50)
    spots = cells.assign(slide="s", patient="p", x=137 * x, y=137 * y)
    manifest = run_quickly(spots, tmp_path / "study", preset="paper", method="mean").read_manifest()
    assert manifest.bag_threshold == 5 * 137


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_run_rejects_unavailable_gpu(cells, tmp_path):
    with pytest.raises(InputError, match="no CUDA device"):
        run_quickly(cells, tmp_path / "study", device="cuda")


@pytest.mark.parametrize(("options", "message"), [({"sead": 1}, '"sead"'), ({"seed": -1}, "seed")])
def test_run_names_invalid_option(cells, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_quickly(cells, tmp_path / "study", **options)
