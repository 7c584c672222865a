"""Whole CellLENS runs on simulated twins: cells that their markers alone cannot separate."""

import numpy as np
import pandas as pd
import pytest
from quick_runs import NoticeRecorder, run_quickly
from twins import (
    compute_twin_separation,
    simulate_twin_cells,
    write_images,
)

from nicheboard.analysis import InputError, Progress, apply, pack, retrain, table, unpack
from nicheboard.analysis.spatial.neighbours import find_nearest_cells

# One replicate of the default networks, with few scores.
QUICK_SETTINGS = {"repeats": 1, "score_samples": 1, "score_cells": 100}
BRIEF_SETTINGS = QUICK_SETTINGS | {"training": {"steps": 5}}


def run_celllens(cells, output_directory, **options):
    return run_quickly(
        cells, output_directory, method="celllens", **{"lens": QUICK_SETTINGS} | options
    )


def get_populations(study):
    return table(study, "cells")["population"]


def test_celllens_separates_twins_by_their_neighbours(tmp_path):
    cells = simulate_twin_cells()
    study = run_celllens(cells, tmp_path / "study")
    baseline_labels = pd.DataFrame(study.read_run().populations.baseline_labels)
    marker_labels = study.cohort.restore_input_order(baseline_labels)[0]
    populations = get_populations(study)
    # Chance is 0.5. Twins on the border between the halves have both kinds of neighbour.
    assert compute_twin_separation(cells, populations) > 0.9
    assert compute_twin_separation(cells, marker_labels) < 0.6
    # The three kinds of cell differ 20-fold in their markers, so populations must not mix them.
    assert pd.crosstab(populations, cells["kind"]).max(axis=1).sum() > 0.98 * len(cells)


def test_celllens_separates_twins_by_their_image_only_with_images(tmp_path):
    cells, notices = simulate_twin_cells(hosts=("B", "B")), NoticeRecorder()
    images = write_images(cells, tmp_path / "images")
    study = run_celllens(cells, tmp_path / "study", images=images, progress=notices)
    assert 'nuclear channel is "DAPI", and the membrane channel "CD45"' in notices.text
    # Chance is 0.5. Patches on the border between the halves show both shapes of nucleus.
    assert compute_twin_separation(cells, get_populations(study)) > 0.85

    pack(study, tmp_path / "study.zip")
    copy = unpack(tmp_path / "study.zip", tmp_path / "copy")
    assert copy.read_manifest().celllens.channels == ("DAPI", "CD45")
    retrain(copy, images="no", progress=Progress())
    assert compute_twin_separation(cells, get_populations(copy)) < 0.65


@pytest.fixture
def tiny_cells():
    return simulate_twin_cells(side=6, slides=2)


@pytest.fixture
def tiny_images(tiny_cells, tmp_path):
    return write_images(tiny_cells, tmp_path / "images")


def test_celllens_rejects_images_of_only_some_slides(tiny_cells, tiny_images, tmp_path):
    (tiny_images / "S0.ome.tif").unlink()
    with pytest.raises(InputError, match=r"every slide or of none.*S0"):
        run_celllens(tiny_cells, tmp_path / "study", images=tiny_images)


def test_celllens_rejects_unknown_channel(tiny_cells, tiny_images, tmp_path):
    with pytest.raises(InputError, match=r'no channel "Na".*CD45, DAPI') as error:
        run_celllens(tiny_cells, tmp_path / "study", images=tiny_images, membrane="Na")
    assert "membrane" in error.value.options


def test_celllens_rejects_cohort_without_markers(tiny_cells, tmp_path):
    cells = tiny_cells[["slide", "x", "y"]].assign(cell_type=tiny_cells["kind"])
    with pytest.raises(InputError, match="needs markers"):
        run_celllens(cells, tmp_path / "study")


def test_celllens_paper_preset_runs_with_and_without_images(tiny_cells, tiny_images, tmp_path):
    training = {"steps": 2, "batch_rows": 2}
    settings = QUICK_SETTINGS | {
        "training": training,
        "encoder": training,
        "patch": 376,
        "repeats": 2,
    }
    study = run_celllens(
        tiny_cells, tmp_path / "study", preset="paper", lens=settings, images=tiny_images
    )
    retrain(study, images="no", progress=Progress())
    runs = [study.read_run(run_id) for run_id in study.run_ids]
    for run in runs:
        assert run.populations.embedding.shape == (72, 32)
        assert np.isfinite(run.populations.embedding).all()
    assert [run.manifest.celllens.image_error is None for run in runs] == [False, True]


@pytest.fixture(scope="module")
def degenerate_cells():
    """Two ordinary slides, a slide of one cell, and a slide with 20 coincident cells."""
    cells = simulate_twin_cells(side=8, slides=2)
    coincident = cells[:30].assign(slide="coincident")
    coincident.loc[:19, ["x", "y"]] = 5.0  # the most cells that one position may hold
    return pd.concat([cells, cells[:1].assign(slide="one cell"), coincident], ignore_index=True)


@pytest.fixture(scope="module")
def degenerate_study(degenerate_cells, tmp_path_factory):
    directory = tmp_path_factory.mktemp("degenerate") / "study"
    return run_celllens(degenerate_cells, directory, lens=BRIEF_SETTINGS)


def test_celllens_embeds_degenerate_slides(degenerate_study):
    assert np.isfinite(degenerate_study.read_run().populations.embedding).all()


def test_celllens_ignores_row_order(degenerate_cells, degenerate_study, tmp_path):
    shuffled = degenerate_cells.sample(frac=1, random_state=0)
    study = run_celllens(shuffled, tmp_path / "study", lens=BRIEF_SETTINGS)
    expected = get_populations(degenerate_study).to_numpy()[shuffled.index]
    has_unique_position = shuffled["slide"].to_numpy() != "coincident"
    assert (expected == get_populations(study))[has_unique_position].all()


def test_find_nearest_cells_stays_on_small_slides(degenerate_study):
    cohort = degenerate_study.cohort
    neighbours = find_nearest_cells(cohort, 20)
    assert (cohort.slide_of_cell[neighbours] == cohort.slide_of_cell[:, None]).all()


def test_apply_rejects_celllens_run(degenerate_cells, degenerate_study, tmp_path):
    with pytest.raises(InputError, match="cannot be applied"):
        apply(degenerate_study, degenerate_cells, tmp_path / "applied", progress=Progress())
