"""The options that set a run's settings, from the command line to the stored run."""

import json

from quick_runs import run_quickly

from nicheboard.analysis import Progress, Study, retrain


def test_run_refuses_settings_that_contradict_an_option(call_cli, tmp_path):
    options = "--seed", 3, "--settings", '{"seed": 4}'
    status, _, stderr = call_cli("run", tmp_path / "cells.csv", "--out", tmp_path / "out", *options)
    assert status == 2
    assert '--seed 3 conflicts with "seed": 4' in stderr


def test_run_keeps_the_paper_preset_under_nested_settings(call_cli, small_simulation, tmp_path):
    cells, _ = small_simulation.write_files(tmp_path)
    settings = {"seed": 4, "training": {"steps": 2}, "scan": {"max_k": 6}}
    options = "--preset", "paper", "--settings", json.dumps(settings)
    assert call_cli("run", cells, "--out", tmp_path / "out", *options)[0] == 0
    manifest = Study(tmp_path / "out").read_manifest()
    assert (manifest.settings.training.optimiser, manifest.settings.seed) == ("adam", 4)
    assert len(manifest.losses.training) == 2


def test_retrain_takes_every_step_on_a_cohort_of_one_batch(tmp_path, small_simulation):
    training = {"steps": 1, "epochs": 1, "repeats": 1, "batch_rows": 512}
    cells = small_simulation.cells
    first_slide = cells[cells["slide"] == cells["slide"].iloc[0]]
    study = run_quickly(first_slide, tmp_path / "out", training=training)
    run_id = retrain(study, steps=60, progress=Progress())
    assert len(Study(study.directory).read_manifest(run_id).losses.training) == 60
