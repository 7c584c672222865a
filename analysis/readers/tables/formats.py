"""Open a table with the reader for its file extension."""

from collections.abc import Sequence
from pathlib import Path

from nicheboard.analysis.core.errors import InputError

from ..file_types import (
    PARQUET_EXTENSIONS,
    SAS_CATALOG_EXTENSION,
    STATISTICAL_EXTENSIONS,
    WORKBOOK_EXTENSIONS,
    get_extension,
)
from .delimited import DelimitedFile
from .parquet import ParquetFile
from .read_errors import validate_input_path
from .statistical_formats import open_statistical_table
from .table import TableFile
from .workbook import open_sheets

_ADVICE_BY_EXTENSION = {
    **dict.fromkeys((".7z", ".rar", ".bz2", ".xz", ".zst"), "Unpack it, or use zip or tar."),
    **dict.fromkeys((".rds", ".rdata", ".fcs", ".json"), "Save it as CSV."),
    **dict.fromkeys(
        (".tif", ".tiff", ".qptiff", ".png", ".jpg", ".mcd"),
        "Segment the image first, and give the table of its cells.",
    ),
    **dict.fromkeys((".h5", ".mtx"), "Give the whole folder, with the file of positions."),
    ".geojson": "Give the table of measurements, or Space Ranger's whole segmented_outputs folder.",
    SAS_CATALOG_EXTENSION: "Give the .sas7bdat file, and keep the catalog beside it.",
}


def open_tables(path: Path, default_header: Sequence[str] = ()) -> dict[str, TableFile]:
    """Return the sheets of a workbook by name, or the single table of another file under ""."""
    validate_input_path(path)
    extension = get_extension(path)
    if extension in _ADVICE_BY_EXTENSION:
        advice = _ADVICE_BY_EXTENSION[extension]
        raise InputError(f"{path.name}: a {extension} file is not a table. {advice}")
    if extension in WORKBOOK_EXTENSIONS:
        return dict(open_sheets(path))
    if extension in STATISTICAL_EXTENSIONS:
        return {"": open_statistical_table(path)}
    if extension in PARQUET_EXTENSIONS:
        return {"": ParquetFile(path)}
    return {"": DelimitedFile(path, default_header)}


def open_table(path: Path, default_header: Sequence[str] = ()) -> TableFile:
    """Return a file's first table."""
    return next(iter(open_tables(path, default_header).values()))
