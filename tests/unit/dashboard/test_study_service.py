"""Opening studies through `StudyService` and `StudyRequest`."""

import shutil

import pytest

from nicheboard.analysis import InputError, Progress, attach
from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL, Permission
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import PageUrl


@pytest.mark.parametrize("study_id", ["..", "../small", "small/runs", "/", ""])
def test_open_study_rejects_paths(shared_small_study, study_id):
    service = StudyService(shared_small_study.directory.parent)
    with pytest.raises(InputError, match="There is no study"):
        service.open_study(LOCAL_PRINCIPAL, study_id, Permission.READ)


def test_list_study_ids_omits_the_siblings_of_a_single_served_study(small_study, tmp_path):
    shutil.copytree(small_study.directory, tmp_path / "sibling")
    assert StudyService(small_study.directory).list_study_ids(LOCAL_PRINCIPAL) == ["small"]


def test_build_cache_key_changes_with_the_clinical_table(small_study, small_simulation, tmp_path):
    def build_cache_key():
        request = StudyRequest(StudyService(tmp_path), LOCAL_PRINCIPAL, PageUrl("small"))
        return request.build_cache_key("cox")

    initial_key = build_cache_key()
    assert build_cache_key() == initial_key
    clinical = small_simulation.clinical.assign(age=small_simulation.clinical["age"] + 1)
    attach(small_study, clinical=clinical, progress=Progress())
    assert build_cache_key() != initial_key
