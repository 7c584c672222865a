"""Invented patients in the layouts of the GDC, UCSC Xena, TCGA biotab, CDISC and R."""

import pandas as pd
import pytest
from quick_runs import read_tables, write_file

from nicheboard.analysis import InputError, inspect

BARCODES = ["TCGA-ZZ-0001", "TCGA-ZZ-0002", "TCGA-ZY-0001"]
EXPECTED = dict(zip(BARCODES, [(120, True), (800, False), (450, False)], strict=True))
SAMPLES = [f"{BARCODES[0]}-01", f"{BARCODES[0]}-11", f"{BARCODES[1]}-01", f"{BARCODES[2]}-01"]
GDC_COLUMNS = [
    *("cases.case_id", "cases.submitter_id", "demographic.vital_status"),
    *("demographic.days_to_death", "diagnoses.classification_of_tumor"),
    *("diagnoses.ajcc_pathologic_stage", "diagnoses.days_to_last_follow_up"),
    *("treatments.treatment_type", "treatments.treatment_anatomic_site"),
]
GDC_ROWS = [
    ["a-1", BARCODES[0], "Dead", 120, "primary", "Stage III", 60, "Radiation", "Neck"],
    ["a-1", BARCODES[0], "Dead", 120, "primary", "Stage III", 60, "Surgery", "Lung"],
    ["a-2", BARCODES[1], "Alive", None, "recurrence", "Stage IV", None, "Surgery", None],
    *[["a-2", BARCODES[1], "Alive", None, "primary", "Stage I", 800, "Surgery", None]] * 30,
    ["a-3", BARCODES[2], "Alive", None, "Prior primary", "Stage II", None, None, None],
    ["a-3", BARCODES[2], "Alive", None, "primary", None, 450, "Surgery", None],
]
XENA = pd.DataFrame(
    {
        "sample": SAMPLES,
        "_PATIENT": [sample[:-3] for sample in SAMPLES],
        "sample_type": ["Primary Tumor", "Solid Tissue Normal", "Primary Tumor", "Primary Tumor"],
        "OS": [1, 1, 0, 0],
        "OS.time": [120, 120, 800, 450],
    }
)
BIOTAB = "\n".join(
    [
        "bcr_patient_uuid\tbcr_patient_barcode\tvital_status\tlast_contact_days_to\tdeath_days_to"
        "\tpatient_id",
        "bcr_patient_uuid\tbcr_patient_barcode\tvital_status\tdays_to_last_followup\tdays_to_death"
        "\tpatient_id",
        "CDE_ID:\tCDE_ID:1\tCDE_ID:2\tCDE_ID:3\tCDE_ID:4\tCDE_ID:",
        f"A-1\t{BARCODES[0]}\tDead\t[Not Available]\t120\t0001",
        f"A-2\t{BARCODES[1]}\tAlive\t800\t[Not Applicable]\t0002",
        f"A-3\t{BARCODES[2]}\tAlive\t450\t[Not Applicable]\t0001",
    ]
)


def format_tsv(rows, column_names=None, missing="'--"):
    return pd.DataFrame(rows, columns=column_names).to_csv(sep="\t", index=False, na_rep=missing)


