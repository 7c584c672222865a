import datetime
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import read_tables, write_file

from nicheboard.analysis import InputError

CELLS = pd.DataFrame({"slide": ["S1", "S2", "S3"], "x": 0.0, "y": 0.0, "CD3": 1.0})
HEADER = ["Patient", "OS months", "OS status", "Weight"]
ROWS = [["S1", 1400, "Dead", 61.125], ["S2", 2.5, "Alive", 70], ["S3", 30, "Dead", 82.5]]
PSA_ROWS = [["Patient", "PSA"], ["S1", 1.234], ["S2", "n/a"]]
SHEET_LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "titles": [["Résumé of the trial"], [], ["Exported", "today"], HEADER, *ROWS],
    "indented": [[], *([None, None, *row] for row in [HEADER, *ROWS])],
    "empty rows and notes": [HEADER, ROWS[0], [], *ROWS[1:], [], ["Total", 1432.5], ["* a note"]],
    "typed": [HEADER, ["S1", "1.400", "dead", "61,125"], ["S2", "2,5", "ALIVE", 70], ROWS[2]],
    "error cell": [HEADER, *ROWS, ["S4", "#N/A", "Dead", "#DIV/0!"]],
}


def write_workbook(path, merged_ranges=(), **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged_ranges:
            sheet.merge_cells(cells)
    workbook.save(path)
    return path


@pytest.mark.parametrize("layout", SHEET_LAYOUTS)
def test_workbook_gives_the_same_clinical_table_in_any_layout(tmp_path, layout):
    clinical = read_tables(
        CELLS, write_workbook(tmp_path / "a.xlsx", patients=SHEET_LAYOUTS[layout])
    ).clinical
    outcome = clinical.get_outcome(None, None, None).table
    assert outcome.to_numpy().tolist() == [[1400, True], [2.5, False], [30, True]]
    assert list(clinical.patients["Weight"]) == [61.125, 70, 82.5]


def test_workbook_reads_a_numeric_cell_with_three_decimals(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", a=PSA_ROWS)
    assert read_tables(CELLS, path).clinical.patients["PSA"]["S1"] == 1.234


def test_workbook_rejects_a_text_number_with_an_ambiguous_decimal_mark(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", a=[*PSA_ROWS, ["S3", "1.234"]])
    with pytest.raises(InputError, match="could be a fraction or a number above a thousand"):
        read_tables(CELLS, path)


def test_clinical_sheet_is_detected_unless_specified(tmp_path):
    notes = [["Field", "Meaning"], ["OS", "survival"]]
    labs = [["Patient", "LDH"], ["S1", 3]]
    workbook = write_workbook(tmp_path / "a.xlsx", notes=notes, labs=labs, outcomes=[HEADER, *ROWS])
    assert "Weight" in read_tables(CELLS, workbook).clinical.patients
    assert list(read_tables(CELLS, workbook, clinical_sheet="Labs").clinical.patients) == ["LDH"]


def test_workbook_fills_a_vertically_merged_cell(tmp_path):
    rows = [["Patient", "Slide"], ["P1", "S1"], [None, "S2"], ["P2", "S3"]]
    sheet = write_workbook(tmp_path / "a.xlsx", ["A2:A3"], slides=rows)
    slides = read_tables(CELLS, slide_sheet=sheet).cohort.slides
    assert list(slides["patient"]) == ["P1", "P1", "P2"]


def test_workbook_reads_date_cells_and_text_dates_together(tmp_path):
    day = datetime.datetime(2020, 1, 2)
    rows = [["Patient", "Surgery", "Last seen", "Died"], ["S1", day, "25/01/2020", "yes"]]
    workbook = write_workbook(tmp_path / "a.xlsx", a=[*rows, ["S2", "1 Jan 2020", day, "no"]])
    outcome = read_tables(CELLS, workbook).clinical.get_outcome(None, None, None)
    assert list(outcome.table["time"]) == [23, 1]


def test_workbook_of_cells_has_one_slide_per_sheet(tmp_path):
    cells = [["x", "y", "CD3"], [1, 2, 0.5], [3, 4, 1.5]]
    workbook = write_workbook(
        tmp_path / "a.xlsx", readme=[["About", "it"], ["a", "b"]], A=cells, B=cells
    )
    slides = read_tables(workbook).cohort.slides
    assert slides[["slide", "cells"]].to_numpy().tolist() == [["A", 2], ["B", 2]]


@given(
    st.lists(st.integers(-(10**7), 10**7).map(lambda number: number / 100), min_size=3, max_size=3),
    st.text("aé7 ,;\"'\n中", min_size=1).map("T{}x".format),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
    st.sampled_from(["", "Exported cells\n\n", "\ufeff"]),
)
def test_cell_table_round_trips_through_workbook_and_text(
    tmp_path_factory, values, name, separators, prefix
):
    table = CELLS.assign(x=values, CD3=values, cell_type=name)
    directory = tmp_path_factory.mktemp("saved")
    text = io.StringIO()
    table.to_csv(text, index=False, sep=separators[0], decimal=separators[1])
    workbook = write_workbook(directory / "a.xlsx", a=[list(table), *table.to_numpy().tolist()])
    for cohort in (
        read_tables(file).cohort
        for file in (workbook, write_file(directory, prefix + text.getvalue()))
    ):
        assert list(cohort.positions[:, 0]) == values
        assert list(cohort.markers[:, 0]) == pytest.approx(values, rel=1e-6)
        assert cohort.cell_type_names == (name,)


def test_workbook_joins_a_header_of_two_rows(tmp_path):
    upper = ["Patient", "OS", None, "PFS", None]
    lower = [None, *["months", "status"] * 2]
    rows = [upper, lower, ["S1", 9, 1, 4, 1], ["S2", 20, 0, 20, 0]]
    workbook = write_workbook(tmp_path / "a.xlsx", ["A1:A2", "B1:C1", "D1:E1"], a=rows)
    endpoints = read_tables(CELLS, workbook).clinical.endpoints
    assert [endpoint.time for endpoint in endpoints] == ["OS months", "PFS months"]


def test_workbook_rejects_dates_that_excel_may_have_swapped(tmp_path):
    ends = [*(datetime.date(2021, 1, day) for day in (3, 4, 5)), "25/01/2021"]
    rows = [
        [f"S{number}", "2020-01-01", end, number % 2] for number, end in enumerate(ends, start=1)
    ]
    workbook = write_workbook(
        tmp_path / "a.xlsx", a=[["Patient", "Surgery", "Last date", "Dead"], *rows]
    )
    with pytest.raises(InputError, match='"2021-01-03 or 2021-03-01" for patient S1'):
        read_tables(CELLS, workbook, time="Last date", event="Dead")


"""Excel workbooks as clinical tables, slide sheets and cell tables."""
