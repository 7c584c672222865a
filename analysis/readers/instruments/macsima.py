"""MACSima's feature table, as MACS iQ View exports it."""

from typing import Final

from .instrument import Instrument

_COMPARTMENTS = ("(cell|biomarker)", "nuc(leus)?", "cyto(plasm)?", "mem(brane)?")
_COMPARTMENT = f"({'|'.join(_COMPARTMENTS)})"

MACSIMA: Final = Instrument(
    "MACSima",
    signature=(
        "cell center x|nuc x|.+ (cell|biomarker) exp",
        f".+ {_COMPARTMENT} (exp|intensity average)",
    ),
    roles={"x": ("Cell Center X",), "y": ("Cell Center Y",)},
    fallback_roles={"x": ("Nuc X",), "y": ("Nuc Y",)},
    marker_patterns=tuple(
        f"(?P<marker>.+) {compartment} {statistic}"
        for compartment in _COMPARTMENTS
        for statistic in ("exp", "intensity average")
    ),
    detail_pattern=f".+ {_COMPARTMENT} (exp|intensity .+)",
    has_raw_intensities=True,
)
