"""Read the sheets of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from nicheboard.analysis.config.limits import MAX_WORKBOOK_BYTES

from ..archives import validate_unpacked_size
from ..file_types import get_extension
from .header import MAX_HEADER_SEARCH_ROWS, find_header
from .read_errors import translate_read_errors
from .table import InMemoryTable, build_empty_table_error

_NUMERIC_DATE = re.compile(r"\d\d?[-/]\d\d?[-/]\d\d")
_NUMBER_WITH_SEPARATOR = re.compile(r"[-+\s]*\d+([.,]\d+)+\s*")


def open_sheets(path: Path) -> dict[str, InMemoryTable]:
    """Return the visible sheets that have a header and rows, by their names."""
    with translate_read_errors(
        path.name, "a workbook that opens without a password", CalamineError
    ):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            validate_unpacked_size(path.name, size, MAX_WORKBOOK_BYTES, "Save it as CSV.")
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = dict(_iter_sheets(workbook, load_merged_cells=get_extension(path) != ".ods"))
    if not sheets:
        raise build_empty_table_error(path.name)
    sources = {
        name: f"{path.name}, sheet {name}" if len(sheets) > 1 else path.name for name in sheets
    }
    return {
        name: InMemoryTable(sources[name], *sheets[name], is_decimal_mark_ambiguous=True)
        for name in sheets
    }


def _iter_sheets(
    workbook: CalamineWorkbook, load_merged_cells: bool
) -> Iterator[tuple[str, tuple[pa.Table, int]]]:
    """Yield each sheet's name, with its table and the number of that table's first row."""
    for metadata in workbook.sheets_metadata:
        if metadata.typ != SheetTypeEnum.WorkSheet or metadata.visible != SheetVisibleEnum.Visible:
            continue
        sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=load_merged_cells)
        if not sheet.start:
            continue
        rows = sheet.to_python(empty_as_none=True)
        merged_ranges = list(_iter_merged_ranges(sheet))
        _fill_merged_cells(rows, merged_ranges)
        first_rows = [
            [_format_cell(entry) or "" for entry in row] for row in rows[:MAX_HEADER_SEARCH_ROWS]
        ]
        if (index := find_header(first_rows, sheet.width)) is None:
            continue
        index, header = _merge_header_rows(first_rows, index, merged_ranges)
        if rows[index + 1 :]:
            columns = [_build_column(entries) for entries in zip(*rows[index + 1 :], strict=True)]
            yield metadata.name, (pa.table(columns, names=header), sheet.start[0] + index + 2)


def _iter_merged_ranges(sheet: CalamineSheet) -> Iterator[tuple[range, range]]:
    """Yield the rows and columns of each merged cell, relative to the sheet's first used cell."""
    top, left = sheet.start or (0, 0)
    for (row, column), (last_row, last_column) in sheet.merged_cell_ranges or ():
        row_range = range(row - top, min(last_row - top + 1, sheet.height))
        column_range = range(column - left, min(last_column - left + 1, sheet.width))
        if row_range and column_range and min(row_range[0], column_range[0]) >= 0:
            yield row_range, column_range


def _fill_merged_cells(rows: list[list[Any]], merged_ranges: Sequence[tuple[range, range]]) -> None:
    """Copy the value of each vertically merged cell, such as a patient id, to all its rows."""
    for row_range, column_range in merged_ranges:
        if len(column_range) == 1:
            for row in row_range:
                rows[row][column_range[0]] = rows[row_range[0]][column_range[0]]


def _merge_header_rows(
    rows: Sequence[list[str]], index: int, merged_ranges: Sequence[tuple[range, range]]
) -> tuple[int, list[str]]:
    """Return the index of the last header row, and the column names.

    A header can have two rows, with cells of the upper one merged across groups of columns. A name
    that repeats is then prefixed with that of its group.
    """
    for upper_index in (index, index - 1):
        groups = [
            column_range
            for row_range, column_range in merged_ranges
            if row_range[0] == upper_index and 1 < len(column_range) < len(rows[upper_index])
        ]
        if not groups or upper_index + 1 >= len(rows):
            continue
        upper_row = rows[upper_index]
        lower_row = rows[upper_index + 1]
        group_names = {column: upper_row[group[0]] for group in groups for column in group}
        if not all(lower_row[column] for column in group_names):
            continue
        names = [lower or upper for upper, lower in zip(upper_row, lower_row, strict=True)]
        name_counts = Counter(names)
        return upper_index + 1, [
            f"{group_names.get(column, '')} {name}" if name_counts[name] > 1 else name
            for column, name in enumerate(names)
        ]
    return index, rows[index]


def _build_column(entries: Sequence[Any]) -> pa.Array:
    if {type(entry) for entry in entries} <= {float, int, type(None)}:
        return pa.array(entries, pa.float64())
    if _has_swapped_dates(entries):
        template = "{0:%Y-%m-%d} or {0:%Y-%d-%m}"
        entries = [
            template.format(entry) if isinstance(entry, date) else entry for entry in entries
        ]
    # Numbers stored as text may have another decimal mark, so true numbers are given none.
    has_text_numbers = any(
        isinstance(entry, str) and _NUMBER_WITH_SEPARATOR.fullmatch(entry) for entry in entries
    )
    return pa.array([_format_cell(entry, has_text_numbers) for entry in entries], pa.string())


def _has_swapped_dates(entries: Sequence[Any]) -> bool:
    """Return whether Excel seems to have read these dates with day and month swapped.

    It then converts those with a day up to 12, and leaves the rest as text.
    """
    days = {entry.day for entry in entries if isinstance(entry, date)}
    is_unparsed_date = (isinstance(entry, str) and _NUMERIC_DATE.match(entry) for entry in entries)
    return len(days) > 2 and max(days) <= 12 and any(is_unparsed_date)


def _format_cell(entry: object, avoid_decimal_mark: bool = False) -> str | None:
    """Return a cell as text. With `avoid_decimal_mark`, 1.5 is formatted as 15e-1."""
    if isinstance(entry, float) and entry.is_integer():
        return str(int(entry))
    if isinstance(entry, float) and avoid_decimal_mark:
        exponent = int(Decimal(repr(entry)).as_tuple().exponent)
        return f"{Decimal(repr(entry)).scaleb(-exponent):f}e{exponent}"
    if isinstance(entry, float):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(entry))  # 1.234 could be read as 1,234
    if isinstance(entry, date):
        return f"{entry:%Y-%m-%d}"
    return None if entry is None else str(entry)
