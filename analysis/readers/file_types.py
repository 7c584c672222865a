"""File extensions and path patterns that identify the supported input formats."""

import re
from pathlib import PurePath
from typing import Final

DELIMITED_EXTENSIONS: Final = (".csv", ".tsv", ".txt", ".tab")
PARQUET_EXTENSIONS: Final = (".parquet", ".pq")
WORKBOOK_EXTENSIONS: Final = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL_EXTENSIONS: Final = (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt")
SAS_CATALOG_EXTENSION: Final = ".sas7bcat"
TABLE_EXTENSIONS: Final = (
    *DELIMITED_EXTENSIONS,
    *PARQUET_EXTENSIONS,
    *WORKBOOK_EXTENSIONS,
    *STATISTICAL_EXTENSIONS,
)
_ARCHIVE_EXTENSIONS = r"\.(zip|tar|tar\.(gz|bz2|xz)|tgz)$"
ARCHIVE_EXTENSION_PATTERN: Final = re.compile(_ARCHIVE_EXTENSIONS, re.IGNORECASE)
READABLE_IMAGE_EXTENSION_PATTERN: Final = r"(\.ome)?\.(tiff?|qptiff|png|jpe?g)$"
IMAGE_EXTENSION_PATTERN: Final = re.compile(
    rf"{READABLE_IMAGE_EXTENSION_PATTERN}|\.(im3|svs|czi|ndpi|vsi)$", re.IGNORECASE
)
MOSAIC_TRANSFORM_FILE: Final = "micron_to_mosaic_pixel_transform.csv"

_INPUT_EXTENSIONS = (*TABLE_EXTENSIONS, SAS_CATALOG_EXTENSION, ".h5ad", ".h5", ".mtx")

# The upload script also uses the next three patterns, so they must be valid in JavaScript. They
# skip an instrument's raw images and transcripts, which are many times larger than its cell data.
IMAGE_PATH_PATTERN: Final = (
    rf"{READABLE_IMAGE_EXTENSION_PATTERN}|{re.escape(MOSAIC_TRANSFORM_FILE)}$"
)
INPUT_PATH_PATTERN: Final = (
    rf"({'|'.join(map(re.escape, _INPUT_EXTENSIONS))}"
    r"|(?<=cell_segmentations)\.geojson|(?<=scalefactors_json)\.json)(\.gz)?$"
    rf"|{_ARCHIVE_EXTENSIONS}|\.zarr/"
)
IGNORED_PATH_PATTERN: Final = (
    r"(^|/)(__MACOSX|\._|~\$|\.(?!z))|\.zarr\.zip$|\.zarr/(images|labels|points|shapes)/"
    r"|(transcripts|boundaries|polygons|tx_file|molecule_info)\.[^/]+$"
    r"|_annotated_cell_segmentations\.geojson"
)


def get_extension(path: PurePath) -> str:
    """Return the lower-case extension before any ".gz": ".csv" for "Cells.CSV.gz"."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def get_stem(path: PurePath) -> str:
    """Return the name without its extension and any ".gz": "Cells" for "Cells.CSV.gz"."""
    return PurePath(re.sub(r"(?i)\.gz$", "", path.name)).stem


def is_input_path(path: PurePath) -> bool:
    """Return whether `path`, relative to its directory or archive, could be an input file."""
    text = path.as_posix()
    is_supported = re.search(INPUT_PATH_PATTERN, text, re.IGNORECASE)
    return bool(is_supported) and not re.search(IGNORED_PATH_PATTERN, text, re.IGNORECASE)
