"""Assign the columns of one source to their roles, and build its `CellTable`."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.arrays import FloatArray, build_categorical, to_dense
from nicheboard.analysis.core.column_names import (
    filter_by_pattern,
    find_column,
    normalise_name,
    resolve_column_name,
)
from nicheboard.analysis.core.errors import format_list
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.core.progress import Progress

from ..annotations import parse_annotations
from ..column_roles import (
    CONVENTIONAL_NAMES,
    PIXEL_SIZE_NAMES,
    find_role_column,
    parse_position_unit,
)
from ..instruments.instrument import Instrument
from ..marker_names import ExclusionReason, find_exclusion, find_exclusions_by_name
from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .measurements import Measurements
from .overlap_resolution import (
    OverlapResolution,
    add_overlap_columns,
    compute_retained_mask,
    parse_overlap,
    split_slides,
)
from .overlap_search import OverlapSearch
from .pixel_scales import find_size_column
from .position_checks import validate_coordinate_range

UNLABELLED = "Unlabelled"


@dataclass(frozen=True)
class CellTable:
    """The cells of one source, in input order.

    Attributes:
        source: the name to use in messages.
        default_slide_name: the slide of all cells if there is no slide or patient column.
        roles: the column name for each role that has a column.
        labels: the categorical columns `slide`, `patient` and, if available, `cell_type`.
        positions: (cells, 2) x and y, in `unit`.
        pixel_sizes: (cells,) µm per position unit, or NaN if that is unknown.
        selected_markers: the names in `markers` that are model input.
        undeclared_markers: the markers that are plain numeric columns, not a format's channels.
        exclusions: the reason for each numeric column that is not model input.
        annotations: the columns that are neither markers nor have a role.
        overlap: how overlapping cells were resolved, as a value of the `overlap` option.
        withheld_columns: the columns that were not read, as they could identify a patient.
    """

    source: str
    default_slide_name: str
    instrument: Instrument
    roles: dict[str, str]
    labels: pd.DataFrame
    positions: FloatArray
    unit: PositionUnit
    pixel_sizes: FloatArray
    markers: Measurements
    selected_markers: tuple[str, ...]
    undeclared_markers: Collection[str]
    exclusions: dict[str, ExclusionReason]
    annotations: pd.DataFrame
    overlap: str | None = None
    withheld_columns: tuple[str, ...] = ()
    simulated: bool = False


def build_cell_table(
    table: Table,
    default_slide_name: str,
    instrument: Instrument,
    markers: Measurements,
    undeclared_markers: Collection[str],
    columns: ColumnOptions,
    progress: Progress,
) -> CellTable:
    """Build a `CellTable` from `markers` and the `table` of all other columns.

    This assigns the roles, resolves overlapping cells, and selects the markers by name.
    """
    roles = find_roles(table, instrument, columns)
    coordinates = map_in_threads(ColumnParser(table).parse_coordinates, [roles["x"], roles["y"]])
    positions = np.column_stack(list(coordinates))
    validate_coordinate_range(table, positions)
    labels = _parse_labels(table, roles, default_slide_name)
    ignored_columns = match_requested_names(columns.ignore, [*table.columns, *markers.names])

    overlap = parse_overlap(columns.overlap, table, markers)
    if not (columns.overlap or instrument.pairing):
        slides = pd.Categorical(labels["slide"])
        search = OverlapSearch(
            table, slides, positions, markers, {*roles.values(), *ignored_columns}
        )
        overlap = _detect_overlap(search, columns, progress)
    if overlap:
        table = add_overlap_columns(table, markers, overlap)
        markers = markers.select_columns(
            [name for name in markers.names if name not in overlap.columns]
        )
        if overlap.retained_value is None:
            table, roles = split_slides(table, roles, overlap.columns, progress)
            instrument = replace(instrument, has_per_file_slide_ids=True)
        else:
            mask = compute_retained_mask(
                table, overlap.columns[0], overlap.retained_value, progress
            )
            table, positions = table.filter_rows(mask), positions[mask]
            markers = markers.select_rows(np.flatnonzero(mask))
        labels = _parse_labels(table, roles, default_slide_name)

    requested_markers = {
        resolve_column_name(name, markers.names, table.source, "markers")
        for name in columns.markers
    }
    candidates = [name for name in markers.names if name not in ignored_columns]
    if requested_markers:
        candidates = [name for name in candidates if name in requested_markers]
    exclusions = (
        {} if requested_markers else find_exclusions_by_name(candidates, undeclared_markers)
    )
    selected_markers = tuple(name for name in candidates if name not in exclusions)

    annotations = parse_annotations(table.drop_columns(roles.values()))
    for name in annotations.select_dtypes("number").columns:
        if name not in ignored_columns:
            exclusions[name] = find_exclusion(name) or ExclusionReason.OTHER_MEASUREMENT
    unit = parse_position_unit(roles["x"]) or instrument.detect_unit(table.columns) or "px"
    return CellTable(
        source=table.source,
        default_slide_name=default_slide_name,
        instrument=instrument,
        roles=roles,
        labels=labels,
        positions=positions,
        unit=unit,
        pixel_sizes=_read_pixel_sizes(table, instrument, markers, unit, columns),
        markers=markers,
        selected_markers=selected_markers,
        undeclared_markers=undeclared_markers,
        exclusions=exclusions,
        annotations=annotations,
        overlap=overlap.option if overlap else None,
    )


def find_roles(table: Table, instrument: Instrument, columns: ColumnOptions) -> dict[str, str]:
    """Return the column of each role: as specified in `columns`, or else as detected by name.

    Raises:
        InputError: a specified column does not exist, or x and y lack distinct columns.
    """
    roles = {
        role: resolve_column_name(name, table.columns, table.source, role)
        for role in CONVENTIONAL_NAMES
        if (name := getattr(columns, role))
    }
    unavailable = {
        *roles.values(),
        *match_requested_names(columns.ignore, table.columns),
        *filter_by_pattern(instrument.no_role_pattern, table.columns),
    }
    for role in CONVENTIONAL_NAMES:
        while role not in roles:
            candidates = [name for name in table.columns if name not in unavailable]
            match = find_role_column(role, candidates, instrument.roles, instrument.fallback_roles)
            if not match:
                break
            unavailable.add(match)
            if not (role in ("slide", "patient") and table.is_column_empty(match)):
                roles[role] = match
    if missing_axes := [axis for axis in "xy" if axis not in roles]:
        raise table.build_error(
            f"no column holds the cells' {' and '.join(missing_axes)} position. Specify its "
            f"column. The columns are {format_list(table.columns, 20)}.",
            options=missing_axes,
        )
    if roles["x"] == roles["y"]:
        raise table.build_error(
            f'x and y are both set to "{roles["x"]}". Give each its own column.', options=["x", "y"]
        )
    return {role: roles[role] for role in CONVENTIONAL_NAMES if role in roles}


def match_requested_names(requested: Collection[str], names: Collection[str]) -> set[str]:
    """Return the `names` that match `requested`, exactly or else ignoring case and punctuation.

    A requested name without a match is not an error, as it may be in another table.
    """
    exact_matches = set(requested).intersection(names)
    unmatched = set(map(normalise_name, set(requested) - exact_matches))
    if not unmatched:
        return exact_matches
    return exact_matches | {name for name in names if normalise_name(name) in unmatched}


def _detect_overlap(
    search: OverlapSearch, columns: ColumnOptions, progress: Progress
) -> OverlapResolution | None:
    """Return how to resolve any overlap. Slides are never split if the user specified them."""
    if overlap := search.find_repeated_cells():
        return overlap
    if not columns.slide:
        return search.find_tissues()
    if search.overlapping_slide:
        progress.report_notice(
            f'{search.table.source}: cells of the slide "{search.overlapping_slide}" lie on top of '
            "each other. They stay together, as the slide column was specified. To separate them, "
            "set the overlap option."
        )
    return None


def _read_pixel_sizes(
    table: Table,
    instrument: Instrument,
    markers: Measurements,
    unit: PositionUnit,
    columns: ColumnOptions,
) -> FloatArray:
    """Return (cells,) µm per position unit from a column or the instrument; NaN if unknown."""
    name = find_size_column(columns.pixel_sizes)
    if name:
        name = resolve_column_name(
            name, [*table.columns, *markers.names], table.source, "pixel_sizes"
        )
    elif unit == "px":
        name = find_column(PIXEL_SIZE_NAMES, table.columns)
    if not name:
        return np.broadcast_to(instrument.detect_pixel_size(table) or np.nan, len(table))
    if name in table.columns:
        sizes = ColumnParser(table).parse_numbers(name).values
    else:
        sizes = to_dense(markers.select_columns([name]).values)[:, 0]
    return np.where(sizes > 0, sizes, np.nan)


def _parse_labels(table: Table, roles: dict[str, str], default_slide_name: str) -> pd.DataFrame:
    """Return `CellTable.labels`.

    If only one of the slide and patient columns exists, it serves as both. If neither does, all
    cells are on one slide.
    """
    parser = ColumnParser(table)
    ids = {role: parser.parse_ids(roles[role]) for role in ("slide", "patient") if role in roles}
    for role, column in ids.items():
        parser.validate_no_missing(roles[role], np.asarray(column.isna()))
    single_slide = build_categorical(np.zeros(len(table), np.int8), [default_slide_name])
    slides = ids.get("slide", ids.get("patient", single_slide))
    labels = pd.DataFrame({"slide": slides, "patient": ids.get("patient", slides)})
    if "cell_type" in roles:
        cell_types = parser.parse_labels(roles["cell_type"])
        if cell_types.isna().any():
            if UNLABELLED not in cell_types.categories:
                cell_types = cell_types.add_categories([UNLABELLED])
            cell_types = cell_types.fillna(UNLABELLED)
        labels["cell_type"] = cell_types
    return labels
