"""New runs store their arrays under the same keys as the runs of a released version."""

import pytest
from quick_runs import run_quickly
from stored_studies import RELEASED_DIRECTORY

from nicheboard.analysis import simulate
from nicheboard.analysis.storage.array_files import read_tensors

# The keys of the other tensor files depend on the range of the k sweep.
TENSOR_FILES = ("model.safetensors", "trainings.safetensors", "populations.safetensors")
QUICK_CELLLENS = {"repeats": 1, "training": {"steps": 3}, "score_samples": 1, "score_cells": 100}


@pytest.fixture(scope="module")
def simulated_cells():
    return simulate(cells=1_200, slides=4, markers=6).cells


def get_run_directory(study_directory, run_index=0):
    return sorted((study_directory / "runs").iterdir())[run_index]


def read_keys_by_file(run_directory):
    return {
        path.name: set(read_tensors(path)) if path.name in TENSOR_FILES else None
        for path in run_directory.iterdir()
    }


@pytest.mark.parametrize(
    ("study_name", "run_index", "options"),
    [
        ("cellohood", 0, {"method": "cellohood", "batch": "slide"}),
        ("cellohood", 1, {"method": "mean", "batch": "slide"}),
        ("celllens", 0, {"method": "celllens", "lens": QUICK_CELLLENS}),
    ],
    ids=["cellohood", "mean", "celllens"],
)
def test_run_writes_released_keys(simulated_cells, tmp_path, study_name, run_index, options):
    study = run_quickly(simulated_cells, tmp_path / "study", **options)
    released_run = get_run_directory(RELEASED_DIRECTORY / "studies" / study_name, run_index)
    assert read_keys_by_file(get_run_directory(study.directory)) == read_keys_by_file(released_run)


def test_composition_run_writes_baseline_keys_without_input_scaling(simulated_cells, tmp_path):
    # No released study has a composition run, so the run of the mean method is the reference.
    released_run = get_run_directory(RELEASED_DIRECTORY / "studies" / "cellohood", 1)
    expected = read_keys_by_file(released_run)
    expected["model.safetensors"] -= {"input.fill", "input.mean", "input.deviation"}
    expected["model.safetensors"] -= {"states", "slides.shift", "slides.stretch"}
    study = run_quickly(simulated_cells, tmp_path / "study", method="composition")
    assert read_keys_by_file(get_run_directory(study.directory)) == expected
