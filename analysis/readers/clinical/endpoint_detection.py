"""Find the endpoints of a clinical table: specified, inherited or recognised by name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions, EventValues
from nicheboard.analysis.core.errors import AmbiguousInputError, InputError, format_list, quote_name
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.competing_risks import is_overall_survival
from nicheboard.analysis.data.endpoints import (
    Endpoint,
    Outcome,
    parse_codings,
    read_outcome,
    resolve_coding,
    resolve_endpoint,
    to_labels,
)
from nicheboard.analysis.data.event_codes import format_code_counts
from nicheboard.analysis.data.provenance import EndpointDerivation

from .derived_endpoints import (
    DerivedEndpoint,
    build_derived_endpoint,
    find_date_columns,
    infer_derived_endpoints,
)
from .endpoint_sources import EndpointSource, infer_endpoint_sources, resolve_endpoint_source
from .previous_table import PreviousEndpoint
from .status_conflicts import StatusConflict, find_status_conflict


@dataclass(frozen=True)
class UnresolvedEndpoint:
    """Two columns that look like an endpoint but could not be read as one.

    Attributes:
        reason: the error message.
        option: the Python keyword that would resolve an ambiguity, if that is the reason.
        options: all Python keywords that could resolve the error.
    """

    time: str
    event: str
    reason: str
    option: str | None
    options: tuple[str, ...] = ()

    def format_notice(self) -> str:
        """Return a notice that gives the reason and names the `options`."""
        notice = f'Not used as an endpoint: "{self.time}" and "{self.event}". {self.reason}'
        if self.options:
            notice += f" See the option {' or '.join(map(quote_name, self.options))}."
        return notice


@dataclass(frozen=True, eq=False)
class DetectedEndpoints:
    """A clinical table with its endpoints.

    Attributes:
        outcomes: the survival data of each endpoint. The first is the default.
        sources: for each of `outcomes`, the supplied columns from which it was read.
        unresolved: the candidates that could not be read.
        conflicts: the patients who are censored although another column records their event.
    """

    clinical: ClinicalTable
    outcomes: tuple[Outcome, ...]
    sources: tuple[EndpointSource, ...]
    unresolved: tuple[UnresolvedEndpoint, ...]
    conflicts: tuple[StatusConflict, ...]

    @property
    def derivations(self) -> tuple[EndpointDerivation, ...]:
        """The source columns of the endpoints whose time was computed."""
        return tuple(
            source.to_derivation(outcome.endpoint)
            for source, outcome in zip(self.sources, self.outcomes, strict=True)
            if isinstance(source, DerivedEndpoint)
        )


def detect_endpoints(
    patients: pd.DataFrame,
    options: ColumnOptions,
    previous_endpoints: Sequence[PreviousEndpoint],
    progress: Progress,
) -> DetectedEndpoints:
    """Read the endpoint in `options`, the `previous_endpoints`, and any that names suggest.

    Raises:
        InputError: a specified or previous endpoint cannot be read. A suggested endpoint that
            cannot be read is returned as unresolved instead.
    """
    codings = parse_codings(options.codings, patients.columns)
    candidates = [
        _resolve_specified_source(patients, options),
        *(
            _find_previous_source(patients, endpoint, options.start)
            for endpoint in previous_endpoints
        ),
    ]
    required_sources = list(filter(None, candidates))
    outcomes: dict[EndpointSource, Outcome] = {}
    unresolved, conflicts = [], []
    for source in [*required_sources, *infer_endpoint_sources(patients, options.start)]:
        is_required = source in required_sources
        if any(_is_duplicate(source, *accepted, is_required) for accepted in outcomes.items()):
            continue
        try:
            coded_source = _apply_coding(patients, source, codings, previous_endpoints)
            patients, outcomes[source], conflict = _read_source(patients, coded_source, progress)
        except InputError as error:
            if is_required or source.event in codings:
                raise
            option = error.option if isinstance(error, AmbiguousInputError) else None
            unresolved.append(
                UnresolvedEndpoint(source.time, source.event, error.message, option, error.options)
            )
        else:
            if conflict:
                conflicts.append(conflict)
    if unused_columns := codings.keys() - {source.event for source in outcomes}:
        raise InputError(
            f'"{min(unused_columns)}" has a coding but is not the status of any endpoint. Specify '
            "it as the event together with its follow-up time, or remove the coding.",
            options=["codings", "time", "event"],
        )

    unresolved = _filter_unresolved(unresolved, outcomes)
    for candidate in unresolved:
        progress.report_notice(candidate.format_notice())
    if not outcomes:
        progress.report_notice(
            "There is no survival endpoint yet. Specify its follow-up time and event columns."
        )
    # The first endpoint is the default: the user's choice, or else overall survival.
    ranked_sources = [
        *(source for source in outcomes if source in required_sources),
        *(source for source in outcomes if is_overall_survival(outcomes[source])),
        *outcomes,
    ]
    sources = tuple(dict.fromkeys(ranked_sources))
    clinical = ClinicalTable(patients, tuple(outcomes[source].endpoint for source in sources))
    return DetectedEndpoints(
        clinical, tuple(clinical.outcomes.values()), sources, tuple(unresolved), tuple(conflicts)
    )


def _filter_unresolved(
    candidates: Sequence[UnresolvedEndpoint], sources: Collection[EndpointSource]
) -> list[UnresolvedEndpoint]:
    """Return the first candidate of each time column that shares no column with `sources`."""
    # Derived endpoints of different events can end on the same last contact.
    used_columns = {source.time for source in sources if isinstance(source, Endpoint)}
    used_columns |= {source.event for source in sources}
    candidate_by_time = {
        candidate.time: candidate
        for candidate in reversed(candidates)
        if used_columns.isdisjoint((candidate.time, candidate.event))
    }
    return list(reversed(candidate_by_time.values()))


def _resolve_specified_source(
    patients: pd.DataFrame, options: ColumnOptions
) -> EndpointSource | None:
    if not (options.time or options.event or options.event_value):
        return None
    endpoint = resolve_endpoint(patients, options.time, options.event, options.event_value)
    return resolve_endpoint_source(patients, endpoint, options.start)


def _find_previous_source(
    patients: pd.DataFrame, previous: PreviousEndpoint, start: str | None
) -> EndpointSource | None:
    """Return the source of `previous`, without its coding, if `patients` still has its columns."""
    stored_endpoint = previous.outcome.endpoint
    source = Endpoint(time=previous.source.time, event=previous.source.event)
    if stored_endpoint.time in patients and stored_endpoint.event in patients:
        return Endpoint(time=stored_endpoint.time, event=stored_endpoint.event)
    if not (previous.derivation and source.time in patients and source.event in patients):
        return None
    # A newer table can add columns, such as a date of death, that belong to this follow-up.
    for candidate in infer_derived_endpoints(patients, start):
        event_columns = (candidate.status, *candidate.event_time_columns)
        if source.time in candidate.end_columns and source.event in event_columns:
            return candidate if source.event == candidate.event else replace(candidate, status=None)
    if source.time in find_date_columns(patients):
        return build_derived_endpoint(patients, source, start)
    return None


def _apply_coding(
    patients: pd.DataFrame,
    source: EndpointSource,
    codings: Mapping[str, EventValues],
    previous_endpoints: Sequence[PreviousEndpoint],
) -> EndpointSource:
    """Return `source` with the specified coding, or else the previous one, or else the inferred."""
    if isinstance(source, DerivedEndpoint) and not source.status:
        return source
    time = source.kind.time_name if isinstance(source, DerivedEndpoint) else source.time
    endpoint = Endpoint(
        time=time,
        event=source.event,
        event_value=source.event_value or codings.get(source.event, ()),
    )
    previous = next(
        (item for item in previous_endpoints if item.source.event == source.event), None
    )
    if previous and not endpoint.event_value:
        endpoint = _apply_previous_coding(patients, endpoint, previous)
    else:
        endpoint = resolve_coding(patients, endpoint)
    if isinstance(source, DerivedEndpoint):
        return replace(source, event_value=endpoint.event_value)
    return endpoint


def _apply_previous_coding(
    patients: pd.DataFrame, endpoint: Endpoint, previous: PreviousEndpoint
) -> Endpoint:
    """Return `endpoint` with the coding of `previous`, which does not extend to new codes."""
    codes = to_labels(patients[endpoint.event])
    outcome = previous.outcome
    present_codes = set(codes.dropna())
    event_codes = tuple(code for code in outcome.event_codes if code in present_codes)
    is_explicit = outcome.endpoint.event_value or outcome.is_coding_unconfirmed
    if not is_explicit or present_codes.isdisjoint(previous.status_codes):
        return resolve_coding(patients, endpoint)
    if new_codes := present_codes - previous.status_codes:
        raise AmbiguousInputError(
            f'So far an event was "{endpoint.event}" = {format_list(outcome.event_codes)}, and '
            f"the new table also has {format_list(sorted(new_codes))}. Of "
            f"{format_code_counts(codes)}, specify those that mark an event.",
            "codings",
        )
    if outcome.is_coding_unconfirmed:
        return endpoint
    return endpoint.model_copy(update={"event_value": event_codes or outcome.event_codes})


def _is_duplicate(
    candidate: EndpointSource, source: EndpointSource, outcome: Outcome, is_required: bool
) -> bool:
    """Return whether `candidate` repeats the accepted `source`, whose data is `outcome`."""
    if isinstance(candidate, DerivedEndpoint):
        return candidate.event == source.event or (
            candidate.is_survival and is_overall_survival(outcome) and not is_required
        )
    return candidate.event == source.event or candidate.time == source.time


def _read_source(
    patients: pd.DataFrame, source: EndpointSource, progress: Progress
) -> tuple[pd.DataFrame, Outcome, StatusConflict | None]:
    """Read and report `source`. Return `patients` with any derived columns, and the results."""
    derived_endpoint = None
    if isinstance(source, DerivedEndpoint):
        derived_endpoint = source
        table, endpoint, derivation_text = source.add_columns(patients)
    else:
        table, endpoint, derivation_text = patients, source, ""
    outcome = read_outcome(table, endpoint)
    conflict = find_status_conflict(table, outcome, derived_endpoint)
    if conflict and conflict.is_excluded:
        times = table[endpoint.time].mask(table.index.isin(conflict.patient_ids))
        table = table.assign(**{endpoint.time: times})
        outcome = read_outcome(table, endpoint)
    sentences = ["Endpoint:", outcome.format_summary(), derivation_text, *outcome.exclusion_notes]
    progress.report_notice(" ".join(filter(None, sentences)))
    if conflict:
        progress.report_notice(conflict.message)
    return table, outcome, conflict
