"""Reduce a table with a row for each sample, diagnosis or treatment to one row for each patient."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import EventValues
from nicheboard.analysis.core.errors import InputError, format_count, format_list, quote_name
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.data.outcome_names import is_last_contact_name

from ..identifiers import format_ids
from .derived_endpoints import DerivedEndpoint
from .endpoint_sources import EndpointSource, infer_endpoint_sources, resolve_endpoint_source
from .gdc import find_secondary_rows
from .row_groups import MergedRows, RowGroups, describe_rules

_LATEST_RULE = "the latest is taken"
_EARLIEST_RULE = "the earliest is taken"
_ANY_EVENT_RULE = "an event in any row counts"


def merge_repeated_rows(
    rows: pd.DataFrame,
    source_name: str,
    endpoints: Sequence[Endpoint],
    codings: Mapping[str, EventValues],
    start: str | None,
) -> MergedRows:
    """Merge `rows`, which are indexed by patient. A missing value agrees with any other.

    A column in which some patient's rows disagree is left out, unless it belongs to an endpoint.
    `endpoints`, `codings` and `start` are those that the user chose.

    Raises:
        InputError: a patient's rows disagree on an endpoint, and no rule resolves that.
    """
    if rows.index.is_unique:
        return MergedRows(rows, (), ())
    groups = RowGroups.from_rows(rows, codings)
    sources = _list_sources(groups, endpoints, start)
    endpoint_columns = {name for source in sources for name in _list_columns(source)}
    secondary_mask = find_secondary_rows(rows).to_numpy()
    variable_columns = [name for name in rows.columns if name not in endpoint_columns]
    rows = rows.assign(**{name: rows[name].mask(secondary_mask) for name in variable_columns})
    by_patient = rows.groupby(level=0, sort=False)
    patients = by_patient.first()
    disagreement_mask = by_patient.nunique() > 1
    varying_columns = list(rows.columns[disagreement_mask.any()])
    rules: dict[str, str] = {}
    for source in sources:
        for name, rule, rank, is_resolved in _iter_rules(groups, source):
            if name in varying_columns and name not in rules:
                rules[name] = rule
                patients[name] = groups.select_values(name, rank)
                disagreement_mask[name] &= ~is_resolved.groupby(groups.patient_ids).all()
    _validate_endpoints(disagreement_mask.drop(columns=variable_columns), source_name)
    dropped_columns = [name for name in varying_columns if name not in endpoint_columns]
    notices = [
        f"{len(rows):,} rows are merged into those of {format_count(len(patients), 'patient')}."
    ]
    if secondary_mask.any():
        notices.append("where a patient has several diagnoses, the primary one is used.")
    notices += describe_rules("of a patient's values", rules)
    if dropped_columns:
        notices.append(
            "these columns are left out, as a patient's rows disagree in them: "
            f"{format_list(dropped_columns, len(dropped_columns))}."
        )
    patients = patients.drop(columns=dropped_columns)
    return MergedRows(patients, tuple(rules), tuple(notices), tuple(dropped_columns))


def _list_sources(
    groups: RowGroups, endpoints: Sequence[Endpoint], start: str | None
) -> list[EndpointSource]:
    """Return the endpoints that the merged table will have, the specified ones first."""
    rows = groups.rows
    named_endpoints = (
        endpoint for endpoint in endpoints if endpoint.time in rows and endpoint.event in rows
    )
    sources = [resolve_endpoint_source(rows, endpoint, start) for endpoint in named_endpoints]
    for candidate in infer_endpoint_sources(rows, start):
        is_new = all(candidate.event != source.event for source in sources)
        if is_new and _is_readable(groups, candidate):
            sources.append(candidate)
    return sources


def _is_readable(groups: RowGroups, source: EndpointSource) -> bool:
    """Return whether `source` has a recognisable status, and times for censored rows too."""
    if isinstance(source, DerivedEndpoint):
        return True
    event_mask = groups.find_events(source.event, source.time)
    if event_mask is None:
        return groups.rows[source.event].dtype.kind == "f"
    return bool(event_mask.all() or groups.rows[source.time][~event_mask].notna().any())


def _list_columns(source: EndpointSource) -> list[str]:
    if isinstance(source, Endpoint):
        return [source.time, source.event]
    return list(
        filter(None, [source.start, source.status, *source.event_time_columns, *source.end_columns])
    )


def _iter_rules(
    groups: RowGroups, source: EndpointSource
) -> Iterator[tuple[str, str, pd.Series, pd.Series]]:
    """Yield the rule for each column of `source` that may differ between a patient's rows.

    Each item is the column name, a description of the rule, the rank of each row (the lowest is
    selected), and a mask of the rows for which the rule resolves a disagreement.

    Only a last contact and a first recurrence can validly differ between rows. A time such as "OS
    months" cannot: its rows may belong to two people, or start at different dates.
    """
    if isinstance(source, Endpoint):
        if not is_last_contact_name(source.time):
            return
        source = DerivedEndpoint(None, (), (source.time,), source.event)
    all_rows_mask = pd.Series(True, groups.rows.index)
    is_consistent = all_rows_mask
    if source.status:
        event_mask = groups.find_events(source.status, source.kind.time_name)
        if event_mask is None:
            is_consistent = groups.aggregate_by_patient(groups.rows[source.status], "nunique").le(1)
            is_consistent &= bool(source.event_time_columns)
        else:
            # A recurrence with its own time counts regardless of the rows of other diagnoses.
            if source.is_survival or not source.event_time_columns:
                is_consistent = _find_consistent_histories(
                    groups, source, source.status, event_mask
                )
            yield source.status, _ANY_EVENT_RULE, (~event_mask).astype(float), is_consistent
    # Without a time of its own, the event is dated by the last contact.
    is_end_resolved = all_rows_mask if source.event_time_columns else is_consistent
    for name in filter(is_last_contact_name, source.end_columns):
        yield name, _LATEST_RULE, groups.rank_times(name, -1), is_end_resolved
    if not source.is_survival:
        for name in source.event_time_columns:
            yield name, _EARLIEST_RULE, groups.rank_times(name, 1), all_rows_mask


def _find_consistent_histories(
    groups: RowGroups, source: DerivedEndpoint, status: str, event_mask: pd.Series
) -> pd.Series:
    """Return a mask of the rows of patients with no event, or one that no later row contradicts."""

    def combine_times(names: Sequence[str]) -> pd.DataFrame:
        times = pd.concat([groups.rank_times(name, 1) for name in names], axis=1)
        return times.replace([-np.inf, np.inf], np.nan)

    statuses = groups.rows[status]
    end_times = combine_times(source.end_columns).max(axis=1)
    event_times = (
        combine_times(source.event_time_columns).min(axis=1)
        if source.event_time_columns
        else end_times
    )
    event_times = event_times.where(event_mask)
    first_time = groups.aggregate_by_patient(event_times, "min")
    censored_mask = statuses.notna() & ~event_mask
    is_contradicted = censored_mask & (first_time.isna() | end_times.gt(first_time))
    if not source.event_time_columns:
        is_contradicted |= end_times.gt(first_time)
    has_event = groups.aggregate_by_patient(event_mask, "any")
    has_one_event_code = groups.aggregate_by_patient(statuses.where(event_mask), "nunique").eq(1)
    is_resolved = has_one_event_code & ~groups.aggregate_by_patient(is_contradicted, "any")
    has_one_status = groups.aggregate_by_patient(statuses, "nunique").le(1)
    return is_resolved.where(has_event, has_one_status).astype(bool)


def _validate_endpoints(disagreement_mask: pd.DataFrame, source_name: str) -> None:
    """Raise one `InputError` that names every endpoint column in which rows disagree."""
    if disagreement_mask.any(axis=None):
        patient_ids = format_ids(disagreement_mask.index[disagreement_mask.any(axis=1)], "patient")
        column_names = format_list(
            map(quote_name, disagreement_mask.columns[disagreement_mask.any()])
        )
        raise InputError(
            f"{source_name}: the rows of a patient disagree on the outcome, in {column_names} "
            f"({patient_ids}). Which row is right? Correct or remove the others, or give the rows "
            "different ids if they are of different people."
        )
