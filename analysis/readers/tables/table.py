"""`Table`, which holds rows in memory, and `TableFile`, which reads them in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nicheboard.analysis.config.limits import MAX_CELLS, MAX_COLUMNS
from nicheboard.analysis.core.arrays import BoolArray, IntArray, iter_chunks
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.core.parallel import iter_prefetched

# The name assigned to an unnamed first column, in which R and pandas write row names.
UNNAMED_COLUMN: Final = "unnamed"
SIMULATED_ATTRIBUTE: Final = "simulated"
HEAD_ROW_COUNT: Final = 1_000
_MAX_VALUES_PER_CHUNK = 2**22

type ProgressCallback = Callable[[float], None]


@dataclass(frozen=True)
class Table:
    """Some or all rows of a table, as Arrow columns.

    Attributes:
        source: the name of the table in messages.
        columns: the values of each column, by name.
        row_numbers: the number of each row as an editor or spreadsheet shows it, for messages.
        is_decimal_mark_ambiguous: whether the point in 1.234 may be a thousands separator, as in a
            semicolon-separated file or a text cell of a workbook.
    """

    source: str
    columns: dict[str, pa.ChunkedArray]
    row_numbers: IntArray
    is_decimal_mark_ambiguous: bool = False

    def __len__(self) -> int:
        return len(self.row_numbers)

    def build_error(self, message: str, *, options: Iterable[str] = ()) -> InputError:
        """Return an error with `message` prefixed by `source`, which `options` can resolve."""
        return InputError(f"{self.source}: {message}", options=options)

    def filter_rows(self, row_mask: BoolArray) -> Table:
        """Return the rows in which `row_mask` is true."""
        if row_mask.all():
            return self
        arrow_mask = pa.array(row_mask)
        columns = {name: column.filter(arrow_mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[row_mask])

    def slice_rows(self, rows: slice) -> Table:
        """Return the consecutive `rows`."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def select_columns(self, names: Iterable[str]) -> Table:
        """Return the table with only the columns `names`, in that order."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def drop_columns(self, names: Collection[str]) -> Table:
        """Return the table without the columns `names`. Unknown names are ignored."""
        return self.select_columns(name for name in self.columns if name not in names)

    def with_columns(self, columns: Mapping[str, object]) -> Table:
        """Return the table with `columns` added, replacing any of the same name."""
        new_columns = {
            name: values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
            for name, values in columns.items()
        }
        return replace(self, columns=self.columns | new_columns)

    def is_column_empty(self, name: str) -> bool:
        """Return whether every value of the column `name` is null or whitespace."""
        return not any(_find_non_empty(chunk).true_count for chunk in self.columns[name].chunks)

    def drop_empty_rows(self) -> Table:
        """Return the rows that have a value in any column other than the row names."""
        non_empty_mask = np.zeros(len(self), bool)
        for name, column in self.columns.items():
            if name != UNNAMED_COLUMN and not non_empty_mask.all():
                non_empty_mask |= _find_non_empty(column).to_numpy()
        return self.filter_rows(non_empty_mask)


class TableFile(ABC):
    """A table whose header has been read. Its rows are streamed in chunks.

    Attributes:
        source: the name of the table in messages.
        header: the name of every column in order, including empty and duplicate names.
        column_names: the distinct non-empty names. Each refers to the first column of that name.
        is_simulated: whether the file's metadata marks it as simulated data.
    """

    def __init__(self, source: str, header: Sequence[str], is_simulated: bool = False) -> None:
        validate_table_size(source, 0, len(header))
        self.source, self.is_simulated = source, is_simulated
        self.header = [" ".join(name.split()) for name in header]
        if self.header[:1] == [""]:
            self.header[0] = UNNAMED_COLUMN
        self.column_names = list(dict.fromkeys(filter(None, self.header)))
        # Each column's index by its key: its name, or a unique variant of a repeated name.
        self._index_by_key: dict[str, int] = {}
        self._name_by_duplicate_key: dict[str, str] = {}
        for index, name in enumerate(self.header):
            key = f"{name}\0{index}" if name in self._index_by_key else name
            self._index_by_key[key] = index
            if key != name:
                self._name_by_duplicate_key[key] = name

    @cached_property
    def head(self) -> Table:
        """The first rows, from which the roles of the columns are inferred."""
        return self._require_rows(self._read_head().drop_empty_rows())

    def release_head(self) -> None:
        """Free the cached `head`, whose memory adds up in a directory of thousands of files."""
        vars(self).pop("head", None)

    @property
    def numeric_columns(self) -> Collection[str]:
        """The columns whose first rows are numbers in an unambiguous notation."""
        return {name for name, column in self.head.columns.items() if is_numeric_column(column)}

    def iter_chunks(
        self,
        requested_columns: Sequence[str],
        numeric_columns: Collection[str] = (),
        report_progress: ProgressCallback | None = None,
    ) -> Iterator[Table]:
        """Yield the non-empty rows of `requested_columns` in chunks.

        In a text file only `numeric_columns` are parsed as numbers, so that an id such as 007 keeps
        its zeros. `report_progress` receives the proportion of the file that has been read.

        Raises:
            InputError: several requested columns have the same name and different values.
        """
        requested_names = set(requested_columns)
        numeric_keys = set(numeric_columns)
        duplicates = {
            key: name
            for key, name in self._name_by_duplicate_key.items()
            if name in requested_names
        }
        numeric_keys.update(key for key, name in duplicates.items() if name in numeric_keys)
        for chunk, proportion_read in iter_prefetched(
            self._iter_raw_chunks([*requested_columns, *duplicates], numeric_keys)
        ):
            columns = chunk.columns
            conflicting_names = [
                name
                for key, name in duplicates.items()
                if not _is_identical(columns[key], columns[name])
            ]
            if conflicting_names:
                raise chunk.build_error(
                    f"several columns are named {format_list(dict.fromkeys(conflicting_names))}, "
                    "and their values differ. Rename them, or remove all but one."
                )
            yield chunk.drop_columns(duplicates).drop_empty_rows()
            if report_progress:
                report_progress(proportion_read)

    def read_table(self, requested_columns: Sequence[str] | None = None) -> Table:
        """Return all rows of `requested_columns`, by default of every column."""
        return self._require_rows(
            concat_tables(list(self.iter_chunks(requested_columns or self.column_names)))
        )

    @abstractmethod
    def _read_head(self) -> Table:
        """Read the first rows of every column."""

    @abstractmethod
    def _iter_raw_chunks(
        self, requested_columns: Sequence[str], numeric_columns: Collection[str]
    ) -> Iterator[tuple[Table, float]]:
        """Yield at least one chunk, each with the proportion of the table read so far."""

    def _require_rows(self, table: Table) -> Table:
        if not len(table):
            raise build_empty_table_error(self.source)
        return table

    def _get_chunk_row_count(self, requested_columns: Collection[str]) -> int:
        return max(1, _MAX_VALUES_PER_CHUNK // max(1, len(requested_columns)))


class InMemoryTable(TableFile):
    """A `TableFile` over data that is already in memory, such as a worksheet or a data frame."""

    def __init__(
        self,
        source: str,
        data: pa.Table,
        first_row_number: int = 1,
        is_simulated: bool = False,
        is_decimal_mark_ambiguous: bool = False,
    ) -> None:
        super().__init__(source, data.column_names, is_simulated)
        validate_table_size(source, data.num_rows, 0)
        columns = dict(zip(self._index_by_key, data.columns, strict=True))
        row_numbers = first_row_number + np.arange(data.num_rows)
        self._table = Table(source, columns, row_numbers, is_decimal_mark_ambiguous)

    def _read_head(self) -> Table:
        return self._table.select_columns(self.column_names).slice_rows(slice(HEAD_ROW_COUNT))

    def _iter_raw_chunks(
        self, requested_columns: Sequence[str], numeric_columns: Collection[str]
    ) -> Iterator[tuple[Table, float]]:
        table = self._table.select_columns(requested_columns)
        row_count = max(1, len(self._table))
        for rows in iter_chunks(row_count, self._get_chunk_row_count(requested_columns)):
            yield table.slice_rows(rows), rows.stop / row_count


def wrap_data_frame(frame: pd.DataFrame, source: str) -> InMemoryTable:
    """Return `frame` as a table named `source`. A named index becomes a column."""
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    columns = [
        pa.array(column.astype("string") if column.dtype == object else column, from_pandas=True)
        for _, column in frame.items()
    ]
    data = pa.table(columns, names=[str(name) for name in frame.columns])
    return InMemoryTable(source, data, is_simulated=bool(frame.attrs.get(SIMULATED_ATTRIBUTE)))


def concat_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of `tables`, which are the chunks of one table."""
    columns = {
        name: pa.chunked_array(
            [array for table in tables for array in table.columns[name].chunks], column.type
        )
        for name, column in tables[0].columns.items()
    }
    row_numbers = np.hstack([table.row_numbers for table in tables])
    return replace(tables[0], columns=columns, row_numbers=row_numbers)


def is_numeric_column(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has an integer or floating-point type."""
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def is_text_column(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has a string type."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def validate_table_size(source: str, row_count: int, column_count: int) -> None:
    """Raise `InputError` if a table or matrix exceeds `MAX_CELLS` rows or `MAX_COLUMNS` columns."""
    if row_count > MAX_CELLS:
        raise InputError(
            f"{source}: there are more than {MAX_CELLS:,} rows, which is the limit of cells. "
            "Split the cohort into several studies."
        )
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{source}: there are {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. A "
            "row should be a cell and a column a marker: transpose it, or keep fewer markers."
        )


def build_empty_table_error(source: str) -> InputError:
    """Return the error for a table named `source` that has no rows."""
    return InputError(f"{source}: the table has no rows. Check that the export finished.")


def _is_identical(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    if is_numeric_column(first) and is_numeric_column(second):  # in Arrow, NaN differs from NaN
        return np.array_equal(first.to_numpy(), second.to_numpy(), equal_nan=True)
    return bool(first.equals(second))


def _find_non_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a mask of the values that are neither null nor whitespace."""
    if is_text_column(column):
        return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)
    return pc.is_valid(column)
