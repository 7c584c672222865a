"""Read all input of a run: the cells, the slide sheet and the clinical table."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort, MarkerSelection
from nicheboard.analysis.data.provenance import CellFiles, get_source_name, hash_files

from .cells.discovery import CellInput, discover_sources, to_input_list
from .cells.reader import read_cells
from .clinical.previous_table import PreviousTable
from .clinical.raw_table import TableSource
from .clinical.reader import ClinicalReader, read_raw_tables
from .clinical.table_changes import compare_tables


@dataclass(frozen=True)
class InputData:
    """The input of a run, read and validated.

    Attributes:
        annotations: the other columns of the cells and of their slides, in cohort order.
        files: the paths of all files that were read.
        position_unit: the unit of x and y, if the format states it, and otherwise "px".
        pixel_scales: the scale factor of each slide whose pixel positions were rescaled.
        cell_files: the provenance record of the cell inputs and the column options.
        patients: the reader that produced `clinical`, with its intermediate results.
    """

    cohort: Cohort
    annotations: pd.DataFrame
    marker_selection: MarkerSelection
    clinical: ClinicalTable | None
    files: tuple[Path, ...]
    position_unit: PositionUnit
    pixel_scales: dict[str, float]
    cell_files: CellFiles
    patients: ClinicalReader

    def compute_file_hashes(self) -> dict[str, str]:
        """Return the SHA-256 hash of each input file, by file name."""
        return hash_files(self.files)


def read_input(
    cells: CellInput | Sequence[CellInput],
    clinical: TableSource | None,
    columns: ColumnOptions,
    progress: Progress,
    slide_sheet: TableSource | None = None,
    stored_clinical: ClinicalTable | None = None,
) -> InputData:
    """Read and join `cells`, `slide_sheet` and `clinical`, reporting notices to `progress`.

    When a run is added to an existing study, `clinical` is merged into its `stored_clinical`.
    """
    cell_inputs = to_input_list(cells)
    base_table = stored_clinical if clinical is not None else None
    previous_table = PreviousTable(base_table) if base_table else None
    # The small tables are read first, so that an error in them is reported without delay.
    raw_tables = read_raw_tables(clinical, slide_sheet, columns, base_table)
    with ExitStack() as scratch:
        sources = discover_sources(cell_inputs, columns, scratch, progress)
        cell_data = read_cells(sources, columns, progress)

    cohort, annotations = cell_data.cohort, cell_data.annotations
    patients = ClinicalReader(
        raw_tables, cohort.slides, cell_data.roles, columns, progress, previous_table
    )
    if patients.slide_sheet and patients.slides is not None:
        slide_annotations = patients.slide_sheet.annotations.iloc[cohort.slide_of_cell]
        annotations = join_columns(slide_annotations.reset_index(drop=True), annotations)
        cohort = replace(cohort, slides=patients.slides)
    clinical_table = patients.endpoints.clinical if patients.endpoints else None
    if stored_clinical and clinical_table:
        for change in compare_tables(stored_clinical, clinical_table):
            progress.report_notice(str(change))

    return InputData(
        cohort=cohort,
        annotations=annotations,
        marker_selection=cell_data.marker_selection,
        clinical=clinical_table,
        files=(*cell_data.files, *raw_tables.paths),
        position_unit=cell_data.unit,
        pixel_scales=cell_data.pixel_scales,
        cell_files=CellFiles(
            cells=tuple(map(get_source_name, cell_inputs)),
            slide_sheet=None if slide_sheet is None else get_source_name(slide_sheet),
            columns=columns,
        ),
        patients=patients,
    )
