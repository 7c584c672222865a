"""steinbock's measurements of imaging mass cytometry."""

from typing import Final

from .instrument import FilePairSpec, Instrument

STEINBOCK: Final = Instrument(
    "steinbock",
    signature=("object", r"centroid\W0", r"centroid\W1"),
    has_raw_intensities=True,
    pairing=FilePairSpec(
        positions_templates=("regionprops/{path}.csv",),
        measurements_templates=("intensities/{path}.csv",),
        key_columns=("Object",),
        are_counts=False,
        is_named_by_file=True,
    ),
)
