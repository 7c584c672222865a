"""Deleting a run works on a full disk, and frees its space."""

import errno
import sys
from pathlib import Path

import pytest
from stored_studies import copy_stored_studies
from study_files import FIRST_RUN, SECOND_RUN, list_mapped_files, simulate_full_disk

from nicheboard.analysis import Study, table


@pytest.fixture
def study(tmp_path):
    study = Study(copy_stored_studies(tmp_path) / "cellohood")
    (study.directory / "notes" / f"{SECOND_RUN}.about.json").unlink()
    return study


def test_delete_run_works_when_no_write_succeeds(study):
    with simulate_full_disk():
        study.delete_run(FIRST_RUN)
    assert study.run_ids == [SECOND_RUN]


def test_delete_run_stores_run_numbers_once_it_has_freed_space(study, monkeypatch):
    def patch_to_fail(method):
        def call_method(*arguments, **keywords):
            if (study.directory / "runs" / FIRST_RUN).exists():
                raise OSError(errno.ENOSPC, "No space left on device")
            return method(*arguments, **keywords)

        return call_method

    for name in ("write_text", "write_bytes", "mkdir", "rename"):
        monkeypatch.setattr(Path, name, patch_to_fail(getattr(Path, name)))
    study.delete_run(FIRST_RUN)
    assert study.run_numbers == {SECOND_RUN: 2}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a list of the process's mappings")
def test_delete_run_unmaps_its_files(study):
    table(study, "scan", run=FIRST_RUN)
    assert list_mapped_files(study.directory / "runs")
    study.delete_run(FIRST_RUN)
    assert list_mapped_files(study.directory / "runs") == []
