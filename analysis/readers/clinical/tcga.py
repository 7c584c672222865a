"""TCGA's conventions: barcodes that contain their patient's, and the header of biotab files."""

import re

import pyarrow as pa

from nicheboard.analysis.core.column_names import find_column

from ..column_roles import SLIDE_KEYS
from ..tables.column_parser import ColumnParser
from ..tables.table import UNNAMED_COLUMN, Table
from .id_columns import find_patient_column

# Project, source site and participant. The two digits of the sample type come next.
_SAMPLE_BARCODE = re.compile(r"(TCGA|TARGET)[-.](\w\w)[-.](\w{4,6})[-.]\d\d", re.IGNORECASE)
_BARCODE_PREFIX = re.compile(r"(tcga|target)\.\w\w\.", re.IGNORECASE)
_MAX_EXTRA_HEADER_ROWS = 2


def parse_patient_barcode(barcode: str) -> str | None:
    """Return "TCGA-AB-1234" for the barcode of one of that patient's samples or slides."""
    match = _SAMPLE_BARCODE.match(barcode)
    return "-".join(match.groups()) if match else None


def restore_hyphens(name: str) -> str:
    """Undo R's rewriting of a barcode as "TCGA.AB.1234". Any other name is unchanged."""
    return name.replace(".", "-") if _BARCODE_PREFIX.match(name) else name


def add_patient_barcodes(table: Table) -> Table:
    """Add a patient column to a `table` that has only sample barcodes."""
    sample_column = find_column([*SLIDE_KEYS, "barcode", "id", UNNAMED_COLUMN], table.columns)
    if sample_column is None or find_patient_column(table.columns):
        return table
    samples = ColumnParser(table).parse_text(sample_column).to_pylist()
    patients = [sample and parse_patient_barcode(sample) for sample in samples]
    if not any(patients):
        return table
    ids = [patient or sample for patient, sample in zip(patients, samples, strict=True)]
    return table.with_columns({"patient": pa.array(ids, pa.string())})


def drop_biotab_header_rows(table: Table) -> Table:
    """Remove a biotab file's rows of alternative column names and of data element ids."""
    first_column = next(iter(table.columns), None)
    head = ColumnParser(table.slice_rows(slice(_MAX_EXTRA_HEADER_ROWS)))
    entries = head.parse_text(first_column).to_pylist() if first_column else []
    for index, entry in enumerate(entries):
        if entry and entry.startswith("CDE_ID:"):
            return table.slice_rows(slice(index + 1, None))
    return table
