"""Event codings, which come from labels, other columns or the format, and never from the times."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables

from nicheboard.analysis import InputError
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Endpoint

PATIENT_IDS = [f"P{number}" for number in range(1, 7)]
CELLS = pd.DataFrame({"patient": PATIENT_IDS, "x": 0.0, "y": 0.0, "CD3": 1.0})
INDICATORS = [1, 1, 1, 0, 0, 0]
MONTHS = [3, 5, 8, 40, 50, 60]


def read_clinical(columns, **options):
    return read_tables(CELLS, pd.DataFrame({"patient": PATIENT_IDS, **columns}), **options).clinical


def get_event_ids(clinical, event=None):
    table = clinical.get_outcome(None, event, None).table
    return list(table.index[table["event"]])


@given(
    st.sampled_from(["censor", "OS_cens", "overall_survival", "survival_status", "Vital status"]),
    st.integers(0, 1_000),
)
def test_coding_of_an_ambiguous_name_is_unresolved_for_any_times(name, seed):
    months = np.random.default_rng(seed).exponential(30, 6)
    clinical = read_clinical(
        {"os_months": months, name: INDICATORS}, progress=(notices := NoticeRecorder())
    )
    assert clinical.endpoints == ()
    assert f'which value of "{name}" means that the event happened' in notices.text


@pytest.mark.parametrize("name", ["os_event", "died", "status", "survival_event"])
@pytest.mark.parametrize("months", [MONTHS, MONTHS[::-1]])
def test_coding_of_an_event_name_is_inferred_for_any_times(name, months):
    assert get_event_ids(read_clinical({"os_months": months, name: INDICATORS})) == PATIENT_IDS[:3]


@pytest.mark.parametrize(
    "evidence",
    [
        {"outcome": ["Living"] * 3 + ["Died of disease", "Died of other causes", None]},
        {"Date of death": [None] * 3 + ["2020-01-13", "2021-02-14", None]},
        {"Cause of death": [None] * 3 + ["tumour", "stroke", "tumour"]},
    ],
)
@pytest.mark.parametrize("codes", [INDICATORS, [1, 1, 1, 2, 2, 2]])
def test_coding_is_inferred_from_a_restating_column(evidence, codes):
    clinical = read_clinical({"os_months": MONTHS, "overall_survival": codes, **evidence})
    assert get_event_ids(clinical) == PATIENT_IDS[3:]
    without_evidence = ClinicalTable(
        clinical.patients.drop(columns=[*evidence]), clinical.endpoints
    )
    assert get_event_ids(without_evidence) == PATIENT_IDS[3:]


def test_coding_is_not_inferred_from_a_partly_agreeing_column():
    outcome = ["Dead", "Dead", "Alive", "Dead", "Alive", "Alive"]
    columns = {"os_months": MONTHS, "censor": INDICATORS, "outcome": outcome}
    assert read_clinical(columns).endpoints == ()


def test_coding_is_unresolved_if_another_column_contradicts_it():
    columns = {"months": MONTHS, "status": INDICATORS, "outcome": ["Alive"] * 3 + ["Dead"] * 3}
    assert read_clinical(columns).endpoints == ()


@pytest.mark.parametrize(
    "name",
    ["Status (0=dead)", "Status (1 = alive, 0 = dead)", "censor (1=censored)", "Status [dead=0]"],
)
def test_coding_is_inferred_from_a_legend(name):
    assert get_event_ids(read_clinical({"os_months": MONTHS, name: INDICATORS})) == PATIENT_IDS[3:]


def test_codings_option_applies_to_several_columns():
    columns = {"OS": MONTHS, "OS_censor": INDICATORS, "DFS": MONTHS, "DFS_censor": INDICATORS}
    clinical = read_clinical(columns, codings=["os censor=0", "DFS_censor=1"])
    assert get_event_ids(clinical) == PATIENT_IDS[3:]
    assert get_event_ids(clinical, "DFS_censor") == PATIENT_IDS[:3]


def test_codings_option_accepts_values_with_commas():
    statuses = ["Dead, tumour", "Dead, other", "Dead, unclear", "Alive", "Alive", "Alive"]
    codings = ["status=Dead, tumour", "status=Dead, unclear"]
    clinical = read_clinical({"os_months": MONTHS, "status": statuses}, codings=codings)
    assert get_event_ids(clinical) == ["P1", "P3"]


@pytest.mark.parametrize(
    ("coding", "message"),
    [
        ("censor", "needs a column and a value"),
        ("sensor=1", 'no column "sensor"'),
        ("censor=2", 'No patient has "2"'),
        ("smoker=1", "is not the status of any endpoint"),
    ],
)
def test_codings_option_rejects_an_invalid_coding(coding, message):
    with pytest.raises(InputError, match=message):
        read_clinical(
            {"os_months": MONTHS, "censor": INDICATORS, "smoker": INDICATORS}, codings=[coding]
        )


def test_get_outcome_requires_an_event_value_for_an_ambiguous_column():
    clinical = read_clinical({"os_months": MONTHS, "censor": INDICATORS})
    with pytest.raises(InputError, match="event_value="):
        clinical.get_outcome("os_months", "censor", None)


def test_get_outcome_keeps_and_flags_a_guessed_coding():
    patients = pd.DataFrame({"months": MONTHS, "censor": INDICATORS}, PATIENT_IDS, dtype=float)
    clinical = ClinicalTable(patients, (Endpoint(time="months", event="censor"),))
    assert get_event_ids(clinical) == PATIENT_IDS[:3]
    assert "guessed this coding" in clinical.get_outcome(None, None, None).format_summary()


def test_cnsr_is_an_event_at_zero_and_censored_at_any_other_code():
    clinical = read_clinical({"AVAL": MONTHS, "CNSR": [1, 2, 1, 0, 0, 0], "ARM": list("ABABAB")})
    assert get_event_ids(clinical) == PATIENT_IDS[3:]
    assert clinical.variable_names == ["ARM"]


def test_adtte_has_an_endpoint_for_each_parameter():
    shared_columns = {"USUBJID": PATIENT_IDS, "ARM": list("ABABAB")}
    progression = {"PARAMCD": "PFS", "AVAL": range(2, 8), "CNSR": 0, "EVNTDESC": "Progression"}
    survival = {"PARAMCD": "OS", "AVAL": MONTHS, "CNSR": INDICATORS, "EVNTDESC": list("CCCDDD")}
    table = pd.concat([pd.DataFrame(shared_columns | rows) for rows in (progression, survival)])
    clinical = read_tables(CELLS, table).clinical
    assert [endpoint.time for endpoint in clinical.endpoints] == ["OS AVAL", "PFS AVAL"]
    assert get_event_ids(clinical) == PATIENT_IDS[3:]
    assert get_event_ids(clinical, "PFS CNSR") == PATIENT_IDS
    assert clinical.variable_names == ["ARM"]


def build_dated_columns(event_column, statuses):
    dates = ["2016-03-14", "2017-03-14", "2018-03-14", None, None, None]
    return {"Diagnosis": "2015-03-14", event_column: dates, "Last seen": "2020-03-14", **statuses}


@pytest.mark.parametrize(
    ("event_column", "statuses"),
    [
        ("Date of death", {"Status": ["Dead", "Dead"] + ["Alive"] * 4}),
        ("Date of death", {"Dead": [1, 1, 0, 0, 0, 0]}),
        ("Date of relapse", {"Relapse": ["yes", "yes"] + ["no"] * 4}),
    ],
)
def test_status_conflict_excludes_the_patient_from_a_derived_endpoint(event_column, statuses):
    notices = NoticeRecorder()
    clinical = read_clinical(build_dated_columns(event_column, statuses), progress=notices)
    assert "P3" not in clinical.get_outcome(None, None, None).table.index
    assert f'for whom "{event_column}" records one (P3)' in notices.text


def test_derived_endpoint_censors_another_cause_of_death_at_its_date():
    columns = build_dated_columns("Date of death", {"Status": ["DOD", "DOD", "DOC"] + ["NED"] * 3})
    table = read_clinical(columns, codings=["Status=DOD"]).get_outcome(None, None, None).table
    assert table.loc["P3"].tolist() == [1096, False]


def test_status_conflict_is_reported_for_a_supplied_time():
    columns = {"os_months": MONTHS, "os_event": [1, 1, 0, 0, 0, 0]}
    columns["death_date"] = ["2016-03-14", "2017-03-14", "2018-03-14", None, None, None]
    read_clinical(columns, progress=(notices := NoticeRecorder()))
    assert 'for whom "death_date" records one (P3)' in notices.text


@pytest.mark.parametrize("event_value", [[1, 2], ("1", "2"), "1,2", "1, 2"])
def test_event_value_takes_several_values(event_value):
    columns = {"months": MONTHS, "status": [2, 1, 2, 0, 0, 0]}
    clinical = read_clinical(columns, time="months", event="status", event_value=event_value)
    assert get_event_ids(clinical) == PATIENT_IDS[:3]


@given(st.sets(st.sampled_from(["1", "2", "1,2", "Dead", "Dead, other", "other"]), min_size=1))
def test_event_value_selects_exactly_the_listed_values(values):
    statuses = ["1", "2", "1,2", "Dead", "Dead, other", "other"]
    columns = {"months": MONTHS, "status": statuses}
    clinical = read_clinical(columns, time="months", event="status", event_value=values)
    assert set(clinical.get_outcome(None, None, None).event_codes) == values


@pytest.mark.parametrize(("stored", "expected"), [(None, ()), ("1,2", ("1,2",)), (0, ("0",))])
def test_endpoint_reads_a_single_stored_value(stored, expected):
    assert Endpoint(time="months", event="status", event_value=stored).event_value == expected
