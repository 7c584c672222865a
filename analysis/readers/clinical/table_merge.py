"""Merge a new clinical table into the one that a study has."""

from collections.abc import Collection, Sequence

import pandas as pd
from natsort import natsorted

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.data.endpoints import Outcome, parse_codings, to_labels

from ..identifiers import find_identifying_columns
from ..tables.column_parser import normalise_label
from .derived_endpoints import DerivedEndpoint
from .endpoint_detection import DetectedEndpoints
from .endpoint_sources import EndpointSource
from .previous_table import PreviousEndpoint, PreviousTable


def merge_tables(
    previous_table: PreviousTable,
    new_rows: pd.DataFrame,
    patient_ids: Sequence[str],
    withheld_columns: Collection[str],
    allowed_identifiers: Collection[str],
) -> pd.DataFrame:
    """Return the stored values, overwritten by the non-missing values of `new_rows`.

    The rows are in the order of `patient_ids`. Stored columns that could identify a patient, or
    that are in `withheld_columns`, are dropped unless they are in `allowed_identifiers`.
    """
    stored_rows = previous_table.supplied_columns
    identifiers = find_identifying_columns(
        stored_rows.columns,
        allowed_identifiers,
        is_patient_table=True,
        flagged_columns=withheld_columns,
    )
    stored_rows = stored_rows.drop(columns=identifiers)
    known_ids = {*stored_rows.index, *new_rows.index}
    index = pd.Index([name for name in patient_ids if name in known_ids], name="patient")
    stored_rows = stored_rows.reindex(index)
    new_rows = new_rows.reindex(index)
    columns = {name: stored_rows[name] for name in stored_rows.columns}
    for name in new_rows.columns:
        is_stored = name in stored_rows
        columns[name] = (
            _merge_column(columns[name], new_rows[name]) if is_stored else new_rows[name]
        )
    return pd.DataFrame(columns, index)


def validate_update(
    previous_table: PreviousTable,
    new_rows: pd.DataFrame,
    endpoints: DetectedEndpoints,
    options: ColumnOptions,
) -> None:
    """Raise `InputError` if `endpoints` would misread the stored values that `new_rows` retain."""
    patients = endpoints.clinical.patients
    specified_events = {*parse_codings(options.codings, patients.columns)}
    if options.event:
        specified_events.add(endpoints.sources[0].event)
    previous_by_source = {
        (endpoint.source.time, endpoint.source.event): endpoint
        for endpoint in previous_table.endpoints
    }
    for source, outcome in zip(endpoints.sources, endpoints.outcomes, strict=True):
        previous = previous_by_source.get((source.time, source.event))
        is_redefined = previous is None
        if previous and source.event == outcome.endpoint.event:
            _validate_same_date(source, previous_table.clinical.patients, new_rows, patients)
            is_redefined = _validate_retained_statuses(previous, outcome, new_rows)
        if is_redefined and source.event in specified_events:
            retained_columns = (
                name for name in (source.time, source.event) if name not in new_rows
            )
            previous_table.clinical.provenance.validate_new_endpoint(*retained_columns)


def _validate_same_date(
    source: EndpointSource,
    stored_rows: pd.DataFrame,
    new_rows: pd.DataFrame,
    merged_rows: pd.DataFrame,
) -> None:
    """Raise `InputError` if a new status would be paired with an old time, or the reverse."""
    if not isinstance(source, DerivedEndpoint):
        requirements: list[tuple[str, tuple[str, ...]]] = [
            (source.event, (source.time,)),
            (source.time, (source.event,)),
        ]
    else:
        # A date of last contact can be updated alone, as can a status with its own event date.
        requirements = [] if source.event_time_columns else [(source.event, source.end_columns)]
    for changed_name, required_names in requirements:
        old_values, new_values = (
            table.reindex(index=merged_rows.index, columns=required_names)
            for table in (stored_rows, new_rows)
        )
        old_column = stored_rows[changed_name].reindex(merged_rows.index)
        is_changed = old_column.notna() & find_changed_values(old_column, merged_rows[changed_name])
        mask = is_changed & old_values.notna().any(axis=1) & new_values.isna().all(axis=1)
        if mask.any():
            raise InputError(
                f'The new table changes "{changed_name}" but gives no "{required_names[0]}" for '
                f"{format_list(mask.index[mask])}. A follow-up time and its status must be of the "
                "same date: give both, or replace the table instead of merging.",
                options=["replace"],
            )


def _validate_retained_statuses(
    previous: PreviousEndpoint, outcome: Outcome, new_rows: pd.DataFrame
) -> bool:
    """Return whether any retained status is recoded, and raise if new codes are the cause."""
    event = outcome.endpoint.event
    statuses = to_labels(new_rows.get(event, pd.Series())).dropna()
    old_events, new_events = previous.outcome.table["event"].align(outcome.table["event"], "inner")
    recoded_mask = old_events.ne(new_events) & ~old_events.index.isin(statuses.index)
    if recoded_mask.any() and not previous.status_codes.issuperset(statuses):
        raise InputError(
            f'The new table codes "{event}" differently from the study, which would change the '
            f"status of {format_list(recoded_mask.index[recoded_mask])}. Use the study's codes, or "
            "give a status for every patient."
        )
    return bool(recoded_mask.any())


def find_changed_values(old_column: pd.Series, new_column: pd.Series) -> pd.Series:
    """Return a mask of where two columns with the same index differ, compared as labels."""
    has_value = old_column.notna() | new_column.notna()
    return to_labels(old_column).ne(to_labels(new_column)) & has_value


def _merge_column(stored_values: pd.Series, new_values: pd.Series) -> pd.Series:
    """Fill the missing `new_values` from `stored_values`, keeping the stored label spellings."""
    retained_mask = new_values.isna() & stored_values.notna()
    is_numeric = new_values.dtype.kind == "f"
    if is_numeric and (stored_values.dtype.kind == "f" or not retained_mask.any()):
        return new_values.fillna(stored_values) if retained_mask.any() else new_values
    stored_labels = to_labels(stored_values)
    spellings = {normalise_label(label): label for label in stored_labels.dropna()}
    labels = to_labels(new_values).map(
        lambda label: spellings.get(normalise_label(label), label), na_action="ignore"
    )
    labels = labels.astype(object).mask(retained_mask, stored_labels)
    # The new table may have corrected the only non-numeric entry of a numeric column.
    numbers = pd.to_numeric(labels, errors="coerce")
    if is_numeric and numbers.count() == labels.count():
        return numbers.astype(float)
    return labels.astype(
        pd.CategoricalDtype(pd.Index(natsorted(set(labels.dropna())), dtype=object))
    )
