"""Read all sources of cells into one cohort, and report what was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.arrays import join_columns, to_dense
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort, MarkerSelection

from ..identifiers import describe_withheld_columns
from ..marker_names import ExclusionReason, group_exclusions
from ..tables.table import validate_table_size
from .cell_table import CellTable, match_requested_names
from .cohort_assembly import collect_pixel_sizes, merge_cell_tables, validate_units
from .marker_values import find_exclusions_by_value
from .pixel_scales import rescale_to_common_unit
from .position_checks import validate_positions
from .source import DiscoveredSource

_PROGRESS_STEPS_PER_SOURCE = 100
# Columns excluded for these reasons are imaging channels, which are of no use as annotations.
_CHANNEL_EXCLUSIONS = (
    ExclusionReason.CONTROL,
    ExclusionReason.REPEATED_STAIN,
    ExclusionReason.OTHER_STATISTIC,
)


@dataclass(frozen=True)
class CellData:
    """The cells of all sources, with a record of how they were interpreted.

    Attributes:
        annotations: the columns that are not model input, in cohort order.
        roles: the column name for each role that has a column.
        format_name: the instrument or file format.
        unit: the unit of x and y, if the format states it, and otherwise "px".
        withheld_columns: the columns that were not read, as they could identify a patient.
        exclusions: the reason for each numeric column that is not model input.
        overlap: how overlapping cells were resolved, as a value of the `overlap` option.
        pixel_scales: the scale factor of each slide whose pixel positions were rescaled.
    """

    cohort: Cohort
    annotations: pd.DataFrame
    marker_selection: MarkerSelection
    roles: dict[str, str]
    format_name: str
    unit: PositionUnit
    withheld_columns: tuple[str, ...]
    files: tuple[Path, ...]
    exclusions: dict[str, ExclusionReason]
    overlap: str | None
    pixel_scales: dict[str, float]

    @property
    def summary_notices(self) -> list[str]:
        """Notices of the cell count, the column roles, the markers and the excluded columns."""
        cohort, markers = self.cohort, self.marker_selection.names
        cell_count = format_count(len(cohort), "simulated cell" if cohort.simulated else "cell")
        slide_count = format_count(len(cohort.slides), "slide")
        roles = ", ".join(
            f'{role.replace("_", " ")} is "{name}"' for role, name in self.roles.items()
        )
        notices = [f"Read {cell_count} on {slide_count}, as {self.format_name}. Columns: {roles}."]
        if markers:
            notices.append(f"Markers ({len(markers):,}): {format_list(markers, 60)}.")
        for reason, names in group_exclusions(self.exclusions).items():
            notices.append(f"Not used as markers, as they are {reason}: {format_list(names)}.")
        return notices


def read_cells(
    sources: Sequence[DiscoveredSource], columns: ColumnOptions, progress: Progress
) -> CellData:
    """Read `sources` into one validated cohort on a common scale, and select its markers."""
    if not sources:
        raise InputError("No cells were given. Name at least one table of cells.")
    tables = _read_tables(sources, columns, progress)
    _validate_ignored_columns(columns, tables, sources)
    validate_units(tables)
    cohort, annotations = merge_cell_tables(tables)
    validate_positions(cohort)
    first_table = tables[0]
    cohort, unit, pixel_scales = rescale_to_common_unit(
        cohort, first_table.unit, collect_pixel_sizes(tables, cohort), columns.pixel_sizes, progress
    )
    _report_progress(progress, len(sources), len(sources), 0)
    marker_names, exclusions = _select_markers(cohort, tables, columns)
    withheld_columns = (name for table in tables for name in table.withheld_columns)
    cells = CellData(
        cohort=cohort,
        annotations=join_columns(annotations, _extract_annotations(cohort, exclusions)),
        marker_selection=MarkerSelection(marker_names, first_table.instrument.has_raw_intensities),
        roles=first_table.roles,
        format_name=first_table.instrument.name,
        unit="um" if cohort.simulated else unit,
        withheld_columns=tuple(dict.fromkeys(withheld_columns)),
        files=tuple(dict.fromkeys(file for source in sources for file in source.files)),
        exclusions=exclusions,
        overlap=first_table.overlap,
        pixel_scales=pixel_scales if first_table.unit == "px" else {},
    )
    for notice in _list_notices(cells):
        progress.report_notice(notice)
    return cells


def _read_tables(
    sources: Sequence[DiscoveredSource], columns: ColumnOptions, progress: Progress
) -> list[CellTable]:
    tables: list[CellTable] = []
    cell_count = 0
    for index, discovered in enumerate(sources):
        report_progress = partial(_report_progress, progress, len(sources), index)
        report_progress(0)
        tables.append(
            discovered.source.read_cells(discovered.slide_name, columns, report_progress, progress)
        )
        cell_count += len(tables[-1].labels)
        validate_table_size("The cohort", cell_count, 0)
        pa.default_memory_pool().release_unused()
    return tables


def _report_progress(
    progress: Progress, source_count: int, source_index: int, proportion: float
) -> None:
    step = round(_PROGRESS_STEPS_PER_SOURCE * (source_index + proportion))
    progress.update(RunStage.READING, step, _PROGRESS_STEPS_PER_SOURCE * source_count)


def _validate_ignored_columns(
    columns: ColumnOptions, tables: Sequence[CellTable], sources: Sequence[DiscoveredSource]
) -> None:
    """Raise if a name in `columns.ignore` is in none of the sources."""
    known_names = {
        name for table in tables for name in (*table.markers.names, *table.annotations.columns)
    }
    for name in columns.ignore:
        if not match_requested_names([name], known_names):
            for discovered in sources:
                known_names.update(discovered.source.list_contents().columns)
            resolve_column_name(name, known_names, tables[0].source, "ignore")


def _select_markers(
    cohort: Cohort, tables: Sequence[CellTable], columns: ColumnOptions
) -> tuple[tuple[str, ...], dict[str, ExclusionReason]]:
    """Return the markers for the model, and the reason for each excluded column."""
    selected_names = set(tables[0].selected_markers)
    names = [name for name in cohort.marker_names if name in selected_names]
    if columns.markers:
        return tuple(names), {}
    value_exclusions = find_exclusions_by_value(cohort, names, tables[0].undeclared_markers)
    names = [name for name in names if name not in value_exclusions]
    exclusions = {name: reason for table in tables for name, reason in table.exclusions.items()}
    exclusions |= value_exclusions
    for name in names:  # The first table decides, even if another table excluded the marker.
        exclusions.pop(name, None)
    return tuple(names), exclusions


def _extract_annotations(cohort: Cohort, exclusions: Mapping[str, ExclusionReason]) -> pd.DataFrame:
    """Return the excluded markers that are not channels, for use as annotations."""
    index_by_name = {
        name: index
        for index, name in enumerate(cohort.marker_names)
        if name in exclusions and exclusions[name] not in _CHANNEL_EXCLUSIONS
    }
    values = to_dense(cohort.markers[:, list(index_by_name.values())])
    return pd.DataFrame(values, columns=list(index_by_name))


def _list_notices(cells: CellData) -> list[str]:
    notices = cells.summary_notices
    if "slide" not in cells.roles:
        unit = "patient" if "patient" in cells.roles else "table"
        notices.append(
            f"There is no slide column, so each {unit} is one slide. If the table has one, specify "
            "it as the slide column."
        )
    if len(names := cells.annotations.columns):
        notices.append(f"Annotations, which are not model input: {format_list(names)}.")
    return [*notices, *describe_withheld_columns(cells.withheld_columns)]
