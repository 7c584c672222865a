"""Missing data codes: REDCap's, which are HL7's null flavours, and numbers such as -999."""

import re
from collections.abc import Collection, Mapping
from typing import Final

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.data.event_codes import is_vital_status, is_yes_no

from ..tables.column_parser import ColumnParser
from ..tables.dates import is_date_column
from ..tables.table import Table, is_numeric_column

MISSING_CODES: Final = {
    "NI": "No information", "INV": "Invalid", "UNK": "Unknown", "NASK": "Not asked",
    "ASKU": "Asked but unknown", "NAV": "Temporarily unavailable", "MSK": "Masked",
    "NA": "Not applicable", "NAVU": "Not available", "NP": "Not present",
    "QS": "Sufficient quantity", "QI": "Insufficient quantity", "TRC": "Trace",
    "UNC": "Unencoded", "DER": "Derived", "PINF": "Positive infinity",
    "NINF": "Negative infinity", "OTH": "Other",
}  # fmt: skip
# The other codes have everyday meanings too: INV for invasive, MSK and UNC for hospitals.
_UNAMBIGUOUS_CODES = ("NASK", "ASKU", "NAVU", "PINF", "NINF")
_UNAMBIGUOUS_TEXTS = {
    *map(normalise_name, _UNAMBIGUOUS_CODES),
    *(normalise_name(MISSING_CODES[code]) for code in ("NI", "NASK", "ASKU", "NAV")),
    *(normalise_name(f"{label} ({code})") for code, label in MISSING_CODES.items()),
}
_NUMBER = re.compile(r"[-+−]?[\d.,]+")
_NUMERIC_CODE = re.compile(r"-9{2,}(\.0+)?")


def mask_missing_codes(
    table: Table, choices: Mapping[str, Collection[str]], is_redcap: bool
) -> tuple[Table, list[str]]:
    """Return `table` with its missing data codes replaced by nulls, and those codes.

    `choices` are the valid answers of the columns that the data dictionary lists them for.
    """
    parser = ColumnParser(table)
    entries_by_column = {
        name: set(parser.parse_labels(name, mask_missing=True).categories)
        for name, column in table.columns.items()
        if not is_numeric_column(column) or pc.any(pc.less(column, 0)).as_py()
    }
    all_entries = set[str]().union(*entries_by_column.values())
    is_redcap = is_redcap or not all_entries.isdisjoint(_UNAMBIGUOUS_CODES)
    masked_columns, detected_codes = {}, set[str]()
    for name, entries in entries_by_column.items():
        codes = {entry for entry in entries if normalise_name(entry) in _UNAMBIGUOUS_TEXTS}
        if candidates := entries.intersection(MISSING_CODES) - codes:
            if name in choices or _has_restricted_values(name, entries - candidates - codes):
                codes |= candidates
            elif is_redcap:
                codes |= candidates & {"NI", "NAV"}
        numeric_codes = _find_numeric_codes(entries)
        if codes := (codes | numeric_codes).difference(choices.get(name, ())):
            texts = parser.parse_text(name).to_pylist()
            masked_columns[name] = _mask_codes(texts, codes, numeric_codes)
            detected_codes |= codes
    return table.with_columns(masked_columns), sorted(detected_codes)


def _mask_codes(texts: list[str | None], codes: set[str], numeric_codes: set[str]) -> pa.Array:
    """Return `texts` with nulls for `codes`. Those not in `numeric_codes` match in any spelling."""
    # Normalising a numeric code would drop its sign.
    normalised_codes = set(map(normalise_name, codes - numeric_codes))
    masked_texts = [
        None if text in codes or normalise_name(text or "") in normalised_codes else text
        for text in texts
    ]
    return pa.array(masked_texts, pa.string())


def _find_numeric_codes(entries: Collection[str]) -> set[str]:
    """Return entries such as -999, if the column has no other negative number."""
    negatives = {entry for entry in entries if entry.startswith(("-", "−"))}
    return negatives if all(map(_NUMERIC_CODE.fullmatch, negatives)) else set()


def _has_restricted_values(name: str, entries: Collection[str]) -> bool:
    """Return whether `entries` are numbers, dates, yes/no or dead/alive.

    Among those, an abbreviation cannot be a valid answer.
    """
    return bool(entries) and (
        all(map(_NUMBER.fullmatch, entries))
        or is_yes_no(entries)
        or is_vital_status(pd.Series(list(entries)))
        or is_date_column(name, entries)
    )
