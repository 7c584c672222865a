import pandas as pd
import pytest
from quick_runs import NoticeRecorder, read_tables, run_quickly, write_file

from nicheboard.analysis import InputError, Progress, Study, attach, table

CELLS = pd.DataFrame({"slide": ["a.tif", "b.tif", "c.tif"], "x": 0.0, "y": 0.0, "CD3": 1.0})
PATIENTS = CELLS.assign(patient=["P1", "P1", "P2"])
PARTIAL_SHEET = "slide,patient\na,P1\nb,P1\n"
OUTCOMES = "patient,os_months,os_event\nP1,10,1\nP2,20,0\n"


def test_slide_sheet_assigns_patients_and_annotations(tmp_path):
    sheet = write_file(
        tmp_path, "Image;Case;Region\nC;P2;core\nb;P1;margin\na.tif;P1;core\n", "s.csv"
    )
    input_data = read_tables(CELLS, write_file(tmp_path, OUTCOMES), slide_sheet=sheet)
    assert list(input_data.cohort.slides["patient"]) == ["P1", "P1", "P2"]
    assert list(input_data.annotations["Region"]) == ["core", "margin", "core"]
    assert len(input_data.clinical.get_outcome(None, None, None).table) == 2


def test_slide_sheet_reports_a_slide_without_a_row(tmp_path):
    notices = NoticeRecorder()
    read_tables(CELLS, progress=notices, slide_sheet=write_file(tmp_path, PARTIAL_SHEET))
    assert "1 of 3 slides in the cell table have no row (c.tif)" in notices.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c,\n", '"patient" has no value in row 4'),
        ("b,P2\n", r'the rows of slide b\.tif disagree in "patient"'),
    ],
)
def test_slide_sheet_requires_exactly_one_patient_per_slide(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_tables(CELLS, slide_sheet=write_file(tmp_path, PARTIAL_SHEET + row))


def test_clinical_table_with_slide_rows_counts_each_patient_once(tmp_path):
    text = "slide,patient,region,os_months,os_event\na,P1,core,10,1\nb,P1,rim,10,1\nc,P2,rim,20,0\n"
    input_data = read_tables(CELLS, write_file(tmp_path, text))
    assert list(input_data.clinical.patients.index) == ["P1", "P2"]
    assert list(input_data.annotations["region"]) == ["core", "rim", "rim"]


def test_read_input_reads_a_cbioportal_directory(tmp_path):
    comments = "#Patient\tStatus\tMonths\n#Id\tStatus\tMonths\n#STRING\tSTRING\tNUMBER\n#1\t1\t1\n"
    rows = "PATIENT_ID\tOS_STATUS\tOS_MONTHS\nP1\t1:DECEASED\t3.5\nP2\t0:LIVING\t8\n"
    write_file(tmp_path, comments + rows, "data_clinical_patient.txt")
    write_file(tmp_path, "SAMPLE_ID\tPATIENT_ID\nS1\tP1\n", "data_clinical_sample.txt")
    outcome = read_tables(PATIENTS, tmp_path).clinical.get_outcome(None, None, None)
    assert outcome.table.to_numpy().tolist() == [[3.5, True], [8, False]]


def test_read_input_merges_redcap_visits_and_applies_labels(tmp_path):
    visits = [
        "code,redcap_event_name,stage,nick,weight,os_months,dead,visit_complete",
        *("P1,baseline,2,Bo,70,0,0,2", "P1,year_1,,,64,12,1,2", "P2,baseline,1,Al,80,3,0,0"),
    ]
    write_file(tmp_path, "\n".join(visits), "data.csv")
    fields = "field_name,form_name,field_type,select_choices_or_calculations,identifier\n"
    write_file(
        tmp_path, fields + 'stage,a,radio,"1, Early | 2, Late",\nnick,a,text,,y\n', "fields.csv"
    )
    patients = read_tables(PATIENTS, tmp_path).clinical.patients
    assert list(patients) == ["stage", "weight", "os_months", "dead"]
    assert patients.to_numpy().tolist() == [["Late", 70, 12, 1], ["Early", 80, 3, 0]]


@pytest.mark.parametrize(
    "name",
    [
        "Name",
        "Surname",
        "first_name",
        "Patient name",
        "D.O.B. (dd/mm/yy)",
        "Date of birth",
        "Geburtsdatum",
    ],
)
def test_read_input_withholds_an_identifier_unless_kept(name):
    clinical = pd.DataFrame({"patient": ["P1", "P2"], name: ["u", "v"], "drug name": ["w", "z"]})
    assert list(read_tables(PATIENTS, clinical).clinical.patients) == ["drug name"]
    assert name in read_tables(PATIENTS, clinical, keep=[name]).clinical.patients


def test_run_stores_no_identifier_from_any_table(cells, small_simulation, tmp_path):
    sheet = cells[["slide"]].drop_duplicates().assign(initials="Planted")
    clinical = small_simulation.clinical.assign(surname="Planted")
    directory = run_quickly(
        cells.assign(DOB="Planted"), tmp_path / "study", clinical, slide_sheet=sheet, method="mean"
    ).directory
    stored = [pd.read_parquet(file).to_csv() for file in directory.rglob("*.parquet")]
    assert "os_months" in "".join(stored)
    assert "Planted" not in "".join(
        stored + [file.read_text() for file in directory.rglob("*.json")]
    )


def test_read_input_reports_text_in_a_numeric_column(cells):
    ages = pd.DataFrame(
        {"patient": [f"P{number}" for number in range(12)], "age": [*range(60, 71), ">89"]}
    )
    read_tables(
        cells[:12].assign(patient=ages["patient"], slide=ages["patient"]),
        ages,
        notices := NoticeRecorder(),
    )
    assert '"age" holds the text ">89" in row 12, so it is not read as numbers' in notices.text


def test_attach_updates_the_clinical_table_without_a_run(study_copy, simulation):
    before = study_copy.clinical
    labels = table(study_copy, "cells")
    new_table = simulation.clinical.assign(os_event=1, ldh=range(len(simulation.clinical)))
    with pytest.raises(InputError, match="shares no patient"):
        attach(study_copy, new_table.assign(patient="nobody"), progress=Progress())
    assert Study(study_copy.directory).clinical.digest == before.digest
    attach(study_copy, new_table, progress=Progress())
    after = Study(study_copy.directory)
    assert table(after, "cox", by="ldh")["events"][0] == len(new_table)
    assert len(after.run_ids) == 1
    assert table(after, "cells").equals(labels)


"""Joining slide sheets and clinical tables to the cells, and withholding identifiers."""
