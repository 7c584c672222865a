"""HALO's object data."""

import re
from pathlib import PureWindowsPath
from typing import Final

import pyarrow as pa

from nicheboard.analysis.core.arrays import build_categorical
from nicheboard.analysis.core.column_names import find_column

from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .instrument import Instrument, MarkerColumns

_IMAGE_COLUMN = "Image Location"
_COMPARTMENTS = ("cell", "nucleus", "cytoplasm", "membrane")


def _shorten_image_paths(table: Table) -> Table:
    """Replace each image path by its file name, if the file names are unique."""
    if image := find_column(["imagelocation"], table.columns):
        paths = ColumnParser(table).parse_ids(image)
        names = [PureWindowsPath(path).name for path in paths.categories]
        if names and len(set(names)) == len(names):
            return table.with_columns({image: pa.array(build_categorical(paths.codes, names))})
    return table


def _resolve_dye_names(markers: MarkerColumns, head: Table) -> MarkerColumns:
    """Replace names such as "Dye 1" by those in the analysis settings, and drop unnamed dyes.

    Older versions of HALO number the dyes, and also export the unused ones.
    """
    settings_column = find_column(["analysisinputs"], head.columns)
    settings = ColumnParser(head).parse_text(settings_column)[0].as_py() if settings_column else ""
    name_by_dye = {
        dye.casefold(): name.strip()
        for dye, name in re.findall(r"(?i)\b(dye \d+):([^;]*)", settings or "")
    }
    renamed = {
        column: name
        for column, dye in markers.items()
        if (name := name_by_dye.get(dye.casefold(), dye))
    }
    has_unique_names = len(set(renamed.values())) == len(renamed)
    return renamed if renamed and has_unique_names else markers


HALO: Final = Instrument(
    "HALO",
    signature=("xmin", "ymax", "analysis region|image location|.+ (cell|nucleus) intensity"),
    roles={"slide": (_IMAGE_COLUMN, "Image File Name", "Image Tag")},
    marker_patterns=(
        *(f"(?P<marker>.+) {compartment} (intensity|od)" for compartment in _COMPARTMENTS),
        "(?P<marker>.+) copies",
    ),
    detail_pattern=(
        f"analysis inputs|.+ (intensity|od|completeness)|.+ positive ({'|'.join(_COMPARTMENTS)}).*"
    ),
    refine_markers=_resolve_dye_names,
    prepare_table=_shorten_image_paths,
    has_raw_intensities=True,
)
