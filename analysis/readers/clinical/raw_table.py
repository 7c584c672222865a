"""Locate and read a clinical table or slide sheet in a file, workbook, directory or archive."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from nicheboard.analysis.config.limits import MAX_CLINICAL_ROWS
from nicheboard.analysis.core.column_names import find_column, normalise_name, resolve_column_name
from nicheboard.analysis.core.errors import InputError, format_list

from ..archives import is_archive
from ..directories import is_container, list_input_files
from ..file_types import TABLE_EXTENSIONS, get_extension
from ..tables.formats import open_tables
from ..tables.table import Table, TableFile, concat_tables, wrap_data_frame
from . import gdc, redcap, tcga

type TableSource = str | os.PathLike[str] | pd.DataFrame

# A study from cBioPortal is a directory of many tables.
_CBIOPORTAL_PATIENT_FILE = "data_clinical_patient"


@dataclass(frozen=True)
class RawTable:
    """A table before its values are parsed.

    Attributes:
        sheet_name: the name of this worksheet; empty if none is selected or there is no workbook.
        workbook: all worksheets of the workbook, by name.
        dictionary: the REDCap data dictionary, if one was supplied with the table.
        paths: the files that were read.
    """

    table: Table
    sheet_name: str = ""
    workbook: Mapping[str, TableFile] = field(default_factory=dict)
    dictionary: Table | None = None
    paths: tuple[Path, ...] = ()

    @property
    def sheet_names(self) -> tuple[str, ...]:
        """The names of all the workbook's sheets."""
        return tuple(self.workbook)

    def select_sheet(self, name: str) -> RawTable:
        """Return the sheet `name` of the same workbook."""
        return replace(self, table=_read_all_rows(self.workbook[name]), sheet_name=name)


def read_raw_table(
    source: TableSource,
    title: str,
    score_sheet: Callable[[Collection[str]], int],
    sheet_name: str | None = None,
    default_sheet_name: str | None = None,
) -> RawTable:
    """Read the table in `source`, which messages call `title`.

    Of a workbook, read `sheet_name`; or else `default_sheet_name`, if it exists; or else the sheet
    whose column names have the highest `score_sheet`.
    """
    if isinstance(source, pd.DataFrame):
        return RawTable(_read_all_rows(wrap_data_frame(source, title)))
    input_path = Path(source)
    with ExitStack() as exit_stack:
        paths = [input_path]
        if is_container(input_path):
            paths = _list_table_paths(input_path, exit_stack)
        gdc_path = gdc.find_clinical_file(paths)
        sheets_by_path = {path: open_tables(path) for path in ([gdc_path] if gdc_path else paths)}
        dictionary_files = {
            path: file
            for path, sheets in sheets_by_path.items()
            if redcap.is_dictionary((file := _get_first_table(sheets)).column_names)
        }
        dictionary = next((file.read_table() for file in dictionary_files.values()), None)
        data_paths = [path for path in sheets_by_path if path not in dictionary_files]
        data_path = _require_single_path(data_paths, input_path, title)

        sheets = sheets_by_path[data_path]
        name = max(sheets, key=lambda name: score_sheet(sheets[name].column_names))
        if default_sheet_name:
            name = find_column([normalise_name(default_sheet_name)], sheets) or name
        if sheet_name and name:
            name = resolve_column_name(
                sheet_name, sheets, f"{data_path.name}, sheets", "clinical_sheet"
            )
        table = gdc.add_latest_visits(_read_all_rows(sheets[name]), paths if gdc_path else ())
        source_paths = [path for path in paths if path.is_relative_to(input_path)]
        if is_archive(input_path):
            source_paths = [input_path]
        return RawTable(table, name, sheets if name else {}, dictionary, tuple(source_paths))


def _list_table_paths(directory: Path, exit_stack: ExitStack) -> list[Path]:
    paths = [
        path
        for path in list_input_files(directory, exit_stack)
        if get_extension(path) in TABLE_EXTENSIONS
    ]
    return [path for path in paths if path.name.startswith(_CBIOPORTAL_PATIENT_FILE)] or paths


def _require_single_path(paths: Sequence[Path], input_path: Path, title: str) -> Path:
    if len(paths) > 1:
        raise InputError(
            f"{title} is one file, and {input_path.name} has "
            f"{format_list(path.name for path in paths)}. Give only one of them."
        )
    if not paths:
        raise InputError(
            f"{input_path.name}: there is no table of data here. Give a CSV or Excel file; a "
            "REDCap dictionary goes with its export, in one folder."
        )
    return paths[0]


def _get_first_table(files: dict[str, TableFile]) -> TableFile:
    return next(iter(files.values()))


def _read_all_rows(file: TableFile) -> Table:
    """Read `file`, without REDCap's form statuses and TCGA's extra header rows."""
    chunks: list[Table] = []
    # In a labels export every form's status has the same name, so they cannot be told apart.
    column_names = [name for name in file.head.columns if name != redcap.STATUS_LABEL]
    for chunk in file.iter_chunks(column_names):
        chunks.append(chunk)
        if sum(map(len, chunks)) > MAX_CLINICAL_ROWS:
            raise chunk.build_error(
                f"it has over {MAX_CLINICAL_ROWS:,} rows, the limit for patients or slides. Is it "
                "the table of cells? Give one with a row for each patient."
            )
    return redcap.mask_unanswered_checkboxes(tcga.drop_biotab_header_rows(concat_tables(chunks)))
