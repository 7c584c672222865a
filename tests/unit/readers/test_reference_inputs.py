"""Small files in real-world layouts, compared with the expected results stored next to them."""

import json

import pytest
from paths import SHARED_DIRECTORY

from nicheboard.analysis import InputError, inspect

pytestmark = pytest.mark.real_data
INPUTS = SHARED_DIRECTORY / "inputs"


def inspect_case(name):
    """Return the report on a case's arguments, and its expected result."""
    case = json.loads((INPUTS / name / "expected.json").read_text("utf-8"))
    _, path, *arguments = (argument for argument in case["arguments"] if argument != "--json")
    options = {key[2:]: value for key, value in zip(arguments[::2], arguments[1::2], strict=True)}
    if "clinical" in options:
        options["clinical"] = INPUTS / name / options["clinical"]
    if "markers" in options:
        options["markers"] = options["markers"].split(",")
    return inspect(INPUTS / name / path, **options), case["expected"]


def list_cases(*excluded_names):
    paths = sorted(INPUTS.glob("*/expected.json"))
    return [path.parent.name for path in paths if path.parent.name not in excluded_names]


@pytest.mark.parametrize("name", list_cases("merscope-transcripts", "alive-with-death-date"))
def test_inspect_gives_the_expected_result(name):
    report, expected = inspect_case(name)
    actual = report.to_dict()
    actual |= next(iter(actual.get("endpoints", ())), {})
    if report.endpoints:
        patients = report.endpoints.clinical.patients
        actual |= patients.astype(object).where(patients.notna(), None).to_dict("list")
    expected.pop("note", None)
    assert {key: actual[key] for key in expected} == expected


def test_inspect_rejects_transcript_table():
    with pytest.raises(InputError, match=r"a transcript.*cell_by_gene.csv and cell_metadata.csv"):
        inspect_case("merscope-transcripts")


def test_inspect_names_a_living_patient_with_a_date_of_death():
    report, _ = inspect_case("alive-with-death-date")
    assert any("P3" in notice for notice in report.notices)
