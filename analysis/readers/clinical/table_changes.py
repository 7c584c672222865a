"""List the differences between a study's clinical table and its replacement."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Outcome

from .table_merge import find_changed_values

_MAX_EXAMPLES = 3


@dataclass(frozen=True)
class TableChange:
    """One difference between two tables.

    `needs_review` marks a loss of data, or a change that longer follow-up cannot explain.
    """

    title: str
    detail: str
    needs_review: bool = False

    def __str__(self) -> str:
        return f"{self.title}: {self.detail}"


def compare_tables(before: ClinicalTable, after: ClinicalTable) -> list[TableChange]:
    """List the changes to the endpoints, the patients, the columns and the values."""
    return [
        *_iter_endpoint_changes(before, after),
        *_iter_index_changes(before.patients.index, after.patients.index, "patient"),
        *_iter_index_changes(before.patients.columns, after.patients.columns, "column"),
        *_iter_value_changes(before.patients, after.patients),
    ]


def _iter_endpoint_changes(before: ClinicalTable, after: ClinicalTable) -> Iterator[TableChange]:
    old_outcomes, new_outcomes = (
        {(endpoint.time, endpoint.event): outcome for endpoint, outcome in table.outcomes.items()}
        for table in (before, after)
    )
    for key in old_outcomes | new_outcomes:
        title = f"Endpoint {key[0]}"
        if key not in new_outcomes:
            yield TableChange(
                f"{title} removed",
                f"It had {old_outcomes[key].event_count_text}.",
                needs_review=True,
            )
        elif key not in old_outcomes:
            yield TableChange(f"{title} added", new_outcomes[key].format_summary())
        else:
            yield from _iter_outcome_changes(title, old_outcomes[key], new_outcomes[key])
    if old_outcomes and new_outcomes:
        old_default = next(iter(old_outcomes))
        new_default = next(iter(new_outcomes))
        if old_default != new_default:
            detail = f'It was "{old_default[0]}" and is now "{new_default[0]}".'
            yield TableChange("Default endpoint changed", detail, needs_review=True)


def _iter_outcome_changes(title: str, before: Outcome, after: Outcome) -> Iterator[TableChange]:
    old_rows, new_rows = before.table.align(after.table, join="inner", axis=0)
    if before.is_coding_unconfirmed and not after.is_coding_unconfirmed:
        yield TableChange(f"{title} has a confirmed coding", after.format_summary())
    if not (old_rows.equals(new_rows) and len(before.table) == len(after.table) == len(old_rows)):
        time_count = int(old_rows["time"].ne(new_rows["time"]).sum())
        yield TableChange(
            f"{title} changed",
            f"From {before.event_count_text} to {after.event_count_text}. The time changes for "
            f"{format_count(time_count, 'patient')}.",
        )
    is_later = new_rows["time"] > old_rows["time"]
    implausible_changes = {
        "with shorter follow-up": new_rows["time"] < old_rows["time"],
        "whose event is moved later": old_rows["event"] & new_rows["event"] & is_later,
        "whose event is withdrawn": old_rows["event"] & ~new_rows["event"],
    }
    for text, mask in implausible_changes.items():
        if mask.any():
            patients = format_count(int(mask.sum()), "patient")
            yield TableChange(
                f"{title} has {patients} {text}", _format_ids(mask.index[mask]), needs_review=True
            )


def _iter_index_changes(before: pd.Index, after: pd.Index, noun: str) -> Iterator[TableChange]:
    if len(removed := before[~before.isin(after)]):
        yield TableChange(
            f"{format_count(len(removed), noun)} removed",
            f"{format_list(removed, 30)}.",
            needs_review=True,
        )
    if len(added := after[~after.isin(before)]):
        yield TableChange(f"{format_count(len(added), noun)} added", f"{format_list(added, 30)}.")


def _iter_value_changes(before: pd.DataFrame, after: pd.DataFrame) -> Iterator[TableChange]:
    before, after = before.align(after, join="inner")
    for name in before.columns:
        if (mask := find_changed_values(before[name], after[name])).any():
            values = zip(mask.index[mask], before[name][mask], after[name][mask], strict=True)
            examples = (
                f"{_format_value(old)} to {_format_value(new)} (patient {patient_id})"
                for patient_id, old, new in values
            )
            yield TableChange(
                f"{format_count(int(mask.sum()), 'value')} of {name} changed",
                f"From {format_list(examples, _MAX_EXAMPLES)}.",
                needs_review=bool(after[name][mask].isna().any()),
            )


def _format_value(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return "missing" if pd.isna(value) else f"{value:.8g}"


def _format_ids(patient_ids: pd.Index) -> str:
    return f"Patient{'s' if len(patient_ids) > 1 else ''} {format_list(patient_ids)}."
