"""Survival endpoints, and the follow-up time and event indicator that they give each patient."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pandas as pd

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.input_options import EventValues
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import (
    AmbiguousInputError,
    InputError,
    format_count,
    format_exclusion,
    format_list,
)

from .event_codes import (
    build_coding_error,
    find_default_codes,
    infer_event_codes,
    is_ambiguous_indicator,
    is_yes_no,
    resolve_event_codes,
)

_SOURCE = "The clinical table"


class Endpoint(FrozenModel):
    """The `time` and `event` columns of a survival endpoint.

    `event_value` lists the status codes that denote an event. If it is empty, `find_default_codes`
    supplies them.
    """

    time: str
    event: str
    event_value: EventValues = ()


@dataclass(frozen=True)
class Outcome:
    """The survival data of one endpoint.

    Attributes:
        table: the `time` and the boolean `event` of each patient who has both, indexed by patient.
        event_codes: the values of the status column that denote an event.
        exclusion_notes: which patients are absent from `table`, and why.
        deaths_counted: whether deaths without the event count as events.
        untimed_event_count: the number of events among patients without a usable time.
        death_window: how long after the last assessment a death without the event still counts.
        is_coding_unconfirmed: whether an earlier release guessed a coding that the table does not
            establish.
    """

    endpoint: Endpoint
    table: pd.DataFrame
    event_codes: tuple[str, ...]
    exclusion_notes: tuple[str, ...]
    deaths_counted: bool = False
    untimed_event_count: int = 0
    death_window: float | None = None
    is_coding_unconfirmed: bool = False

    @property
    def definition_text(self) -> str:
        """A sentence, without its full stop, that names the columns and the event codes."""
        return (
            f'Time is "{self.endpoint.time}", and an event is "{self.endpoint.event}" = '
            f"{format_list(self.event_codes) or 'a value that no patient has'}"
            f"{', or death' if self.deaths_counted else ''}"
        )

    @property
    def event_count_text(self) -> str:
        """The numbers of events and patients, such as "14 events in 37 patients"."""
        event_count = format_count(int(self.table["event"].sum()), "event")
        text = f"{event_count} in {format_count(len(self.table), 'patient')}"
        if self.untimed_event_count:
            text += f", and {self.untimed_event_count} without a usable time"
        return text

    def format_summary(self) -> str:
        """Return the definition and the event count, from which a user can spot a wrong coding."""
        summary = f"{self.definition_text}: {self.event_count_text}."
        if self.is_coding_unconfirmed:
            summary += " An earlier release of Nicheboard guessed this coding: check it."
        return summary


def resolve_endpoint(
    patients: pd.DataFrame, time: str | None, event: str | None, event_value: EventValues
) -> Endpoint:
    """Return the endpoint whose columns in `patients` the user named as `time` and `event`."""
    if not (time and event):
        raise InputError(
            "An endpoint has two columns. Specify both the follow-up time and the event.",
            options=["time", "event"],
        )
    columns = list(patients.columns)
    endpoint = Endpoint(
        time=resolve_column_name(time, columns, _SOURCE, "time"),
        event=resolve_column_name(event, columns, _SOURCE, "event"),
        event_value=event_value,
    )
    if endpoint.time == endpoint.event:
        raise InputError(
            f'The follow-up time and the event are both "{time}". Specify a column for each.',
            options=["time", "event"],
        )
    return endpoint


def parse_codings(codings: Iterable[str], columns: Collection[str]) -> dict[str, EventValues]:
    """Parse "COLUMN=VALUE" texts into the event values of each column. A column may repeat."""
    values_by_column: dict[str, list[str]] = {}
    for coding in codings:
        # A column name can contain "=" itself, as "Status (1=dead)" does.
        name = max(
            (column for column in columns if coding.startswith(f"{column}=")), key=len, default=None
        )
        name = name or coding.rpartition("=")[0]
        if not (name.strip() and (value := coding[len(name) + 1 :].strip())):
            raise InputError(
                f'"{coding}" needs a column and a value, as in censor=0.', options=["codings"]
            )
        column = resolve_column_name(name.strip(), columns, _SOURCE, "codings")
        values_by_column.setdefault(column, []).append(value)
    return {column: tuple(dict.fromkeys(values)) for column, values in values_by_column.items()}


def resolve_coding(patients: pd.DataFrame, endpoint: Endpoint) -> Endpoint:
    """Return `endpoint` with the coding that the user gave or that the table establishes.

    An inferred coding is made explicit, so that it holds if the columns that imply it are removed.
    """
    if endpoint.event_value:
        return endpoint
    codes = to_labels(patients[endpoint.event])
    other_columns = {
        name: to_labels(patients[name])
        for name in patients.columns
        if name not in (endpoint.time, endpoint.event)
    }
    event_codes = infer_event_codes(codes, endpoint.time, other_columns)
    default_codes = find_default_codes(codes, endpoint.time)
    if event_codes == default_codes and not is_ambiguous_indicator(codes):
        return endpoint
    if not event_codes:
        raise InputError(
            f'No patient has an event in "{endpoint.event}", so it cannot be an endpoint.'
        )
    return endpoint.model_copy(update={"event_value": event_codes})


def is_coding_unconfirmed(patients: pd.DataFrame, endpoint: Endpoint) -> bool:
    """Return whether `endpoint` relies on 1 = event although `patients` does not establish that.

    Earlier releases guessed such codings from the follow-up times.
    """
    codes = to_labels(patients[endpoint.event])
    if endpoint.event_value or not is_yes_no(list(codes.dropna().unique())):
        return False
    try:
        event_value = resolve_coding(patients, endpoint).event_value
    except InputError:
        return True
    return event_value not in ((), find_default_codes(codes, endpoint.time))


def read_outcome(patients: pd.DataFrame, endpoint: Endpoint) -> Outcome:
    """Read `endpoint` from `patients`, which is indexed by patient id.

    Patients with a missing or negative time, or a missing status, are excluded.
    """
    time = patients[endpoint.time]
    if not pd.api.types.is_numeric_dtype(time):
        raise _build_text_time_error(time)
    codes = to_labels(patients[endpoint.event])
    event_codes = _select_event_codes(codes, time, endpoint)
    missing_mask = time.isna()
    if not _has_event_codes_only(codes, time, event_codes):
        missing_mask |= codes.isna()
    negative_mask = ~missing_mask & (time < 0)
    exclusion_notes = (
        *describe_excluded_patients(time.index[missing_mask], "with no follow-up time or status"),
        *describe_excluded_patients(time.index[negative_mask], "with a negative follow-up time"),
    )
    table = pd.DataFrame({"time": time, "event": codes.isin(event_codes)})
    return Outcome(
        endpoint,
        table[~missing_mask & (time >= 0)],
        event_codes,
        exclusion_notes,
        untimed_event_count=int(table["event"][~(time >= 0)].sum()),
    )


def to_labels(column: pd.Series) -> pd.Series:
    """Return `column` as strings, with 3.0 formatted as "3". Missing values stay missing."""
    if pd.api.types.is_numeric_dtype(column):
        return column.map("{:.15g}".format, na_action="ignore").astype(object)
    return column.astype(object)


def describe_excluded_patients(patient_ids: pd.Index, reason: str) -> list[str]:
    """Return a note such as "2 patients with no age were left out (P3, P8).", if there are any."""
    if patient_ids.empty:
        return []
    verb = "was" if len(patient_ids) == 1 else "were"
    return [
        format_exclusion(
            f"{format_count(len(patient_ids), 'patient')} {reason} {verb} left out", patient_ids
        )
    ]


def _build_text_time_error(times: pd.Series) -> InputError:
    """Return the error for non-numeric `times`. The text may be in a row of a discarded visit."""
    labels = times.astype("category").cat.categories.to_series()
    text = next(iter(labels[pd.to_numeric(labels, errors="coerce").isna()]), "")
    patient_ids = times.index[times.eq(text)]
    row = f"patient {patient_ids[0]}" if len(patient_ids) else "a row"
    return InputError(
        f'The follow-up time "{times.name}" must be a number, but {row} has "{text}". Correct '
        "it, or specify another time column.",
        options=["time"],
    )


def _select_event_codes(codes: pd.Series, time: pd.Series, endpoint: Endpoint) -> tuple[str, ...]:
    """Return the event codes of `endpoint`.

    Raises:
        InputError: missing values would exclude every censored patient, which would make the
            survival curve fall to 0.
    """
    if endpoint.event_value:
        event_codes = resolve_event_codes(codes, endpoint.event_value)
    elif (default_codes := find_default_codes(codes, endpoint.time)) is not None:
        event_codes = default_codes
    else:
        raise build_coding_error(codes)
    censored_mask = codes.notna() & ~codes.isin(event_codes)
    if censored_mask.any() and time[censored_mask].isna().all() and time.notna().any():
        raise InputError(
            f'Only patients with the event have a value in "{endpoint.time}". Specify a time '
            "column that also has the follow-up of censored patients.",
            options=["time"],
        )
    if _has_event_codes_only(codes, time, event_codes) and not endpoint.event_value:
        raise AmbiguousInputError(
            f'"{endpoint.event}" is either {event_codes[0]} or missing. If a missing value means '
            f"that no event occurred, specify {event_codes[0]} as the event value.",
            "event_value",
        )
    return event_codes


def _has_event_codes_only(codes: pd.Series, time: pd.Series, event_codes: tuple[str, ...]) -> bool:
    """Return whether the status is filled in for events only, so that missing may mean censored."""
    has_only_events = codes.notna().any() and codes.dropna().isin(event_codes).all()
    return bool(has_only_events and (codes.isna() & time.notna()).any())
