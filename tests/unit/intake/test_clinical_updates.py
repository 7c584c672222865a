"""Updating a study's clinical table: merging, replacing, inherited options and restoring."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest
from quick_runs import NoticeRecorder, read_tables, run_quickly

from nicheboard.analysis import InputError, Progress, Study, attach, pack, simulate, unpack
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.data.provenance import ClinicalFiles
from nicheboard.analysis.storage.clinical_history import (
    delete_clinical_version,
    list_clinical_versions,
    restore_clinical,
)

PATIENT_IDS = ["SIM-001", "SIM-002", "SIM-003"]
DURATIONS = {"age": [50, 60, 70], "sex": list("FMF"), "os_months": [5, 8, 9], "os_event": [1, 0, 0]}
DATES = {
    "Diagnosis date": "2020-01-01",
    "Surgery date": "2020-01-21",
    "Last contact": ["2020-01-31", "2020-02-10", "2020-02-20"],
    "Dead": [1, 0, 0],
}


@pytest.fixture(scope="module")
def simulated_cells():
    return simulate(cells=600, slides=6, markers=4, seed=2).cells


@pytest.fixture(scope="module")
def study_without_table(simulated_cells, tmp_path_factory):
    return run_quickly(simulated_cells, tmp_path_factory.mktemp("updates") / "study", method="mean")


@pytest.fixture
def study(study_without_table, tmp_path):
    return Study(shutil.copytree(study_without_table.directory, tmp_path / "study"))


def build_table(columns, patient_ids=PATIENT_IDS):
    return pd.DataFrame({"patient": patient_ids, **columns})


def attach_columns(study, columns=None, patient_ids=PATIENT_IDS, **options):
    table = None if columns is None else build_table(columns, patient_ids)
    return attach(study, table, **{"progress": Progress(), **options})


def read_outcome_column(study, column):
    return Study(study.directory).clinical.get_outcome(None, None, None).table[column].tolist()


def read_patients(study):
    return Study(study.directory).clinical.patients


def test_merge_retains_other_columns_and_patients(study):
    attach_columns(study, DURATIONS)
    attach_columns(study, {"OS months": [20], "os_event": [1]}, ["SIM-002"])
    expected = DURATIONS | {"os_months": [5, 20, 9], "os_event": [1, 1, 0]}
    assert read_patients(study).to_dict("list") == expected


def test_merge_retains_stored_values_and_spellings(study):
    attach_columns(study, DURATIONS)
    attach_columns(study, {"age": [None, 61, None], "sex": ["m", None, None]})
    assert read_patients(study)[["age", "sex"]].to_numpy().tolist() == [
        [50, "M"],
        [61, "M"],
        [70, "F"],
    ]


def test_merge_makes_a_column_numeric_once_its_text_is_corrected(study):
    attach_columns(study, {"age": ["50", "60", ">89"]})
    attach_columns(study, {"age": [90]}, ["SIM-003"])
    assert read_patients(study)["age"].tolist() == [50, 60, 90]


@pytest.mark.parametrize("columns", [{"os_event": [1]}, {"os_months": [30], "os_event": [None]}])
def test_merge_refuses_a_time_and_status_of_different_dates(study, columns):
    attach_columns(study, DURATIONS)
    with pytest.raises(InputError, match=r"gives no .* for SIM-002"):
        attach_columns(study, columns, ["SIM-002"])
    assert read_patients(study).to_dict("list") == DURATIONS


def test_replace_removes_and_reports_what_the_new_table_lacks(study):
    attach_columns(study, DURATIONS)
    changes = attach_columns(study, {"os_months": [4], "os_event": [0]}, ["SIM-001"], replace=True)
    assert read_patients(study).shape == (1, 2)
    assert [str(change) for change in changes if change.needs_review] == [
        "Endpoint os_months has 1 patient with shorter follow-up: Patient SIM-001.",
        "Endpoint os_months has 1 patient whose event is withdrawn: Patient SIM-001.",
        "2 patients removed: SIM-002, SIM-003.",
        "2 columns removed: age, sex.",
    ]


def test_dry_run_reports_changes_and_saves_nothing(study):
    attach_columns(study, DURATIONS)
    attach_columns(
        study, {"age": [51]}, ["SIM-001"], dry_run=True, progress=(notices := NoticeRecorder())
    )
    assert "1 value of age changed: From 50 to 51 (patient SIM-001)." in notices.text
    assert read_patients(study).to_dict("list") == DURATIONS
    assert list_clinical_versions(study) == []


@pytest.mark.parametrize("is_replaced", [False, True])
def test_attach_inherits_the_start_date(study, is_replaced):
    attach_columns(study, DATES, start="Surgery date")
    for last_contact in ("2020-03-01", "2020-03-11"):
        attach_columns(study, DATES | {"Last contact": last_contact}, replace=is_replaced)
    assert read_outcome_column(study, "time") == [50, 50, 50]


def test_attach_keeps_an_inferred_start_date_despite_a_new_column(study):
    attach_columns(study, {name: DATES[name] for name in list(DATES)[1:]})
    attach_columns(study, DATES)
    assert read_outcome_column(study, "time") == [10, 20, 30]


def test_merge_recomputes_follow_up_from_dates(study):
    attach_columns(study, DATES, start="Surgery date")
    attach_columns(study, {"Last contact": ["2020-03-01"], "Dead": [1]}, ["SIM-002"])
    assert (read_outcome_column(study, "time"), read_outcome_column(study, "event")) == (
        [10, 40, 30],
        [1, 1, 0],
    )


def test_replace_requires_a_start_date_if_the_stored_one_is_absent(study):
    attach_columns(study, DATES, start="Surgery date")
    columns = {name: values for name, values in DATES.items() if name != "Surgery date"}
    with pytest.raises(InputError, match=r'starts at "Surgery date".*start='):
        attach_columns(study, columns, replace=True)
    attach_columns(study, columns, replace=True, start="Diagnosis date")
    assert read_outcome_column(study, "time") == [30, 40, 50]


@pytest.mark.parametrize("recorded_options", [{"start": "surgery date"}, {}])
def test_attach_infers_the_start_date_of_a_released_study(study, recorded_options):
    attach_columns(study, DATES, start="Surgery date")
    study.save_clinical(
        replace(study.clinical, provenance=ClinicalFiles(columns=ColumnOptions(**recorded_options)))
    )
    attach_columns(study, DATES | {"Last contact": "2020-03-01"})
    assert read_outcome_column(study, "time") == [40, 40, 40]


def test_replace_requires_a_start_date_if_the_stored_one_is_unknown(study):
    patients = pd.DataFrame({"Dead": [1.0, 0, 0], "Survival days": [7.0, 8, 9]}, PATIENT_IDS)
    study.save_clinical(ClinicalTable(patients, (Endpoint(time="Survival days", event="Dead"),)))
    with pytest.raises(InputError, match="starts at an unrecorded date"):
        attach_columns(study, DATES, replace=True)


def test_replace_inherits_a_specified_derived_endpoint(study):
    columns = {"a": "2020-01-01", "b": "2020-01-15", "c": [1, 0, 1]}
    attach_columns(study, columns, start="a", time="b", event="c")
    attach_columns(study, columns | {"b": "2020-01-16"}, replace=True)
    assert read_outcome_column(study, "time") == [15, 15, 15]


@pytest.mark.parametrize(("last_contact", "days"), [("03/02/2020", 2), ("02/21/2020", 50)])
def test_attach_inherits_the_date_order_unless_it_is_invalid(study, last_contact, days):
    columns = {"surgery": "01/02/2020", "last_seen": "02/02/2020", "dead": [1, 0, 1]}
    attach_columns(study, columns, date_order="dmy")
    attach_columns(study, columns | {"last_seen": last_contact})
    assert read_outcome_column(study, "time") == [days] * 3


def test_attach_rejects_ambiguous_dates_in_a_stored_endpoint(study):
    attach_columns(study, DATES)
    with pytest.raises(InputError, match="date_order="):
        attach_columns(study, {"Last contact": ["03/04/2020"]}, ["SIM-002"])


def test_attach_inherits_sheet_id_column_and_kept_columns(study, tmp_path):
    def write_workbook(age, sheet_name):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
            build_table(DURATIONS).to_excel(writer, sheet_name="draft", index=False)
            columns = {"code": PATIENT_IDS[::-1], "postcode": "N1", "age": [age, 60, 70]}
            build_table(columns).to_excel(writer, sheet_name=sheet_name, index=False)
        return tmp_path / "book.xlsx"

    options = {"clinical_sheet": "final", "clinical_patient": "code", "keep": ["postcode"]}
    attach(study, write_workbook(50, "final"), progress=Progress(), **options)
    for age in (51, 52):
        attach(study, write_workbook(age, "final"), replace=True, progress=Progress())
    assert read_patients(study).loc["SIM-003"].to_dict() == {"postcode": "N1", "age": 52}
    with pytest.raises(InputError, match="clinical_sheet="):
        attach(study, write_workbook(53, "other"), progress=Progress())
    with pytest.raises(InputError, match="clinical_patient="):
        attach_columns(study, DURATIONS)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_attach_inherits_the_coding(study, is_replaced):
    attach_columns(study, {"months": [5, 8, 9], "censor": [0, 1, 1]}, codings=["censor=0"])
    attach_columns(study, {"months": [5, 18, 19], "censor": [0, 0, 1]}, replace=is_replaced)
    assert read_outcome_column(study, "event") == [True, True, False]


def test_attach_requires_a_coding_for_a_new_status_value(study):
    attach_columns(study, {"months": [5, 8, 9], "status": [2, 1, 1]}, codings=["status=2"])
    columns = {"months": [18], "status": [3]}
    with pytest.raises(InputError, match=r"also has 3.*codings="):
        attach_columns(study, columns, ["SIM-002"])
    attach_columns(study, columns, ["SIM-002"], codings=["status=2,3"])
    assert read_outcome_column(study, "event") == [True, True, False]


def test_merge_rejects_a_coding_that_changes_retained_patients(study):
    attach_columns(study, DURATIONS)
    with pytest.raises(InputError, match="would change the status of SIM-001"):
        attach_columns(
            study, {"os_months": [18], "os_event": [2]}, ["SIM-002"], codings=["os_event=2"]
        )


def test_attach_leaves_a_guessed_coding_unconfirmed_until_specified(study):
    patients = pd.DataFrame({"months": [5.0, 8, 9], "censor": [1.0, 0, 0]}, PATIENT_IDS)
    study.save_clinical(ClinicalTable(patients, (Endpoint(time="months", event="censor"),)))
    attach_columns(study, {"age": [50, 60, 70]})
    assert study.clinical.get_outcome(None, None, None).is_coding_unconfirmed
    assert read_outcome_column(study, "event") == [True, False, False]
    attach_columns(study, codings=["censor=0"])
    assert not study.clinical.get_outcome(None, None, None).is_coding_unconfirmed
    assert read_outcome_column(study, "event") == [False, True, True]


def test_attach_rejects_a_file_option_without_a_file(study):
    with pytest.raises(InputError, match='"replace" option applies to a new clinical table'):
        attach_columns(study, replace=True)


def test_merge_drops_an_identifier_that_a_release_stored(study):
    patients = pd.DataFrame(
        {"redcap_survey_identifier": list("uvw")}, PATIENT_IDS, dtype="category"
    )
    study.save_clinical(ClinicalTable(patients, ()))
    attach_columns(study, DURATIONS)
    assert list(read_patients(study)) == list(DURATIONS)


def test_provenance_options_reproduce_a_replaced_table(study, simulated_cells):
    columns = DATES | {"a": [3, 4, 5], "b": [1, 2, 2]}
    attach_columns(study, columns, start="Surgery date", time="a", event="b", event_value="2")
    attach_columns(study, columns | {"a": [6, 7, 8]}, replace=True)
    input_data = read_tables(
        simulated_cells,
        build_table(columns | {"a": [6, 7, 8]}),
        **dict(study.clinical.provenance.columns),
    )
    assert input_data.clinical.digest == study.clinical.digest


def test_restore_clinical_keeps_the_current_table_as_a_version(study):
    attach_columns(study, DATES, start="Surgery date")
    first_digest = study.clinical.digest
    attach_columns(study, DURATIONS, replace=True)
    second_digest = study.clinical.digest
    restore_clinical(study)
    assert study.clinical.digest == first_digest
    restore_clinical(study, 2)
    assert study.clinical.digest == second_digest
    assert [version.version for version in list_clinical_versions(study)] == [1, 2, 3]


def test_attach_adds_no_version_for_an_unchanged_table(study):
    attach_columns(study, DURATIONS)
    assert attach_columns(study, DURATIONS) == []
    with pytest.raises(InputError, match="no earlier clinical table"):
        restore_clinical(study)


def test_restore_clinical_repairs_a_damaged_table(study):
    attach_columns(study, DURATIONS)
    attach_columns(study, {"age": [1, 2, 3]})
    (study.directory / "clinical" / "patients.parquet").write_bytes(b"truncated")
    restore_clinical(study.directory)
    assert read_patients(study).to_dict("list") == DURATIONS


def test_restore_clinical_rejects_a_deleted_version(study):
    for age in (1, 2, 3):
        attach_columns(study, {"age": age})
    delete_clinical_version(study, 1)
    with pytest.raises(InputError, match=r"version 1\. It has 2"):
        restore_clinical(study, 1)


def test_pack_includes_earlier_tables(study, tmp_path):
    attach_columns(study, DURATIONS)
    attach_columns(study, {"age": [1, 2, 3]}, replace=True)
    pack(study, tmp_path / "study.zip")
    restore_clinical(copy := unpack(tmp_path / "study.zip", tmp_path / "copy"))
    assert read_patients(copy).to_dict("list") == DURATIONS


@pytest.mark.parametrize("columns", [{}, {"relapse_date": [None, "2020-01-09", None, None]}])
def test_attach_reports_no_change_for_the_same_visits(study, columns):
    visits = {
        "redcap_event_name": ["first", "second", "third", "first"],
        "surgery_date": "2020-01-01",
        "last_contact": ["2020-01-05", "2020-01-15", "2020-01-25", "2020-01-31"],
        "relapse": [0, 1, 0, 0],
        "dead": [0, 1, 1, 0],
    }
    patient_ids = ["SIM-001"] * 3 + ["SIM-002"]
    attach_columns(study, visits | columns, patient_ids)
    assert attach_columns(study, visits | columns, patient_ids) == []


def test_run_on_an_existing_study_merges_and_keeps_the_earlier_table(study, simulated_cells):
    attach_columns(study, DATES, start="Surgery date")
    new_table = build_table({"Last contact": ["2020-03-01"], "Dead": [1]}, ["SIM-002"])
    run_quickly(simulated_cells, study.directory, new_table, method="mean")
    assert read_outcome_column(study, "time") == [10, 40, 30]
    restore_clinical(study)
    assert read_outcome_column(study, "time") == [10, 20, 30]


def test_run_merges_into_a_table_that_was_attached_while_it_trained(study, simulated_cells):
    class ConcurrentUpdate(Progress):
        def update(self, stage, done, total):
            if stage == RunStage.SAVING:
                attach(study, build_table({"stage": [1, 2, 3]}), progress=Progress())

    table = build_table(DURATIONS)
    run_quickly(simulated_cells, study.directory, table, method="mean", progress=ConcurrentUpdate())
    assert list(read_patients(study)) == ["stage", *DURATIONS]


def test_merge_refuses_a_death_at_the_earlier_last_contact(study):
    attach_columns(study, DATES)
    with pytest.raises(InputError, match='gives no "Last contact" for SIM-002'):
        attach_columns(study, {"Dead": [1]}, ["SIM-002"])


def test_replace_does_not_invert_the_coding_for_a_table_without_events(study):
    attach_columns(study, {"months": [5, 8, 9], "status": [0, 1, 1]}, codings=["status=0"])
    with pytest.raises(InputError, match='No patient has "0"'):
        attach_columns(study, {"months": [8], "status": [1]}, ["SIM-002"], replace=True)
