"""Read cells from a table, following the description of the instrument that wrote it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.column_names import make_names_unique, resolve_column_name
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.core.progress import Progress

from ..column_roles import find_role_column
from ..identifiers import find_identifying_columns
from ..instruments.instrument import Instrument, MarkerColumns
from ..marker_names import ExclusionReason, find_exclusion
from ..tables.column_parser import ColumnParser
from ..tables.table import ProgressCallback, Table, TableFile
from .cell_table import CellTable, build_cell_table, find_roles, match_requested_names
from .measurements import (
    Measurements,
    find_numeric_columns,
    read_measurements,
    validate_marker_values,
)
from .non_cell_tables import describe_non_cell_rows
from .paired_measurements import read_paired_measurements
from .position_columns import BoxEdgeColumns, resolve_positions
from .source import SourceContents


@dataclass(frozen=True)
class _PreparedHead:
    """The first rows of a table after `prepare_table`, with the results of `resolve_positions`."""

    table: Table
    instrument: Instrument
    columns: ColumnOptions
    edges: BoxEdgeColumns

    @property
    def position_columns(self) -> tuple[str, ...]:
        """The x and y columns, or () unless both exist."""
        x, y = self._find_axis("x", self.columns.x), self._find_axis("y", self.columns.y)
        return (x, y) if x and y else ()

    def _find_axis(self, axis: str, requested_name: str | None) -> str | None:
        names = self.table.columns
        if requested_name:
            return next(iter(match_requested_names([requested_name], names)), None)
        return find_role_column(axis, names, self.instrument.roles, self.instrument.fallback_roles)


@dataclass(frozen=True)
class _ColumnPlan:
    """How each column of a table is read. All collections hold column names.

    Attributes:
        markers: the marker name of each marker column.
        requested, ignored: the marker columns that the user selected, and excluded.
        streamed: the marker columns that start with numbers and go straight into the matrix.
        deferred: the other marker columns, which are classified once all rows are read.
        table_columns: the columns to read as a table, including `deferred`.
        skipped: the numeric columns with further statistics of markers, which are not read.
        withheld: the columns that could identify a patient, which are not read.
    """

    markers: MarkerColumns
    requested: set[str]
    ignored: set[str]
    streamed: list[str]
    deferred: set[str]
    table_columns: list[str]
    skipped: list[str]
    withheld: list[str]


@dataclass(frozen=True)
class TabularCellSource:
    """A `CellSource` for a table. The markers are its columns, or are in `measurements_path`."""

    file: TableFile
    instrument: Instrument
    measurements_path: Path | None = None

    @cached_property
    def rejection_reason(self) -> str | None:
        """Why the rows of this table are not cells, or None if they are."""
        if reason := self.instrument.find_rejection_reason(self.file.head):
            return reason
        return self._describe_non_cell_rows(self._prepare_head(ColumnOptions()))

    def has_positions(self, columns: ColumnOptions) -> bool:
        """Return whether the table has x and y columns, specified in `columns` or detected."""
        return bool(self._prepare_head(columns).position_columns)

    def list_contents(self) -> SourceContents:
        """Return the column names, including those of derived columns."""
        return SourceContents(columns=tuple(self._prepare_head(ColumnOptions()).table.columns))

    def read_cells(
        self,
        default_slide_name: str,
        columns: ColumnOptions,
        report_progress: ProgressCallback,
        progress: Progress,
    ) -> CellTable:
        """Read all cells, as `CellSource.read_cells` describes."""
        head = self._prepare_validated_head(columns)
        instrument, columns = head.instrument, head.columns
        plan = self._build_column_plan(head)
        strict_columns = plan.requested or plan.streamed
        raw_table, markers = read_measurements(
            self.file, plan.table_columns, plan.streamed, strict_columns, report_progress
        )
        table = instrument.prepare_table(raw_table)
        _report_dropped_rows(raw_table, table, progress)

        if self.measurements_path and instrument.pairing:
            table, markers = read_paired_measurements(
                self.measurements_path,
                instrument.pairing,
                table,
                columns.markers,
                report_progress,
                progress,
            )
        else:
            deferred_markers = _parse_deferred_markers(table, plan)
            markers = markers.select_rows(np.searchsorted(raw_table.row_numbers, table.row_numbers))
            markers = _rename_to_markers(markers.concat_columns(deferred_markers), plan.markers)
            table = table.drop_columns(set(deferred_markers.names) - plan.ignored)
            columns = _translate_marker_options(columns, plan)

        undeclared_markers = {column for column, marker in plan.markers.items() if column == marker}
        cells = build_cell_table(
            table, default_slide_name, instrument, markers, undeclared_markers, columns, progress
        )
        self._validate_has_measurements(cells)
        self.file.release_head()
        skipped_exclusions = {
            name: find_exclusion(name) or ExclusionReason.OTHER_STATISTIC for name in plan.skipped
        }
        return replace(
            cells,
            exclusions=cells.exclusions | skipped_exclusions,
            withheld_columns=tuple(plan.withheld),
            simulated=self.file.is_simulated,
        )

    def _prepare_head(self, columns: ColumnOptions) -> _PreparedHead:
        # Not cached: in a directory of thousands of tables, their first rows would fill the memory.
        instrument, columns, edges = resolve_positions(
            self.instrument, self.file.column_names, columns
        )
        return _PreparedHead(instrument.prepare_table(self.file.head), instrument, columns, edges)

    def _prepare_validated_head(self, columns: ColumnOptions) -> _PreparedHead:
        """Return the prepared first rows, or raise if the table cannot be read with `columns`."""
        raw_head = self.file.head
        if reason := self.instrument.find_rejection_reason(raw_head):
            raise raw_head.build_error(reason)
        head = self._prepare_head(columns)
        if reason := self._describe_non_cell_rows(head):
            raise raw_head.build_error(reason)
        if columns.embedding or columns.layer:
            raise raw_head.build_error(
                "a layer or an embedding can only be selected from AnnData. For a table, specify "
                "the marker columns instead.",
                options=["markers"],
            )
        return head

    def _describe_non_cell_rows(self, head: _PreparedHead) -> str | None:
        # By specifying markers or a cell type column, the user asserts that the rows are cells.
        if self.measurements_path or head.columns.markers or head.columns.cell_type:
            return None
        return describe_non_cell_rows(head.table, head.position_columns)

    def _build_column_plan(self, head: _PreparedHead) -> _ColumnPlan:
        names, columns = self.file.column_names, head.columns
        role_columns = set(find_roles(head.table, head.instrument, columns).values())
        role_columns.update(*head.edges.values())
        identifying = find_identifying_columns(names, columns.keep, is_patient_table=False)
        withheld = [name for name in identifying if name not in role_columns]
        reserved = {*role_columns, *withheld}
        markers = {} if self.measurements_path else self._find_markers(columns, reserved)
        ignored = _match_marker_columns(columns.ignore, markers)
        # An ignored column may hold labels, so it is also read into the table as written.
        streamed = find_numeric_columns(
            self.file, [name for name in markers if name not in ignored]
        )
        deferred = markers.keys() - streamed
        details = head.instrument.find_detail_columns(names)
        omitted = {*withheld, *streamed, *details} - role_columns - deferred
        skipped = details.intersection(self.file.numeric_columns).difference(markers, reserved)
        return _ColumnPlan(
            markers=markers,
            requested=_match_marker_columns(columns.markers, markers),
            ignored=ignored,
            streamed=streamed,
            deferred=deferred,
            table_columns=[name for name in names if name not in omitted],
            skipped=[name for name in names if name in skipped],
            withheld=withheld,
        )

    def _find_markers(self, columns: ColumnOptions, reserved: Collection[str]) -> MarkerColumns:
        """Return the instrument's markers and any other requested columns, except `reserved`."""
        markers = self.instrument.find_markers(self.file.head.drop_columns(reserved))
        available = [name for name in self.file.column_names if name not in reserved]
        known_names = {*markers.values(), *available}
        for requested_name in columns.markers:
            name = resolve_column_name(requested_name, known_names, self.file.source, "markers")
            if name not in markers.values():
                markers.setdefault(name, name)
        marker_columns = [name for name in available if name in markers]
        marker_names = make_names_unique([markers[name] for name in marker_columns])
        return dict(zip(marker_columns, marker_names, strict=True))

    def _validate_has_measurements(self, cells: CellTable) -> None:
        """Raise if this is the positions file of a pair, with neither markers nor cell types."""
        pairing = self.instrument.pairing
        if pairing and not cells.markers.names and "cell_type" not in cells.roles:
            raise self.file.head.build_error(
                f"this file of {self.instrument.name} has the positions alone. Give its whole "
                f"folder, with {pairing.format_template(pairing.measurements_templates[0])}."
            )


