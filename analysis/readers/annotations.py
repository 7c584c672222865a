"""Parse annotations: columns that are not model input, but can colour and group cells."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nicheboard.analysis.config.defaults import MAX_ANNOTATION_LABELS
from nicheboard.analysis.core.arrays import build_categorical
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.endpoints import to_labels

from .column_roles import is_id_column
from .tables.column_parser import ColumnParser
from .tables.table import Table, is_text_column

# Checking this many rows first rules out id columns without a pass over all rows.
_PROBE_ROW_COUNT = 10_000
# Digits that parsing as a number would alter: leading zeros, or more than float64 can hold.
_DIGIT_ID_PATTERN = r"^0\d|^\d{16}"


def parse_annotations(table: Table) -> pd.DataFrame:
    """Return the non-empty columns of `table`, with numeric text parsed as numbers."""
    parser = ColumnParser(table)
    columns = {
        name: _parse_column(parser, name)
        for name in table.columns
        if not table.is_column_empty(name)
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)


def select_usable_annotations(annotations: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that vary, as categories if they have few values and else as float32.

    Text columns with many distinct values, such as cell ids, are dropped.
    """
    usable_columns: dict[object, object] = {}
    for name, column in annotations.loc[:, annotations.notna().any()].items():
        if column.dtype not in ("category", "string") and column.dtype.kind not in "biuf":
            continue
        is_numeric = column.dtype.kind in "iuf"
        has_few_values = (
            column[:_PROBE_ROW_COUNT].nunique() <= MAX_ANNOTATION_LABELS
            and column.nunique() <= MAX_ANNOTATION_LABELS
        )
        if has_few_values and not (is_numeric and column.mod(1).any()):
            usable_columns[name] = _to_categorical(column)
        elif is_numeric:
            usable_columns[name] = column.astype("float32")
    frame = pd.DataFrame(usable_columns, annotations.index)
    return frame.loc[:, frame.nunique(dropna=False) > 1]


def _parse_column(parser: ColumnParser, name: str) -> object:
    """Return column `name` as an array of numbers, categories or strings."""
    column = parser.table.columns[name]
    if not is_text_column(column):
        return column.to_pandas()
    first_rows = column[:_PROBE_ROW_COUNT]
    has_digit_ids = pc.any(pc.match_substring_regex(first_rows, _DIGIT_ID_PATTERN)).as_py()
    if not (has_digit_ids or is_id_column(name) or parser.has_text_in_first_rows(name)):
        with suppress(InputError):  # With an ambiguous decimal mark, the column stays text.
            numbers = parser.parse_numbers(name)
            if not len(numbers.text_row_indices):
                return numbers.values
    if len(first_rows.unique()) > MAX_ANNOTATION_LABELS:
        # Arrow storage avoids one Python object per row.
        return pd.array(column, pd.StringDtype("pyarrow"))
    return parser.parse_ids(name)


def _to_categorical(column: pd.Series) -> pd.Categorical:
    """Merge spelling variants such as "Tumour " and "tumour", and treat "NA" as missing."""
    codes, distinct_values = pd.factorize(column)
    texts = list(to_labels(pd.Series(distinct_values)).astype(str))
    table = Table("", {"entry": pa.chunked_array([texts], pa.string())}, np.arange(len(texts)))
    labels = ColumnParser(table).parse_labels("entry", mask_missing=True)
    # The appended entry maps the code -1 (missing) to itself.
    merged_codes = np.pad(labels.codes, (0, 1), constant_values=-1)
    return build_categorical(merged_codes[codes], labels.categories)
