import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables

from nicheboard.analysis import InputError

CELLS = pd.DataFrame({"patient": ["P1", "P2", "P3"], "x": 0.0, "y": 0.0, "CD3": 1.0})
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d"]
DATE_FORMATS += ["%Y/%m/%d 00:00", "%d%b%Y", "serial"]
START = "2020-01-01"


def read_clinical(columns, **options):
    return read_tables(
        CELLS, pd.DataFrame({"patient": CELLS["patient"], **columns}), **options
    ).clinical


def read_outcomes(columns, **options):
    """Return the [time, event] of each patient, for each endpoint."""
    clinical = read_clinical(columns, **options)
    outcome_tables = (
        clinical.get_outcome(endpoint.time, endpoint.event, None).table
        for endpoint in clinical.endpoints
    )
    return [
        outcome_table[["time", "event"]].to_numpy().tolist() for outcome_table in outcome_tables
    ]


@given(
    st.dates(datetime.date(1995, 1, 1), datetime.date(2015, 1, 1)),
    st.lists(st.integers(0, 3_000), min_size=2, max_size=2),
    st.sampled_from(DATE_FORMATS),
)
def test_derived_endpoint_is_the_same_in_any_date_format(start, days, date_format):
    def format_date(day):
        serial = (day - datetime.date(1899, 12, 30)).days
        return serial if date_format == "serial" else day.strftime(date_format)

    days = [*days, (start.replace(year=2020, day=28) - start).days]  # the 28th shows the order
    ends = [format_date(start + datetime.timedelta(count)) for count in days]
    columns = {"Date of diagnosis": format_date(start), "Last follow-up": ends, "Dead": [1, 0, 1]}
    assert read_outcomes(columns) == [[[days[0], True], [days[1], False], [days[2], True]]]


def test_derived_endpoint_requires_a_date_order_for_ambiguous_dates():
    columns = {"surgery": "01/02/2020", "last_seen": "03/02/2020", "dead": [1, 0, 1]}
    assert read_outcomes(columns, progress=(notices := NoticeRecorder())) == []
    assert "Specify the date order: dmy or mdy" in notices.text
    assert [read_outcomes(columns, date_order=order)[0][0][0] for order in ("dmy", "mdy")] == [
        2,
        60,
    ]


def test_detect_endpoints_derives_survival_and_relapse_from_dates():
    columns = {
        "Diagnosis date": START,
        "Date of relapse": ["no", "2020-01-06", None],
        "Date of death": ["2020-01-11", "alive", None],
        "Last contact": ["2020-01-03", "2020-01-21", "2020-01-31"],
        "Last updated": "2024-01-01",
        "efs_days": [4, 5, 6],
        "efs_event": [1, 1, 0],
    }
    survival, events, relapse = read_outcomes(columns)
    assert survival == [[10, True], [20, False], [30, False]]
    assert events == [[4, True], [5, True], [6, False]]
    assert relapse == [[10, False], [5, True], [30, False]]


def test_derived_endpoint_excludes_a_death_without_a_time():
    columns = {
        "vital_status": ["Dead", "Dead", "Alive"],
        "days_to_death": [10, None, None],
        "days_to_last_follow_up": [2, 5, 30],
    }
    assert read_outcomes(columns, progress=(notices := NoticeRecorder())) == [
        [[10, True], [30, False]]
    ]
    assert "1 without a usable time" in notices.text


def test_derived_endpoint_reads_specified_columns_of_any_name():
    columns = {"a": START, "b": ["2020-01-02", "2020-01-03", "2020-01-05"], "c": [1, 0, 1]}
    with pytest.raises(InputError, match=r"needs a start date.*start="):
        read_outcomes(columns, time="b", event="c")
    assert read_outcomes(columns, time="b", event="c", start="a") == [[[1, 1], [2, 0], [4, 1]]]


@pytest.mark.parametrize("date", ["2020-02-31", "03/2020", "2099-12-31", "1900-01-01"])
def test_derived_endpoint_names_the_patient_of_an_invalid_date(date):
    columns = {"surgery": START, "end": "2020-05-05", "death date": [None, date, None]}
    with pytest.raises(InputError, match=f'{date}"? for patient P2'):
        read_outcomes(columns, time="end", event="death date")


def test_endpoint_rejects_a_time_that_censored_patients_lack():
    with pytest.raises(InputError, match="Only patients with the event have"):
        read_outcomes({"a": [5, None, None], "dead": [1, 0, 0]}, time="a", event="dead")


"""Follow-up times that are derived from dates, or from separate durations."""
