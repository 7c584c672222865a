"""Selecting the slide sheet from a workbook, the resulting mapping, and names in id errors."""

import pandas as pd
import pytest
from quick_runs import NoticeRecorder, read_tables

from nicheboard.analysis import InputError, Progress
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.errors import AmbiguousInputError
from nicheboard.analysis.readers.clinical.reader import ClinicalReader, read_raw_tables

SLIDES = ["S1", "S2", "S3"]
CELLS = pd.DataFrame({"slide": SLIDES, "x": 0.0, "y": 0.0, "CD3": 1.0})
DRAFT = {"Slide": SLIDES, "Patient": ["P1", "P2", "P3"]}
FINAL = {"Scan code": SLIDES, "Patient": ["P1", "P1", "P2"]}
OUTCOMES = {"Patient": ["P1", "P2"], "OS months": [3, 9], "OS status": ["Dead", "Alive"]}
NAMES = ["Okafor, Ada", "Lindqvist", "Mei Tanaka 1954"]


def write_workbook(directory, **sheets):
    with pd.ExcelWriter(path := directory / "cohort.xlsx") as writer:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
    return path


def test_slide_sheet_requires_a_choice_between_two_matching_sheets(tmp_path):
    path = write_workbook(tmp_path, draft=DRAFT, final=FINAL)
    tables = read_raw_tables(None, path, ColumnOptions())
    slides = pd.DataFrame({"slide": SLIDES, "patient": SLIDES})
    reader = ClinicalReader(tables, slides, {"slide": "slide"}, ColumnOptions(), Progress())
    raw_table = reader.raw_tables.slides
    assert (raw_table.sheet_name, raw_table.sheet_names) == ("", ("draft", "final"))
    with pytest.raises(AmbiguousInputError, match="draft, final") as error:
        _ = reader.slide_sheet
    assert error.value.option == "sheet_name"


def test_slide_sheet_is_selected_by_sheet_name(tmp_path):
    path = write_workbook(tmp_path, draft=DRAFT, final=FINAL)
    slides = read_tables(CELLS, slide_sheet=path, sheet_name="Final").cohort.slides
    assert list(slides["patient"]) == FINAL["Patient"]


@pytest.mark.parametrize("option", ["sheet_name", "sheet_patient"])
def test_slide_sheet_rejects_an_unknown_name(tmp_path, option):
    with pytest.raises(InputError, match='"old"') as error:
        read_tables(CELLS, slide_sheet=write_workbook(tmp_path, draft=DRAFT), **{option: "old"})
    assert error.value.options == (option,)


def test_read_input_takes_clinical_table_and_slide_sheet_from_one_workbook(tmp_path):
    other_cohort = {"Slide": ["T1"], "Patient": ["P9"]}
    path = write_workbook(tmp_path, pilot=other_cohort, outcomes=OUTCOMES, scans=FINAL)
    input_data = read_tables(CELLS, path, slide_sheet=path)
    assert list(input_data.cohort.slides["patient"]) == FINAL["Patient"]
    assert list(input_data.clinical.patients["OS months"]) == [3, 9]


@pytest.mark.parametrize(
    ("cells", "sheet", "missing", "unassigned"),
    [
        (CELLS, None, (), tuple(SLIDES)),
        (CELLS, pd.DataFrame(FINAL), (), ()),
        (CELLS, pd.DataFrame(FINAL)[:2], ("S3",), ("S3",)),
        (CELLS.assign(patient="P7"), pd.DataFrame(FINAL)[:2], ("S3",), ()),
    ],
)
def test_slide_mapping_names_the_slides_without_a_patient(cells, sheet, missing, unassigned):
    mapping = read_tables(cells, slide_sheet=sheet).patients.slide_mapping
    assert (mapping.missing_slides, mapping.unassigned_slides) == (missing, unassigned)
    assert mapping.is_each_slide_a_patient == (sheet is None)
    assert list(mapping.table["slide"]) == SLIDES


@pytest.mark.parametrize(
    ("clinical", "sheet", "options"),
    [
        ({"Patient": NAMES, "age": 60}, None, {}),
        ({"Patient name": NAMES, "age": 60}, None, {}),
        ({"Who": NAMES, "age": 60}, None, {"clinical_patient": "Who"}),
        (None, {"Who": NAMES, "Patient": "P1"}, {"sheet_slide": "Who"}),
        (None, {"Slide": "S1", "Patient": NAMES}, {}),
        (OUTCOMES, {"Slide": SLIDES, "Patient": NAMES}, {}),
    ],
)
def test_id_error_omits_person_names(clinical, sheet, options):
    clinical, sheet = (table and pd.DataFrame(table) for table in (clinical, sheet))
    with pytest.raises(InputError) as error:
        read_tables(CELLS, clinical, notices := NoticeRecorder(), sheet, **options)
    assert not any(name in f"{error.value} {notices.text}" for name in NAMES)


def test_id_match_reports_extra_rows_by_id_or_else_by_number():
    clinical = pd.DataFrame({"Patient": ["S1", "S7", NAMES[0]], "age": 60})
    read_tables(CELLS, clinical, notices := NoticeRecorder())
    assert "rows without cells are not used (S7, row 3)" in notices.text