def _report_dropped_rows(raw_table: Table, table: Table, progress: Progress) -> None:
    """Report the rows that `prepare_table` dropped from `raw_table`, and raise if none is left."""
    if not len(table):
        raise table.build_error("none of its rows is a cell in the tissue. Check the export.")
    if dropped_count := len(raw_table) - len(table):
        progress.report_notice(
            f"{table.source}: left out, as they are not cells in the tissue: "
            f"{format_count(dropped_count, 'row')}."
        )


def _match_marker_columns(requested: Collection[str], markers: MarkerColumns) -> set[str]:
    """Return the marker columns that `requested` refers to, by column name or by marker name."""
    matches = match_requested_names(requested, [*markers, *markers.values()])
    return {column for column, marker in markers.items() if matches & {column, marker}}


def _translate_marker_options(columns: ColumnOptions, plan: _ColumnPlan) -> ColumnOptions:
    """Return `columns` with its `markers` and `ignore` options expressed as marker names."""
    return columns.model_copy(
        update={
            "markers": tuple(plan.markers[name] for name in plan.requested),
            "ignore": (*columns.ignore, *(plan.markers[name] for name in plan.ignored)),
        }
    )


def _parse_deferred_markers(table: Table, plan: _ColumnPlan) -> Measurements:
    """Return the deferred columns that prove to be numeric over all rows of `table`."""
    parser = ColumnParser(table)
    values_by_column = {}
    for name in plan.deferred:
        if name not in plan.requested and parser.has_text_in_first_rows(name):
            continue
        numbers = parser.parse_numbers(name)
        if not len(numbers.text_row_indices):
            values_by_column[name] = numbers.values.astype(np.float32)
            continue
        must_be_numeric = name in plan.requested if plan.requested else not numbers.is_mostly_text
        if must_be_numeric and name not in plan.ignored:
            validate_marker_values(parser, name, numbers)
    matrix = np.array(list(values_by_column.values()), np.float32).reshape(-1, len(table)).T
    return Measurements(tuple(values_by_column), matrix)


def _rename_to_markers(measurements: Measurements, markers: MarkerColumns) -> Measurements:
    """Return `measurements` in the column order of the table, with marker names as column names."""
    available = set(measurements.names)
    ordered = measurements.select_columns([name for name in markers if name in available])
    return replace(ordered, names=tuple(markers[name] for name in ordered.names))
