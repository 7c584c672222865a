"""Reduce a table with a row for each visit to one row for each patient."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import EventValues
from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.core.errors import format_list
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.data.event_codes import is_dead_code, is_vital_status
from nicheboard.analysis.data.outcome_names import (
    find_time_status_pairs,
    is_duration_name,
    is_last_contact_name,
    is_outcome_name,
)

from . import redcap
from .derived_endpoints import (
    find_date_columns,
    find_last_contact_endpoint,
    format_first_visit_column,
    infer_derived_endpoints,
    is_event_time_name,
)
from .row_groups import MergedRows, RowGroups, describe_rules

_FOLLOW_UP_NAME = re.compile("(patient|life)?(status|event|time)|last.*|visitdate|date(of)?visit")
_FIRST_RULE = "the first is taken"
_LAST_RULE = "the last is taken"
_EARLIEST_RULE = "the earliest is taken"
_LATEST_RULE = "the latest is taken"
_ANY_CHECKED_RULE = "a tick at any visit counts"
_ANY_EVENT_RULE = "an event at any visit counts"
_SAME_VISIT_RULE = (
    "those of the first visit with the event are taken, or else those of the last visit"
)


def merge_visits(
    rows: pd.DataFrame, endpoints: Sequence[Endpoint], codings: Mapping[str, EventValues]
) -> MergedRows:
    """Merge `rows`, which are indexed by patient and in the order of the export.

    A variable takes its baseline value. `endpoints` and `codings` are those the user specified.
    """
    visits = _VisitGroups.from_rows(rows, codings)
    by_patient = rows.groupby(level=0, sort=False)
    patients = by_patient.first()
    varying_columns = list(rows.columns[by_patient.nunique().max() > 1])
    rules: dict[str, str] = {}
    for time, event in _iter_time_status_pairs(visits.rows, endpoints):
        if rules.keys().isdisjoint((time, event)) and {time, event}.intersection(varying_columns):
            patients = patients.assign(**visits.merge_pair(time, event))
            rules |= dict.fromkeys((time, event), _SAME_VISIT_RULE)
    for name in varying_columns:
        if name not in rules:
            rules[name], rank = visits.choose_rule(name)
            patients[name] = visits.select_values(name, rank)
    notices = describe_rules("of the visits' values", rules)
    notices += [
        notice for name in varying_columns for notice in visits.describe_status_reversals(name)
    ]
    return MergedRows(patients, tuple(varying_columns), tuple(notices))


def _iter_time_status_pairs(
    rows: pd.DataFrame, endpoints: Sequence[Endpoint]
) -> Iterator[tuple[str, str]]:
    """Yield each time and status that must come from one visit, the specified ones first."""
    date_columns = find_date_columns(rows)
    pairs = [(endpoint.time, endpoint.event) for endpoint in endpoints]
    pairs += find_time_status_pairs(name for name in rows.columns if name not in date_columns)
    if endpoint := find_last_contact_endpoint(rows):
        pairs.append((endpoint.time, endpoint.event))
    derived_endpoints = list(infer_derived_endpoints(rows, None))
    pairs += [(derived.time, derived.event) for derived in derived_endpoints]
    # An event that has a column for its own time does not take it from the visit.
    timed_events = {
        (derived.time, derived.event) for derived in derived_endpoints if derived.event_time_columns
    }
    for time, event in pairs:
        is_usable = (
            time in rows and event in rows and event not in date_columns and rows[event].count()
        )
        is_time = is_usable and (time in date_columns or rows[time].dtype.kind == "f")
        if is_time and (time, event) not in timed_events:
            yield time, event


class _VisitGroups(RowGroups):
    """The rules for a table whose rows are visits."""

    def choose_rule(self, name: str) -> tuple[str, pd.Series]:
        """Return the rule for a column outside any pair, and the rank of each visit under it."""
        column = self.rows[name]
        visit_index = self.rows.index.to_series()
        if redcap.is_checkbox(name):
            return _ANY_CHECKED_RULE, visit_index.mask(redcap.find_checked_rows(column), -1)
        is_date = bool(find_date_columns(self.rows[[name]]))
        is_event_time = is_event_time_name(name) and not is_last_contact_name(name)
        if not (_is_follow_up_column(name, column) or (is_date and is_event_time)):
            return _FIRST_RULE, visit_index
        is_time = is_date or is_duration_name(name)
        if not is_time and (event_mask := self.find_events(name, name)) is not None:
            # Visits with the event rank first, from the earliest; then the rest, from the latest.
            event_rank = visit_index - 2 * len(visit_index)
            return _ANY_EVENT_RULE, (-visit_index).mask(event_mask, event_rank)
        if not (is_date or (is_time and column.dtype.kind == "f")):
            return _LAST_RULE, -visit_index
        if is_event_time:
            return _EARLIEST_RULE, self.rank_times(name, 1)
        return _LATEST_RULE, self.rank_times(name, -1)

    def merge_pair(self, time: str, event: str) -> dict[str, pd.Series]:
        """Return both columns from the first visit with the event, or else from the last visit."""
        times, statuses = self.rows[time], self.rows[event]
        event_mask = self.find_events(event, time)
        if event_mask is None:
            event_mask = pd.Series(False, self.rows.index)
        had_event = self.aggregate_by_patient(event_mask, "any")
        candidate_mask = event_mask.where(had_event, statuses.notna()).astype(bool)
        # If the status is filled in for events only, a visit without a status is censored.
        if event_mask.equals(statuses.notna()):
            candidate_mask |= ~had_event
        # Time and status can be on different forms, which is unambiguous for a constant status.
        candidate_mask |= (
            ~self.aggregate_by_patient(candidate_mask & times.notna(), "any")
            & self.aggregate_by_patient(statuses, "nunique").le(1)
            & (~had_event | self.aggregate_by_patient(times, "nunique").eq(1))
        )
        rank = self.rank_times(time, 1).where(had_event, self.rank_times(time, -1))
        rank = rank.fillna(np.inf).where(candidate_mask)
        merged = {time: self.select_values(time, rank), event: self.select_values(event, rank)}
        if times.dtype.kind != "f" and not is_event_time_name(time):
            # The date of the last visit also ends the follow-up of other endpoints.
            last_dates = self.select_values(time, self.rank_times(time, -1)).astype(object)
            event_dates = self.select_values(time, rank.where(had_event)).astype(object)
            is_constant = statuses.groupby(self.patient_ids).nunique().eq(1)[event_dates.index]
            event_dates = event_dates.mask(event_dates.isna() & is_constant, last_dates)
            merged[time] = last_dates.astype(times.dtype)
            if event_dates.ne(last_dates[event_dates.index]).any():
                merged[format_first_visit_column(event)] = event_dates.astype(times.dtype)
        return merged

    def describe_status_reversals(self, name: str) -> list[str]:
        """Return a notice if the vital status `name` changes from dead to alive for any patient."""
        statuses = self.rows[name].dropna().astype(object)
        if not is_vital_status(statuses):
            return []
        by_patient = statuses.map(is_dead_code).groupby(self.patient_ids, sort=False)
        reversal_mask = by_patient.any() & ~by_patient.last()
        patient_ids = format_list(reversal_mask.index[reversal_mask])
        notice = f'"{name}" returns from dead to alive for {patient_ids}.'
        return [f"{notice} Check those records."] if reversal_mask.any() else []


def _is_follow_up_column(name: str, column: pd.Series) -> bool:
    is_named = _FOLLOW_UP_NAME.fullmatch(normalise_name(name)) or is_last_contact_name(name)
    return bool(is_named) or is_outcome_name(name) or is_vital_status(column)
