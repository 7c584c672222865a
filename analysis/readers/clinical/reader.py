"""Join the slide sheet and the clinical table to the slides of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.errors import InputError, format_count
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.provenance import get_source_name

from ..tables.table import Table
from . import tcga
from .endpoint_detection import DetectedEndpoints, detect_endpoints
from .patient_rows import PatientRows, read_patient_rows, score_clinical_sheet
from .previous_table import PreviousTable
from .provenance import record_provenance
from .raw_table import RawTable, TableSource, read_raw_table
from .slide_sheet import (
    SlideMapping,
    SlideSheet,
    read_slide_sheet,
    score_slide_sheet,
    select_slide_sheet,
    split_slide_columns,
    validate_sheet_selection,
)
from .table_merge import merge_tables, validate_update


@dataclass(frozen=True)
class RawTables:
    """The clinical table and the slide sheet before parsing. Either may be None."""

    clinical: RawTable | None
    slides: RawTable | None
    clinical_name: str

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files from which the tables were read."""
        return tuple(
            path for table in (self.clinical, self.slides) if table for path in table.paths
        )


def read_raw_tables(
    clinical_source: TableSource | None,
    slide_source: TableSource | None,
    columns: ColumnOptions,
    stored_table: ClinicalTable | None = None,
) -> RawTables:
    """Read the clinical table and the slide sheet, skipping a source that is None.

    `stored_table` is the study's table that `clinical_source` is to update, if there is one.
    """
    endpoint_options = [name for name in ("time", "event", "codings") if getattr(columns, name)]
    if clinical_source is None and stored_table is None and endpoint_options:
        raise InputError(
            "An endpoint or a coding is specified, but there is no clinical table. Add one.",
            options=[*endpoint_options, "clinical"],
        )
    if slide_source is None and columns.sheet_name:
        raise InputError(
            "A sheet of the slide sheet's workbook is specified, but there is no slide sheet. Add "
            "one, or specify the sheet of the clinical table instead.",
            options=["sheet_name", "slide_sheet", "clinical_sheet"],
        )
    clinical = slides = None
    if clinical_source is not None:
        stored_sheet_name = stored_table.provenance.columns.clinical_sheet if stored_table else None
        clinical = read_raw_table(
            clinical_source,
            "The clinical table",
            score_clinical_sheet,
            columns.clinical_sheet,
            stored_sheet_name,
        )
    if slide_source is not None:
        slides = read_raw_table(slide_source, "The slide sheet", score_slide_sheet)
    return RawTables(clinical, slides, get_source_name(clinical_source))


