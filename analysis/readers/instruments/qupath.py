"""QuPath's measurement export."""

from typing import Final

import numpy as np

from nicheboard.analysis.core.column_names import filter_by_pattern, find_column, normalise_name

from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .instrument import Instrument

_COMPARTMENT = "(cell|nucleus|cytoplasm|membrane)"
# A marker name stops at a separator: ": ", or the ".." that R writes for it next to a compartment.
_MARKER_GROUP = rf"(?P<marker>((?!:\s|\.\.{_COMPARTMENT}|{_COMPARTMENT}\.\.).)+)"
_STATISTIC = r"(mean|median|min|max|sum|range|variance|std\.? ?dev\.?)"
_MARKER_PATTERNS = (
    *(
        template.format(part=part, name=_MARKER_GROUP)
        for part in ("cell", "nucleus", "cytoplasm", "membrane")
        for template in ("{name}: {part}: mean", "{part}: {name}(: | )mean")
    ),
    f"{_MARKER_GROUP}: mean",
    rf"(roi|circle|square).* per pixel: {_MARKER_GROUP}: mean",
    rf"(subcellular: )?{_MARKER_GROUP}: num spots( estimated)?",
    f"{_MARKER_GROUP}: cell: median",
    f"{_MARKER_GROUP}: median",
)
_CORE_COLUMN = "Image and TMA core"


def _parse_object_types(table: Table) -> np.ndarray:
    """Return each row's normalised object type. A scripted export may omit it, meaning "cell"."""
    column = find_column(["objecttype"], table.columns)
    object_types = ColumnParser(table).parse_ids(column) if column else None
    if object_types is None or object_types.categories.empty:
        return np.full(len(table), "cell", object)
    # The appended "" is selected by the code -1 (missing).
    names = np.array([*map(normalise_name, object_types.categories), ""], object)
    return names[object_types.codes]


def _prepare_table(table: Table) -> Table:
    """Keep only the cells, and add a column that makes each core of a TMA a slide.

    If there are cells, other detections are subcellular spots. Otherwise they are the cells.
    """
    object_types = _parse_object_types(table)
    retained_type = "cell" if (object_types == "cell").any() else "detection"
    table = table.filter_rows(object_types == retained_type)
    image, core = (find_column([name], table.columns) for name in ("image", "tmacore"))
    if image and core and not table.is_column_empty(core):
        table = table.filter_rows(ColumnParser(table).parse_text(core).is_valid().to_numpy())
        return table.with_columns({_CORE_COLUMN: ColumnParser(table).join_text(image, core)})
    return table


def _find_rejection_reason(head: Table) -> str | None:
    object_types = set(_parse_object_types(head))
    has_detection_counts = filter_by_pattern("num detections", head.columns)
    is_summary = has_detection_counts and not filter_by_pattern("object type", head.columns)
    if is_summary or not object_types & {"cell", "detection"}:
        return (
            "this is QuPath's export of annotations or cores, not of cells. In Measure > Export "
            'measurements, set "Export type" to Cells or Detections.'
        )
    return None


QUPATH: Final = Instrument(
    "QuPath",
    signature=(
        f"{_COMPARTMENT}: .+|.+: ({_STATISTIC}|num spots.*)|centroid x (.?.m|px)",
        ".+: .+|parent",
    ),
    roles={
        "slide": (_CORE_COLUMN, "Image"),
        "cell_type": ("Classification", "Class", "Cell.classification"),
    },
    no_role_pattern="roi",
    marker_patterns=_MARKER_PATTERNS,
    detail_pattern=(
        f".*: .*({_STATISTIC}|haralick.*)|(smoothed|cluster mean|delaunay|subcellular).*: .*"
    ),
    prepare_table=_prepare_table,
    find_rejection_reason=_find_rejection_reason,
)
