"""The tables of the CODEX (PhenoCycler) processors."""

import re
from dataclasses import replace
from typing import Final

import pandas as pd

from nicheboard.analysis.core.column_names import filter_by_pattern

from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .instrument import Instrument

_CYCLE_PATTERN = r"cyc_?\d+_ch_?\d+"
_ROLES = {"x": ("x:x",), "y": ("y:y",), "cell_type": ("ClusterName",)}
_REGION_COLUMNS = ("File Name", "Filename:Filename", "region:region", "Region")
_SAMPLE_COLUMN = "Sample of the tile"


def _add_sample_column(table: Table) -> Table:
    """Derive each cell's sample from a tile name such as "sample1_X01_Y02"."""
    tiles = ColumnParser(table).parse_ids(filter_by_pattern("sample.xtile.ytile", table.columns)[0])
    samples = [re.sub(r"(?i)_x\d+_y\d+$", "", tile) for tile in tiles.categories]
    return table.with_columns(
        {_SAMPLE_COLUMN: pd.Series(samples, dtype=object).reindex(tiles.codes)}
    )


CODEX: Final = Instrument(
    "CODEX",
    signature=(f"{_CYCLE_PATTERN}[:.].+|.+[:.]{_CYCLE_PATTERN}",),
    roles={"slide": _REGION_COLUMNS, "patient": ("patients",), **_ROLES},
    marker_patterns=(
        f"{_CYCLE_PATTERN}[:.](?P<marker>.+)",
        f"(?P<marker>.+?)( - .+)?[:.]{_CYCLE_PATTERN}",
    ),
    detail_pattern=f".*{_CYCLE_PATTERN}.*",
    has_per_file_slide_ids=True,
)
# Some processors, and scripts after them, leave the cycles out of the markers' names.
CODEX_WITHOUT_CYCLES: Final = replace(CODEX, signature=("x[:.]x", "y[:.]y"), marker_patterns=())
CODEX_BY_TILE: Final = replace(
    CODEX_WITHOUT_CYCLES,
    signature=("sample.xtile.ytile",),
    roles={"slide": ("sample_Xtile_Ytile",), **_ROLES},
    fallback_roles={"patient": (_SAMPLE_COLUMN,)},
    prepare_table=_add_sample_column,
    has_per_file_slide_ids=False,
)
