"""The output directory of MERSCOPE, or of its post-processing tool."""

from typing import Final

from .instrument import FilePairSpec, Instrument

MERSCOPE: Final = Instrument(
    "MERSCOPE",
    signature=("center_x", "min_x", "fov", "volume"),
    detect_unit=lambda _: "um",
    pairing=FilePairSpec(
        positions_templates=("{prefix}cell_metadata{suffix}.csv",),
        measurements_templates=("{prefix}cell_by_gene{suffix}.csv",),
        ignored_path_pattern="cellpose|watershed",
    ),
)
