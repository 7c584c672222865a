"""`RedactedStudy` exposes only the members that it declares."""

import inspect

import pytest

from nicheboard.analysis import Study
from nicheboard.analysis.core.errors import PermissionDeniedError
from nicheboard.analysis.privacy.redacted_study import RedactedStudy

FORWARDED_MEMBERS = {"gene_lists", "name", "read_manifest", "run_ids", "run_numbers"}
REDACTED_MEMBERS = {
    *("cell_annotations", "clinical", "cohort", "is_redacted", "read_cluster_names"),
    *("read_run", "read_run_description", "slide_annotations"),
}


def test_redacted_study_denies_every_undeclared_member(small_study):
    redacted_study = RedactedStudy(small_study)
    public_members = {name for name, _ in inspect.getmembers(Study) if not name.startswith("_")}
    denied_members = public_members - FORWARDED_MEMBERS - REDACTED_MEMBERS
    assert {"annotations", "imaging", "views", "delete_run"} <= denied_members
    for name in denied_members:
        with pytest.raises(PermissionDeniedError, match=name):
            getattr(redacted_study, name)


def test_redacted_study_denies_a_member_that_study_gains_later(small_study, monkeypatch):
    monkeypatch.setattr(Study, "patient_names", ["Ada"], raising=False)
    with pytest.raises(PermissionDeniedError):
        _ = RedactedStudy(small_study).patient_names


def test_redacted_study_forwards_the_declared_members(small_study):
    redacted_study = RedactedStudy(small_study)
    for name in FORWARDED_MEMBERS:
        assert getattr(redacted_study, name) == getattr(small_study, name)