def format_adtte():
    rows = [
        (patient, parameter, time // divisor, 0 if has_event or divisor > 1 else 2, "ADSL", "A")
        for parameter, divisor in (("PFS", 2), ("OS", 1))
        for patient, (time, has_event) in EXPECTED.items()
    ]
    return format_tsv(rows, ["USUBJID", "PARAMCD", "AVAL", "CNSR", "SRCDOM", "ARM"])


UNPREFIXED_COLUMNS = [name.partition(".")[2] for name in GDC_COLUMNS]
TABLES = {
    "GDC": format_tsv(GDC_ROWS, GDC_COLUMNS),
    "GDC without prefixes": format_tsv(GDC_ROWS, UNPREFIXED_COLUMNS, "--"),
    "GDC with case_submitter_id": format_tsv(
        GDC_ROWS, [name.replace("submitter", "case_submitter") for name in UNPREFIXED_COLUMNS]
    ),
    "Xena": format_tsv(XENA),
    "Xena without patients": format_tsv(XENA.drop(columns="_PATIENT")),
    "Xena with _OS_IND": format_tsv(XENA.rename(columns={"OS": "_OS_IND", "OS.time": "_OS"})),
    "biotab": BIOTAB,
    "ADTTE": format_adtte(),
}
CELL_IDS = {
    "patients": {"slide": ["a", "b", "c"], "patient": BARCODES},
    "slides named after patients": {"slide": BARCODES},
    "samples": {"slide": SAMPLES},
    "slides": {"slide": [f"{sample}A-01-TS1" for sample in SAMPLES]},
}


def build_cells(ids):
    return pd.DataFrame({**ids, "x": 0.0, "y": 0.0, "CD3": 1.0})


def get_outcomes(clinical, event=None):
    table = clinical.get_outcome(None, event, None).table
    return {
        patient: (time, event) for patient, time, event in table[["time", "event"]].itertuples()
    }


@pytest.mark.parametrize("layout", TABLES)
def test_inspect_recognises_a_clinical_table(tmp_path, layout):
    inspection = inspect(write_file(tmp_path, TABLES[layout], "clinical.tsv"))
    assert inspection.to_dict()["patients"] == 3
    assert get_outcomes(inspection.endpoints.clinical) == EXPECTED


@pytest.mark.parametrize("ids", CELL_IDS)
@pytest.mark.parametrize("layout", TABLES)
def test_id_match_accepts_patient_and_sample_barcodes(tmp_path, layout, ids):
    input_data = read_tables(
        build_cells(CELL_IDS[ids]), write_file(tmp_path, TABLES[layout], "clinical.tsv")
    )
    assert get_outcomes(input_data.clinical) == EXPECTED


def test_id_match_accepts_barcodes_that_r_rewrote_with_dots(tmp_path):
    path = write_file(tmp_path, TABLES["Xena"].replace("-", "."), "survival.tsv")
    assert get_outcomes(read_tables(build_cells(CELL_IDS["samples"]), path).clinical) == EXPECTED


def test_gdc_variables_are_those_of_the_primary_diagnosis(tmp_path):
    inspection = inspect(write_file(tmp_path, TABLES["GDC"], "clinical.tsv"))
    stages = inspection.endpoints.clinical.patients["diagnoses.ajcc_pathologic_stage"]
    assert stages.dropna().to_dict() == {BARCODES[0]: "Stage III", BARCODES[1]: "Stage I"}
    assert inspection.patients.rows.dropped_columns == tuple(GDC_COLUMNS[-2:])


def test_gdc_death_without_a_time_is_not_censored_at_the_last_contact(tmp_path):
    rows = [GDC_ROWS[0], ["a-2", BARCODES[1], "Dead", None, "primary", None, 30, None, None]]
    path = write_file(tmp_path, format_tsv(rows, GDC_COLUMNS), "clinical.tsv")
    assert get_outcomes(inspect(path).endpoints.clinical) == {BARCODES[0]: (120, True)}


def test_gdc_recurrence_counts_although_the_primary_diagnosis_has_none(tmp_path):
    names = ["days_to_recurrence", "progression_or_recurrence", "last_known_disease_status"]
    names += ["days_to_last_known_disease_status"]
    rows = [
        row + ([300, "yes", "With tumor", 300] if "recurrence" in row else [None, "no", "Free", 50])
        for row in GDC_ROWS
    ]
    text = format_tsv(rows, GDC_COLUMNS + [f"diagnoses.{name}" for name in names])
    clinical = inspect(write_file(tmp_path, text, "clinical.tsv")).endpoints.clinical
    assert get_outcomes(clinical) == EXPECTED
    assert get_outcomes(clinical, "diagnoses.progression_or_recurrence")[BARCODES[1]] == (300, True)


def test_gdc_directory_takes_the_last_contact_from_follow_up_tsv(tmp_path):
    rows = [[*row[:6], None, *row[7:]] for row in GDC_ROWS]
    path = write_file(tmp_path, format_tsv(rows, GDC_COLUMNS), "clinical.tsv")
    visits = zip([*BARCODES, *BARCODES], [60, 800, None, None, 20, 450], strict=True)
    visit_columns = ["cases.submitter_id", "follow_ups.days_to_follow_up"]
    write_file(tmp_path, format_tsv(visits, visit_columns), "follow_up.tsv")
    write_file(tmp_path, "cases.submitter_id\texposures.exposure_type\n", "exposure.tsv")
    assert "for 2 living patients. The GDC also has follow-up in" in repr(inspect(path))
    assert get_outcomes(inspect(tmp_path).endpoints.clinical) == EXPECTED


def test_adtte_parameters_become_endpoints_and_not_variables(tmp_path):
    clinical = inspect(write_file(tmp_path, TABLES["ADTTE"], "adtte.tsv")).endpoints.clinical
    assert [endpoint.time for endpoint in clinical.endpoints] == ["OS AVAL", "PFS AVAL"]
    assert list(get_outcomes(clinical, "PFS CNSR").values()) == [
        (time, True) for time in (60, 400, 225)
    ]
    assert clinical.variable_names == []


def test_inspect_does_not_mistake_cells_without_positions_for_patients(tmp_path):
    cells = pd.DataFrame({"patient": "P1", "CD3": range(40), "os_months": 5, "os_event": 1})
    with pytest.raises(InputError, match="Options: x=, y="):
        inspect(write_file(tmp_path, cells.to_csv(index=False)))


@pytest.mark.parametrize(
    ("status", "expected"), [("Overall Survival Status", EXPECTED), ("Survival status", None)]
)
def test_last_contact_pairs_with_a_status_of_known_coding(status, expected):
    table = pd.DataFrame({"patient": BARCODES, "Days to last contact": [120, 800, 450]})
    cells = build_cells(CELL_IDS["patients"])
    clinical = read_tables(cells, table.assign(**{status: [1, 0, 0]})).clinical
    assert (get_outcomes(clinical) if clinical.endpoints else None) == expected


def test_last_contact_is_not_an_endpoint_beside_a_time_of_death():
    columns = {"last_contact_months": [2, 9, 8], "death_months": [5, None, None]}
    table = pd.DataFrame({"patient": BARCODES, **columns, "vital_status": ["Dead", *["Alive"] * 2]})
    clinical = read_tables(build_cells(CELL_IDS["patients"]), table).clinical
    assert "last_contact_months" not in [endpoint.time for endpoint in clinical.endpoints]


@pytest.mark.parametrize("ids", [["2041", "2007"], ["5", "2"]])
def test_id_match_accepts_numeric_row_names(tmp_path, ids):
    path = write_file(
        tmp_path, '"","age","sex"\n"{}",50,F\n"{}",61,M\n'.format(*ids), "clinical.csv"
    )
    patients = read_tables(build_cells({"patient": ids}), path).clinical.patients
    assert list(patients["age"][ids]) == [50, 61]


@pytest.mark.parametrize(
    ("text", "ids"),
    [(",age,sex\n1,50,F\n2,61,M\n", [1, 2]), (",code,sex\n71,72,F\n72,71,M\n", [71, 72])],
)
def test_id_match_rejects_row_names_that_may_be_row_numbers(tmp_path, text, ids):
    with pytest.raises(InputError, match=r"The columns are unnamed.*clinical_patient="):
        read_tables(build_cells({"patient": ids}), write_file(tmp_path, text, "clinical.csv"))
