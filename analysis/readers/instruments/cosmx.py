"""CosMx's flat files."""

from typing import Final

from .instrument import FilePairSpec, Instrument

COSMX: Final = Instrument(
    "CosMx",
    signature=("centerx_global_px", "fov"),
    roles={"x": ("CenterX_global_px",), "y": ("CenterY_global_px",)},
    no_role_pattern="slide_id(_numeric)?",  # It restarts at 1 in each run.
    detail_pattern=r"(mean|max)\..+",
    pairing=FilePairSpec(
        positions_templates=("{prefix}metadata_file.csv",),
        measurements_templates=("{prefix}exprMat_file.csv",),
        key_columns=("fov", "cell_ID"),
        is_named_by_file=True,
    ),
)
