"""Read the measurements file of a paired export, and join it to the table of positions."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.io import mminfo, mmread
from scipy.sparse import csr_array

from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.column_names import (
    make_names_unique,
    normalise_name,
    resolve_column_name,
)
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.core.progress import Progress

from ..file_types import get_extension
from ..instruments.instrument import FilePairSpec
from ..marker_names import is_control, is_marker_candidate
from ..tables.column_parser import ColumnParser
from ..tables.formats import open_table
from ..tables.read_errors import translate_read_errors
from ..tables.table import ProgressCallback, Table, validate_table_size
from ..tables.text import is_gzip, open_text
from .array_stores import open_hdf5, to_validated_csr
from .measurements import Measurements, read_measurements

# Values of "feature_type" in 10x Genomics matrices.
_GENE_TYPE = "Gene Expression"
_PROTEIN_TYPES = ("Protein Expression", "Antibody Capture")


@dataclass(frozen=True)
class _FeatureMatrix:
    """A 10x Genomics matrix, with one barcode per row and one feature type per column."""

    barcodes: Sequence[str]
    features: Measurements
    feature_types: Sequence[str]


def read_paired_measurements(
    path: Path,
    pairing: FilePairSpec,
    cells: Table,
    requested_markers: Collection[str],
    report_progress: ProgressCallback,
    progress: Progress,
) -> tuple[Table, Measurements]:
    """Return the rows of `cells` that have measurements in `path`, and those measurements.

    The measurements are in the order of `cells`. `path` is a table or a 10x Genomics matrix.
    """
    extension = get_extension(path)
    if extension in (".h5", ".mtx"):
        with translate_read_errors(path.name, "a 10x matrix", KeyError, ValueError, IndexError):
            matrix = _read_h5(path) if extension == ".h5" else _read_mtx(path)
        measurements = select_features(
            matrix.features, matrix.feature_types, requested_markers, path.name, progress
        )
        measured_ids = pa.chunked_array([matrix.barcodes], pa.string())
    else:
        file = open_table(path)
        key_columns = _resolve_key_columns(pairing, file.head)
        marker_columns = [
            name
            for name in file.column_names
            if name not in key_columns and is_marker_candidate(name)
        ]
        keys, measurements = read_measurements(
            file, key_columns, marker_columns, marker_columns, report_progress, pairing.are_counts
        )
        measured_ids = ColumnParser(keys).join_text(*key_columns)
    cell_ids = ColumnParser(cells).join_text(*_resolve_key_columns(pairing, cells))
    rows = _match_ids(cell_ids, measured_ids, cells.source, path.name, progress)
    matched_mask = rows >= 0
    return cells.filter_rows(matched_mask), measurements.select_rows(rows[matched_mask])


def select_features(
    features: Measurements,
    feature_types: Sequence[str],
    requested_markers: Collection[str],
    source: str,
    progress: Progress,
) -> Measurements:
    """Return the columns of `features` to read as markers, without controls.

    If there are both genes and proteins, the proteins are included only if one of them is in
    `requested_markers`, because they are on a different scale. A protein with the name of a gene
    is renamed as in "CD4 protein". Other duplicate names get a numeric suffix.
    """
    retained_types = {_GENE_TYPE} if _GENE_TYPE in feature_types else set(feature_types)
    gene_names = {
        normalise_name(name)
        for name, feature_type in zip(features.names, feature_types, strict=True)
        if feature_type in retained_types
    }
    optional_types = set(_PROTEIN_TYPES) - retained_types
    protein_mask = [feature_type in optional_types for feature_type in feature_types]
    names = make_names_unique(
        [
            f"{name} protein" if is_protein and normalise_name(name) in gene_names else name
            for name, is_protein in zip(features.names, protein_mask, strict=True)
        ]
    )
    proteins = [name for name in compress(names, protein_mask) if not is_control(name)]
    if {*map(normalise_name, requested_markers)} & {*map(normalise_name, proteins)}:
        retained_types.update(_PROTEIN_TYPES)
    elif proteins:
        progress.report_notice(
            f"{source}: the genes are read. To use proteins instead, specify them as the markers: "
            f"{format_list(proteins, 60)}."
        )
    known_types = {*retained_types, *_PROTEIN_TYPES}
    if skipped_counts := Counter(name for name in feature_types if name not in known_types):
        summary = format_list(f"{name} ({count})" for name, count in skipped_counts.items())
        progress.report_notice(f"{source}: not read: {summary}.")
    retained_names = [
        name
        for name, feature_type in zip(names, feature_types, strict=True)
        if feature_type in retained_types and not is_control(name)
    ]
    return Measurements(names, features.values).select_columns(retained_names)


def _resolve_key_columns(pairing: FilePairSpec, table: Table) -> list[str]:
    """Return the columns of `table` that identify a cell; by default the first column."""
    if not pairing.key_columns:
        return [next(iter(table.columns))]
    return [
        resolve_column_name(name, table.columns, table.source, None) for name in pairing.key_columns
    ]


def _match_ids(
    cell_ids: pa.ChunkedArray,
    measured_ids: pa.ChunkedArray,
    cell_source: str,
    measured_source: str,
    progress: Progress,
) -> IntArray:
    """Return the index in `measured_ids` of each of `cell_ids`, or -1 if it is absent."""
    _validate_unique_ids(cell_ids, cell_source)
    _validate_unique_ids(measured_ids, measured_source)
    rows: IntArray = pc.index_in(cell_ids, measured_ids).fill_null(-1).to_numpy()
    match_count = int((rows >= 0).sum())
    if match_count <= min(len(cell_ids), len(measured_ids)) / 2:
        raise InputError(
            f"The cells' ids in {cell_source} ({format_list(cell_ids[:2].to_pylist())}, ...) do "
            f"not match those in {measured_source} ({format_list(measured_ids[:2].to_pylist())}, "
            f"...): {match_count:,} of {len(cell_ids):,} are in both. Give two files from the same "
            "output."
        )
    if missing_count := len(cell_ids) - match_count:
        progress.report_notice(
            f"{cell_source}: {measured_source} lacks {format_count(missing_count, 'cell')}, "
            "left out."
        )
    return rows


def _validate_unique_ids(ids: pa.ChunkedArray, source: str) -> None:
    if len(ids.unique()) < len(ids):
        counts = ids.value_counts()
        duplicates = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        raise InputError(
            f"{source}: several cells have the id {duplicates[0]}. A spreadsheet rounds long ids "
            "when it saves them: use the file as the instrument wrote it."
        )


def _read_h5(path: Path) -> _FeatureMatrix:
    with open_hdf5(path) as file:
        group = file["matrix"]
        feature_count, cell_count = map(int, group["shape"][:])
        validate_table_size(path.name, cell_count, feature_count)
        # The file holds (features, cells) as CSC, which is (cells, features) as CSR.
        csr_arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
        barcodes, names, feature_types = (
            list(group[key].asstr()[:])
            for key in ("barcodes", "features/name", "features/feature_type")
        )
    counts = csr_array(csr_arrays, shape=(cell_count, feature_count))
    return _build_feature_matrix(counts, barcodes, names, feature_types)


def _read_mtx(path: Path) -> _FeatureMatrix:
    # SciPy decompresses by extension, so an uncompressed ".gz" file cannot be passed by its path.
    # It is passed as a buffer, as SciPy aborts the process if a stream closes before its reader.
    is_misnamed = path.suffix == ".gz" and not is_gzip(path)
    content = path.read_bytes() if is_misnamed else None
    feature_count, cell_count = mminfo(BytesIO(content) if content else path)[:2]
    validate_table_size(path.name, cell_count, feature_count)
    barcodes = list(_read_sidecar(path, "barcodes")[0])
    # The columns are id, name and feature type. Older files lack the last one or two.
    features = _read_sidecar(path, "features", "genes")
    column_count = features.shape[1]
    names = list(features[min(1, column_count - 1)])
    feature_types = list(features[2]) if column_count > 2 else [_GENE_TYPE] * len(features)
    counts = mmread(BytesIO(content) if content else path, spmatrix=False).T
    return _build_feature_matrix(counts, barcodes, names, feature_types)


def _read_sidecar(matrix_path: Path, *stems: str) -> pd.DataFrame:
    """Read the first TSV file next to `matrix_path` that has one of `stems`."""
    prefix = re.sub(r"(?i)matrix\.mtx(\.gz)?$", "", matrix_path.name)
    for stem in stems:
        for suffix in (".gz", ""):
            path = matrix_path.with_name(f"{prefix}{stem}.tsv{suffix}")
            if path.is_file():
                with open_text(path) as (stream, _):
                    return pd.read_csv(
                        stream, sep="\t", header=None, dtype=str, keep_default_na=False
                    )
    raise InputError(
        f"{matrix_path.name}: {prefix}{stems[0]}.tsv is not beside it. Give its whole folder."
    )


def _build_feature_matrix(
    counts: Any, barcodes: Sequence[str], names: Sequence[str], feature_types: Sequence[str]
) -> _FeatureMatrix:
    if counts.shape != (len(barcodes), len(names)):
        raise ValueError("its barcodes and features do not match the shape of its matrix")
    features = Measurements(tuple(names), to_validated_csr(counts))
    return _FeatureMatrix(barcodes, features, feature_types)
