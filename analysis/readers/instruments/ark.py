"""The cell table of ark-analysis, which is mostly used for MIBI."""

import re
from typing import Final

from nicheboard.analysis.core.column_names import find_column, normalise_name

from ..tables.column_parser import ColumnParser
from ..tables.table import UNNAMED_COLUMN, Table
from .instrument import Instrument, MarkerColumns

_VARIANT_SUFFIX = re.compile(r"_(size_normalized|arcsinh_transformed)(_cell_labels)?")


def _select_whole_cells(table: Table) -> Table:
    """Keep the whole-cell rows. Each mask has its own rows, so a nucleus repeats its cell."""
    if not (column := find_column(["masktype"], table.columns)):
        return table
    masks = ColumnParser(table).parse_ids(column)
    return table.filter_rows(masks.isin(["whole_cell"])) if len(masks.categories) > 1 else table


def _select_channels(markers: MarkerColumns, head: Table) -> MarkerColumns:
    """Keep the columns between "cell_size" and "label", unless the table was reordered."""
    names = [name for name in head.columns if name != UNNAMED_COLUMN]
    label = find_column(["label"], names)
    if not label or normalise_name(names[0]) != "cellsize":
        return markers
    channels = set(names[: names.index(label)])
    return {column: name for column, name in markers.items() if column in channels} or markers


ARK: Final = Instrument(
    "ark-analysis",
    signature=("cell_size", "label", "fov", r"centroid\W0", r"centroid\W1"),
    fallback_roles={"slide": ("fov",), "cell_type": ("cell_meta_cluster",)},
    detail_pattern=".+_nuclear|nc_ratio",
    refine_markers=_select_channels,
    prepare_table=_select_whole_cells,
    parse_slide_name=lambda stem: _VARIANT_SUFFIX.sub("", stem),
    preferred_file_patterns=(".*_size_normalized_cell_labels.*", ".*_size_normalized.*"),
    has_per_file_slide_ids=True,
)
