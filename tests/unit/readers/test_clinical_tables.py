import re

import pandas as pd
import pytest
from quick_runs import NoticeRecorder, read_tables

from nicheboard.analysis import InputError
from nicheboard.analysis.data.outcome_names import find_time_status_pairs

CELLS = pd.DataFrame({"patient": ["P1", "P2", "P3", "P4"], "x": 0.0, "y": 0.0, "CD3": 1.0})


@pytest.fixture
def read_clinical(tmp_path):
    def read_text(text, cells=CELLS, **options):
        (tmp_path / "clinical.csv").write_text(text, "utf-8")
        return read_tables(cells, tmp_path / "clinical.csv", **options).clinical

    return read_text


def format_status_table(name, *values):
    rows = [f"P{number},{10 * number},{value}\n" for number, value in enumerate(values, start=1)]
    return f"patient,months,{name}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("status", "1", "0"),
        ("status", "1.0", "0.0"),
        ("status", "Dead", "alive"),
        ("status", "1:DECEASED", "0:LIVING"),
        ("died", "Yes", "no"),
        ("died", "TRUE", "FALSE"),
        ("alive", "Dead", "Alive"),
    ],
)
def test_endpoint_reads_and_counts_unambiguous_codings(read_clinical, name, event, censored):
    notices = NoticeRecorder()
    text = format_status_table(name, event, censored, censored, "")
    outcome = read_clinical(text, time="months", event=name, progress=notices).get_outcome(
        None, None, None
    )
    assert outcome.table["event"].to_dict() == {"P1": True, "P2": False, "P3": False}
    assert "1 event in 3 patients" in notices.text
    assert "(P4)" in notices.text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("status", "1221"),
        ("status", "0121"),
        ("censor", "0011"),
        ("censor", "1100"),
        ("Censored", "1100"),
        ("alive", "1100"),
        ("status", ["-1", "1", "1", "1"]),
    ],
)
def test_endpoint_requires_an_event_value_for_ambiguous_codes(read_clinical, name, values):
    text = format_status_table(name, *values)
    with pytest.raises(InputError, match="event_value="):
        read_clinical(text, time="months", event=name)
    table = read_clinical(text, time="months", event=name, event_value=values[0])
    events = table.get_outcome(None, None, None).table["event"]
    assert events.tolist() == [value == values[0] for value in values]


def test_clinical_table_excludes_recognised_endpoints_from_variables(read_clinical):
    table = read_clinical(
        "Patient ID,DFS_months,DFS_status,OS_months,OS_status,Surv.Group,age,smoker\n"
        "P1,3,1,9,1,Short,61,1\nP2,20,0,20,0,Long,55,0\n"
    )
    assert [(endpoint.time, endpoint.event) for endpoint in table.endpoints] == [
        ("OS_months", "OS_status"),
        ("DFS_months", "DFS_status"),
    ]
    assert table.variable_names == ["age", "smoker"]


def test_detect_endpoints_reports_an_unresolved_endpoint(read_clinical):
    notices = NoticeRecorder()
    assert (
        read_clinical(format_status_table("status", 1, 2, 2, 1), progress=notices).endpoints == ()
    )
    assert 'Not used as an endpoint: "months" and "status"' in notices.text
    assert 'See the option "event_value" or "codings".' in notices.text


def test_outcome_excludes_and_names_a_negative_time(read_clinical):
    text = format_status_table("status", 1, 1, 0, 0).replace("20", "-12.2")
    outcome = read_clinical(text).get_outcome(None, None, None)
    assert list(outcome.table.index) == ["P1", "P3", "P4"]
    assert outcome.exclusion_notes == (
        "1 patient with a negative follow-up time was left out (P2).",
    )


@pytest.mark.parametrize("missing", ["Unknown", "NA", "Not Done", "[Not Available]", "#N/A", " "])
def test_clinical_table_unifies_spellings_and_masks_missing_text(read_clinical, missing):
    table = read_clinical(f"patient,stage\nP1,IIA\nP2,iia \nP3,IIa\nP4,{missing}\n")
    assert table.patients["stage"].value_counts().to_dict() == {"IIA": 3}


def test_id_match_names_patients_without_a_row(read_clinical):
    notices = NoticeRecorder()
    table = read_clinical("patient,age\np1,50\nP02,60\nP4,70\nMean,about 60\n", progress=notices)
    assert table.patients["age"].to_dict() == {"P1": 50, "P4": 70}
    assert "2 of 4 patients in the cell table have no row (P2, P3)" in notices.text
    assert '"P02": do the ids differ in leading zeros?' in notices.text


