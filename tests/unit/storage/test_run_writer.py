"""Saving a run as a new study, or into an existing one."""

import hashlib
import shutil
from functools import partial

import pandas as pd
import pytest
from quick_runs import run_quickly
from study_files import read_file_contents

from nicheboard.analysis import InputError, table
from nicheboard.analysis.storage import run_writer
from nicheboard.analysis.storage.summaries import write_summaries

run_baseline = partial(run_quickly, method="mean")


def test_stored_summaries_equal_those_computed_from_the_cells(study, study_copy):
    write_summaries(study_copy.directory / "runs" / study_copy.run_ids[-1], {})
    assert not study_copy.read_run().summaries
    assert len(study.read_run().summaries) >= 8
    for name in ("scan", "slides", "group-stability"):
        pd.testing.assert_frame_equal(table(study, name), table(study_copy, name))


def test_annotations_has_a_row_for_each_cell_even_without_columns(cells, tmp_path):
    study = run_baseline(cells.drop(columns="planted_neighbourhood"), tmp_path / "study")
    assert study.annotations.shape == (len(cells), 0)


def test_run_stores_its_provenance_in_data_files(small_simulation, tmp_path):
    cells_path, clinical_path = small_simulation.write_files(tmp_path)
    study = run_baseline(cells_path, tmp_path / "study", clinical_path, seed=4)
    manifest = study.read_manifest()
    assert manifest.inputs["cells.parquet"] == hashlib.sha256(cells_path.read_bytes()).hexdigest()
    assert (manifest.settings.seed, manifest.transform) == (4, "arcsinh")
    assert manifest.versions["pandas"] == pd.__version__
    assert study.cohort.simulated
    extensions = {path.suffix for path in read_file_contents(study.directory)}
    assert extensions == {".json", ".parquet", ".npy", ".safetensors"}


def test_run_on_the_same_cells_adds_a_run_and_changes_no_file(small_study, small_simulation):
    original_contents = read_file_contents(small_study.directory)
    (first_id,) = small_study.run_ids
    study = run_baseline(small_simulation.cells, small_study.directory, markers=["CD3", "CD20"])
    assert study.run_ids[0] == first_id
    assert study.read_manifest().markers == ("CD20", "CD3")
    assert len(study.read_manifest(first_id).markers) == 6
    assert original_contents.items() <= read_file_contents(study.directory).items()


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda cells: cells[1:], "numbers of cells"),
        (lambda cells: cells.assign(x=cells["x"] + 1), "positions"),
        (lambda cells: cells[::-1], "another order"),
        (lambda cells: cells.assign(CD3=cells["CD3"] * 2), "marker values"),
        (lambda cells: cells.assign(new=cells["CD3"]), "no marker new"),
        (lambda cells: cells.assign(cell_type=cells["cell_type"].str[0]), "cell types"),
    ],
)
def test_run_rejects_a_study_of_other_cells(small_study, cells, tmp_path, modify, message):
    original_contents = read_file_contents(tmp_path)
    with pytest.raises(InputError, match=message) as raised:
        run_baseline(modify(cells), small_study.directory)
    assert raised.value.options == ("out",)
    assert read_file_contents(tmp_path) == original_contents


def test_run_rejects_a_directory_of_other_files(cells, tmp_path):
    (tmp_path / "notes.txt").write_text("unrelated")
    with pytest.raises(InputError, match="holds other files") as raised:
        run_baseline(cells, tmp_path)
    assert raised.value.options == ("out",)


@pytest.mark.parametrize("name", ["notes.txt", "notes.txt/study"])
def test_run_rejects_an_output_path_at_or_below_a_file(cells, tmp_path, name):
    (tmp_path / "notes.txt").write_text("unrelated")
    with pytest.raises(InputError, match="not a directory that you can write in"):
        run_baseline(cells, tmp_path / name)


def test_run_accepts_an_empty_directory(cells, tmp_path):
    assert run_baseline(cells, tmp_path).run_ids


@pytest.mark.parametrize("name", ["new", "small"], ids=["new study", "existing study"])
def test_run_leaves_no_files_after_a_failed_write(small_study, cells, tmp_path, monkeypatch, name):
    original_paths = sorted(tmp_path.rglob("*"))
    write_run = run_writer.write_run

    def write_run_and_fail(directory, run):
        write_run(directory, run)
        raise OSError("No space left on device")

    monkeypatch.setattr(run_writer, "write_run", write_run_and_fail)
    with pytest.raises(OSError, match="No space"):
        run_baseline(cells, tmp_path / name)
    assert sorted(tmp_path.rglob("*")) == original_paths


def test_cohort_is_not_cached_from_an_earlier_study_at_the_same_path(small_study, cells):
    assert len(small_study.cohort) == 2_400
    shutil.rmtree(small_study.directory)
    assert len(run_baseline(cells[:900], small_study.directory).cohort) == 900
