"""SPSS, Stata and SAS tables, with their value labels, dates and declared missing values."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nicheboard.analysis.config.limits import MAX_WORKBOOK_BYTES
from nicheboard.analysis.core.errors import InputError, format_list

from ..archives import validate_unpacked_size
from ..file_types import SAS_CATALOG_EXTENSION, get_extension, get_stem
from .column_parser import is_missing_text
from .read_errors import translate_read_errors
from .table import InMemoryTable, build_empty_table_error, is_text_column, validate_table_size
from .text import detect_encoding

type ValueLabels = Mapping[float | str, str]

_VALUE_BYTES = 8
_SIZE_REMEDY = "Save it as CSV or Parquet."
# Display formats of dates. pyreadstat knows only the most common, and returns others as numbers.
_DATE_FORMAT = re.compile(
    r"%-?t?d.*|(WORDDAT[EX]|MONYY|YYMON|JULIAN|NLDATE|EURDF(DD|DE|MY|WDX)|MOYR|QYR|WKYR)[\d.]*"
)
_DATETIME_FORMAT = re.compile(r"%-?t[cC].*")
_SENTINEL_CODE = re.compile(r"-\d+|[789]*9[789]|([789])\1{2,}")
# Maps each byte to one character, so the text can be decoded again without loss.
_LOSSLESS_ENCODING = "ISO-8859-1"


def open_statistical_table(path: Path) -> InMemoryTable:
    """Read the whole of an SPSS, Stata or SAS file, after validating its size from its metadata."""
    import pyreadstat  # only these formats need it

    extension = get_extension(path)
    readers: dict[str, Any] = {
        ".sav": pyreadstat.read_sav,
        ".zsav": pyreadstat.read_sav,
        ".por": pyreadstat.read_por,
        ".dta": pyreadstat.read_dta,
        ".sas7bdat": pyreadstat.read_sas7bdat,
        ".xpt": partial(pyreadstat.read_xport, encoding=_LOSSLESS_ENCODING),
    }
    error_types = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError
    validate_unpacked_size(path.name, path.stat().st_size, MAX_WORKBOOK_BYTES, _SIZE_REMEDY)
    with translate_read_errors(path.name, f"an uncompressed {extension} table", *error_types):
        _, metadata = readers[extension](path, metadataonly=True)
        row_bytes = _VALUE_BYTES * max(1, metadata.number_columns)
        validate_size = partial(_validate_size, path.name, metadata.number_columns, row_bytes)
        validate_size(metadata.number_rows or 0)
        formats = set(filter(None, metadata.original_variable_types.values()))
        frame, metadata = readers[extension](
            path,
            row_limit=MAX_WORKBOOK_BYTES // row_bytes + 1,  # .por and .xpt state no row count
            extra_date_formats=list(filter(_DATE_FORMAT.fullmatch, formats)),
            extra_datetime_formats=list(filter(_DATETIME_FORMAT.fullmatch, formats)),
        )
        validate_size(len(frame))
        if frame.empty:
            raise build_empty_table_error(path.name)
        columns = {name: pa.array(frame.pop(name), from_pandas=True) for name in list(frame)}
        if extension == ".xpt":
            columns = _decode_columns(columns, path.name)
    value_labels = metadata.variable_value_labels
    if catalog_path := find_catalog(path):
        with translate_read_errors(catalog_path.name, "a SAS catalog", *error_types):
            catalog = pyreadstat.read_sas7bcat(catalog_path)[1].value_labels
        value_labels = _match_catalog(catalog, metadata.variable_to_label)
    labelled_columns = {
        name: _apply_labels(column, value_labels.get(name, {})) for name, column in columns.items()
    }
    return InMemoryTable(path.name, pa.table(labelled_columns))


def find_catalog(path: Path) -> Path | None:
    """Return the catalog with the value labels of a .sas7bdat table, if there is one beside it."""
    if get_extension(path) != ".sas7bdat":
        return None
    siblings = sorted(path.parent.glob("[!.]*"))
    catalogs = {
        get_stem(sibling).casefold(): sibling
        for sibling in siblings
        if get_extension(sibling) == SAS_CATALOG_EXTENSION
    }
    # SAS itself looks in formats.sas7bcat.
    for stem in (get_stem(path).casefold(), "formats"):
        if stem in catalogs:
            return catalogs[stem]
    if len(catalogs) > 1:
        raise InputError(
            f"{path.name}: its value labels could be in any of "
            f"{format_list(sibling.name for sibling in catalogs.values())}. Rename the right "
            f"catalog to {get_stem(path)}{SAS_CATALOG_EXTENSION}."
        )
    return next(iter(catalogs.values()), None)


def _match_catalog(
    catalog: Mapping[str, Any], format_by_column: Mapping[str, str]
) -> dict[str, ValueLabels]:
    """Return the value labels of each column, from those of its format in `catalog`."""
    labels_by_format = {name.upper(): labels for name, labels in catalog.items()}
    # A format may end in its display width, which is not part of the name.
    return {
        name: labels_by_format.get(format_name.upper().rstrip("0123456789."), {})
        for name, format_name in format_by_column.items()
    }


def _validate_size(source: str, column_count: int, row_bytes: int, row_count: int) -> None:
    validate_table_size(source, row_count, column_count)
    validate_unpacked_size(source, row_count * row_bytes, MAX_WORKBOOK_BYTES, _SIZE_REMEDY)


def _decode_columns(columns: dict[str, pa.Array], source: str) -> dict[str, pa.Array]:
    """Decode the text of a SAS transport file, which does not state its encoding."""
    encoded = {
        name: column.dictionary_encode()
        for name, column in columns.items()
        if is_text_column(column)
    }
    values = {
        name: [text.encode(_LOSSLESS_ENCODING) for text in column.dictionary.to_pylist()]
        for name, column in encoded.items()
    }
    sample = b"\n".join(
        value for column in values.values() for value in column if not value.isascii()
    )
    encoding = detect_encoding(sample, source)
    decoded_columns = {}
    for name, column in encoded.items():
        dictionary = pa.array([value.decode(encoding) for value in values[name]], pa.string())
        decoded_columns[name] = dictionary.take(column.indices)
    return columns | decoded_columns


def _apply_labels(column: pa.Array, labels: ValueLabels) -> pa.Array:
    """Replace codes by their labels.

    A column with mostly unlabelled numbers is a measurement. Its numbers stay, such as 0 for
    "no pain", except for sentinel codes, such as 999 for "refused".
    """
    if not labels:
        return column
    codes = pc.unique(column).drop_null()
    texts = {code: _format_code(code) for code in codes.to_pylist()}
    applied_labels = {code: labels[code] for code in texts if labels.get(code, "").strip()}
    if 2 * len(applied_labels) <= len(texts) and not is_text_column(column):
        applied_labels = {
            code: label
            for code, label in applied_labels.items()
            if is_missing_text(label) or _SENTINEL_CODE.fullmatch(texts[code])
        }
    if not applied_labels:
        return column
    dictionary = pa.array(list((texts | applied_labels).values()), pa.string())
    return dictionary.take(pc.index_in(column, codes))


def _format_code(code: object) -> str:
    return str(int(code) if isinstance(code, float) and code.is_integer() else code)
