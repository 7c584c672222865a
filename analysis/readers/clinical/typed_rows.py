"""Parse the matched rows of a clinical table or slide sheet into numbers, labels and dates."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from nicheboard.analysis.config.defaults import MAX_NUMBERS_AS_CATEGORIES
from nicheboard.analysis.config.option_types import DateOrder
from nicheboard.analysis.core.errors import format_list
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.endpoints import to_labels

from ..identifiers import format_ids
from ..tables.column_parser import ColumnParser
from ..tables.dates import find_valid_date_orders, is_date_column, parse_unambiguous_dates
from ..tables.table import UNNAMED_COLUMN, Table
from .id_match import IdMatch

_DATE_SAMPLE_SIZE = 50


def parse_matched_rows(
    table: Table,
    id_match: IdMatch,
    skipped_columns: Collection[str],
    date_order: DateOrder | None,
    progress: Progress,
) -> pd.DataFrame:
    """Return the matched rows of `table` as floats and categoricals, indexed by their ids."""
    matched_mask = id_match.row_ids.notna().to_numpy()
    table = _convert_dates_to_iso(table.drop_columns([id_match.id_column]), date_order)
    # Unmatched rows, such as totals and footnotes, must not influence a column's type.
    table = table.drop_columns([*skipped_columns, UNNAMED_COLUMN]).filter_rows(matched_mask)
    parser = ColumnParser(table)
    columns: dict[str, object] = {}
    for name in table.columns:
        numbers = parser.parse_numbers(name)
        if not (text_count := len(numbers.text_row_indices)):
            columns[name] = numbers.values
            continue
        columns[name] = parser.parse_labels(name, mask_missing=True)
        if len(np.unique(numbers.values)) > 2 * text_count + MAX_NUMBERS_AS_CATEGORIES:
            progress.report_notice(
                f"{table.source}: {parser.describe_text_entries(name, numbers)}, so it is not "
                "read as numbers. Correct or empty that entry."
            )
    return pd.DataFrame(columns, index=pd.Index(id_match.row_ids[matched_mask]))


def merge_slide_rows(rows: pd.DataFrame, table: Table, patient_column: str | None) -> pd.DataFrame:
    """Merge the `rows` of each slide, and raise `InputError` if non-missing values disagree."""
    by_slide = rows.groupby(level=0, sort=False)
    disagreement_mask = by_slide.nunique() > 1
    if disagreement_mask.any(axis=None):
        slide_id = disagreement_mask.any(axis=1).idxmax()
        column = str(disagreement_mask.idxmax(axis=1).to_dict()[slide_id])
        entries = to_labels(rows[column][rows.index == slide_id]).dropna().unique()
        values = format_ids(entries, column) if column == patient_column else format_list(entries)
        raise table.build_error(
            f'the rows of slide {format_ids([str(slide_id)], "slide")} disagree in "{column}" '
            f"({values}). Keep one row per slide, or remove that column."
        )
    return by_slide.first()


def find_date_orders(table: Table) -> list[DateOrder]:
    """Return the orders of day, month and year under which all the table's dates can be read."""
    columns = _read_date_columns(table).values()
    return find_valid_date_orders(entry for column in columns for entry in column.categories)


def _read_date_columns(table: Table) -> dict[str, pd.Categorical]:
    labels = {
        name: ColumnParser(table).parse_labels(name, mask_missing=True) for name in table.columns
    }
    return {
        name: column
        for name, column in labels.items()
        if is_date_column(name, list(column.categories[:_DATE_SAMPLE_SIZE]))
    }


def _convert_dates_to_iso(table: Table, order: DateOrder | None) -> Table:
    """Return `table` with its dates in ISO 8601. Ambiguous columns are left unchanged."""
    labels = _read_date_columns(table)
    entries = {name: list(column.categories) for name, column in labels.items()}
    common_orders = find_valid_date_orders(entry for name in labels for entry in entries[name])
    iso_columns = {}
    for name in labels:
        # A table that was combined from several can have a different order in each column.
        orders = [order] if order else common_orders or find_valid_date_orders(entries[name])
        if dates := parse_unambiguous_dates(entries[name], orders):
            iso_by_entry = {entry: str(day or entry) for entry, day in dates.items()}
            iso_columns[name] = pa.array(
                [iso_by_entry.get(entry) for entry in labels[name]], pa.string()
            )
    return table.with_columns(iso_columns)
