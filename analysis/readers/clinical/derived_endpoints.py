"""Derive follow-up times from dates, or from separate durations to death and to last contact."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import EventValues
from nicheboard.analysis.core.column_names import (
    make_names_unique,
    normalise_name,
    resolve_column_name,
    split_words,
)
from nicheboard.analysis.core.errors import AmbiguousInputError, InputError, format_list, quote_name
from nicheboard.analysis.data.endpoints import Endpoint, read_outcome
from nicheboard.analysis.data.event_codes import NO_EVENT_ENTRIES, is_vital_status
from nicheboard.analysis.data.outcome_names import is_duration_name, is_last_contact_name
from nicheboard.analysis.data.provenance import EndpointDerivation

from ..tables.dates import find_valid_date_orders, is_date_column, parse_date

# Names of the date at which follow-up starts, in order of preference.
_START_PATTERNS = (
    "diagnos|dx", "surg|resect|operat|^op", "random|enrol|inclu|entry|baseline|start|begin",
    "biops|treat|therap|sampl|collect",
)  # fmt: skip
_UNIT_PATTERN = "days|months|years"
# TCGA's "days_to_patient_progression_free" is not an event, and loss to follow-up not a contact.
_NOT_AN_OBSERVATION = "lost|progressionfree"
_MIN_DATE = "1920-01-01"
# The minimum number of values in a start date column, relative to the most complete candidate.
_MIN_START_COMPLETENESS = 0.8


@dataclass(frozen=True)
class _EventKind:
    """The column names that belong to one kind of event.

    Attributes:
        time_pattern: matches the normalised name of the event's date or duration.
        status_pattern: matches the normalised name of its status.
        time_name: the name of the derived time column, without its unit.
        event_name: the name of the derived event indicator.
    """

    time_pattern: str
    status_pattern: str
    time_name: str
    event_name: str


_DEATH = _EventKind(
    "death|died|dead|deceased|^dod$|sterbe|todes|deces",
    "^(os|(overall)?survival|vital|patient|life|followup|last)(status|event)$"
    "|^demographicvitalstatus$|^vitalstatusdemographic$|^(is(the)?)?(patient)?"
    "(dead|death|died|deceased|alive|censor(ed)?)+(status|event|flag|yn|yesno|01)?$",
    "Survival",
    "Died",
)
_RECURRENCE = _EventKind(
    "recur|relaps|progress|rezidiv",
    "^(recurrence|recurred|relapsed?|progress(ion|ed)|[dpr]fs)(status|event|flag|yn|yesno|01)?$"
    "|^(diagnoses)?progressionorrecurrence(diagnoses)?$",
    "Recurrence-free",
    "Recurred",
)
# No column name matches its patterns.
_GENERIC_EVENT = _EventKind("$^", "$^", "Follow-up", "Event")
DERIVED_TIME_NAME: Final = re.compile(
    rf"({_DEATH.time_name}|{_RECURRENCE.time_name}|{_GENERIC_EVENT.time_name}) "
    rf"({_UNIT_PATTERN})(-\d+)?"
)


@dataclass(frozen=True)
class DerivedEndpoint:
    """An endpoint whose follow-up time is computed from several columns.

    Attributes:
        start: the column with the date of time 0. If None, the other columns are durations.
        event_time_columns: when the event occurred, missing if it did not. The earliest counts.
        end_columns: when the patient was last known to be event-free. The latest counts.
        status: the status column. If None, the patients with an event time had the event.
        event_value: the values of `status` that denote an event; empty for the default coding.
        kind: death, recurrence or another event.
    """

    start: str | None
    event_time_columns: tuple[str, ...]
    end_columns: tuple[str, ...]
    status: str | None
    event_value: EventValues = ()
    kind: _EventKind = _GENERIC_EVENT

    @property
    def time(self) -> str:
        """The source column that represents the follow-up time in options and messages."""
        return self.end_columns[0]

    @property
    def event(self) -> str:
        """The source column that shows which patients had the event."""
        return self.status or self.event_time_columns[0]

    @property
    def is_survival(self) -> bool:
        """Whether its event is death."""
        return self.kind is _DEATH

    def to_derivation(self, endpoint: Endpoint) -> EndpointDerivation:
        """Return the record of the source columns of `endpoint`, a result of `add_columns`."""
        added_columns = (endpoint.time,) if self.status else (endpoint.time, endpoint.event)
        return EndpointDerivation(
            time=self.time, event=self.event, start=self.start, added_columns=added_columns
        )

    def find_event_times(self, patients: pd.DataFrame) -> pd.DataFrame:
        """Return each patient's `event` time, if one is filled in, and the `end` of follow-up."""
        end = self._read_times(patients, self.end_columns).max(axis=1)
        event = (
            self._read_times(patients, self.event_time_columns).min(axis=1)
            if self.event_time_columns
            else np.nan
        )
        return pd.DataFrame({"event": event, "end": end})

    def add_columns(self, patients: pd.DataFrame) -> tuple[pd.DataFrame, Endpoint, str]:
        """Return `patients` with the derived columns, their endpoint, and a description of them."""
        start_day = _parse_day_numbers(patients[self.start]) if self.start else 0
        times = self.find_event_times(patients)
        unit = "days" if self.start else re.findall(_UNIT_PATTERN, normalise_name(self.time))[0]
        *_, time_column, indicator_column = make_names_unique(
            [*patients.columns, f"{self.kind.time_name} {unit}", self.kind.event_name]
        )
        endpoint = Endpoint(
            time=time_column, event=self.status or indicator_column, event_value=self.event_value
        )
        table = patients.assign(**{time_column: times["event"].fillna(times["end"]) - start_day})
        if self.event_time_columns:
            if not self.status:
                table[indicator_column] = times["event"].notna().astype(float)
            # The last contact is no substitute for the missing time of an event.
            had_event = read_outcome(table, endpoint).table["event"].reindex(table.index).eq(True)
            table[time_column] = table[time_column].mask(had_event & times["event"].isna())
        return table, endpoint, self._describe_derivation(endpoint)

    def _describe_derivation(self, endpoint: Endpoint) -> str:
        event_times = _format_columns("first", self.event_time_columns)
        last_contacts = _format_columns("last", self.end_columns)
        end = ", or else ".join(filter(None, [event_times, last_contacts]))
        verb = f'runs from "{self.start}" to' if self.start else "is"
        description = f'"{endpoint.time}" {verb} {end}.'
        if not self.status:
            description += f' "{endpoint.event}" is 1 where {event_times} is filled.'
        return description

    def _read_times(self, patients: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
        columns = (patients[name] for name in names)
        return pd.concat(map(_parse_day_numbers, columns) if self.start else columns, axis=1)


def find_date_columns(patients: pd.DataFrame) -> list[str]:
    """Return the text columns that hold dates or have the word "date" in their name."""
    text_columns = patients.select_dtypes("category").items()
    return [
        str(name)
        for name, column in text_columns
        if "date" in split_words(str(name)) or is_date_column(str(name), column.cat.categories[:50])
    ]


def is_event_time_name(name: str) -> bool:
    """Return whether `name`, that of a date or a duration, refers to death or recurrence."""
    return bool(
        re.search(f"{_DEATH.time_pattern}|{_RECURRENCE.time_pattern}", normalise_name(name))
    )


def format_first_visit_column(status: str) -> str:
    """Return the name of the column that dates the first visit with an event in `status`."""
    return f"Date of first {status}"


def build_derived_endpoint(
    patients: pd.DataFrame, endpoint: Endpoint, start: str | None
) -> DerivedEndpoint:
    """Return the derived endpoint whose follow-up ends on the date in `endpoint.time`.

    `endpoint.event` is a status or the date of the event. `start` is the start date column, and is
    inferred if None.
    """
    date_columns = find_date_columns(patients)
    end, event = endpoint.time, endpoint.event
    other_date_columns = [name for name in date_columns if name not in (end, event)]
    if not (start := _find_start_column(patients, other_date_columns, start)):
        raise AmbiguousInputError(
            f'"{end}" holds dates, so follow-up needs a start date. Specify its column. The dates '
            f"are {format_list(date_columns)}.",
            "start",
        )
    kind = _infer_event_kind(event, is_date=event in date_columns)
    if event in date_columns:
        return DerivedEndpoint(start, (event,), (end,), None, (), kind)
    event_times = _filter_names(kind.time_pattern, _drop_last_contacts(other_date_columns))
    if not event_times and format_first_visit_column(event) in date_columns:
        event_times = [format_first_visit_column(event)]
    return DerivedEndpoint(start, tuple(event_times), (end,), event, endpoint.event_value, kind)


def infer_derived_endpoints(patients: pd.DataFrame, start: str | None) -> Iterator[DerivedEndpoint]:
    """Yield the derived endpoints that the column names suggest: from dates, then from durations.

    Within each, overall survival comes first. `start` is the start date column, if specified.
    """
    date_columns = find_date_columns(patients)
    if start_column := _find_start_column(patients, date_columns, start):
        yield from _iter_candidates(
            patients, start_column, [name for name in date_columns if name != start_column]
        )
    numeric_columns = list(patients.select_dtypes("number").columns)
    for unit in _UNIT_PATTERN.split("|"):
        durations = [
            name
            for name in numeric_columns
            if f"{unit}to" in normalise_name(name) and patients[name].notna().any()
        ]
        durations = _filter_names(f"^(?!.*({_NOT_AN_OBSERVATION}))", durations)
        yield from (
            candidate
            for candidate in _iter_candidates(patients, None, durations)
            if candidate.event_time_columns
        )


def find_last_contact_endpoint(patients: pd.DataFrame) -> Endpoint | None:
    """Return the endpoint of the only duration to last contact and the vital status.

    Return None if either is absent, or if another column has the time of death.
    """
    date_columns = find_date_columns(patients)
    time_columns = [
        name for name in patients.columns if name in date_columns or is_duration_name(name)
    ]
    durations = [
        name
        for name in _filter_names("last", filter(is_last_contact_name, time_columns))
        if patients[name].dtype.kind == "f" and patients[name].notna().any()
    ]
    status = _find_status_column(patients, _DEATH, time_columns)
    death_times = _filter_names(_DEATH.time_pattern, _drop_last_contacts(time_columns))
    is_recurrence_time = _filter_names(_RECURRENCE.time_pattern, durations)
    if len(durations) != 1 or not status or death_times or is_recurrence_time:
        return None
    return Endpoint(time=durations[0], event=status)


def _infer_event_kind(event_column: str, is_date: bool) -> _EventKind:
    for kind in (_DEATH, _RECURRENCE):
        pattern = kind.time_pattern if is_date else kind.status_pattern
        if re.search(pattern, normalise_name(event_column)):
            return kind
    return _GENERIC_EVENT


def _iter_candidates(
    patients: pd.DataFrame, start: str | None, time_columns: list[str]
) -> Iterator[DerivedEndpoint]:
    """Yield the endpoints for death and for recurrence that `time_columns` support."""
    last_contacts = list(filter(is_last_contact_name, time_columns))
    # Next to a last contact, a censoring date is the date on which the records were closed.
    last_contacts = _filter_names("^(?!.*(censor|^end|studyend))", last_contacts) or last_contacts
    # The first column represents the endpoint, and the GDC's disease status is rarely filled in.
    last_contacts.sort(key=lambda name: "diseasestatus" in normalise_name(name))
    recurrence_contacts = _filter_names(_RECURRENCE.time_pattern, last_contacts)
    general_contacts = [name for name in last_contacts if name not in recurrence_contacts]
    for kind in (_DEATH, _RECURRENCE):
        event_times = _filter_names(kind.time_pattern, _drop_last_contacts(time_columns))
        status = _find_status_column(patients, kind, time_columns)
        # "Date of relapse or last visit" is both the event time and the end of follow-up.
        combined_column = _find_first_name(kind.time_pattern, last_contacts)
        end_columns = [combined_column] if combined_column else general_contacts
        is_dated_by_end = status and (combined_column or kind is _DEATH)
        if not (end_columns and (event_times or is_dated_by_end)):
            continue
        if kind is _RECURRENCE and not combined_column:
            end_columns = [*end_columns, *_filter_names(_DEATH.time_pattern, time_columns)]
        yield DerivedEndpoint(start, tuple(event_times), tuple(end_columns), status, (), kind)


def _find_status_column(
    patients: pd.DataFrame, kind: _EventKind, time_columns: list[str]
) -> str | None:
    """Return the status column for `kind`.

    A bare "Status" is used for death only if the table has no recurrence times.
    """
    other_columns = [name for name in patients.columns if name not in time_columns]
    if kind is not _DEATH:
        return _find_first_name(
            kind.status_pattern, (name for name in other_columns if patients[name].notna().any())
        )
    candidates = _filter_names(kind.status_pattern, other_columns)
    candidates += [name for name in other_columns if is_vital_status(patients[name])]
    if not _filter_names(_RECURRENCE.time_pattern, time_columns):
        candidates += _filter_names("^(status|event)$", other_columns)
    return next(iter(candidates), None)


def _find_start_column(
    patients: pd.DataFrame, date_columns: list[str], requested_column: str | None
) -> str | None:
    """Return `requested_column`, or else the date at which follow-up most likely starts.

    A date that only some patients have, such as that of a later diagnosis, is not eligible.
    """
    if requested_column:
        return resolve_column_name(
            requested_column, list(patients.columns), "The clinical table", "start"
        )
    candidates = [
        name for name in _drop_last_contacts(date_columns) if not is_event_time_name(name)
    ]
    ranked_columns = [
        name for pattern in _START_PATTERNS for name in _filter_names(pattern, candidates)
    ]
    counts = patients[ranked_columns].count()
    return next(iter(counts.index[counts.ge(_MIN_START_COMPLETENESS * counts.max())]), None)


def _parse_day_numbers(column: pd.Series) -> pd.Series:
    """Return the dates in `column` as days since 1970. Unambiguous dates are already ISO 8601."""
    entries = column.dropna().astype(str)
    entries = entries[~entries.map(normalise_name).isin(NO_EVENT_ENTRIES)]
    dates = pd.to_datetime(entries, format="%Y-%m-%d", errors="coerce")
    if dates.isna().any():
        raise _build_date_error(entries[dates.isna()])
    outliers = entries[~dates.between(_MIN_DATE, pd.Timestamp.now() + timedelta(days=1))]
    if len(outliers):
        raise InputError(
            f'"{column.name}" has {outliers.iloc[0]} for patient {outliers.index[0]}, which is not '
            "a plausible date. Correct it, or leave it empty if there is no such date."
        )
    return (dates - pd.Timestamp(0)).dt.days.reindex(column.index).astype(float)


def _build_date_error(entries: pd.Series) -> InputError:
    """Return the error for `entries` of a date column that are ambiguous or invalid."""
    orders = find_valid_date_orders(entries)
    date_counts = entries.map(lambda entry: len({parse_date(entry, order) for order in orders}))
    if date_counts.max() > 1:
        return AmbiguousInputError(
            f'"{entries[date_counts.idxmax()]}" in "{entries.name}" could have the day or the '
            f"month first. Specify the date order: {' or '.join(orders)}.",
            "date_order",
        )
    return InputError(
        f'"{entries.name}" has "{entries.iloc[0]}" for patient {entries.index[0]}, which is not a '
        "date or is inconsistent with the other dates. Write all its dates like 2021-03-25."
    )


def _filter_names(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the `names` whose normalised form contains a match of `pattern`."""
    return [name for name in names if re.search(pattern, normalise_name(name))]


def _find_first_name(pattern: str, names: Iterable[str]) -> str | None:
    return next(iter(_filter_names(pattern, names)), None)


def _drop_last_contacts(names: list[str]) -> list[str]:
    return [name for name in names if not is_last_contact_name(name)]


def _format_columns(ordinal: str, names: Sequence[str]) -> str:
    """Return the quoted `names`, with "the first of" or "the last of" if there are several."""
    return (f"the {ordinal} of " if names[1:] else "") + " and ".join(map(quote_name, names))
