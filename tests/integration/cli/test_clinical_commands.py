"""The commands that update, list and restore a study's clinical table."""

import io

import pandas as pd
import pytest

from nicheboard.analysis import Study


@pytest.fixture
def replace_arguments(small_study, small_simulation, tmp_path):
    """The command line that replaces the table of 6 patients by one of 2."""
    path = tmp_path / "follow-up.csv"
    follow_up = small_simulation.clinical[["patient"]][:2].assign(os_months=200, os_event=1)
    follow_up.to_csv(path, index=False)
    return "attach", small_study.directory, "--clinical", path, "--replace"


def test_attach_dry_run_lists_changes_without_saving(call_cli, small_study, replace_arguments):
    digest = small_study.clinical.digest
    status, _, stderr = call_cli(*replace_arguments, "--dry-run")
    assert (status, Study(small_study.directory).clinical.digest) == (0, digest)
    assert "4 patients removed" in stderr


def test_attach_replace_keeps_the_previous_table(call_cli, small_study, replace_arguments):
    call_cli(*replace_arguments)
    assert Study(small_study.directory).clinical.patients.shape == (2, 2)
    _, stdout, _ = call_cli("clinical-versions", small_study.directory)
    versions = pd.read_csv(io.StringIO(stdout))
    assert versions[["version", "patients"]].to_numpy().tolist() == [[1, 6]]


def test_restore_clinical_undoes_a_replacement(call_cli, small_study, replace_arguments):
    digest = small_study.clinical.digest
    call_cli(*replace_arguments)
    assert call_cli("restore-clinical", small_study.directory)[0] == 0
    assert Study(small_study.directory).clinical.digest == digest


def test_restore_clinical_rejects_a_deleted_version(call_cli, small_study, replace_arguments):
    call_cli(*replace_arguments)
    call_cli("restore-clinical", small_study.directory)
    assert call_cli("clinical-versions", small_study.directory, "--delete", 2)[0] == 0
    assert call_cli("restore-clinical", small_study.directory, 2)[0] == 2


def test_attach_error_names_the_flags_that_resolve_it(call_cli, small_study):
    status, _, stderr = call_cli("attach", small_study.directory, "--time", "os_months")
    assert status == 2
    assert "(Options: --time, --event)" in " ".join(stderr.split())
