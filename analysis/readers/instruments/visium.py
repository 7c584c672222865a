"""The output directory of Space Ranger, for Visium and for the bins of Visium HD."""

import re
from typing import Final

import numpy as np

from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .instrument import FilePairSpec, Instrument

_X, _Y = "pxl_col_in_fullres", "pxl_row_in_fullres"
_HEADER = ("barcode", "in_tissue", "array_row", "array_col", _Y, _X)
# Spots lie 100 µm apart, in every other column of the array.
_MICROMETRES_PER_COLUMN = 50


def _select_tissue_spots(table: Table) -> Table:
    return table.filter_rows(ColumnParser(table).parse_numbers("in_tissue").values == 1)


def _estimate_pixel_size(table: Table) -> float | None:
    """Return µm per pixel, by regressing pixel positions on the indices of the spot array."""
    parser = ColumnParser(table)

    def parse_centred(*names: str) -> np.ndarray:
        values = np.column_stack([parser.parse_coordinates(name) for name in names])
        return np.asarray(values - values.mean(axis=0))

    slopes = np.linalg.lstsq(parse_centred("array_col", "array_row"), parse_centred(_X, _Y))[0]
    column_step = slopes[0]  # The offset in pixels from one array column to the next.
    # A Visium HD barcode states the size of its bin, as in "s_008um_00301_00321-1".
    bin_match = re.match(r"s_(\d+)um", parser.parse_text("barcode")[0].as_py() or "")
    pitch = int(bin_match[1]) if bin_match else _MICROMETRES_PER_COLUMN
    return pitch / float(np.hypot(*column_step)) if column_step.any() else None


VISIUM: Final = Instrument(
    "Visium",
    signature=tuple(f"(?-i:{name})" for name in _HEADER),
    roles={"x": (_X,), "y": (_Y,)},
    prepare_table=_select_tissue_spots,
    detect_pixel_size=_estimate_pixel_size,
    pairing=FilePairSpec(
        positions_templates=tuple(
            f"{directory}{{prefix}}tissue_positions{suffix}"
            for directory in ("spatial/", "")
            for suffix in (".csv", "_list.csv", ".parquet")
        ),
        measurements_templates=(
            *(
                f"{{prefix}}{kind}_feature_bc_matrix{suffix}"
                for kind in ("filtered", "raw")
                for suffix in (".h5", "/matrix.mtx")
            ),
            "{prefix}matrix.mtx",
        ),
        key_columns=("barcode",),
        default_header=_HEADER,
        ignored_path_pattern=r"outs|binned_outputs|square_\d+um",
        preferred_directory="square_008um",
    ),
)
