"""Clinical tables with several rows for each patient."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables

from nicheboard.analysis import InputError

CELLS = pd.DataFrame({"patient": ["P1", "P2", "P3"], "x": 0.0, "y": 0.0, "CD3": 1.0})
HISTORY_COLUMNS = ["vital_status", "days_to_last_followup", "days_to_death"]
OTHER_PATIENTS = [("P2", "Alive", 700, None), ("P3", "Dead", None, 90)]


def read_rows(column_names, rows, **options):
    return read_tables(
        CELLS, pd.DataFrame(rows, columns=["patient", *column_names]), **options
    ).clinical


def get_outcomes(clinical, event=None):
    table = clinical.get_outcome(None, event, None).table
    return {patient: (time, event) for patient, time, event in table.itertuples()}


def test_merge_drops_and_names_every_column_that_disagrees():
    rows = [("P1", 50, "A", 2, 9, 1), ("P1", None, "B", 3, 9, 1), ("P2", 61, "A", 2, 30, 0)]
    names = ["age", "drug", "cycles", "os_months", "os_event"]
    clinical = read_rows(names, rows, progress=(notices := NoticeRecorder()))
    assert list(clinical.patients) == ["age", "os_months", "os_event"]
    assert "rows disagree in them: drug, cycles." in notices.text


@given(st.data(), st.lists(st.integers(2, 900), min_size=2, max_size=5), st.booleans())
def test_merge_reads_a_history_in_any_row_order(data, contact_days, has_died):
    history = [("P1", "Alive", day, None) for day in contact_days]
    history += [("P1", "Dead", None, 1_000)] * has_died + [("P1", None, None, None)]
    rows = data.draw(st.permutations(history + OTHER_PATIENTS))
    expected = (1_000, True) if has_died else (max(contact_days), False)
    outcomes = get_outcomes(read_rows(HISTORY_COLUMNS, rows))
    assert outcomes == {"P1": expected, "P2": (700, False), "P3": (90, True)}


@pytest.mark.parametrize(
    "history",
    [
        [("Dead", None, 100), ("Dead", None, 200)],
        [("Dead", None, 100), ("Alive", 300, None)],
        [("Dead", None, None), ("Alive", 300, None)],
    ],
)
def test_merge_refuses_a_contradictory_history(history):
    with pytest.raises(InputError, match=r"disagree on the outcome.*\(P1\)"):
        read_rows(HISTORY_COLUMNS, [("P1", *row) for row in history] + OTHER_PATIENTS)


@pytest.mark.parametrize("second_row", [(20, 0), (10, 1), (20, 1)])
@pytest.mark.parametrize(
    ("names", "options"), [(["os_months", "os_event"], {}), ("ab", {"time": "a", "event": "b"})]
)
def test_merge_refuses_two_survival_times_or_statuses(second_row, names, options):
    with pytest.raises(InputError, match=r"disagree on the outcome.*\(P1\)"):
        read_rows(names, [("P1", 10, 0), ("P1", *second_row), ("P2", 5, 1)], **options)


def test_merge_dates_a_death_by_the_last_contact_only_if_no_row_is_later():
    names = HISTORY_COLUMNS[:2]
    rows = [("P1", "Alive", 40), ("P1", "Dead", 75), ("P2", "Alive", 9)]
    assert get_outcomes(read_rows(names, rows)) == {"P1": (75, True), "P2": (9, False)}
    with pytest.raises(InputError, match="disagree on the outcome"):
        read_rows(names, [*rows, ("P1", "Dead", 80)])


def test_merge_takes_the_first_relapse_and_the_latest_contact_from_dates():
    rows = [
        ("P1", "2020-01-01", "2020-03-01", "2020-03-01"),
        ("P1", "2020-01-01", "2020-01-21", "2020-02-01"),
        ("P2", "2020-01-01", None, "2020-01-31"),
        ("P2", "2020-01-01", None, "2020-01-11"),
    ]
    clinical = read_rows(["Surgery date", "Relapse date", "Last contact"], rows)
    assert get_outcomes(clinical) == {"P1": (20, True), "P2": (30, False)}


def test_merge_drops_a_varying_status_that_is_not_an_endpoint():
    rows = [("P1", "NO", None), ("P1", "YES", 40), ("P2", "NO", None)]
    clinical = read_rows(["new_tumor_event", "days_to_new_tumor_event"], rows)
    assert (list(clinical.patients), clinical.endpoints) == (["days_to_new_tumor_event"], ())


def test_merge_refuses_two_start_dates():
    rows = [("P1", start, "2021-01-01", "Dead") for start in ("2019-01-01", "2020-01-01")]
    with pytest.raises(InputError, match='disagree on the outcome, in "Surgery date"'):
        read_rows(["Surgery date", "Last contact", "Vital status"], rows)
