"""The redaction of ids in text, and the review of numbers that may be ids."""

import re

import pytest
from quick_runs import run_quickly

from nicheboard.analysis import InputError, rename, report, save_view
from nicheboard.analysis.privacy.id_redactor import IdRedactor

REDACTOR = IdRedactor(
    frozenset(["7", "023", "40", "2019", "B2", "cells", "Smith", "LU-0042", "7719011"])
)


@pytest.fixture
def numbered_study(small_simulation, cells, tmp_path):
    """A study whose patient ids are the numbers 1 to 6."""
    numbers = {"patient": lambda table: table["patient"].str.removeprefix("SIM-00")}
    clinical = small_simulation.clinical.assign(**numbers)
    return run_quickly(cells.assign(**numbers), tmp_path / "trial", clinical, method="mean")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b2_x, SMITH's xLU-0042A and 7719011.", "[id]_x, [id]'s x[id]A and [id]."),
        ("Of 35 patients 23 died by 2019, such as patient 7", None),
        ("B cells, Smithson, p = 0.7719011, 177190110 reads", None),
    ],
)
def test_redact_text_replaces_only_unambiguous_ids(text, expected):
    assert re.sub(r" \d\]", "]", REDACTOR.redact_text(text)) == (expected or text)


@pytest.mark.parametrize(
    ("text", "note_ids", "name_ids"),
    [
        ("patients 40-42", ["40", "42"], ["40", "42"]),
        ("cases #7, 8 and 9", ["7", "8", "9"], ["7", "8", "9"]),
        ("Of 35 patients, 23 died", ["23"], []),
        ("Tumour_patient_7", ["7"], ["7"]),
        ("CN 7 has 40% B cells at k = 7, p = 0.023; see [id 7]", [], []),
    ],
)
def test_find_possible_ids_lists_numbers_that_may_be_ids(text, note_ids, name_ids):
    for is_free_text, expected in ((True, note_ids), (False, name_ids)):
        spans = REDACTOR.find_possible_ids(text, is_free_text)
        assert [text[slice(*span)] for span in spans] == expected


def test_is_identifying_file_name_matches_any_id():
    names = ("7.csv", "cells.csv", "all_70.csv")
    assert [REDACTOR.is_identifying_file_name(name) for name in names] == [True, True, False]


def test_report_is_refused_until_possible_ids_are_checked(numbered_study, tmp_path):
    save_view(numbered_study, "Stroma", ["composition"], "See patients 2-4.")
    rename(numbered_study, {1: "As in patient 5"}, k=3)
    expected_message = r'2, 4 in "See patients 2-4\."; 5 in "As in patient 5"'
    with pytest.raises(InputError, match=expected_message) as error_info:
        report(numbered_study, tmp_path / "report.html")
    assert error_info.value.options == ("ids_checked",)
    assert not (tmp_path / "report.html").exists()


def test_report_keeps_checked_numbers(numbered_study, tmp_path):
    note = "Of 6 patients 5 had stroma."
    save_view(numbered_study, "Stroma", ["composition"], note)
    report(numbered_study, tmp_path / "report.html", ids_checked=True)
    assert note in (tmp_path / "report.html").read_text("utf-8")
