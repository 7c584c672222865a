"""The clinical table that a study already has, and the choices that a newer table inherits."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.column_names import find_column, normalise_name
from nicheboard.analysis.core.errors import AmbiguousInputError, InputError, format_list
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Endpoint, Outcome, to_labels
from nicheboard.analysis.data.provenance import EndpointDerivation

from .derived_endpoints import (
    DERIVED_TIME_NAME,
    DerivedEndpoint,
    build_derived_endpoint,
    find_date_columns,
    infer_derived_endpoints,
)
from .raw_table import RawTable
from .typed_rows import find_date_orders


@dataclass(frozen=True, eq=False)
class PreviousEndpoint:
    """A stored endpoint, with all its `status_codes` and, if its time is derived, its sources."""

    outcome: Outcome
    status_codes: frozenset[str]
    derivation: EndpointDerivation | None

    @property
    def source(self) -> Endpoint:
        """The endpoint in terms of the columns that the user supplied."""
        endpoint = self.outcome.endpoint
        if not self.derivation:
            return endpoint
        return endpoint.model_copy(update=self.derivation.model_dump(include={"time", "event"}))


@dataclass(frozen=True, eq=False)
class PreviousTable:
    """A study's stored table. If `is_merged`, values that a new table lacks are retained."""

    clinical: ClinicalTable
    is_merged: bool = True

    @cached_property
    def endpoints(self) -> list[PreviousEndpoint]:
        """The stored endpoints, the default first."""
        derivations = self.clinical.provenance.derivations
        if derivations is None:  # stored by a release that did not record them
            recovered = (
                _infer_derivation(self.clinical, endpoint) for endpoint in self.clinical.endpoints
            )
            derivations = tuple(filter(None, recovered))
        by_time = {derivation.added_columns[0]: derivation for derivation in derivations}
        return [
            PreviousEndpoint(
                outcome,
                frozenset(to_labels(self.clinical.patients[endpoint.event]).dropna()),
                by_time.get(endpoint.time),
            )
            for endpoint, outcome in self.clinical.outcomes.items()
        ]

    @cached_property
    def supplied_columns(self) -> pd.DataFrame:
        """The stored table without the columns that were computed from others."""
        derivations = (endpoint.derivation for endpoint in self.endpoints if endpoint.derivation)
        return self.clinical.patients.drop(
            columns=[name for derivation in derivations for name in derivation.added_columns]
        )

    def merge_reading_options(
        self, options: ColumnOptions, raw_table: RawTable, progress: Progress
    ) -> ColumnOptions:
        """Return `options` completed with the stored sheet, id column, `keep` and date order.

        Raises:
            AmbiguousInputError: `raw_table` lacks the stored sheet or id column.
        """
        stored_options = self.clinical.provenance.columns
        table = raw_table.table
        updates: dict[str, object] = {
            "keep": tuple(dict.fromkeys(stored_options.keep + options.keep))
        }
        if (name := stored_options.clinical_sheet) and not options.clinical_sheet:
            is_same_sheet = normalise_name(raw_table.sheet_name) == normalise_name(name)
            if len(raw_table.sheet_names) > 1 and not is_same_sheet:
                raise AmbiguousInputError(
                    f'The study\'s table was the sheet "{name}", which {table.source} does not '
                    f"have. Choose one of {format_list(raw_table.sheet_names)}.",
                    "clinical_sheet",
                )
            updates["clinical_sheet"] = name
        if (name := stored_options.clinical_patient) and not options.clinical_patient:
            if not find_column([normalise_name(name)], table.columns):
                raise AmbiguousInputError(
                    f'The study\'s table had its patient ids in "{name}", which {table.source} '
                    "does not have. Specify the patient column of the new table.",
                    "clinical_patient",
                )
            updates["clinical_patient"] = name
        if (order := stored_options.date_order) and not options.date_order:
            valid_orders = find_date_orders(table)
            if order in valid_orders or not valid_orders:
                updates["date_order"] = order
            else:
                progress.report_notice(
                    f"{table.source}: its dates cannot be in the order {order}, which was chosen "
                    "for the study's table, so their order is inferred from the values."
                )
        return options.model_copy(update=updates)

    def find_start_column(self, patients: pd.DataFrame) -> str | None:
        """Return the stored start date column, if `patients` has it.

        Raises:
            AmbiguousInputError: follow-up is computed from dates, and the stored start column is
                absent or unknown.
        """
        starts = [endpoint.derivation.start for endpoint in self.endpoints if endpoint.derivation]
        start = next(filter(None, [*starts, self.clinical.provenance.columns.start]), None)
        if start in patients:
            return start
        # An earlier release may have computed a time in a way that cannot be traced any more.
        is_untraced = any(
            DERIVED_TIME_NAME.fullmatch(endpoint.source.time)
            and endpoint.source.time not in patients
            for endpoint in self.endpoints
        )
        date_columns = find_date_columns(patients)
        uses_dates = date_columns and any(
            candidate.start for candidate in infer_derived_endpoints(patients, date_columns[0])
        )
        if (start or is_untraced) and uses_dates:
            origin = f'"{start}", which the new table lacks' if start else "an unrecorded date"
            raise AmbiguousInputError(
                f"Follow-up in this study starts at {origin}. Another start would shift every "
                "survival time, so specify the start date column. The dates are "
                f"{format_list(date_columns)}.",
                "start",
            )
        return None

    def align_column_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rename the columns of `rows` that differ from stored ones only in case or separators."""
        stored_columns = self.clinical.patients.columns
        stored_names = {
            _normalise_separators(name): name for name in stored_columns if name not in rows
        }
        return rows.rename(
            columns={
                name: stored_names.pop(_normalise_separators(name), name)
                for name in rows.columns
                if name not in stored_columns
            }
        )


def _normalise_separators(name: str) -> str:
    """Return `name` in lower case without separators. Signs stay: "CD8+" is not "CD8-"."""
    return re.sub(r"[\s_.()]", "", name.casefold())


def _infer_derivation(clinical: ClinicalTable, endpoint: Endpoint) -> EndpointDerivation | None:
    """Find the source columns that reproduce the stored time of `endpoint`, if it is derived."""
    if not DERIVED_TIME_NAME.fullmatch(endpoint.time):
        return None
    # Computed columns were appended to the table.
    time_index = list(clinical.patients.columns).index(endpoint.time)
    source_table = clinical.patients.iloc[:, :time_index]
    stored_times = clinical.patients[endpoint.time]
    for candidate in _iter_candidates(source_table, clinical.provenance.columns):
        with suppress(InputError):
            coded_candidate = replace(candidate, event_value=endpoint.event_value)
            table, derived, _ = coded_candidate.add_columns(source_table)
            if derived == endpoint and np.array_equal(
                table[derived.time], stored_times, equal_nan=True
            ):
                return candidate.to_derivation(derived)
    return None


def _iter_candidates(patients: pd.DataFrame, options: ColumnOptions) -> Iterator[DerivedEndpoint]:
    """Yield every derived endpoint that `patients` supports, from any start date."""
    date_columns = find_date_columns(patients)
    named_time, named_event = (
        find_column([normalise_name(name or "")], patients.columns)
        for name in (options.time, options.event)
    )
    for start in dict.fromkeys([options.start, *date_columns]):
        with suppress(InputError):
            yield from infer_derived_endpoints(patients, start)
            if named_time in date_columns and named_time and named_event:
                yield build_derived_endpoint(
                    patients, Endpoint(time=named_time, event=named_event), start
                )
