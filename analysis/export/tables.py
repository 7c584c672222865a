"""Write a panel's table as CSV, Excel or Parquet."""

import math
from pathlib import Path
from typing import BinaryIO, Final

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nicheboard.analysis.core.arrays import iter_chunks
from nicheboard.analysis.core.atomic_files import write_private_file
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.panels.panel import Panel
from nicheboard.analysis.results.context import AnalysisContext

# A sheet has 2**20 rows, of which one is the header.
MAX_EXCEL_ROWS: Final = 2**20 - 1

# Text that a spreadsheet would evaluate as a formula. A plain signed number does not match.
_FORMULA_PATTERN = r"^([=@\t\r]|[-+].*[^\d.])"
_CHUNK_ROW_COUNT = 2**16
# Excel column widths, in characters.
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 10, 48
_ABOUT_COLUMN_WIDTH = 110


def save_table(panel: Panel, context: AnalysisContext, path: Path) -> None:
    """Save the table of `panel` in the format that the extension of `path` names."""
    extension = path.suffix.lower()
    if extension not in (".csv", ".xlsx", ".parquet") or path.is_dir():
        raise InputError(
            f"{path}: a table is saved as a file that ends in .csv, .xlsx or .parquet."
        )
    with write_private_file(path) as temporary_path, temporary_path.open("wb") as file:
        if extension == ".csv":
            write_csv(panel.table, file)
        elif extension == ".xlsx":
            write_excel(panel, context, file)
        else:
            panel.table.to_parquet(file, index=False)


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write `table` as UTF-8 CSV, with an apostrophe before text that looks like a formula."""
    arrow_table = pa.Table.from_pandas(table, preserve_index=False)
    column_names = arrow_table.column_names
    header = pd.DataFrame(columns=_escape_formulas(pa.chunked_array([column_names])).to_pylist())
    file.write(header.to_csv(index=False, lineterminator="\n").encode())
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=_CHUNK_ROW_COUNT)

    def encode_rows(rows: slice) -> pa.Buffer:
        columns = [_escape_formulas(column) for column in arrow_table[rows].columns]
        stream = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(columns, names=column_names), stream, options)
        return stream.getvalue()

    chunks = list(iter_chunks(len(arrow_table), _CHUNK_ROW_COUNT))
    for encoded_rows in map_in_threads(encode_rows, chunks):
        file.write(encoded_rows)


def write_excel(panel: Panel, context: AnalysisContext, file: BinaryIO) -> None:
    """Write a workbook with the table of `panel`, and an "About" sheet that describes it."""
    import xlsxwriter  # imported lazily, as no other format needs it

    if len(panel.table_source) > MAX_EXCEL_ROWS:
        raise InputError(
            f"This table has {len(panel.table_source):,} rows, and an Excel sheet holds "
            f"{MAX_EXCEL_ROWS:,}. Save it as CSV."
        )
    table = panel.table
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True})
        table_sheet = workbook.add_worksheet("Table")
        about_sheet = workbook.add_worksheet("About")
        # By default xlsxwriter converts text that looks like a formula or a URL.
        for sheet in (table_sheet, about_sheet):
            sheet.add_write_handler(str, type(sheet).write_string)

        table_sheet.freeze_panes(1, 0)
        for index, (_, column) in enumerate(table.head(100).items()):
            table_sheet.set_column(index, index, _estimate_column_width(column))
        table_sheet.write_row(0, 0, list(map(str, table.columns)), bold)
        for rows in iter_chunks(len(table), _CHUNK_ROW_COUNT):
            for row_index, values in enumerate(_to_excel_rows(table.iloc[rows]), rows.start + 1):
                table_sheet.write_row(row_index, 0, values)

        about_sheet.set_column(0, 0, _ABOUT_COLUMN_WIDTH, workbook.add_format({"text_wrap": True}))
        about_sheet.write(0, 0, panel.title, bold)
        notes = [panel.sentence, context.describe_clustering(), *panel.left_out, *panel.caveats]
        about_sheet.write_column(1, 0, notes)


def _estimate_column_width(column: pd.Series) -> int:
    texts = [column.name, *column] if column.dtype.kind == "O" else [column.name]
    width = max(len(str(text)) for text in texts) + 2
    return min(_MAX_COLUMN_WIDTH, max(_MIN_COLUMN_WIDTH, width))


def _to_excel_rows(table: pd.DataFrame) -> list[list[object]]:
    """Convert missing values to empty cells, and infinities, which Excel lacks, to text."""
    values = table.to_numpy(object)
    values[table.isna().to_numpy()] = None
    for infinity in (math.inf, -math.inf):
        values[values == infinity] = str(infinity)
    return list(values.tolist())


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        encoded = column.combine_chunks()
        return _escape_formulas(pa.chunked_array([encoded.dictionary])).take(encoded.indices)
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, _FORMULA_PATTERN, r"'\1")
