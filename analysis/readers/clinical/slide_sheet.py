"""The slide sheet, which assigns slides to patients and can annotate them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.column_names import (
    filter_by_pattern,
    find_column,
    normalise_name,
    resolve_column_name,
)
from nicheboard.analysis.core.errors import AmbiguousInputError, format_list
from nicheboard.analysis.core.progress import Progress

from ..column_roles import PATIENT_KEYS, SLIDE_KEYS
from ..identifiers import describe_withheld_columns, find_identifying_columns, format_ids
from ..tables.column_parser import ColumnParser
from ..tables.table import Table, concat_tables
from .id_columns import find_patient_column
from .id_match import IdMatch, find_id_match, match_ids
from .raw_table import RawTable
from .redcap import find_marked_identifiers
from .typed_rows import merge_slide_rows, parse_matched_rows

_SLIDE_VARIABLE_PATTERN = (
    r".*(region|batch|tma|core|roi|block|section|tissue|site|slide|image|sample).*"
)


@dataclass(frozen=True, eq=False)
class SlideSheet:
    """A parsed slide sheet. `patients` and `annotations` have one row per slide of the cohort.

    Attributes:
        patients: the patient of each slide; missing where the sheet gives none.
        patient_column: the column from which `patients` were read.
        annotations: the other columns, such as region or batch.
        withheld_columns: the columns that were omitted because they could identify a patient.
    """

    id_match: IdMatch
    patients: pd.Series
    patient_column: str | None
    annotations: pd.DataFrame
    withheld_columns: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SlideMapping:
    """The final assignment of slides to patients.

    Attributes:
        table: each `slide` with its `patient`, in the cohort's order.
        patient_column: the column that the patients were read from, if there is one.
        missing_slides: the slides that have no row in the slide sheet.
        unassigned_slides: the slides that count as patients, because no table gives theirs.
    """

    table: pd.DataFrame
    patient_column: str | None
    missing_slides: tuple[str, ...]
    unassigned_slides: tuple[str, ...]

    @property
    def is_each_slide_a_patient(self) -> bool:
        """Whether no table assigns any slide to a patient."""
        return len(self.unassigned_slides) == len(self.table)


def score_slide_sheet(column_names: Collection[str]) -> int:
    """Return a score that is highest for the worksheet most likely to be the slide sheet."""
    has_slide_column = bool(find_column(SLIDE_KEYS, column_names))
    has_patient_column = bool(find_column(PATIENT_KEYS, column_names))
    return 2 * has_slide_column + has_patient_column


def select_slide_sheet(
    sheet: RawTable, slide_ids: Sequence[str], slide_column: str | None, options: ColumnOptions
) -> RawTable:
    """Return the worksheet that `options` name, or else the only one that lists `slide_ids`.

    If there is none, the result has an empty `sheet_name`, which `validate_sheet_selection`
    reports.
    """
    if len(sheet.sheet_names) < 2:
        return sheet
    if options.sheet_name and options.sheet_name in sheet.sheet_names:
        names = [options.sheet_name]
    elif options.sheet_name:
        requested_name = normalise_name(options.sheet_name)
        names = [name for name in sheet.sheet_names if normalise_name(name) == requested_name]
    else:
        names = _list_candidate_sheets(sheet, slide_ids, slide_column, options)
    return sheet.select_sheet(names[0]) if len(names) == 1 else replace(sheet, sheet_name="")


def validate_sheet_selection(sheet: RawTable, options: ColumnOptions) -> None:
    """Raise `InputError` if `options.sheet_name` does not exist or no worksheet is selected."""
    if options.sheet_name and sheet.sheet_names:
        resolve_column_name(
            options.sheet_name, sheet.sheet_names, "The slide sheet's workbook", "sheet_name"
        )
    if sheet.sheet_names and not sheet.sheet_name:
        raise AmbiguousInputError(
            f"The workbook of the slide sheet has the sheets {format_list(sheet.sheet_names, 30)}, "
            "and it is not clear which one lists the slides. Choose one.",
            "sheet_name",
        )


def _list_candidate_sheets(
    sheet: RawTable, slide_ids: Sequence[str], slide_column: str | None, options: ColumnOptions
) -> list[str]:
    """Return the worksheets that list `slide_ids`.

    If slides are named after patients, a sheet of patients lists them too. It is a candidate only
    if there is no other.
    """
    candidate_names = [options.sheet_slide or "", slide_column or "", *SLIDE_KEYS]
    slide_sheets, patient_sheets = list[str](), list[str]()
    for sheet_name, file in sheet.workbook.items():
        unique_names = [name for name in file.column_names if file.header.count(name) == 1]
        if not unique_names:
            continue
        table = concat_tables(list(file.iter_chunks(unique_names)))
        id_match = find_id_match(table, candidate_names, slide_ids)
        if id_match and id_match.matched_ids:
            is_patient_sheet = normalise_name(id_match.id_column) in PATIENT_KEYS
            (patient_sheets if is_patient_sheet else slide_sheets).append(sheet_name)
    return slide_sheets or patient_sheets


def read_slide_sheet(
    table: Table,
    slide_ids: list[str],
    slide_column: str | None,
    options: ColumnOptions,
    progress: Progress,
    dictionary: Table | None = None,
) -> SlideSheet:
    """Match `table` to `slide_ids` and parse it. `slide_column` is their column among the cells."""
    if options.sheet_patient:
        resolve_column_name(options.sheet_patient, table.columns, table.source, "sheet_patient")
    if options.sheet_slide:
        id_column = resolve_column_name(
            options.sheet_slide, table.columns, table.source, "sheet_slide"
        )
        id_match: IdMatch | None = match_ids(table, id_column, slide_ids)
    else:
        id_match = find_id_match(table, [slide_column or "", *SLIDE_KEYS], slide_ids)
    if id_match is None:
        raise table.build_error(
            f"no column holds the slides' names, such as {format_ids(slide_ids, 'slide', 3)}. "
            f"Specify the slide column. The columns are {format_list(table.columns, 20)}.",
            options=["sheet_slide"],
        )
    if not id_match.matched_ids:
        raise table.build_error(f"{id_match.describe_failure('slide')} Use the same names in both.")
    if id_match.missing_ids:
        progress.report_notice(
            f"{table.source}: {id_match.describe_missing_ids('slides')}{id_match.leading_zero_hint}"
        )
    patient_column = _find_patient_column(table.drop_columns([id_match.id_column]), options)
    names = table.drop_columns([id_match.id_column, patient_column or ""]).columns
    withheld_columns = find_identifying_columns(
        names,
        options.keep,
        is_patient_table=True,
        flagged_columns=find_marked_identifiers(names, dictionary),
    )
    for notice in describe_withheld_columns(withheld_columns):
        progress.report_notice(f"{table.source}: {notice}")
    rows = parse_matched_rows(table, id_match, withheld_columns, options.date_order, progress)
    if patient_column:
        # Ids stay text, so that 007 is not read as 7.
        matched_mask = id_match.row_ids.notna().to_numpy()
        rows[patient_column] = ColumnParser(table).parse_ids(patient_column)[matched_mask]
    rows = merge_slide_rows(rows, table, patient_column).reindex(slide_ids).reset_index(drop=True)
    patients = (
        rows.pop(patient_column).astype(object)
        if patient_column
        else pd.Series(None, rows.index, object)
    )
    unassigned_mask = patients.isna() & pd.Series(slide_ids).isin(id_match.matched_ids)
    if patient_column and unassigned_mask.any():
        unassigned_row_mask = id_match.row_ids.isin(pd.Series(slide_ids)[unassigned_mask])
        ColumnParser(table).validate_no_missing(patient_column, unassigned_row_mask.to_numpy())
    return SlideSheet(id_match, patients, patient_column, rows, tuple(withheld_columns))


def split_slide_columns(
    clinical: Table, slide_ids: list[str], slide_column: str | None, options: ColumnOptions
) -> tuple[Table, Table | None]:
    """Split a `clinical` table with one row per slide into a patient table and a slide sheet.

    Any other table is returned unchanged, with None.
    """
    patient_column = _find_patient_column(clinical, options)
    id_match = patient_column and find_id_match(
        clinical.drop_columns([patient_column]), [slide_column or "", *SLIDE_KEYS], slide_ids
    )
    if not (patient_column and id_match and id_match.matched_ids):
        return clinical, None
    parser = ColumnParser(clinical)
    other_columns = clinical.drop_columns([patient_column, id_match.id_column]).columns

    def is_varying_within(name: str, id_column: str) -> bool:
        labels = pd.Series(parser.parse_labels(name))
        ids = pd.Series(parser.parse_ids(id_column))
        return bool(labels.groupby(ids, observed=True).nunique().max() > 1)

    slide_columns = [
        name
        for name in filter_by_pattern(_SLIDE_VARIABLE_PATTERN, other_columns)
        if is_varying_within(name, patient_column)
        and not is_varying_within(name, id_match.id_column)
    ]
    return (
        clinical.drop_columns([id_match.id_column, *slide_columns]),
        clinical.select_columns([id_match.id_column, patient_column, *slide_columns]),
    )


def _find_patient_column(table: Table, options: ColumnOptions) -> str | None:
    names = options.sheet_patient, options.clinical_patient, options.patient
    named_column = find_column(map(normalise_name, filter(None, names)), table.columns)
    return named_column or find_patient_column(table.columns)
