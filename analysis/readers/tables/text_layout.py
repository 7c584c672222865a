"""Find the separator, the header and the columns of delimited text from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from nicheboard.analysis.core.errors import InputError

from .header import find_header
from .table import build_empty_table_error

# Stands in for a comma within a value while its row is split.
COMMA_PLACEHOLDER: Final = "\x1f"

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")
# A comma and a space, unless a number that is padded with spaces follows.
_PROSE_COMMA = re.compile(rb",(?= )(?![ \d.+-]*(?:[,\r\n]|$))")


@dataclass(frozen=True)
class TextLayout:
    """How delimited text is split.

    Attributes:
        header: a name for each column; empty where the file has none.
        header_line_count: the number of lines before the first row of data.
        rows: the rows of data among the first lines.
        has_trailing_separator: whether the rows, but not the header, end with a separator.
    """

    separator: str
    header: list[str]
    header_line_count: int
    rows: list[list[str]]
    has_trailing_separator: bool = False


@dataclass(frozen=True)
class _SplitLines:
    """The non-empty rows under one separator. `agreeing_count` of them have `width` entries."""

    separator: str
    rows: list[list[str]]
    line_numbers: list[int]
    width: int
    agreeing_count: int


def mask_prose_commas(text: bytes) -> bytes:
    """Replace the commas in values such as "TMA 1, core A" by `COMMA_PLACEHOLDER`."""
    return _PROSE_COMMA.sub(COMMA_PLACEHOLDER.encode(), text)


def detect_text_layout(
    lines: Sequence[str], source: str, default_header: Sequence[str] = ()
) -> TextLayout:
    """Return the layout of a file's first `lines`. `default_header` replaces a missing header."""
    split = _find_best_split(lines)
    if (index := find_header(split.rows, split.width)) is None:
        raise build_empty_table_error(source)
    header = split.rows[index]
    if len(header) == len(default_header) and header[-1].strip()[-1:].isdigit():
        line_count = split.line_numbers[index] - 1
        return TextLayout(split.separator, list(default_header), line_count, split.rows[index:])
    if index and _is_short_header(split.rows[index - 1], header):
        index -= 1
    header = split.rows[index]
    rows = split.rows[index + 1 :]
    line_count = split.line_numbers[index]
    if len(header) >= split.width:
        return TextLayout(split.separator, header, line_count, rows)
    wide_rows = [row for row in rows if len(row) == split.width]
    row_names = [row[0] for row in wide_rows]
    first_line = lines[split.line_numbers[split.rows.index(wide_rows[0])] - 1]
    if len(header) == split.width - 1:
        has_unique_row_names = len(set(row_names)) == len(row_names)
        has_empty_last_column = not any(row[-1].strip() for row in wide_rows)
        # R's write.table leaves the row names unnamed. If both signs hold, neither is assumed.
        if has_unique_row_names and not has_empty_last_column:
            return TextLayout(split.separator, ["", *header], line_count, rows)
        if has_empty_last_column and not has_unique_row_names:
            return TextLayout(split.separator, [*header, ""], line_count, rows, True)
    raise InputError(
        f"{source}: the header has {len(header)} entries, but the rows have {split.width} "
        f'("{first_line.strip()[:40]}"), so the columns cannot be matched to their names. Put '
        "values that contain the separator in quotation marks, or add the missing column name."
    )


def _find_best_split(lines: Sequence[str]) -> _SplitLines:
    """Return the split that gives the most rows one width."""
    splits = [_split_lines(lines, separator) for separator in _SEPARATORS]
    best = max(splits, key=lambda split: (split.agreeing_count, split.width))
    if best.separator != ",":
        return best
    masked = _split_lines([mask_prose_commas(line.encode()).decode() for line in lines], ",")
    return masked if masked.agreeing_count > best.agreeing_count else best


def _split_lines(lines: Sequence[str], separator: str) -> _SplitLines:
    reader = csv.reader(lines, delimiter=separator)
    numbered_rows = []
    with suppress(csv.Error):  # with the wrong separator, a wide row exceeds the field limit
        numbered_rows = [(row, reader.line_num) for row in reader if any(map(str.strip, row))]
    rows = [[entry.replace(COMMA_PLACEHOLDER, ",") for entry in row] for row, _ in numbered_rows]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, agreeing_count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return _SplitLines(
        separator, rows, [number for _, number in numbered_rows], width, agreeing_count
    )


def _is_short_header(row: Sequence[str], next_row: Sequence[str]) -> bool:
    """Return whether `row` is a header with too few names, not a title: numbers follow it."""
    return (
        len(next_row) / 2 < len(row) < len(next_row) - 1
        and not any(map(_NUMBER.fullmatch, row))
        and sum(bool(_NUMBER.fullmatch(entry)) for entry in next_row) > 1
    )
