"""Detect tables whose rows are not cells, and name the files to provide instead."""

import re

import numpy as np

from nicheboard.analysis.core.column_names import filter_by_pattern, find_column, normalise_name

from ..column_roles import CONVENTIONAL_NAMES
from ..marker_names import is_marker_candidate, is_marker_name
from ..tables.column_parser import ColumnParser
from ..tables.table import Table

_FEATURE_NAMES = re.compile(
    r"(gene|feature|target|transcript|marker|protein|channel|probe)s?(name|id|symbol)?|symbol"
)
_MOLECULE_NAMES = (
    *("transcriptid", "moleculeid", "barcodeid", "codewordindex", "overlapsnucleus", "cellcomp"),
    *("qv", "midcount", "midcounts"),
)
_VERTEX_NAMES = r"vertex.?[xy]|[xy].?vertex"
# A barcode, a spot's indices in an array such as 12x7, a bin of Visium HD, or a Xenium cell's id.
_BARCODE = re.compile(r".*[ACGT]{8,}.*|\d+x\d+|s_\d+um_.+|[a-p]{8}-\d")
# What remains of column names such as "1", "cell_1" or R's "V1" without their digits.
_NUMBERED_CELL_STEMS = {"", "cell", "spot", "x", "v"}
_MIN_MATRIX_COLUMNS = 5
_MAX_LABEL_COLUMNS = 3
_MAX_SAMPLED_COLUMNS = 100
# Each instrument's cell files, keyed by a column that is unique to its molecule or vertex table.
_CELL_FILES = {
    "barcodeid": "MERSCOPE's cell_by_gene.csv and cell_metadata.csv",
    "qv": "Xenium's cells.parquet and cell_feature_matrix.h5",
    "vertexx": "Xenium's cells.parquet and cell_feature_matrix.h5",
    "cellcomp": "CosMx's *_exprMat_file.csv and *_metadata_file.csv",
    "xglobalpx": "CosMx's *_exprMat_file.csv and *_metadata_file.csv",
}
_ANY_CELL_FILE = (
    "a table with one row for each cell or spot, with its x and y and a column for each gene; an "
    ".h5ad file; or the whole output folder of Xenium, CosMx, MERSCOPE or Space Ranger"
)


def describe_non_cell_rows(head: Table, position_columns: tuple[str, ...]) -> str | None:
    """Return the reason and remedy if the rows of `head` are not cells, or else None.

    `position_columns` are the x and y columns, or empty if the table has none.
    """
    if filter_by_pattern(_VERTEX_NAMES, head.columns):
        row_description = "a vertex of a cell's outline"
    elif position_columns and (feature := _find_feature_column(head, position_columns)):
        row_description = f'a transcript, or one gene\'s value ("{feature}" names it)'
    elif not position_columns and _is_gene_matrix(head):
        row_description = "a gene, with a column for each cell or spot and no positions"
    else:
        return None
    column = find_column(_CELL_FILES, head.columns)
    files = _CELL_FILES[normalise_name(column)] if column else _ANY_CELL_FILE
    return f"a row is {row_description}, not a cell. Give {files}."


def _find_feature_column(head: Table, position_columns: tuple[str, ...]) -> str | None:
    """Return a column of gene names, unless it annotates cells as in a CRISPR screen."""
    parser = ColumnParser(head)
    features = [name for name in head.columns if _FEATURE_NAMES.fullmatch(normalise_name(name))]
    if not (feature := next(filter(parser.has_text_in_first_rows, features), None)):
        return None
    candidate_markers = [
        name for name in head.drop_columns(features).columns if is_marker_candidate(name)
    ]
    describes_cells = find_column(CONVENTIONAL_NAMES["cell_type"], head.columns) or any(
        is_marker_name(name) and not parser.has_text_in_first_rows(name)
        for name in candidate_markers
    )
    # A long table repeats each cell's position, with another gene each time.
    position_count = len(parser.join_text(*position_columns).unique())
    pair_count = len(parser.join_text(*position_columns, feature).unique())
    is_long = 2 * position_count <= pair_count
    is_molecule = is_long or find_column(_MOLECULE_NAMES, head.columns) or not describes_cells
    return feature if is_molecule else None


def _is_gene_matrix(head: Table) -> bool:
    """Return whether `head` has one row per gene and one numeric column per cell."""
    names = list(head.columns)
    if len(names) < _MIN_MATRIX_COLUMNS:
        return False
    has_text = ColumnParser(head).has_text_in_first_rows
    label_name = names[0]
    value_names = names[_MAX_LABEL_COLUMNS:][:_MAX_SAMPLED_COLUMNS]
    if not has_text(label_name) or any(map(has_text, value_names)):
        return False
    are_barcodes = np.mean([bool(_BARCODE.fullmatch(name)) for name in value_names]) > 0.5
    stems = {re.sub(r"\d+", "", normalise_name(name)) for name in value_names}
    are_numbered = len(value_names) >= _MIN_MATRIX_COLUMNS and stems <= _NUMBERED_CELL_STEMS
    has_gene_labels = _FEATURE_NAMES.fullmatch(normalise_name(label_name))
    return bool(has_gene_labels or are_barcodes or are_numbered)
