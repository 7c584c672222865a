"""Read a clinical table as one row for each patient of the cell table."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions, EventValues
from nicheboard.analysis.core.column_names import find_column, normalise_name, resolve_column_name
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.endpoints import Endpoint, parse_codings
from nicheboard.analysis.data.outcome_names import find_time_status_pairs, is_outcome_name

from ..column_roles import CONVENTIONAL_NAMES, PATIENT_KEYS, SLIDE_KEYS
from ..identifiers import describe_withheld_columns, find_identifying_columns, format_ids
from ..tables.column_parser import ColumnParser
from ..tables.table import UNNAMED_COLUMN, Table
from . import gdc, redcap
from .cdisc import reshape_parameters
from .id_columns import CLINICAL_PATIENT_KEYS, ROW_KEYS, find_registry_column
from .id_match import IdMatch, find_id_match, match_ids
from .missing_codes import mask_missing_codes
from .previous_table import PreviousTable
from .raw_table import RawTable
from .repeated_rows import merge_repeated_rows
from .typed_rows import parse_matched_rows
from .visits import merge_visits

_FOOTNOTE_PATTERN = re.compile(
    r"(?i)(totals?|sum|mean|average|median|notes?|source)\b|[*#]|(\S+ ){3}"
)


@dataclass(frozen=True, eq=False)
class PatientRows:
    """The clinical rows of a cohort's patients.

    Attributes:
        frame: one row per matched patient, in the order of the cell table.
        withheld_columns: the columns that were omitted because they could identify a patient.
        visit_columns: the columns that differed between a patient's rows and were reduced by a
            rule.
        dropped_columns: the columns that differed between a patient's rows and were omitted.
    """

    frame: pd.DataFrame
    id_match: IdMatch
    withheld_columns: tuple[str, ...]
    visit_columns: tuple[str, ...] = ()
    dropped_columns: tuple[str, ...] = ()


def score_clinical_sheet(column_names: Collection[str]) -> int:
    """Return a score that is highest for the worksheet most likely to be the clinical table."""
    has_endpoint = bool(find_time_status_pairs(column_names))
    outcome_score = has_endpoint + any(map(is_outcome_name, column_names))
    is_slide_sheet = bool(find_column(SLIDE_KEYS, column_names)) and not outcome_score
    return bool(find_column(ROW_KEYS, column_names)) + outcome_score - is_slide_sheet


def read_patient_rows(
    raw_table: RawTable,
    patient_ids: Sequence[str] | None,
    cell_id_column: str | None,
    options: ColumnOptions,
    progress: Progress,
    previous_table: PreviousTable | None = None,
) -> PatientRows:
    """Match `raw_table` to `patient_ids`, remove identifiers and merge each patient's rows.

    If `patient_ids` is None, every row is read. `cell_id_column` is the name of the patient column
    in the cell table, and the first candidate for the id column of `raw_table`.
    """
    table = raw_table.table
    dictionary = raw_table.dictionary

    def report_notice(notice: str) -> None:
        progress.report_notice(f"{table.source}: {notice}")

    if len(raw_table.sheet_names) > 1:
        report_notice(
            f"the sheets are {format_list(raw_table.sheet_names)}. To read another, specify the "
            "sheet of the clinical table."
        )
    visit_columns = redcap.find_visit_columns(table.columns)
    # The first column of a REDCap export is the record id, whatever its name.
    record_id_columns = list(table.columns)[:1] if visit_columns or dictionary else []
    candidate_names = [cell_id_column or "", *PATIENT_KEYS, *record_id_columns, *ROW_KEYS]
    id_match = _match_patients(table, candidate_names, patient_ids, options)
    _validate_distinct_patients(table, id_match)
    if previous_table and previous_table.is_merged:
        id_match = id_match.mark_retained(previous_table.clinical.patients.index)
    _report_unmatched_ids(id_match, table.source, progress)

    data_columns = table.drop_columns([id_match.id_column]).columns
    withheld_columns = find_identifying_columns(
        data_columns,
        options.keep,
        is_patient_table=True,
        flagged_columns=redcap.find_marked_identifiers(data_columns, dictionary),
    )
    for notice in describe_withheld_columns(withheld_columns):
        report_notice(notice)
    masked_table, missing_codes = mask_missing_codes(
        table.drop_columns([id_match.id_column, *withheld_columns]),
        redcap.read_choices(dictionary),
        redcap.is_export(table, dictionary),
    )
    if missing_codes:
        report_notice(f"these are read as missing: {format_list(missing_codes)}.")

    rows = parse_matched_rows(
        redcap.apply_choice_labels(table.with_columns(masked_table.columns), dictionary),
        id_match,
        [*withheld_columns, *visit_columns],
        options.date_order,
        progress,
    )
    rows = reshape_parameters(rows)
    if previous_table:
        rows = previous_table.align_column_names(rows)

    endpoints, codings = _list_selected_endpoints(rows, options, previous_table)
    if visit_columns:
        merged = merge_visits(rows, endpoints, codings)
    else:
        start = _find_start_column(rows, options, previous_table)
        merged = merge_repeated_rows(rows, table.source, endpoints, codings, start)
    frame = merged.patients.loc[id_match.matched_ids].rename_axis("patient")
    for notice in [*merged.notices, *gdc.describe_missing_follow_up(frame, table.columns)]:
        report_notice(notice)
    return PatientRows(
        frame, id_match, tuple(withheld_columns), merged.varying_columns, merged.dropped_columns
    )


def _report_unmatched_ids(id_match: IdMatch, source: str, progress: Progress) -> None:
    if retained_ids := id_match.retained_ids:
        progress.report_notice(
            f"{source} has no row for {format_count(len(retained_ids), 'patient')}, whose values "
            f"stay as they are ({format_list(retained_ids)}).{id_match.leading_zero_hint}"
        )
    if id_match.missing_ids:
        progress.report_notice(
            f"{source}: {id_match.describe_missing_ids('patients')} They are excluded from "
            f"clinical analyses.{id_match.leading_zero_hint}"
        )
    if id_match.extra_ids:
        progress.report_notice(
            f"{source}: rows without cells are not used ({format_list(id_match.extra_ids)})."
        )


def _find_start_column(
    rows: pd.DataFrame, options: ColumnOptions, previous_table: PreviousTable | None
) -> str | None:
    """Return the start date column of `options` or of `previous_table`, if `rows` have it."""
    previous_endpoints = previous_table.endpoints if previous_table else []
    derivations = (endpoint.derivation for endpoint in previous_endpoints if endpoint.derivation)
    names = [options.start, *(derivation.start for derivation in derivations)]
    return find_column(map(normalise_name, filter(None, names)), rows.columns)


def _list_selected_endpoints(
    rows: pd.DataFrame, options: ColumnOptions, previous_table: PreviousTable | None
) -> tuple[list[Endpoint], dict[str, EventValues]]:
    """Return the endpoints and codings that `options` specify or `previous_table` has."""
    previous_endpoints = previous_table.endpoints if previous_table else []
    names = dict.fromkeys(
        [*rows.columns, *(previous_table.clinical.patients.columns if previous_table else ())]
    )
    endpoints = [endpoint.source for endpoint in previous_endpoints]
    codings = {
        endpoint.source.event: endpoint.outcome.event_codes for endpoint in previous_endpoints
    }
    codings |= parse_codings(options.codings, names)
    # An unknown column name is reported later, by `detect_endpoints`.
    time, event = (
        find_column([normalise_name(name or "")], names) for name in (options.time, options.event)
    )
    if time and event:
        endpoints.insert(0, Endpoint(time=time, event=event))
        if options.event_value:
            codings[event] = options.event_value
    return endpoints, {name: value for name, value in codings.items() if value}


def _match_patients(
    table: Table,
    candidate_names: Sequence[str],
    patient_ids: Sequence[str] | None,
    options: ColumnOptions,
) -> IdMatch:
    """Find the id column of `table` and match it to `patient_ids`, or to its own ids if None."""
    if options.clinical_patient:
        id_column: str | None = resolve_column_name(
            options.clinical_patient, table.columns, table.source, "clinical_patient"
        )
    else:
        names = [*filter(None, map(normalise_name, candidate_names)), UNNAMED_COLUMN]
        id_column = find_registry_column(table.columns) or find_column(names, table.columns)

    id_match: IdMatch | None
    if id_column and patient_ids is None:
        id_match = match_ids(table, id_column, _list_table_ids(table, id_column))
    elif id_column and options.clinical_patient:
        id_match = match_ids(table, id_column, patient_ids or [])
    else:
        id_match = find_id_match(table, candidate_names, patient_ids or [])
    if id_match is None:
        raise table.build_error(
            "no column holds the patients' ids. Specify the patient column of the clinical table. "
            f"The columns are {format_list(table.columns, 20)}.",
            options=["clinical_patient"],
        )
    if not id_match.matched_ids:
        raise table.build_error(
            f"{id_match.describe_failure('patient')} Use the same ids in both tables, specify the "
            "patient column of each, or map slides to patients with a slide sheet.",
            options=["patient", "clinical_patient", "slide_sheet"],
        )
    return id_match


def _list_table_ids(table: Table, id_column: str) -> list[str]:
    """Return the distinct values of `id_column`, without footnotes and repeated headers."""
    values = dict.fromkeys(filter(None, ColumnParser(table).parse_text(id_column).to_pylist()))
    return [value for value in values if not _FOOTNOTE_PATTERN.match(value) and value != id_column]


def _validate_distinct_patients(table: Table, id_match: IdMatch) -> None:
    """Raise `InputError` if several matched ids belong to one patient according to `table`.

    Slides that are treated as patients would count one person, and their event, several times.
    """
    patient_column = find_column(CONVENTIONAL_NAMES["patient"], table.columns)
    if not patient_column or normalise_name(id_match.id_column) in CLINICAL_PATIENT_KEYS:
        return
    table_patient_ids = pd.Series(ColumnParser(table).parse_ids(patient_column))
    id_counts = id_match.row_ids.groupby(table_patient_ids, observed=True).nunique()
    if id_counts.max() > 1:
        example = format_ids([str(id_counts.idxmax())], patient_column)
        raise table.build_error(
            f'several patients of the study are the same patient in "{patient_column}" (such as '
            f"{example}). Create the study again with this clinical table, so that each slide is "
            "assigned to its patient."
        )