def test_id_match_compares_long_and_padded_ids_as_text(read_clinical):
    ids = ["007", "1" * 29 + "2", "1" * 29 + "3", "8"]
    notices = NoticeRecorder()
    text = f"patient,age\n7,40\n{ids[1]},50\n{ids[2]},60\n8,70\n"
    table = read_clinical(text, CELLS.assign(patient=ids), progress=notices)
    assert table.patients["age"].to_dict() == {ids[1]: 50, ids[2]: 60, "8": 70}
    assert "have no row (007)" in notices.text


def test_clinical_table_merges_consistent_rows(read_clinical):
    table = read_clinical("patient,age,sex\nP1,50,\nP1,50.0,F\nP2,60,M\n")
    assert table.patients.loc["P1"].tolist() == [50, "F"]


def test_id_match_accepts_integers_stored_as_floats(read_clinical):
    table = read_clinical("patient,age\n1,50\n2,60\n", CELLS.assign(patient=[1.0, 2.0, 3.0, 4.0]))
    assert list(table.patients.index) == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("patient,age\nQ1,50\n", {}, "shares no patient with the cells"),
        ("patient,days,died\nP1,50,1\nP1,51,1\n", {}, 'disagree on the outcome, in "days" (P1)'),
        ("code,age\nQ1,50\n", {}, "(Option: clinical_patient=)"),
        (
            format_status_table("died", 1, 0),
            {"time": "days", "event": "died"},
            'no column "days". It has months, died. (Option: time=)',
        ),
        (
            format_status_table("died", 1, 0),
            {"time": "months"},
            "both the follow-up time and the event. (Options: time=, event=)",
        ),
        (
            format_status_table("died", 1).replace("10", ">5"),
            {"time": "months", "event": "died"},
            '">5"',
        ),
    ],
)
def test_read_input_explains_an_invalid_clinical_table(read_clinical, text, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_clinical(text, **options)


@pytest.mark.parametrize(
    ("column_names", "pair"),
    [
        (["Overall survival (months)", "Vital status"], [0, 1]),
        (["Relapse Free Status", "Relapse Free Status (Months)"], [1, 0]),
        (["PFS (mo)", "Progression"], [0, 1]),
        (["Time to event", "Death", "Event"], [0, 2]),
        (["OS months", "Event", "Death (1=yes)"], [0, 2]),
        (["Years", "Follow-up time", "Status at last follow-up"], [1, 2]),
    ],
)
def test_find_time_status_pairs_ranks_the_likeliest_first(column_names, pair):
    assert find_time_status_pairs(column_names)[0] == tuple(column_names[index] for index in pair)


def test_detect_endpoints_ignores_a_calendar_year(read_clinical):
    assert not read_clinical("patient,year,status\nP1,2015,1\nP2,2017,0\n").endpoints


@pytest.mark.parametrize(
    ("time", "event", "values"),
    [
        ("Survival months", "Survival", ["No", "No", "Yes", "Yes"]),
        ("Survival months", "overall_survival", [0, 0, 1, 1]),
        ("OS months", "Vital status", [0, 0, 1, 1]),
        ("OS", "OS.cens", [0, 0, 1, 1]),
        ("OS months", "OS status", ["0: Dead", "0: Dead", "1: Alive", "1: Alive"]),
        ("OS months", "OS status", ["Dead", "Relapsed", "Alive", "Alive"]),
        ("DFS months", "DFS status", ["DOD", "AWD", "NED", "NED"]),
        ("OS months", "Death", [1, 1, "", ""]),
    ],
)
def test_endpoint_requires_an_event_value_for_an_ambiguous_name_or_label(
    read_clinical, time, event, values
):
    rows = [f"P{index + 1},{months},{values[index]}" for index, months in enumerate([3, 5, 60, 62])]
    text = "\n".join([f"patient,{time},{event}", *rows])
    assert not read_clinical(text).endpoints
    with pytest.raises(InputError, match="event_value="):
        read_clinical(text, time=time, event=event)
    coded_table = read_clinical(text, time=time, event=event, event_value=f"{values[0]}")
    assert list(coded_table.get_outcome(None, None, None).table["event"])[::2] == [True, False]


"""Reading a clinical CSV file: patient ids, values and endpoints."""
