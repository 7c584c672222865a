"""Detect patients who are censored by their status although another column records the event."""

from dataclasses import dataclass

import pandas as pd

from nicheboard.analysis.core.errors import format_count, format_list, quote_name
from nicheboard.analysis.data.competing_risks import is_overall_survival
from nicheboard.analysis.data.endpoints import Outcome, to_labels
from nicheboard.analysis.data.event_codes import is_alive_code, is_dead_code, iter_event_indicators

from .derived_endpoints import DerivedEndpoint


@dataclass(frozen=True)
class StatusConflict:
    """The patients with contradictory data in one endpoint.

    `is_excluded` is true if the endpoint's time is derived. Otherwise they remain censored.
    """

    patient_ids: tuple[str, ...]
    message: str
    is_excluded: bool


def find_status_conflict(
    patients: pd.DataFrame, outcome: Outcome, derived_endpoint: DerivedEndpoint | None
) -> StatusConflict | None:
    """Return the conflict in `outcome`, if any. `derived_endpoint` is the source of its time."""
    time = outcome.endpoint.time
    event = outcome.endpoint.event
    codes = to_labels(patients[event])
    censored_ids = outcome.table.index[~outcome.table["event"]]
    # A death from another cause that the user does not count as an event still has a date.
    censored_mask = patients.index.isin(censored_ids) & ~codes.map(is_dead_code)
    if derived_endpoint and derived_endpoint.status and derived_endpoint.event_time_columns:
        times = derived_endpoint.find_event_times(patients)
        conflict_mask = (
            censored_mask & times["event"].notna() & ~_find_censoring_time_rows(codes, times)
        )
        evidence = format_list(map(quote_name, derived_endpoint.event_time_columns))
    elif is_overall_survival(outcome):
        other_columns = {
            name: to_labels(patients[name])
            for name in patients.columns
            if name not in (time, event)
        }
        masks = pd.DataFrame(index=patients.index)
        for indicator in iter_event_indicators(other_columns, "death"):
            deceased_ids = indicator.index[indicator.astype(bool)]
            masks[indicator.name] = censored_mask & patients.index.isin(deceased_ids)
        conflict_mask = masks.any(axis=1)
        evidence = format_list(map(quote_name, masks.columns[masks.any()]))
    else:
        return None
    if not conflict_mask.any():
        return None
    patient_ids = tuple(patients.index[conflict_mask])
    consequence = "They are left out of" if derived_endpoint else "They count as censored in"
    message = (
        f'"{event}" has no event for {format_count(len(patient_ids), "patient")} for whom '
        f"{evidence} records one ({format_list(patient_ids, len(patient_ids))}). {consequence} "
        f'"{time}" until one of the two columns is corrected.'
    )
    return StatusConflict(patient_ids, message, is_excluded=derived_endpoint is not None)


def _find_censoring_time_rows(codes: pd.Series, times: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows whose event time is really the time of last contact.

    This holds for a status code if all of its patients, and at least two, have an event time. For a
    code that means alive, that time must also equal the time of last contact.
    """
    is_plausible = times["event"].notna() & (
        ~codes.map(is_alive_code) | times["event"].eq(times["end"])
    )
    by_code = is_plausible.groupby(codes.fillna(""))
    return by_code.transform("all") & by_code.transform("size").gt(1)
