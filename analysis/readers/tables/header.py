"""Find a table's header row below any titles and notes."""

from collections.abc import Sequence
from typing import Final

MAX_HEADER_SEARCH_ROWS: Final = 50


def find_header(rows: Sequence[Sequence[str]], width: int) -> int | None:
    """Return the index of the first of `rows` that spans `width` columns and is mostly filled.

    Titles and notes are neither. Return None if no row qualifies.
    """
    # The upper quartile instead of the maximum, as the fullest row may have notes beside it.
    typical_count = sorted(map(_count_values, rows))[3 * len(rows) // 4] if rows else 0
    for index, row in enumerate(rows):
        value_count = _count_values(row)
        # R leaves the column of row names unnamed.
        is_short_r_header = width == 2 and not row[0] and value_count == 1
        is_filled = value_count > typical_count / 2 or is_short_r_header
        if len(row) >= width - 1 and is_filled and not _is_comment(row):
            return index
    return None


def _count_values(row: Sequence[str]) -> int:
    return sum(bool(value.strip()) for value in row)


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#") and len(row[0].strip()) > 1
