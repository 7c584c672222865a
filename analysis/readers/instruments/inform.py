"""inForm's cell segmentation data."""

from typing import Final

from nicheboard.analysis.core.column_names import filter_by_pattern, find_column

from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .instrument import Instrument

_COMPARTMENTS = ("entire cell", "nucleus", "cytoplasm", "membrane")
_GLASS_SLIDE_COLUMN = "Slide ID (all its fields)"


def _add_glass_slide_column(table: Table) -> Table:
    """Add the glass slide as a fallback patient id, unless its fields are the cores of a TMA."""
    slide_column = find_column(["slideid"], table.columns)
    if not slide_column or _is_tissue_microarray(table):
        return table
    return table.with_columns({_GLASS_SLIDE_COLUMN: table.columns[slide_column]})


def _is_tissue_microarray(table: Table) -> bool:
    if _get_distinct_values(table, "tmarow") - {"0"}:
        return True
    names = _get_distinct_values(table, "annotationid") | _get_distinct_values(table, "samplename")
    return bool(filter_by_pattern(r".*core\[.*", names))


def _get_distinct_values(table: Table, normalised_name: str) -> set[str]:
    if not (column := find_column([normalised_name], table.columns)):
        return set()
    return set(ColumnParser(table).parse_labels(column, mask_missing=True).categories)


def _find_rejection_reason(head: Table) -> str | None:
    if filter_by_pattern("all", _get_distinct_values(head, "cellid")):
        return (
            "this is inForm's summary, with a row for each phenotype and not for each cell. Give "
            "the file whose name ends in _cell_seg_data.txt."
        )
    return None


INFORM: Final = Instrument(
    "inForm",
    signature=("cell x position", f"sample name|({'|'.join(_COMPARTMENTS)}) .+ mean .*", "cell id"),
    roles={"slide": ("Annotation ID", "Sample Name")},
    fallback_roles={"patient": (_GLASS_SLIDE_COLUMN,)},
    marker_patterns=tuple(
        rf"{compartment} (?P<marker>.+) mean( \(.*\))?" for compartment in _COMPARTMENTS
    ),
    detail_pattern=r"path|inform .*|.+ (min|mean|max|std dev|total)( \(.*\))?",
    prepare_table=_add_glass_slide_column,
    find_rejection_reason=_find_rejection_reason,
    has_raw_intensities=True,
    detect_unit=lambda names: "um" if filter_by_pattern(r".+\Wmicrons?(\W.*)?", names) else None,
)
