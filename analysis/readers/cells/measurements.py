"""Stream the marker columns of a table into one matrix, without holding them as a table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, hstack

from nicheboard.analysis.config.defaults import MIN_GENE_PANEL_SIZE
from nicheboard.analysis.core.arrays import FloatArray, IntArray, Matrix, stack_rows, to_dense

from ..tables.column_parser import ColumnParser, ParsedNumbers
from ..tables.table import ProgressCallback, Table, TableFile, concat_tables, is_numeric_column


@dataclass(frozen=True)
class Measurements:
    """A (cells, columns) float32 matrix `values`, dense or sparse, with its column `names`."""

    names: tuple[str, ...]
    values: Matrix

    def select_rows(self, rows: IntArray) -> Self:
        """Return the given `rows`, without a copy if they are all rows in order."""
        if np.array_equal(rows, np.arange(self.values.shape[0])):
            return self
        return type(self)(self.names, self.values[rows])

    def select_columns(self, names: Sequence[str]) -> Self:
        """Return the columns `names`, in that order."""
        if tuple(names) == self.names:
            return self
        index_by_name = {name: index for index, name in enumerate(self.names)}
        return type(self)(tuple(names), self.values[:, [index_by_name[name] for name in names]])

    def concat_columns(self, other: Self) -> Self:
        """Append the columns of `other`. A sparse matrix stays sparse unless `other` has NaN."""
        if not (self.names and other.names):
            return self if self.names else other
        names, matrices = self.names + other.names, (self.values, other.values)
        if isinstance(self.values, csr_array) and not np.isnan(to_dense(other.values)).any():
            return type(self)(
                names, hstack([csr_array(matrix) for matrix in matrices], format="csr")
            )
        return type(self)(names, np.hstack([to_dense(matrix) for matrix in matrices]))


def read_measurements(
    file: TableFile,
    table_columns: Sequence[str],
    marker_columns: Sequence[str],
    strict_columns: Collection[str],
    report_progress: ProgressCallback,
    are_counts: bool = False,
) -> tuple[Table, Measurements]:
    """Read `file` in one pass, returning `table_columns` as a table and the markers as a matrix.

    Args:
        strict_columns: the markers in which text is an error. In the others it becomes NaN.
        are_counts: whether to store the matrix as sparse. A gene panel whose first chunk is mostly
            zero is sparse regardless, and a matrix with NaN never is.
    """
    head_parser = ColumnParser(file.head)
    strict_names = set(strict_columns)
    table_chunks: list[Table] = []

    def iter_blocks() -> Iterator[Matrix]:
        is_sparse = are_counts
        all_columns = [*table_columns, *marker_columns]
        for chunk in file.iter_chunks(all_columns, marker_columns, report_progress):
            block = _parse_block(ColumnParser(chunk, head_parser), marker_columns, strict_names)
            if not table_chunks and len(marker_columns) >= MIN_GENE_PANEL_SIZE:
                is_sparse |= bool(2 * np.count_nonzero(block) < block.size)
            table_chunks.append(chunk.select_columns(table_columns))
            yield csr_array(block) if is_sparse and not np.isnan(block).any() else block

    measurements = Measurements(tuple(marker_columns), concat_row_blocks(iter_blocks()))
    return concat_tables(table_chunks), measurements


def find_numeric_columns(file: TableFile, names: Collection[str]) -> list[str]:
    """Return the columns in `names` whose first rows are numbers and are not all missing."""
    head_parser, typed_columns = ColumnParser(file.head), file.numeric_columns

    def is_numeric(numbers: ParsedNumbers) -> bool:
        return not len(numbers.text_row_indices) and not np.isnan(numbers.values).all()

    return [
        name
        for name in names
        if name in typed_columns or is_numeric(head_parser.parse_numbers(name))
    ]


def validate_marker_values(parser: ColumnParser, name: str, numbers: ParsedNumbers) -> None:
    """Raise if `numbers`, parsed from the marker column `name`, had any text entries."""
    if len(numbers.text_row_indices):
        raise parser.table.build_error(
            f"the marker {parser.describe_text_entries(name, numbers)}. Correct or clear that "
            f'entry, or ignore the column "{name}".',
            options=["ignore"],
        )


def _parse_block(
    parser: ColumnParser, names: Sequence[str], strict_names: Collection[str]
) -> FloatArray:
    """Return the columns `names` as a (rows, columns) float32 array, with NaN for infinity."""
    block = np.empty((len(parser.table), len(names)), np.float32)
    if not block.size:
        return block
    columns = []
    for name in names:
        column = parser.table.columns[name]
        if not is_numeric_column(column):
            numbers = parser.parse_numbers(name)
            if name in strict_names:
                validate_marker_values(parser, name, numbers)
            column = pa.chunked_array([numbers.values])
        columns.append(column)
    start = 0
    for batch in pa.table(columns, names=list(names)).to_batches():
        block[start : start + len(batch)] = batch.to_tensor(null_to_nan=True)
        start += len(batch)
    block[np.isinf(block)] = np.nan
    return block


def concat_row_blocks(blocks: Iterable[Matrix]) -> Matrix:
    """Stack `blocks` vertically. The result is sparse only if all of them are.

    A dense result grows in place, so each block can be freed before the next one is produced.
    """
    sparse_blocks: list[Matrix] = []
    matrix: FloatArray | None = None
    for block in blocks:
        if matrix is None and isinstance(block, csr_array):
            sparse_blocks.append(block)
            continue
        if matrix is None:
            matrix = np.empty((0, block.shape[1]), np.float32)
        for part in (*sparse_blocks, block):
            start = len(matrix)
            matrix.resize((start + part.shape[0], part.shape[1]), refcheck=False)
            matrix[start:] = to_dense(part)
        sparse_blocks.clear()
    if matrix is None:
        return sparse_blocks[0] if len(sparse_blocks) == 1 else stack_rows(sparse_blocks)
    return matrix
