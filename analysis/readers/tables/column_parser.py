"""Parse table columns as text, ids, labels or numbers, in any common number notation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from natsort import natsorted

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray, build_categorical
from nicheboard.analysis.core.errors import format_list

from .table import Table, is_numeric_column, is_text_column

# "None" is absent on purpose: as a treatment or a comorbidity it is an answer.
_MISSING_PATTERN = (
    r"(?i)^(|na|n/a|n\.a\.?|nan|null|<na>|nd|unk|unknown|missing|\?|\.|'?[-–—]+|#[a-z/0]+[!?]?"
    r"|not (done|available|applicable|evaluated|reported|recorded|known)|\[[a-z ]+\])$"
)
_SAMPLE_ROW_COUNT = 1_000
_DIGIT_GROUP_SEPARATOR = "[ \u00a0\u202f'\u2019]"


def _build_number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(({thousands}|{_DIGIT_GROUP_SEPARATOR})\d{{3}})+"
    return rf"(?i)^[-+−]?((({grouped}|\d+)({decimal}\d*)?|{decimal}\d+)(e[-+]?\d+)?|inf)$"


_NUMBER_PATTERN_BY_MARK = {
    ".": _build_number_pattern(r"\.", ","),
    ",": _build_number_pattern(",", r"\."),
}


@dataclass(frozen=True)
class ParsedNumbers:
    """A column parsed as floats. Missing values, and the rows at `text_row_indices`, are NaN."""

    values: FloatArray
    text_row_indices: np.ndarray

    @property
    def is_mostly_text(self) -> bool:
        """Whether more entries are text than numbers."""
        return len(self.text_row_indices) > int(np.isfinite(self.values).sum())


class ColumnParser:
    """Parses the columns of `table`.

    A column whose own values leave the decimal mark ambiguous takes the mark of the other columns.
    If `table` is one chunk of a file, `head_parser` is the parser of the file's first rows, and its
    mark takes precedence.
    """

    def __init__(self, table: Table, head_parser: ColumnParser | None = None) -> None:
        self.table, self._head_parser = table, head_parser

    def parse_text(self, name: str) -> pa.ChunkedArray:
        """Return the column `name` as trimmed strings, with null for an empty one."""
        return _to_text(self.table.columns[name])

    def parse_ids(self, name: str) -> pd.Categorical:
        """Return the column `name` as a categorical of strings in natural order."""
        codes, distinct_values = self._encode_column(name)
        return _build_sorted_categorical(codes, distinct_values.to_pylist())

    def parse_labels(self, name: str, mask_missing: bool = False) -> pd.Categorical:
        """Return the column `name` as a categorical, unifying variants under their usual spelling.

        With `mask_missing`, entries such as "n/a" and "unknown" become missing values.
        """
        codes, distinct_values = self._encode_column(name)
        if mask_missing:
            distinct_values = _mask_missing_text(distinct_values)
        labels = distinct_values.to_pylist()
        counts: Counter[str] = Counter()
        for label, count in zip(labels, np.bincount(codes).tolist(), strict=True):
            counts[label] += count
        spelling_by_key: dict[str, str] = {}
        for label in sorted(filter(None, counts), key=lambda label: (-counts[label], label)):
            spelling_by_key.setdefault(normalise_label(label), label)
        return _build_sorted_categorical(
            codes, [label and spelling_by_key[normalise_label(label)] for label in labels]
        )

    def parse_numbers(self, name: str) -> ParsedNumbers:
        """Return the column `name` as floats, with the rows that hold non-numeric text."""
        column = self.table.columns[name]
        if is_text_column(column):
            with suppress(pa.ArrowInvalid):
                column = self._cast_simple_numbers(column)
        if is_numeric_column(column) or pa.types.is_decimal(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
            return ParsedNumbers(np.where(np.isinf(values), np.nan, values), np.empty(0, int))
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            return ParsedNumbers(np.full(len(column), np.nan), np.arange(len(column)))
        text = _mask_missing_text(pc.utf8_normalize(self.parse_text(name), "NFKC"))
        mark = self._detect_decimal_mark(name, text)
        is_number = pc.match_substring_regex(text, _NUMBER_PATTERN_BY_MARK[mark])
        digits = pc.if_else(is_number, text, None)
        digits = pc.replace_substring_regex(
            digits, _DIGIT_GROUP_SEPARATOR + ("|," if mark == "." else r"|\."), ""
        )
        digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "−", "-")
        values = digits.cast(pa.float64()).to_numpy()
        text_row_indices = np.flatnonzero(pc.invert(is_number).fill_null(False).to_numpy())
        return ParsedNumbers(np.where(np.isinf(values), np.nan, values), text_row_indices)

    def parse_coordinates(self, name: str) -> FloatArray:
        """Return the column `name` as floats, and raise `InputError` if any row has no number."""
        numbers = self.parse_numbers(name)
        if len(numbers.text_row_indices):
            raise self.table.build_error(
                f"the position {self.describe_text_entries(name, numbers)}. Correct it, or remove "
                "that row."
            )
        self.validate_no_missing(name, np.isnan(numbers.values))
        return numbers.values

    def join_text(self, *names: str) -> pa.ChunkedArray:
        """Return the text of the columns `names`, joined by spaces in each row."""
        return pc.binary_join_element_wise(*map(self.parse_text, names), " ")

    def has_text_in_first_rows(self, name: str) -> bool:
        """Return whether the first rows have text and no number. The rest is not parsed."""
        sample = _mask_missing_text(
            _to_text(self.table.columns[name][:_SAMPLE_ROW_COUNT])
        ).drop_null()
        is_number = pc.match_substring_regex(sample, "|".join(_NUMBER_PATTERN_BY_MARK.values()))
        return len(sample) > 0 and not pc.any(is_number).as_py()

    def validate_no_missing(self, name: str, missing_mask: BoolArray) -> None:
        """Raise `InputError` if `missing_mask` marks any row of the required column `name`."""
        if missing_mask.any():
            row_numbers = format_list(self.table.row_numbers[missing_mask], 5)
            raise self.table.build_error(
                f'"{name}" has no value in row {row_numbers}. Every row needs one: fill it in, or '
                "remove those rows."
            )

    def describe_text_entries(self, name: str, numbers: ParsedNumbers) -> str:
        """Return a clause that quotes the first non-numeric entry of the column `name`."""
        index = int(numbers.text_row_indices[0])
        value = str(self.table.columns[name][index].as_py())[:40]
        text = f'"{name}" holds the text "{value}" in row {self.table.row_numbers[index]}'
        other_count = len(numbers.text_row_indices) - 1
        return f"{text} (and in {other_count:,} more)" if other_count else text

    def _encode_column(self, name: str) -> tuple[IntArray, pa.ChunkedArray]:
        """Return each row's index into the distinct values, and those values as text."""
        column = self.table.columns[name]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
        return encoded.indices.to_numpy(), _to_text(pa.chunked_array([encoded.dictionary]))

    def _cast_simple_numbers(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """Cast `text` to floats if it has no mark but the decimal one; else return it unchanged.

        This is many times faster than parsing with regular expressions.
        """
        marks = {
            mark for mark in ".," if any(_contains_character(chunk, mark) for chunk in text.chunks)
        }
        if marks and (len(marks) > 1 or marks != (self._table_marks or self._default_marks)):
            return text
        if "," in marks:
            text = pc.replace_substring(text, ",", ".")
        is_empty = pc.equal(text, "")
        if pc.any(is_empty).as_py():
            text = pc.if_else(is_empty, None, text)
        return text.cast(pa.float64())

    def _detect_decimal_mark(self, name: str, text: pa.ChunkedArray) -> str:
        """Return the decimal mark that `text` implies, or else the one of the other columns."""
        mark_counts = _count_decimal_marks(text)
        if mark_counts:
            return max(mark_counts, key=lambda mark: mark_counts[mark])
        ambiguous_entries = text.filter(pc.match_substring_regex(text, r"^[-+−]?\d{1,3}[.,]\d{3}$"))
        if not len(ambiguous_entries):
            return "."
        if len(self._table_marks) == 1:
            return next(iter(self._table_marks))
        example = ambiguous_entries[0].as_py()
        if self._default_marks.intersection(example):
            return "."
        raise self.table.build_error(
            f'"{example}" in "{name}" could be a fraction or a number above a thousand. Save the '
            "table with decimal points and without thousands separators."
        )

    @property
    def _default_marks(self) -> set[str]:
        return set() if self.table.is_decimal_mark_ambiguous else {"."}

    @cached_property
    def _table_marks(self) -> set[str]:
        """The decimal marks that the first rows of all columns imply."""
        if self._head_parser and self._head_parser._table_marks:
            return self._head_parser._table_marks
        columns = self.table.columns.values()
        texts = [
            column[:_SAMPLE_ROW_COUNT].combine_chunks().cast(pa.string())
            for column in columns
            if is_text_column(column)
        ]
        entries = pa.chunked_array(texts, pa.string()).combine_chunks()
        marks = set(_count_decimal_marks(_to_text(pa.chunked_array([entries]))))
        has_floats = any(pa.types.is_floating(column.type) for column in columns)
        return marks | self._default_marks if has_floats else marks


def _to_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` as trimmed strings, with null for an empty or non-finite value."""
    if pa.types.is_floating(column.type):  # an id column with a gap is often saved as floats
        column = pc.if_else(pc.is_finite(column), column, None)
        if pc.all(pc.equal(pc.floor(column), column)).as_py():
            column = column.cast(pa.decimal256(60, 0))
    if pa.types.is_nested(column.type):
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    # Fixed-width exports pad text with NUL.
    trimmed = pc.utf8_trim_whitespace(pc.ascii_rtrim(column.cast(pa.string()), "\0"))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _build_sorted_categorical(codes: IntArray, names: Sequence[str | None]) -> pd.Categorical:
    """Return `names[codes]` as a categorical in natural order. Names may repeat or be None."""
    categories = pd.Index(natsorted(sorted({name for name in names if name})), dtype=object)
    return build_categorical(
        categories.get_indexer(pd.Index(names, dtype=object))[codes], categories
    )


def _contains_character(text: pa.Array, character: str) -> bool:
    """Return whether any string of `text` contains `character`.

    A search of the raw buffer rules most cases out quickly. A hit must be confirmed, as a slice
    shares the buffer with its parent.
    """
    raw_bytes = np.frombuffer(text.buffers()[-1] or b"", np.uint8)
    return bool(
        (raw_bytes == ord(character)).any() and pc.any(pc.match_substring(text, character)).as_py()
    )


def _count_decimal_marks(text: pa.ChunkedArray) -> dict[str, int]:
    """Count the entries that are numbers under one decimal mark only."""
    point, comma = (pc.match_substring_regex(text, _NUMBER_PATTERN_BY_MARK[mark]) for mark in ".,")
    counts = {".": pc.sum(pc.and_not(point, comma)), ",": pc.sum(pc.and_not(comma, point))}
    return {mark: count.as_py() for mark, count in counts.items() if count.as_py()}


def _mask_missing_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(text, _MISSING_PATTERN), None, text)


def is_missing_text(text: str) -> bool:
    """Return whether `text`, such as "unknown", denotes a missing value."""
    return bool(re.fullmatch(_MISSING_PATTERN, text.strip()))


def normalise_label(label: str) -> str:
    """Return a key that is equal for labels that differ in case, spacing or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
