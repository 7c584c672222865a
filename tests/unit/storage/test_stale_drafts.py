import pytest
from study_files import create_draft

from nicheboard.analysis import pack


@pytest.mark.parametrize("subdirectory", [".", "cohort", "clinical", "images", "notes", "runs"])
def test_study_write_deletes_only_stale_drafts(small_study, subdirectory):
    stale_draft = create_draft(small_study.directory / subdirectory, age_days=2)
    fresh_draft = create_draft(stale_draft.parent, age_days=0.5, name=".draft-" + "b" * 32)
    small_study.describe_run(small_study.run_ids[0], "New name")
    assert (stale_draft.exists(), fresh_draft.exists()) == (False, True)


def test_pack_deletes_a_stale_draft_but_no_user_file(small_study, tmp_path):
    stale_draft = create_draft(tmp_path, age_days=2)
    user_file = create_draft(tmp_path, age_days=2, name=".draft-manuscript")
    pack(small_study, tmp_path / "a.zip")
    assert (stale_draft.exists(), user_file.exists()) == (False, True)


"""Deletion of the temporary files that interrupted writes leave behind."""
