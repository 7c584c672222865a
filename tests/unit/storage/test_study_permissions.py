"""Studies and exports with patient data are readable only by their owner."""

import os
import sys

import pytest
from quick_runs import run_quickly
from stored_studies import copy_stored_studies
from study_files import FIRST_RUN, list_accessible_paths, set_umask

from nicheboard.analysis import InputError, Study, pack, panel, rename, report, table, unpack
from nicheboard.analysis.export.annotated_data import save_anndata
from nicheboard.analysis.export.tables import save_table
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage import run_writer

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def permissive_umask():
    with set_umask(0):
        yield


@pytest.fixture
def released_study(tmp_path):
    study = Study(copy_stored_studies(tmp_path) / "cellohood")
    for path in (study.directory, *study.directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return study


def test_new_study_is_private(cells, tmp_path):
    assert list_accessible_paths(run_quickly(cells, tmp_path / "s", method="mean").directory) == []


def test_new_study_is_private_while_it_is_written(cells, tmp_path, monkeypatch):
    modes = []
    write_cohort = run_writer.write_cohort

    def record_mode(directory, *arguments):
        modes.append(directory.parent.stat().st_mode & 0o777)
        write_cohort(directory, *arguments)

    monkeypatch.setattr(run_writer, "write_cohort", record_mode)
    run_quickly(cells, tmp_path / "s", method="mean")
    assert modes == [0o700]


def test_unpacked_study_is_private(released_study, tmp_path):
    pack(released_study, tmp_path / "a.zip")
    assert list_accessible_paths(unpack(tmp_path / "a.zip", tmp_path / "copy").directory) == []


@pytest.mark.parametrize(
    "write",
    [
        lambda study: rename(study, {1: "Nest"}, k=4),
        lambda study: study.save_clinical(study.clinical),
        lambda study: study.save_imaging(study.imaging, {}),
        lambda study: study.delete_run(FIRST_RUN),
    ],
)
def test_released_study_becomes_private_when_written(released_study, write):
    write(released_study)
    assert list_accessible_paths(released_study.directory) == []


def test_released_study_is_unchanged_when_read(released_study):
    table(released_study, "names")
    assert released_study.directory.stat().st_mode & 0o777 == 0o755


def test_write_by_another_account_stays_readable_for_the_owner(released_study, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: released_study.directory.stat().st_uid + 1)
    released_study.describe_run(FIRST_RUN, "New name")
    notes_path = released_study.directory / "notes" / f"{FIRST_RUN}.about.json"
    assert notes_path in list_accessible_paths(released_study.directory)


def test_symbolic_link_target_keeps_its_permissions(released_study, tmp_path):
    (target := tmp_path / "protocol.txt").write_text("public")
    (released_study.directory / "protocol.txt").symlink_to(target)
    released_study.describe_run(FIRST_RUN, "New name")
    assert target.stat().st_mode & 0o777 == 0o666


@pytest.mark.parametrize(
    ("name", "export"),
    [
        ("a.zip", pack),
        (
            "a.csv",
            lambda study, path: save_table(
                panel(study, "cells"), AnalysisContext.from_fields(study, {}), path
            ),
        ),
        ("a.h5ad", lambda study, path: save_anndata(AnalysisContext.from_fields(study, {}), path)),
        ("a.html", lambda study, path: report(study, path, panels=["slides"], patients=True)),
    ],
)
def test_export_with_patient_data_is_private(released_study, tmp_path, name, export):
    export(released_study, tmp_path / name)
    assert list_accessible_paths(tmp_path / name) == []


def test_study_of_another_account_is_reported_as_private(released_study, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(InputError, match="private to another account"):
        Study(released_study.directory)
