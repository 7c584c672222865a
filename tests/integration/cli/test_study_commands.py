"""The commands that rename and delete studies and runs, and their confirmation prompts."""

import io
import sys

import pytest
from stored_studies import copy_stored_studies
from study_files import FIRST_RUN

from nicheboard.analysis import Study


@pytest.fixture
def study(tmp_path):
    return Study(copy_stored_studies(tmp_path) / "cellohood")


@pytest.fixture
def set_input(monkeypatch):
    def replace_stdin(text, is_terminal=False):
        monkeypatch.setattr(sys, "stdin", stream := io.StringIO(text))
        stream.isatty = lambda: is_terminal

    return replace_stdin


@pytest.mark.parametrize(
    ("answer", "options", "expected_status"),
    [("cellohood\n", [], 0), ("", ["--yes"], 0), ("y\n", [], 2), ("", [], 2)],
)
def test_delete_study_needs_its_name_or_yes(
    call_cli, set_input, study, answer, options, expected_status
):
    set_input(answer)
    status, _, stderr = call_cli("delete-study", study.directory, *options)
    assert status == expected_status
    assert study.directory.exists() == (expected_status != 0)
    assert "3 read-only links" in stderr


@pytest.mark.parametrize(
    ("answer", "options", "expected_status"),
    [("y\n", [], 0), ("", ["--yes"], 0), ("\n", [], 2), ("", [], 2)],
)
def test_rename_study_needs_confirmation_or_yes(
    call_cli, set_input, study, answer, options, expected_status
):
    set_input(answer)
    assert call_cli("rename-study", study.directory, "trial", *options)[0] == expected_status
    assert study.directory.with_name("trial").exists() == (expected_status == 0)


@pytest.mark.parametrize(
    ("answer", "is_terminal", "options", "is_deleted"),
    [
        ("n\n", True, [], False),
        ("y\n", True, [], True),
        ("", True, ["--yes"], True),
        ("", False, [], True),
    ],
)
def test_delete_lists_dependents_and_prompts_only_in_a_terminal(
    call_cli, set_input, study, answer, is_terminal, options, is_deleted
):
    set_input(answer, is_terminal)
    stderr = call_cli("delete", study.directory, FIRST_RUN, *options)[2]
    assert "Older patients" in stderr
    assert "3 read-only links" in stderr
    assert (FIRST_RUN not in study.run_ids) == is_deleted


def test_delete_accepts_a_study_in_a_hidden_directory(call_cli, study):
    directory = study.directory.rename(study.directory.with_name(".hidden"))
    assert call_cli("delete", directory, FIRST_RUN, "--yes")[0] == 0
