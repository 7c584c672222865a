"""The rows of a clinical table, grouped by patient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import EventValues
from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.data.endpoints import Endpoint, resolve_coding, to_labels
from nicheboard.analysis.data.event_codes import NO_EVENT_ENTRIES, find_default_codes, match_codes


@dataclass(frozen=True, eq=False)
class MergedRows:
    """The result of reducing a table to one row per patient.

    Attributes:
        varying_columns: the columns that differed between a patient's rows and were reduced by a
            rule.
        notices: a description of each rule that was applied.
        dropped_columns: the columns that differed between a patient's rows and were omitted.
    """

    patients: pd.DataFrame
    varying_columns: tuple[str, ...]
    notices: tuple[str, ...]
    dropped_columns: tuple[str, ...] = ()


def describe_rules(subject: str, rule_by_column: Mapping[str, str]) -> list[str]:
    """Return a notice for each distinct rule, which starts with `subject` and lists its columns."""
    columns_by_rule: dict[str, list[str]] = {}
    for name, rule in rule_by_column.items():
        columns_by_rule.setdefault(rule, []).append(name)
    return [f"{subject}, {rule}: {format_list(names)}." for rule, names in columns_by_rule.items()]


@dataclass(frozen=True, eq=False)
class RowGroups:
    """The rows of a clinical table with their patients.

    `rows` and `patient_ids` share a RangeIndex. `codings` has the specified event values by column.
    """

    rows: pd.DataFrame
    patient_ids: pd.Series
    codings: Mapping[str, EventValues]

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, codings: Mapping[str, EventValues]) -> Self:
        """Group `rows`, which are indexed by patient."""
        patient_ids = rows.index.to_series().reset_index(drop=True)
        return cls(rows.reset_index(drop=True), patient_ids, codings)

    def select_values(self, name: str, rank: pd.Series) -> pd.Series:
        """Return each patient's value in the row of lowest `rank`. A missing rank is skipped."""
        ordered_rows = self.rows[name][rank.dropna().sort_values(kind="stable").index]
        return ordered_rows.groupby(self.patient_ids, sort=False).first()

    def aggregate_by_patient(
        self, values: pd.Series, function: Literal["any", "nunique", "min", "max"]
    ) -> pd.Series:
        """Return for each row the aggregate of its patient's `values`."""
        return values.groupby(self.patient_ids, sort=False).transform(function)

    def find_events(self, event: str, time: str) -> pd.Series | None:
        """Return a mask of the rows with an event in `event`, or None for an unknown coding."""
        codes = to_labels(self.rows[event])
        try:
            endpoint = Endpoint(time=time, event=event, event_value=self.codings.get(event, ()))
            event_value = resolve_coding(self.rows, endpoint).event_value
        except InputError:
            return None
        event_codes = (
            match_codes(codes, event_value) if event_value else find_default_codes(codes, time)
        )
        return codes.isin(event_codes or ())

    def rank_times(self, name: str, direction: int) -> pd.Series:
        """Rank the rows by the column `name`: earliest first if `direction` is 1, latest if -1.

        An invalid date ranks first, so that it is selected and later reported as an error.
        """
        column = self.rows[name]
        if column.dtype.kind == "f":
            return direction * column
        entries = column.dropna().astype(str)
        dates = pd.to_datetime(entries, format="%Y-%m-%d", errors="coerce")
        rank = (direction * (dates - pd.Timestamp(0)).dt.days).astype(float).fillna(-np.inf)
        no_event_mask = entries.map(normalise_name).isin(NO_EVENT_ENTRIES)
        return rank.mask(no_event_mask, np.inf).reindex(column.index)
