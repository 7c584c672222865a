"""Read CSV and other delimited text with Arrow, tolerating titles, empty rows and stray commas.

The text is split into chunks here instead of by `pyarrow.csv.open_csv`. That reader fixes each
column's type for the whole file and fails on the first mismatch, whereas a chunk can be parsed
again as text, or with its unquoted commas masked. The two take about the same time.
"""

import re
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.parallel import iter_prefetched

from .header import MAX_HEADER_SEARCH_ROWS
from .read_errors import translate_read_errors
from .table import Table, TableFile, is_numeric_column, is_text_column, validate_table_size
from .text_chunks import iter_text_chunks, read_first_lines
from .text_layout import COMMA_PLACEHOLDER, detect_text_layout, mask_prose_commas

_DECIMAL_COMMA = re.compile(r"\s*-?\d+,(\d{1,2}|\d{4,})\s*")
_HEAD_BYTES = 2**16
_BLOCK_BYTES = 2**20
_CHUNK_BYTES = 2**24
# Arrow does some work for each column of each block, so a wide table needs larger blocks.
_BLOCK_BYTES_PER_COLUMN = 2**9


class DelimitedFile(TableFile):
    """A text table, optionally gzip-compressed. `default_header` is used if it has no header."""

    def __init__(self, path: Path, default_header: Sequence[str] = ()) -> None:
        with translate_read_errors(path.name, "a table"):
            lines = read_first_lines(path, MAX_HEADER_SEARCH_ROWS)
            layout = detect_text_layout(
                [line.lstrip("\ufeff") for line in lines], path.name, default_header
            )
        super().__init__(path.name, layout.header)
        self._path = path
        self._separator = layout.separator
        self._header_line_count = layout.header_line_count
        self._data_offset = len("".join(lines[: layout.header_line_count]).encode())
        # The column after a trailing separator, which has no name and so must be empty.
        self._trailing_columns = (
            list(self._index_by_key)[-1:] if layout.has_trailing_separator else []
        )
        self._is_decimal_mark_ambiguous = self._separator == ";" or any(
            _DECIMAL_COMMA.fullmatch(entry) for row in layout.rows for entry in row
        )

    @property
    def numeric_columns(self) -> Collection[str]:
        return self._numeric_types.keys()

    def _read_head_text(self) -> pa.Buffer:
        with closing(self._iter_text(_HEAD_BYTES)) as texts:
            return next(texts)[0]

    @cached_property
    def _numeric_types(self) -> dict[str, pa.DataType]:
        """The Arrow type of each numeric column; integers only, for an ambiguous decimal mark."""
        head = self._parse_chunk(self._read_head_text(), dict.fromkeys(self.column_names), 0)
        inferred_columns = head.columns.items()
        if self._is_decimal_mark_ambiguous:
            return {
                name: pa.int64()
                for name, column in inferred_columns
                if pa.types.is_integer(column.type)
            }
        return {
            name: pa.float32() for name, column in inferred_columns if is_numeric_column(column)
        }

    def _read_head(self) -> Table:
        return self._parse_chunk(
            self._read_head_text(), dict.fromkeys(self.column_names, pa.string()), 0
        )

    def _iter_raw_chunks(
        self, requested_columns: Sequence[str], numeric_columns: Collection[str]
    ) -> Iterator[tuple[Table, float]]:
        text_types = dict.fromkeys([*requested_columns, *self._trailing_columns], pa.string())
        names = {key: self._name_by_duplicate_key.get(key, key) for key in numeric_columns}
        target_types = text_types | {
            key: self._numeric_types[name]
            for key, name in names.items()
            if name in self.numeric_columns
        }
        chunk_bytes = max(_CHUNK_BYTES, 2 * self._block_bytes)
        previous_row_count = 0
        for text, proportion_read in iter_prefetched(self._iter_text(chunk_bytes)):
            try:
                chunk = self._parse_chunk(text, target_types, previous_row_count)
            except InputError:  # leave the invalid entry to `ColumnParser`, which reports it
                chunk = self._parse_chunk(text, text_types, previous_row_count)
            previous_row_count += len(chunk)
            validate_table_size(self.source, previous_row_count, 0)
            overlong_rows = chunk.select_columns(self._trailing_columns).drop_empty_rows()
            if len(overlong_rows):
                raise chunk.build_error(
                    f"row {overlong_rows.row_numbers[0]} has more values than the header has "
                    "names. Put values that contain the separator in quotation marks, or complete "
                    "the header."
                )
            yield chunk.drop_columns(self._trailing_columns), proportion_read

    @property
    def _block_bytes(self) -> int:
        return max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(self.header))

    def _iter_text(self, size: int) -> Generator[tuple[pa.Buffer, float]]:
        with translate_read_errors(self.source, "a table"):
            yield from iter_text_chunks(self._path, self._data_offset, size)

    def _parse_chunk(
        self, text: pa.Buffer, types: Mapping[str, pa.DataType | None], previous_row_count: int
    ) -> Table:
        """Parse the columns in `types` from `text`. A type of None is inferred by Arrow."""
        previous_line_count = self._header_line_count + previous_row_count
        with translate_read_errors(self.source, "a table"):
            try:
                data = self._read_csv(text, types)
            except pa.ArrowInvalid:
                data = self._read_ragged_csv(text, types, previous_line_count)
        columns = dict(zip(types, data.columns, strict=True))
        row_numbers = previous_line_count + 1 + np.arange(data.num_rows)
        return Table(self.source, columns, row_numbers, self._is_decimal_mark_ambiguous)

    def _read_csv(
        self,
        text: pa.Buffer,
        types: Mapping[str, pa.DataType | None],
        handle_ragged_row: Callable[[arrow_csv.InvalidRow], str] | None = None,
    ) -> pa.Table:
        # Arrow's threads can abort the process at exit if they hold a Python function.
        read_options = arrow_csv.ReadOptions(
            column_names=list(map(str, range(len(self.header)))),
            use_threads=not handle_ragged_row,
            block_size=self._block_bytes,
        )
        # Without quotation marks, Arrow can split the text at any line break, which is quicker.
        has_quotes = bool((np.frombuffer(text, np.uint8) == ord('"')).any())
        parse_options = arrow_csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=handle_ragged_row,
        )
        convert_options = arrow_csv.ConvertOptions(
            column_types={
                str(self._index_by_key[name]): data_type
                for name, data_type in types.items()
                if data_type
            },
            include_columns=[str(self._index_by_key[name]) for name in types],
        )
        return arrow_csv.read_csv(text, read_options, parse_options, convert_options)

    def _read_ragged_csv(
        self, text: pa.Buffer, types: Mapping[str, pa.DataType | None], previous_line_count: int
    ) -> pa.Table:
        """Parse `text` that has rows of another width: empty ones, or with an unquoted comma.

        Raises:
            InputError: any other row has the wrong width. The message names the first.
        """
        ragged_rows = []

        def skip_empty_row(row: arrow_csv.InvalidRow) -> str:
            if not row.text.strip(f' \t"{self._separator}'):
                return "skip"
            ragged_rows.append(row)
            return "error"

        try:
            return self._read_csv(text, types, skip_empty_row)
        except pa.ArrowInvalid:
            if not ragged_rows:
                raise
        if self._separator == ",":
            masked = pa.BufferOutputStream()
            masked.write(mask_prose_commas(text.to_pybytes()))
            with suppress(pa.ArrowInvalid):
                return _restore_commas(self._read_csv(masked.getvalue(), types, skip_empty_row))
        row = ragged_rows[0]
        raise InputError(
            f"{self.source}: the header has {row.expected_columns} entries, but row "
            f"{previous_line_count + row.number} has {row.actual_columns} "
            f'("{row.text[:40]}"). Complete or remove that row, or put values that contain the '
            "separator in quotation marks."
        )


def _restore_commas(data: pa.Table) -> pa.Table:
    columns = [
        pc.replace_substring(column, COMMA_PLACEHOLDER, ",") if is_text_column(column) else column
        for column in data.columns
    ]
    return pa.table(columns, names=data.column_names)
