"""Record where a clinical table came from, and every choice that a later one must inherit."""

from typing import Final

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.data.provenance import ClinicalFiles, hash_files

from .endpoint_detection import DetectedEndpoints
from .patient_rows import PatientRows
from .previous_table import PreviousTable
from .raw_table import RawTable

# These apply to a stored table too. The other clinical options are about reading a file.
ENDPOINT_OPTIONS: Final = {"time", "event", "event_value", "codings", "start"}


def record_provenance(
    file_name: str,
    raw_table: RawTable | None,
    rows: PatientRows | None,
    endpoints: DetectedEndpoints,
    options: ColumnOptions,
    previous_table: PreviousTable | None,
) -> ClinicalFiles:
    """Return the provenance of the table in `endpoints`.

    Without `raw_table` and `rows`, the stored table was re-read and only the endpoint options
    change.
    """
    previous = previous_table.clinical.provenance if previous_table else ClinicalFiles()
    if previous_table:
        options = _add_endpoint_options(options, endpoints)
    if raw_table is None or rows is None:
        merged_options = previous.columns.model_copy(
            update=options.model_dump(include=ENDPOINT_OPTIONS)
        )
        return previous.model_copy(
            update={"columns": merged_options, "derivations": endpoints.derivations}
        )
    visit_columns = rows.visit_columns
    merged_into: tuple[ClinicalFiles, ...] = ()
    derived_columns = [
        name for derivation in endpoints.derivations for name in derivation.added_columns
    ]
    value_count = endpoints.clinical.patients.drop(columns=derived_columns).count().sum()
    has_retained_values = value_count > rows.frame.count().sum()
    if previous_table and has_retained_values:
        visit_columns += tuple(name for name in previous.visit_columns if name not in rows.frame)
        file_fields = previous.model_dump(include={"name", "hashes", "columns"})
        merged_into = (*previous.merged_into, ClinicalFiles(**file_fields))
    return ClinicalFiles(
        name=file_name,
        hashes=hash_files(raw_table.paths),
        columns=options,
        derivations=endpoints.derivations,
        visit_columns=visit_columns,
        merged_into=merged_into,
    )


def _add_endpoint_options(options: ColumnOptions, endpoints: DetectedEndpoints) -> ColumnOptions:
    """Return `options` that reproduce the default endpoint and codings with no previous table."""
    if not options.event and endpoints.sources:
        default = endpoints.sources[0]
        options = options.model_copy(update={"time": default.time, "event": default.event})
    codings = tuple(
        f"{outcome.endpoint.event}={code}"
        for outcome in endpoints.outcomes
        if outcome.endpoint.event_value or outcome.is_coding_unconfirmed
        for code in outcome.event_codes
    )
    return options.model_copy(update={"codings": codings})
