"""REDCap exports: visits, checkboxes, missing data codes and identifier marks."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables, write_file

from nicheboard.analysis import InputError

CELLS = pd.DataFrame({"patient": ["A", "B", "C"], "x": 0.0, "y": 0.0, "CD3": 1.0})
DICTIONARY_HEADER = (
    "field_name,form_name,field_type,field_label,select_choices_or_calculations,identifier"
)


def read_visits(column_names, *visits, **options):
    table = pd.DataFrame(visits, columns=["record_id", *column_names], dtype=object)
    table.insert(1, "redcap_event_name", [f"visit_{index}" for index in range(len(table))])
    return read_tables(CELLS, table, **options).clinical


def get_outcomes(clinical, event=None):
    table = clinical.get_outcome(None, event, None).table
    return {patient: (row.time, row.event) for patient, row in table.iterrows()}


def get_values(clinical, name):
    return [None if pd.isna(value) else value for value in clinical.patients[name]]


def read_export(directory, data, *fields, cells=CELLS, **options):
    write_file(directory, data, "data.csv")
    write_file(directory, "\n".join([DICTIONARY_HEADER, *fields]), "dictionary.csv")
    return read_tables(cells, directory, **options)


@given(
    st.lists(st.lists(st.booleans(), min_size=1, max_size=4), min_size=3, max_size=3),
    st.sampled_from([("time_months", "status"), ("rfs_months", "recurrence")]),
    st.randoms(),
)
def test_merge_visits_takes_the_first_event_or_else_the_last_visit(histories, names, random):
    visits, expected = [], {}
    for patient, events in zip("ABC", histories, strict=True):
        visits += [(patient, 6 * (index + 1), int(flag)) for index, flag in enumerate(events)]
        expected[patient] = (
            6 * (events.index(True) + 1 if any(events) else len(events)),
            any(events),
        )
    random.shuffle(visits)
    assert get_outcomes(read_visits(names, *visits)) == expected


def test_merge_visits_does_not_time_an_event_by_another_visit():
    visits = [
        ("A", 6, 0),
        ("A", None, 1),
        ("B", 6, 0),
        ("B", 12, None),
        ("C", 9, None),
        ("C", None, 1),
    ]
    assert get_outcomes(read_visits(["os_months", "dead"], *visits)) == {
        "B": (6, False),
        "C": (9, True),
    }


def test_merge_visits_selects_the_visit_by_the_specified_coding():
    visits = [("A", 6, 1), ("A", 12, 0), ("A", 18, 1), ("B", 6, 1), ("B", 12, 1)]
    clinical = read_visits(["a", "b"], *visits, time="a", event="b", event_value="0")
    assert get_outcomes(clinical) == {"A": (12, True), "B": (12, False)}


def test_get_outcome_rejects_a_new_endpoint_on_merged_visits():
    clinical = read_visits(["a", "died"], ("A", 6, 0), ("A", 12, 1), ("B", 6, 0))
    with pytest.raises(InputError, match='"a" differed between visits'):
        clinical.get_outcome("a", "died", None)


def test_merge_visits_takes_the_first_relapse_and_the_latest_contact():
    clinical = read_visits(
        ["surgery_date", "recurrence", "relapse_date", "last_contact", "vital_status"],
        ("A", "2020-01-01", "Yes", "2020-01-11", "2020-01-21", "Alive"),
        ("A", None, "Yes", "2020-01-31", "2020-02-10", "Alive"),
        ("A", None, "No", None, "2020-03-01", "Dead"),
        ("B", "2020-01-01", "No", None, "2020-01-31", "Alive"),
        ("B", None, "No", None, "2020-01-21", "Alive"),
    )
    assert get_outcomes(clinical, "recurrence") == {"A": (10, True), "B": (30, False)}
    assert get_outcomes(clinical) == {"A": (60, True), "B": (30, False)}


def test_merge_visits_does_not_end_survival_at_a_recurrence():
    clinical = read_visits(
        ["surgery_date", "followup_date", "recurrence", "dead"],
        ("A", "2020-01-01", "2020-01-11", 1, 0),
        ("A", None, "2020-01-31", 0, 1),
        ("B", "2020-01-01", "2020-01-21", 0, 0),
        time="followup_date",
        event="recurrence",
    )
    assert get_outcomes(clinical) == {"A": (10, True), "B": (20, False)}
    assert get_outcomes(clinical, "dead") == {"A": (30, True), "B": (20, False)}


def test_merge_visits_reports_a_death_followed_by_alive():
    visits = [("A", 6, "Dead"), ("A", 12, "Alive"), ("B", 6, "Alive")]
    read_visits(["os_months", "status"], *visits, progress=(notices := NoticeRecorder()))
    assert '"status" returns from dead to alive for A.' in notices.text


@pytest.mark.parametrize(
    ("name", "unchecked", "checked"),
    [("drug___2", 0, 1), ("Drug (choice=Cisplatin)", "Unchecked", "Checked")],
)
def test_checkbox_is_checked_if_checked_at_any_visit(name, unchecked, checked):
    visits = [("A", unchecked), ("A", checked), ("A", unchecked), ("B", unchecked), ("B", None)]
    assert get_values(read_visits([name], *visits), name) == [checked, unchecked]


def test_checkbox_of_an_unfilled_form_is_missing():
    names = ["age", "baseline_complete", "drug___1", "dose", "therapy_complete"]
    clinical = read_visits(
        names, ("A", 50, 2, 0, None, 0), ("B", 60, 2, 0, 5, 0), ("C", 70, 2, 0, None, 2)
    )
    assert get_values(clinical, "drug___1") == [None, 0, 0]


def test_checkbox_with_a_missing_data_code_is_missing():
    clinical = read_visits(["drug___1", "drug___nask"], ("A", 0, 1), ("B", 0, 0), ("C", 1, 0))
    assert list(clinical.patients) == ["drug___1"]
    assert get_values(clinical, "drug___1") == [None, 0, 1]


@pytest.mark.parametrize("code", ["NASK", "NI", "ASKU", "NAV", "Not asked", "Masked (MSK)"])
def test_mask_missing_codes_masks_redcap_codes(code):
    visits = [("A", code, code), ("A", 61, "II"), ("B", 50, "III"), ("C", code, code)]
    clinical = read_visits(["age", "stage"], *visits)
    assert get_values(clinical, "age") == [61, 50, None]
    assert get_values(clinical, "stage") == ["II", "III", None]


@pytest.mark.parametrize("as_file", [False, True])
def test_mask_missing_codes_masks_negative_nines_among_non_negative_numbers(tmp_path, as_file):
    columns = {"days": [999, -999, 70], "change": [-99, -12, 5]}
    table = pd.DataFrame({"patient": CELLS["patient"], **columns})
    source = write_file(tmp_path, table.to_csv(index=False), "patients.csv") if as_file else table
    clinical = read_tables(CELLS, source).clinical
    assert get_values(clinical, "days") == [999, None, 70]
    assert get_values(clinical, "change") == columns["change"]


def test_mask_missing_codes_keeps_ordinary_abbreviations():
    columns = {"site": ["MSK", "UNC", "MDA"], "growth": ["INV", "NI", "INV"]}
    clinical = read_tables(CELLS, pd.DataFrame({"patient": CELLS["patient"], **columns})).clinical
    assert {name: get_values(clinical, name) for name in columns} == columns


def test_mask_missing_codes_keeps_a_choice_of_the_dictionary(tmp_path):
    field = 'growth,form,radio,Growth,"NI, Non-invasive | I, Invasive",'
    input_data = read_export(tmp_path, "record_id,growth\nA,NI\nB,MSK\nC,I\n", field)
    assert get_values(input_data.clinical, "growth") == ["Non-invasive", None, "Invasive"]


@pytest.mark.parametrize(
    ("label", "column_name"),
    [
        ("Known as", "Known as"),
        ("<b>Known</b>  as:", "Known as:"),
        ("Known as", "Known as (choice=Nickname)"),
        ("Known as", "alias___1"),
        ("Known to friends and family as", "Known to ... family as"),
    ],
)
def test_marked_identifier_is_withheld_unless_kept(tmp_path, label, column_name):
    data = f"Record ID,{column_name},Age\nA,u,50\nB,v,60\n"
    fields = f"alias,form,text,{label},,y", "age,form,text,Age,,"
    assert list(read_export(tmp_path, data, *fields).clinical.patients) == ["Age"]
    assert column_name in read_export(tmp_path, data, *fields, keep=[column_name]).clinical.patients


def test_marked_identifier_of_a_slide_is_withheld(tmp_path):
    cells = CELLS.assign(slide=["s1", "s2", "s3"], patient=["A", "A", "B"])
    data = "record_id,slide,block_label,age\nA,s1,u,50\nA,s2,v,50\nB,s3,w,60\n"
    input_data = read_export(tmp_path, data, "block_label,form,text,Block,,y", cells=cells)
    assert "block_label" not in [*input_data.annotations, *input_data.clinical.patients]


@pytest.mark.parametrize("name", ["redcap_survey_identifier", "Survey Identifier"])
def test_survey_identifier_is_withheld(name):
    assert list(read_visits([name, "age"], ("A", "u", 50), ("B", "v", 60)).patients) == ["age"]


def test_endpoint_rejects_text_in_the_time_of_any_visit():
    visits = [("A", 6, 0), ("A", "about 12", 1), ("B", 6, 0), ("B", 12, 0)]
    with pytest.raises(InputError, match='has "about 12"'):
        read_visits(["months", "died"], *visits, time="months", event="died")


def test_merge_visits_does_not_date_a_death_by_an_earlier_visit():
    clinical = read_visits(
        ["surgery_date", "last_contact", "dead"],
        ("A", "2020-01-01", "2020-01-11", 0),
        ("A", None, None, 1),
        ("B", "2020-01-01", "2020-01-11", 0),
        ("B", None, "2020-01-21", 1),
        ("C", "2020-01-01", "2020-01-31", 0),
    )
    assert get_outcomes(clinical) == {"B": (20, True), "C": (30, False)}
