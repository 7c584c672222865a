"""Resolve overlap: split overlapping tissues into slides, or drop rows that repeat a cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from nicheboard.analysis.core.arrays import BoolArray, IntArray, to_dense
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import format_count, format_list, quote_name
from nicheboard.analysis.core.progress import Progress

from ..tables.column_parser import ColumnParser, normalise_label
from ..tables.table import Table
from .measurements import Measurements

KEEP_OVERLAP: Final = "keep"


@dataclass(frozen=True)
class OverlapResolution:
    """How to separate overlapping rows.

    Attributes:
        columns: the columns that separate them. Each combination of their values is one tissue,
            unless there is a `retained_value`.
        retained_value: the value, in the single column, of the rows to keep. Other rows are
            duplicates of those cells.
        values: (rows,) the values of the single column, if it is derived and not in the table.
    """

    columns: tuple[str, ...]
    retained_value: str | None = None
    values: IntArray | None = None

    @property
    def option(self) -> str:
        """The equivalent value of the `overlap` option."""
        suffix = "" if self.retained_value is None else f"={self.retained_value}"
        return ",".join(self.columns) + suffix


def parse_overlap(
    option: str | None, table: Table, markers: Measurements
) -> OverlapResolution | None:
    """Parse the `overlap` option: a column, comma-separated columns, or COLUMN=VALUE.

    Return None if it is unset or "keep".
    """
    if option is None or option == KEEP_OVERLAP:
        return None
    names = [*table.columns, *markers.names]
    if option in names:
        return OverlapResolution((option,))
    text, is_filter, value = option.partition("=")
    parts = [text] if is_filter else text.split(",")
    columns = tuple(
        resolve_column_name(part.strip(), names, table.source, "overlap") for part in parts
    )
    return OverlapResolution(columns, value if is_filter else None)


def add_overlap_columns(table: Table, markers: Measurements, overlap: OverlapResolution) -> Table:
    """Add to `table` the columns of `overlap` that are derived or were read as `markers`."""
    if overlap.values is not None:
        return table.with_columns({overlap.columns[0]: overlap.values})
    names = [name for name in overlap.columns if name not in table.columns]
    values = to_dense(markers.select_columns(names).values)
    return table.with_columns(dict(zip(names, values.T, strict=True)))


def split_slides(
    table: Table, roles: dict[str, str], tissue_columns: Sequence[str], progress: Progress
) -> tuple[Table, dict[str, str]]:
    """Return `table` and `roles` with one slide per combination of `tissue_columns`.

    If there is no patient column, the previous slide column becomes it.
    """
    parent_column = roles.get("slide") or roles.get("patient")
    key_columns = list(dict.fromkeys(filter(None, (parent_column, *tissue_columns))))
    slide_column = " and ".join(key_columns)
    if len(key_columns) > 1:
        table = table.with_columns({slide_column: ColumnParser(table).join_text(*key_columns)})
    progress.report_notice(
        f"{table.source}: tissues that lie on top of each other are separate slides, by "
        f"{format_list(map(quote_name, tissue_columns))}."
    )
    new_roles = {"slide": slide_column}
    if parent_column:
        new_roles["patient"] = parent_column
    return table, new_roles | {role: name for role, name in roles.items() if role != "slide"}


def compute_retained_mask(table: Table, name: str, value: str, progress: Progress) -> BoolArray:
    """Return the mask of the rows that have `value` in column `name`, and report the rest."""
    labels = ColumnParser(table).parse_ids(name)
    codes = [
        code
        for code, label in enumerate(labels.categories)
        if normalise_label(label) == normalise_label(value)
    ]
    if not codes:
        raise table.build_error(
            f'no row has "{value}" in "{name}". It has {format_list(labels.categories)}.',
            options=["overlap"],
        )
    mask = np.isin(labels.codes, codes)
    progress.report_notice(
        f'{table.source}: left out, as they repeat the cells whose "{name}" is "{value}": '
        f"{format_count(int((~mask).sum()), 'row')}."
    )
    return mask
