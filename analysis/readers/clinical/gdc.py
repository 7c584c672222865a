"""Downloads from the Genomic Data Commons (GDC), with a row for each diagnosis and treatment."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nicheboard.analysis.core.column_names import filter_by_pattern, find_column
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.data.event_codes import is_alive_code

from ..file_types import get_stem
from ..tables.column_parser import ColumnParser
from ..tables.formats import open_table
from ..tables.table import Table, concat_tables
from .id_columns import find_registry_column

_AUXILIARY_FILE_STEMS = {"exposure", "family_history", "follow_up", "pathology_detail"}
# Newer exports prefix each column with its entity, as in "diagnoses.tumor_grade".
_PRIMARY_LABEL_BY_COLUMN = {
    r"(diagnoses\.)?diagnosis_is_primary_disease": "true",
    r"(diagnoses\.)?classification_of_tumor": "primary",
}
_VISIT_DAYS_PATTERN = r"(follow_ups\.)?days_to_follow_up"


def find_clinical_file(paths: Sequence[Path]) -> Path | None:
    """Return clinical.tsv if `paths` are the files of one download."""
    remaining_paths = [path for path in paths if get_stem(path) not in _AUXILIARY_FILE_STEMS]
    if len(paths) < 2 or [get_stem(path) for path in remaining_paths] != ["clinical"]:
        return None
    clinical_path = remaining_paths[0]
    return clinical_path if find_registry_column(open_table(clinical_path).column_names) else None


def add_latest_visits(table: Table, paths: Sequence[Path]) -> Table:
    """Add each patient's latest follow-up day to `table`, if `paths` include follow_up.tsv."""
    path = next((path for path in paths if get_stem(path) == "follow_up"), None)
    id_column = find_registry_column(table.columns)
    if path is None or id_column is None:
        return table
    file = open_table(path)
    day_column = next(iter(filter_by_pattern(_VISIT_DAYS_PATTERN, file.column_names)), None)
    if day_column is None or id_column not in file.column_names:
        raise file.head.build_error(
            f'it needs the columns "{id_column}" and "days_to_follow_up". Give the files of one '
            "download from the GDC, or clinical.tsv alone."
        )
    visit_parser = ColumnParser(concat_tables(list(file.iter_chunks([id_column, day_column]))))
    days = visit_parser.parse_numbers(day_column)
    if len(days.text_row_indices):
        raise visit_parser.table.build_error(
            f"{visit_parser.describe_text_entries(day_column, days)}. Correct that entry."
        )
    latest_days = (
        pd.Series(days.values).groupby(visit_parser.parse_text(id_column).to_numpy()).max()
    )
    days_by_row = latest_days.reindex(ColumnParser(table).parse_text(id_column).to_numpy())
    return table.with_columns({day_column: pa.array(days_by_row, pa.float64(), from_pandas=True)})


def find_secondary_rows(rows: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows of secondary diagnoses, such as a recurrence or a prior cancer.

    `rows` are indexed by patient. A patient without a primary diagnosis has no secondary rows.
    """
    secondary_mask = pd.Series(False, rows.index)
    for pattern, primary_label in _PRIMARY_LABEL_BY_COLUMN.items():
        for name in filter_by_pattern(pattern, rows.columns):
            labels = to_labels(rows[name]).map(str.casefold, na_action="ignore")
            primary_mask = labels.eq(primary_label) & ~secondary_mask
            secondary_mask |= ~primary_mask & primary_mask.groupby(level=0).transform("any")
    return secondary_mask


def describe_missing_follow_up(patients: pd.DataFrame, column_names: Collection[str]) -> list[str]:
    """Return a notice if living patients have no last contact and follow_up.tsv was not given."""
    status = find_column(["demographicvitalstatus", "vitalstatus"], patients.columns)
    last_contact_columns = filter_by_pattern(
        r"(diagnoses\.)?days_to_last_follow_up", patients.columns
    )
    is_incomplete = find_registry_column(column_names) and not filter_by_pattern(
        _VISIT_DAYS_PATTERN, column_names
    )
    if not (is_incomplete and status and last_contact_columns):
        return []
    alive_mask = to_labels(patients[status]).map(is_alive_code)
    missing_count = int((alive_mask & patients[last_contact_columns[0]].isna()).sum())
    notice = (
        f'"{last_contact_columns[0]}" is missing for '
        f"{format_count(missing_count, 'living patient')}. The GDC also has follow-up in "
        "follow_up.tsv: give the folder or archive that holds both files."
    )
    return [notice] if missing_count else []
