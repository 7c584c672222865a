"""`inspect`: read and report on the input as a run would, without training."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.option_types import TransformName
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.core.progress import NoticeRecorder, Progress
from nicheboard.analysis.preprocessing.transforms import validate_transform
from nicheboard.analysis.readers.cells.discovery import CellInput, discover_sources, to_input_list
from nicheboard.analysis.readers.clinical.endpoint_detection import DetectedEndpoints
from nicheboard.analysis.readers.clinical.patient_rows import PatientRows
from nicheboard.analysis.readers.clinical.raw_table import TableSource
from nicheboard.analysis.readers.clinical.reader import ClinicalReader, read_raw_tables

from .cell_preview import CellPreview, build_cell_preview, join_clinical_inputs
from .inspection_text import format_cell_preview, format_clinical_summary
from .table_classification import score_clinical_path


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """What a run would read. Its `repr` is the report that `nicheboard inspect` prints.

    Attributes:
        cells: the preview of the cells, or None if only a clinical table was inspected.
        notices: the notices from joining the clinical table and the slide sheet to the cells.
    """

    cells: CellPreview | None
    patients: ClinicalReader
    endpoints: DetectedEndpoints | None
    transform: TransformName
    notices: tuple[str, ...]

    def __repr__(self) -> str:
        cell_lines = format_cell_preview(self.cells, self.transform) if self.cells else []
        return "\n".join([*cell_lines, *self.notices, *format_clinical_summary(self.patients)])

    def to_dict(self) -> dict[str, Any]:
        """Return the report as the JSON values that `nicheboard inspect --json` prints."""
        cells, slides, rows = self.cells, self.patients.slides, self.patients.rows
        report: dict[str, Any] = {}
        if cells and slides is not None:
            report |= _serialise_cells(cells, slides, self.transform)
        if rows and self.endpoints:
            report |= _serialise_clinical(rows, self.endpoints)
        tables = (cells, self.patients.slide_sheet, rows)
        report["left_out"] = [name for table in tables if table for name in table.withheld_columns]
        report["notices"] = [*(cells.notices if cells else ()), *self.notices]
        return report


def inspect(
    paths: CellInput | Sequence[CellInput] = (),
    clinical: TableSource | None = None,
    *,
    slide_sheet: TableSource | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Inspection:
    """Report what `run` would read, without training or writing anything.

    Args:
        paths: files, directories, data frames or AnnData objects with cells. If `clinical` is
            None, a clinical table and a slide sheet among the paths are detected.
        clinical: a table with one row per patient.
        slide_sheet: a table that maps slides to patients.
        progress: receives progress updates.
        **options: `transform`, and the column options of `run`.
    """
    transform = RunSettings.parse({"transform": options.pop("transform", None)}).transform
    columns = ColumnOptions.parse(options)
    cell_inputs = to_input_list(paths)
    cells = None
    with ExitStack() as scratch:
        if clinical is None:
            cell_inputs, clinical, slide_sheet = _classify_inputs(
                cell_inputs, slide_sheet, columns, scratch
            )
        raw_tables = read_raw_tables(clinical, slide_sheet, columns)
        if cell_inputs or clinical is None:
            cell_recorder = NoticeRecorder(progress or Progress(), is_silent=True)
            sources = discover_sources(cell_inputs, columns, scratch, cell_recorder)
            cells = build_cell_preview(sources, columns, cell_recorder)
    if cells and (sample := cells.marker_sample):
        validate_transform(sample.resolve_transform(transform), sample.values)
    join_recorder = NoticeRecorder(Progress())
    patients = join_clinical_inputs(cells, raw_tables, columns, join_recorder)
    return Inspection(cells, patients, patients.endpoints, transform, tuple(join_recorder.notices))


def _classify_inputs(
    inputs: list[CellInput],
    slide_sheet: TableSource | None,
    columns: ColumnOptions,
    scratch: ExitStack,
) -> tuple[list[CellInput], TableSource | None, TableSource | None]:
    """Split `inputs` into the cell inputs, the clinical table and the slide sheet.

    Of two tables without cells, the one with the lower clinical score is the slide sheet.
    """
    cell_inputs: list[CellInput] = []
    scores: dict[Path, int] = {}
    for item in inputs:
        path = Path(item) if isinstance(item, str | os.PathLike) else None
        if path and (score := score_clinical_path(path, columns, scratch)) is not None:
            scores[path] = score
        else:
            cell_inputs.append(item)
    tables = sorted(scores, key=lambda path: -scores[path])
    max_table_count = 2 if cell_inputs and slide_sheet is None else 1
    if len(tables) > max_table_count:
        raise InputError(
            f"{format_list(path.name for path in tables)} have no x and y columns. Besides the "
            "cells, there can be one clinical table and one slide sheet. Specify which is which, "
            "or specify the columns of the cell positions.",
            options=["clinical", "slide_sheet", "x", "y"],
        )
    clinical = tables[0] if tables else None
    return cell_inputs, clinical, tables[1] if len(tables) > 1 else slide_sheet


def _serialise_cells(
    cells: CellPreview, slides: pd.DataFrame, transform: TransformName
) -> dict[str, Any]:
    sample = cells.marker_sample
    return {
        "format": cells.format_name,
        "simulated": cells.simulated,
        "cells": cells.cell_count,
        "slides": len(slides),
        "patients": slides["patient"].nunique(),
        "columns": cells.roles,
        "markers": list(cells.selected_markers),
        "not_markers": {name: str(reason) for name, reason in cells.exclusions.items()},
        "transform": sample.resolve_transform(transform) if sample else None,
        "cell_types": list(cells.cell_types),
        "annotations": list(cells.annotations),
        "cells_by_slide": dict(zip(slides["slide"], slides["cells"].tolist(), strict=True)),
    }


def _serialise_clinical(rows: PatientRows, endpoints: DetectedEndpoints) -> dict[str, Any]:
    return {
        "patients": len(rows.id_match.matched_ids),
        "patient_column": rows.id_match.id_column,
        "patients_without_row": rows.id_match.missing_ids,
        "rows_without_cells": rows.id_match.extra_ids,
        "endpoints": [
            {
                "time": outcome.endpoint.time,
                "event": outcome.endpoint.event,
                "event_values": list(outcome.event_codes),
                "events": int(outcome.table["event"].sum()) + outcome.untimed_event_count,
                "events_without_time": outcome.untimed_event_count,
                "patients_with_time": len(outcome.table),
            }
            for outcome in endpoints.outcomes
        ],
        "questions": [
            {
                "time": unresolved.time,
                "event": unresolved.event,
                "text": unresolved.reason,
                "option": unresolved.option,
            }
            for unresolved in endpoints.unresolved
        ],
        "conflicting_columns": list(rows.dropped_columns),
        "traits": endpoints.clinical.variable_names,
    }
