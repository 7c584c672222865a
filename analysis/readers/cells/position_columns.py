"""Support position columns with unconventional names, and positions given as bounding boxes."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from nicheboard.analysis.config.input_options import ColumnOptions

from ..column_roles import find_role_column
from ..instruments.instrument import Instrument
from ..position_names import find_centre_columns, find_edge_columns
from ..tables.column_parser import ColumnParser
from ..tables.table import Table

# The columns of a bounding box's lower and upper edge, by axis.
type BoxEdgeColumns = Mapping[str, tuple[str, str]]


def resolve_positions(
    instrument: Instrument, names: Collection[str], columns: ColumnOptions
) -> tuple[Instrument, ColumnOptions, BoxEdgeColumns]:
    """Return `instrument` and `columns` adapted to find the positions among the column `names`.

    A bounding box is used if the user specifies two edges, as in x="Left,Right", or if the table
    has no centre columns. Its edge columns are the third result, and the returned instrument's
    `prepare_table` adds its centre as derived columns.
    """
    specified_edges = {axis: _split_edges(getattr(columns, axis), names) for axis in "xy"}
    edges = {axis: pair for axis, pair in specified_edges.items() if pair}
    columns = columns.model_copy(update={axis: _format_centre_name(edges[axis]) for axis in edges})
    fallbacks: dict[str, str] = {}
    if not all(find_role_column(axis, names, instrument.roles) for axis in "xy"):
        fallbacks = find_centre_columns(names)
        if not fallbacks:
            edges = find_edge_columns(names) | edges
            fallbacks = {axis: _format_centre_name(pair) for axis, pair in edges.items()}
    if not (fallbacks or edges):
        return instrument, columns, edges
    prepare_table = instrument.prepare_table
    extended = replace(
        instrument,
        roles={**instrument.roles, **{axis: (name,) for axis, name in fallbacks.items()}},
        prepare_table=lambda table: _add_centres(prepare_table(table), edges),
    )
    return extended, columns, edges


def _split_edges(option: str | None, names: Collection[str]) -> tuple[str, str] | None:
    """Return the two columns that `option` lists, unless it is itself the name of a column."""
    lower, _, upper = (part.strip() for part in (option or "").partition(","))
    return (lower, upper) if option not in names and {lower, upper} <= {*names} else None


def _format_centre_name(edges: tuple[str, str]) -> str:
    return f"Middle of {edges[0]} and {edges[1]}"


def _add_centres(table: Table, edges: BoxEdgeColumns) -> Table:
    parser = ColumnParser(table)
    centres = {}
    for lower, upper in edges.values():
        edge_sums = parser.parse_coordinates(lower) + parser.parse_coordinates(upper)
        centres[_format_centre_name((lower, upper))] = edge_sums / 2
    return table.with_columns(centres)
