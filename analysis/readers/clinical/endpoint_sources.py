"""The columns of a clinical table from which an endpoint could be read."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.data.outcome_names import find_time_status_pairs, is_death_name

from .derived_endpoints import (
    DerivedEndpoint,
    build_derived_endpoint,
    find_date_columns,
    find_last_contact_endpoint,
    infer_derived_endpoints,
)

type EndpointSource = Endpoint | DerivedEndpoint


def resolve_endpoint_source(
    patients: pd.DataFrame, endpoint: Endpoint, start: str | None
) -> EndpointSource:
    """Return the derived endpoint to which the columns of `endpoint` belong, or else `endpoint`."""
    for candidate in infer_derived_endpoints(patients, start):
        time_columns = (candidate.time, *candidate.event_time_columns)
        if endpoint.event == candidate.event and endpoint.time in time_columns:
            return replace(candidate, event_value=endpoint.event_value)
    if endpoint.time in find_date_columns(patients):
        return build_derived_endpoint(patients, endpoint, start)
    return endpoint


def infer_endpoint_sources(patients: pd.DataFrame, start: str | None) -> Iterator[EndpointSource]:
    """Yield the endpoints that the column names suggest, the likeliest first."""
    derived_endpoints = list(infer_derived_endpoints(patients, start))
    excluded_columns = {
        *find_date_columns(patients),
        *(name for derived in derived_endpoints for name in derived.event_time_columns),
    }
    eligible_columns = [name for name in patients.columns if name not in excluded_columns]
    pairs = [
        Endpoint(time=time, event=event)
        for time, event in find_time_status_pairs(eligible_columns)
        if _is_plausible_duration(patients[time]) and patients[event].notna().any()
    ]
    yield from pairs
    yield from derived_endpoints
    has_survival = any(derived.is_survival for derived in derived_endpoints)
    has_survival |= any(is_death_name(f"{pair.time} {pair.event}") for pair in pairs)
    if not has_survival and (endpoint := find_last_contact_endpoint(patients)):
        yield endpoint


def _is_plausible_duration(column: pd.Series) -> bool:
    """Return whether `column` is neither a 0/1 indicator nor a calendar year."""
    entries = column.dropna()
    is_year = "year" in normalise_name(str(column.name)) and entries.isin(range(1900, 2100)).all()
    return not is_year and not entries.isin([0, 1]).all()