@dataclass(frozen=True, eq=False)
class ClinicalReader:
    """Reads a slide sheet and a clinical table in steps, each of which is a cached property.

    The order is `raw_tables`, `slide_sheet`, `slides`, `rows`, `table`, `endpoints`. If a step
    raises, the earlier ones remain available, so that a form can show them with the error.

    Attributes:
        input_slides: each `slide` with its `patient` by the cell table; None if there are no cells.
        roles: the cell table's column for each role; None for an existing study, whose slides keep
            their patients.
        columns: the user's options.
        previous_table: the study's table, if this reader updates one.
    """

    input_tables: RawTables
    input_slides: pd.DataFrame | None
    roles: Mapping[str, str] | None
    columns: ColumnOptions
    progress: Progress
    previous_table: PreviousTable | None = None

    @cached_property
    def raw_tables(self) -> RawTables:
        """The input tables, with the slide sheet selected from its workbook if that is possible."""
        tables, slides = self.input_tables, self.input_slides
        if tables.slides is None:
            return tables
        slide_ids = [] if slides is None else list(slides["slide"])
        selected_sheet = select_slide_sheet(
            tables.slides, slide_ids, self._get_cell_column("slide"), self.columns
        )
        return replace(tables, slides=selected_sheet)

    @cached_property
    def slide_sheet(self) -> SlideSheet | None:
        """The slide sheet, or else the slide-level columns of the clinical table."""
        table = self.raw_tables.slides.table if self.raw_tables.slides else self._clinical_parts[1]
        if table is None or self.input_slides is None:
            return None
        if self.raw_tables.slides:
            validate_sheet_selection(self.raw_tables.slides, self.columns)
        slide_ids = list(self.input_slides["slide"])
        sheet = self.raw_tables.slides or self.raw_tables.clinical
        dictionary = sheet.dictionary if sheet else None
        return read_slide_sheet(
            table,
            slide_ids,
            self._get_cell_column("slide"),
            self._options,
            self.progress,
            dictionary,
        )

    @cached_property
    def slides(self) -> pd.DataFrame | None:
        """The slides with their patients. A slide sheet takes precedence over the cell table."""
        slides = self.input_slides
        if slides is None or self.roles is None:
            return slides
        if self._patient_sheet:
            sheet_patients = self._patient_sheet.patients
            slides = slides.assign(
                patient=sheet_patients.where(sheet_patients.notna(), slides["patient"])
            )
        elif self._barcode_patients:
            slides = slides.assign(patient=self._barcode_patients)
        patient_count = format_count(slides["patient"].nunique(), "patient")
        if self._patient_column:
            notice = f'The slides are of {patient_count}, by "{self._patient_column}".'
        else:
            notice = (
                f"There is no patient column, so each slide is a patient: {patient_count}. Specify "
                "the patient column, or map slides to patients with a slide sheet."
            )
        self.progress.report_notice(notice)
        return slides

    @cached_property
    def slide_mapping(self) -> SlideMapping | None:
        """The assignment of slides to patients for review; None unless a study is being created."""
        if self.slides is None or self.roles is None:
            return None
        missing_slides = tuple(self.slide_sheet.id_match.missing_ids if self.slide_sheet else ())
        if self._get_cell_column("patient") or (self._barcode_patients and not self._patient_sheet):
            unassigned_slides: tuple[str, ...] = ()
        else:
            unassigned_slides = (
                missing_slides if self._patient_sheet else tuple(self.slides["slide"])
            )
        table = self.slides[["slide", "patient"]]
        return SlideMapping(table, self._patient_column, missing_slides, unassigned_slides)

    @cached_property
    def rows(self) -> PatientRows | None:
        """The clinical table reduced to one row for each patient of `slides`."""
        patient_ids = None if self.slides is None else list(self.slides["patient"].unique())
        if (sheet := self._clinical_parts[0]) is None:
            return None
        id_column = self._patient_column or self._get_cell_column("slide")
        return read_patient_rows(
            sheet, patient_ids, id_column, self._options, self.progress, self.previous_table
        )

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """`rows` merged into the previous table, unless they replace it."""
        rows, previous_table = self.rows, self.previous_table
        if rows is None:
            return previous_table.supplied_columns if previous_table else None
        if self.slides is None or not (previous_table and previous_table.is_merged):
            return rows.frame
        patient_ids = list(self.slides["patient"].unique())
        return merge_tables(
            previous_table, rows.frame, patient_ids, rows.withheld_columns, self._options.keep
        )

    @cached_property
    def endpoints(self) -> DetectedEndpoints | None:
        """`table` with its endpoints and provenance."""
        if (table := self.table) is None:
            return None
        options = self._options
        previous_table = self.previous_table
        if previous_table and not options.start:
            options = options.model_copy(update={"start": previous_table.find_start_column(table)})
        detected = detect_endpoints(
            table, options, previous_table.endpoints if previous_table else (), self.progress
        )
        if previous_table and (previous_table.is_merged or not self.rows):
            validate_update(
                previous_table,
                self.rows.frame if self.rows else pd.DataFrame(),
                detected,
                self.columns,
            )
        provenance = record_provenance(
            self.raw_tables.clinical_name,
            self.raw_tables.clinical,
            self.rows,
            detected,
            options,
            previous_table,
        )
        return replace(detected, clinical=replace(detected.clinical, provenance=provenance))

    def build_clinical_table(self, stored_table: ClinicalTable | None) -> ClinicalTable:
        """Return the update of `stored_table`, which may have changed since `previous_table`."""
        reader, previous_table = self, self.previous_table
        if stored_table is not (previous_table.clinical if previous_table else None):
            is_merged = previous_table.is_merged if previous_table else True
            reader = replace(
                self,
                previous_table=PreviousTable(stored_table, is_merged) if stored_table else None,
                progress=Progress(),
            )
        if reader.endpoints is None:
            raise InputError("There is no clinical table yet. Choose one first.")
        return reader.endpoints.clinical

    @cached_property
    def _options(self) -> ColumnOptions:
        """`columns` completed with the options with which the previous table was read."""
        if not (self.previous_table and self.raw_tables.clinical):
            return self.columns
        return self.previous_table.merge_reading_options(
            self.columns, self.raw_tables.clinical, self.progress
        )

    @cached_property
    def _clinical_parts(self) -> tuple[RawTable | None, Table | None]:
        """The clinical table split into its patient-level and its slide-level columns, if any."""
        sheet = self.raw_tables.clinical
        slides = self.input_slides
        sheet = sheet and replace(sheet, table=tcga.add_patient_barcodes(sheet.table))
        if sheet is None or slides is None:
            return sheet, None
        # If slides are named after their patients, a column of those names is a patient column.
        if slides["slide"].equals(slides["patient"]) and (
            self.roles is None or self._get_cell_column("patient")
        ):
            return sheet, None
        slide_ids = list(slides["slide"])
        patient_table, slide_table = split_slide_columns(
            sheet.table, slide_ids, self._get_cell_column("slide"), self._options
        )
        return replace(sheet, table=patient_table), slide_table

    @property
    def _patient_sheet(self) -> SlideSheet | None:
        """The slide sheet, if it determines the patient of each slide."""
        if self.roles is None or not (sheet := self.slide_sheet) or not sheet.patient_column:
            return None
        # A table of samples need not list every slide, and each barcode names its patient.
        has_patients = self._get_cell_column("patient") or self._barcode_patients
        return sheet if self.raw_tables.slides or not has_patients else None

    @cached_property
    def _barcode_patients(self) -> list[str]:
        """The slides' patients, if the cells name none and every slide has a TCGA barcode."""
        if self.input_slides is None or self.roles is None or self._get_cell_column("patient"):
            return []
        patients = [tcga.parse_patient_barcode(name) for name in self.input_slides["slide"]]
        return list(filter(None, patients)) if all(patients) else []

    @property
    def _patient_column(self) -> str | None:
        if self._patient_sheet:
            return self._patient_sheet.patient_column
        return "TCGA barcode" if self._barcode_patients else self._get_cell_column("patient")

    def _get_cell_column(self, role: str) -> str | None:
        return self.roles.get(role) if self.roles else None
