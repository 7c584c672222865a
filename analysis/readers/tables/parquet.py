"""Read Parquet files in batches."""

import json
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from .read_errors import translate_read_errors
from .table import (
    HEAD_ROW_COUNT,
    SIMULATED_ATTRIBUTE,
    Table,
    TableFile,
    build_empty_table_error,
    validate_table_size,
)


class ParquetFile(TableFile):
    """A Parquet file. Its footer gives its size, so an oversized file is rejected unread."""

    def __init__(self, path: Path) -> None:
        with translate_read_errors(path.name, "a table"), parquet.ParquetFile(path) as file:
            schema = file.schema_arrow
            self._row_count = file.metadata.num_rows
        attributes = json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
        super().__init__(path.name, schema.names, bool(attributes.get(SIMULATED_ATTRIBUTE)))
        validate_table_size(self.source, self._row_count, 0)
        if not self._row_count:
            raise build_empty_table_error(self.source)
        self._path, self._stored_names = path, schema.names

    def _read_head(self) -> Table:
        with closing(self._iter_batches(self.column_names, HEAD_ROW_COUNT)) as batches:
            return next(batches)

    def _iter_raw_chunks(
        self, requested_columns: Sequence[str], numeric_columns: Collection[str]
    ) -> Iterator[tuple[Table, float]]:
        for chunk in self._iter_batches(
            requested_columns, self._get_chunk_row_count(requested_columns)
        ):
            yield chunk, chunk.row_numbers[-1] / self._row_count

    def _iter_batches(
        self, requested_columns: Sequence[str], batch_row_count: int
    ) -> Generator[Table]:
        stored_names = dict.fromkeys(
            self._stored_names[self._index_by_key[name]] for name in requested_columns
        )
        # A batch has every column of a requested name, in the file's order.
        indices: dict[str, list[int]] = {name: [] for name in stored_names}
        for index, name in enumerate(self._stored_names):
            if name in indices:
                indices[name].append(index)
        batch_order = [index for name in stored_names for index in indices[name]]
        previous_row_count = 0
        with translate_read_errors(self.source, "a table"), parquet.ParquetFile(self._path) as file:
            for batch in file.iter_batches(batch_row_count, columns=list(stored_names)):
                by_index = dict(zip(batch_order, batch.columns, strict=True))
                columns = {
                    name: pa.chunked_array([by_index[self._index_by_key[name]]])
                    for name in requested_columns
                }
                yield Table(self.source, columns, previous_row_count + 1 + np.arange(len(batch)))
                previous_row_count += len(batch)
