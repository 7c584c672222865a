"""The output directory of Xenium."""

from typing import Final

from .instrument import FilePairSpec, Instrument

XENIUM: Final = Instrument(
    "Xenium",
    signature=("cell_id", "x_centroid", "control_probe_counts"),
    detect_unit=lambda _: "um",
    pairing=FilePairSpec(
        positions_templates=("{prefix}cells.parquet", "{prefix}cells.csv"),
        measurements_templates=(
            "{prefix}cell_feature_matrix.h5",
            "{prefix}cell_feature_matrix/matrix.mtx",
        ),
        key_columns=("cell_id",),
    ),
)
