"""Conventional column names for each role: slide, patient, x, y and cell type."""

import re
from collections.abc import Collection, Mapping
from types import MappingProxyType

from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.column_names import find_column, normalise_name, split_words


def _expand_id_names(*stems: str) -> tuple[str, ...]:
    return tuple(stem + suffix for stem in stems for suffix in ("", "id", "name", "number", "no"))


def _expand_axis_names(axis: str) -> tuple[str, ...]:
    templates = (
        *("{}", "{}centroid", "centroid{}", "center{}", "centre{}", "cell{}position", "cell{}"),
        *("{}position", "position{}", "pos{}", "{}pos", "{}coord", "{}coordinate", "spatial{}"),
        *("locationcenter{}", "center{}global"),
    )
    units = "", "um", "px", "mm", "aum"  # "aum" is "Âµm": UTF-8 "µm" decoded as Latin-1.
    return tuple(template.format(axis) + unit for template in templates for unit in units)


# In order of preference, as normalised by `normalise_name`.
CONVENTIONAL_NAMES = {
    "slide": _expand_id_names("slide", "image", "roi", "core", "sample", "library", "section"),
    "patient": _expand_id_names("patient", "case", "subject", "donor", "participant"),
    # scikit-image numbers the axes with x last: (y, x) in 2D and (z, y, x) in 3D.
    "x": (*_expand_axis_names("x"), "centroid2", "centroid1"),
    "y": (*_expand_axis_names("y"), "centroid1", "centroid0"),
    "cell_type": ("celltype", "celltypes", "phenotype", "cellphenotype", "classification"),
}

PATIENT_KEYS = (
    *CONVENTIONAL_NAMES["patient"],
    "bcrpatientbarcode",
    "usubjid",
    "recordid",
    "studyid",
    "patid",
    "patientenid",
    "pid",
)
SLIDE_KEYS = (*CONVENTIONAL_NAMES["slide"], "file", "filename")

PIXEL_SIZE_NAMES = (
    *("pixelsize", "pixelsizeum", "pixelwidthum", "mpp", "umperpixel", "umperpx"),
    "micronsperpixel",
)

_UNIT_BY_WORD: dict[str, PositionUnit] = {
    "mm": "mm",
    "um": "um",
    "aum": "um",
    "micron": "um",
    "microns": "um",
    "micrometers": "um",
    "micrometres": "um",
}
_ID_NAME = re.compile(
    r"(cell|object|entity|mask|spot|instance|row)?(id|index|label|number)|object|cell|barcode"
    r"|obsname|unnamed\d*|indexlevel\d+"
)


def parse_position_unit(column: str) -> PositionUnit | None:
    """Return the unit at the end of a `column` name such as "Centroid X µm", or None."""
    return _UNIT_BY_WORD.get("".join(split_words(column)[-1:]))


def is_id_column(name: str) -> bool:
    """Return whether `name` denotes an id, such as "cell_id" or "ClusterID" but not gene "BID"."""
    return split_words(name)[-1:] == ["id"] or bool(_ID_NAME.fullmatch(normalise_name(name)))


def find_role_column(
    role: str,
    names: Collection[str],
    preferred: Mapping[str, tuple[str, ...]],
    fallbacks: Mapping[str, tuple[str, ...]] = MappingProxyType({}),
) -> str | None:
    """Return the column in `names` that best fits `role`, or None.

    The role's `preferred` names are tried first, then its conventional names, then its `fallbacks`.
    """
    candidates = [
        *map(normalise_name, preferred.get(role, ())),
        *CONVENTIONAL_NAMES[role],
        *map(normalise_name, fallbacks.get(role, ())),
    ]
    return find_column(candidates, names)
