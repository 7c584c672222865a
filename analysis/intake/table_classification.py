"""Distinguish a clinical table or slide sheet from a cell table, given only its path."""

from contextlib import ExitStack
from pathlib import Path

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.column_names import find_column, normalise_name
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.outcome_names import find_time_status_pairs
from nicheboard.analysis.readers.cells.discovery import discover_sources
from nicheboard.analysis.readers.cells.table_source import TabularCellSource
from nicheboard.analysis.readers.clinical.cdisc import is_adtte
from nicheboard.analysis.readers.clinical.gdc import find_clinical_file
from nicheboard.analysis.readers.clinical.id_columns import ROW_KEYS, find_registry_column
from nicheboard.analysis.readers.clinical.patient_rows import score_clinical_sheet
from nicheboard.analysis.readers.clinical.raw_table import read_raw_table
from nicheboard.analysis.readers.clinical.redcap import find_visit_columns
from nicheboard.analysis.readers.directories import is_container, list_input_files
from nicheboard.analysis.readers.instruments.instrument import PLAIN_TABLE
from nicheboard.analysis.readers.tables.column_parser import ColumnParser
from nicheboard.analysis.readers.tables.table import Table

_MAX_ROWS_PER_PATIENT = 8
# No clinical table is this large.
_MAX_CLINICAL_BYTES = 10**8


def score_clinical_path(path: Path, columns: ColumnOptions, scratch: ExitStack) -> int | None:
    """Score how much `path` resembles a clinical table, or return None if it holds cells.

    A table can be classified as cells even if its position columns were not recognised. An archive
    stays unpacked until `scratch` closes, so that its cells can be read without unpacking it again.
    """
    if path.is_file() and path.stat().st_size > _MAX_CLINICAL_BYTES:
        return None
    # A GDC download has further tables, which may be empty and must not be opened.
    if is_container(path) and find_clinical_file(list_input_files(path, scratch)):
        return score_clinical_sheet(_read_clinical_table(path).columns)
    source = discover_sources([path], columns, scratch, Progress())[0].source
    if not isinstance(source, TabularCellSource) or source.instrument is not PLAIN_TABLE:
        return None
    if source.has_positions(columns):
        return None
    try:
        table = _read_clinical_table(path)
    except InputError:
        if is_container(path):
            return None
        raise
    return score_clinical_sheet(table.columns) if _has_patient_rows(table, columns) else None


def _read_clinical_table(path: Path) -> Table:
    return read_raw_table(path, "The clinical table", score_clinical_sheet).table


def _has_patient_rows(table: Table, columns: ColumnOptions) -> bool:
    """Return whether the rows of `table` describe patients or their visits, rather than cells.

    Outcome columns do not decide this if there are many rows per patient, because a cell table can
    repeat each patient's outcome.
    """
    names = table.columns
    if find_visit_columns(names) or find_registry_column(names) or is_adtte(names):
        return True
    id_names = filter(None, [normalise_name(columns.clinical_patient or ""), *ROW_KEYS])
    if id_column := find_column(id_names, names):
        patient_count = len(ColumnParser(table).parse_ids(id_column).categories)
        return len(table) <= _MAX_ROWS_PER_PATIENT * patient_count
    return bool(find_time_status_pairs(names))
