"""Match the patient or slide ids of a table to those of the cell table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from nicheboard.analysis.core.column_names import find_column, normalise_name
from nicheboard.analysis.core.errors import format_list

from ..file_types import IMAGE_EXTENSION_PATTERN
from ..identifiers import format_ids, is_possible_person_name
from ..tables.column_parser import ColumnParser
from ..tables.table import UNNAMED_COLUMN, Table
from .tcga import restore_hyphens

_ROW_LABEL = re.compile(r"row \d+")


@dataclass(frozen=True, eq=False)
class IdMatch:
    """The result of matching a table's id column to the ids of the cell table.

    Attributes:
        id_column: the table's column that was matched.
        row_ids: for each row, the matching id as the cell table spells it, or a missing value.
        matched_ids: the ids of the cell table that have a row.
        missing_ids: the ids of the cell table that have no row.
        extra_ids: the table's ids without cells. A possible person's name is replaced by "row 5".
        retained_ids: the ids of the cell table that have a row only in the study's previous table.
    """

    id_column: str
    row_ids: pd.Series
    matched_ids: list[str]
    missing_ids: list[str]
    extra_ids: list[str]
    retained_ids: tuple[str, ...] = ()

    def mark_retained(self, previous_ids: Container[str]) -> IdMatch:
        """Return a copy in which the missing ids among `previous_ids` are `retained_ids`."""
        retained_ids = tuple(name for name in self.missing_ids if name in previous_ids)
        return replace(
            self,
            missing_ids=[name for name in self.missing_ids if name not in retained_ids],
            retained_ids=retained_ids,
        )

    @property
    def leading_zero_hint(self) -> str:
        """A question, preceded by a space, if unmatched ids differ only in leading zeros."""
        unpadded_ids = set(map(_strip_leading_zeros, [*self.missing_ids, *self.retained_ids]))
        example = next(
            (name for name in self.extra_ids if _strip_leading_zeros(name) in unpadded_ids), None
        )
        return f' The table has "{example}": do the ids differ in leading zeros?' if example else ""

    def describe_failure(self, noun: str) -> str:
        """Return a clause that says that no id matched. `noun` is "patient" or "slide"."""
        entries = format_list(self.extra_ids, 3) or "no ids"
        if self.extra_ids and all(map(_ROW_LABEL.fullmatch, self.extra_ids[:3])):
            entries = "what could be people's names"
        return (
            f'it shares no {noun} with the cells. Its column "{self.id_column}" has {entries}; the '
            f"cells have {format_ids(self.missing_ids, noun, 3)}.{self.leading_zero_hint}"
        )

    def describe_missing_ids(self, plural_noun: str) -> str:
        """Return a sentence that lists all `missing_ids`."""
        total_count = len(self.missing_ids) + len(self.matched_ids) + len(self.retained_ids)
        return (
            f"{len(self.missing_ids)} of {total_count} {plural_noun} in the cell table "
            f"have no row ({format_list(self.missing_ids, len(self.missing_ids))})."
        )


def match_ids(table: Table, id_column: str, cell_ids: Sequence[str]) -> IdMatch:
    """Match `id_column` of `table` to `cell_ids` as text.

    An exact match takes precedence. Otherwise case and image file extensions are ignored, where
    that is unambiguous.
    """
    table_ids = pd.Series(ColumnParser(table).parse_text(id_column).to_pylist(), dtype=object)
    key_counts = Counter(map(_normalise_id, cell_ids))
    id_by_key = {key: name for name in cell_ids if key_counts[key := _normalise_id(name)] == 1}
    exact_mask = table_ids.isin(cell_ids)
    inexact_ids = table_ids.map(lambda name: id_by_key.get(_normalise_id(name)), na_action="ignore")
    inexact_ids = inexact_ids.where(~inexact_ids.isin(table_ids[exact_mask]))
    row_ids = table_ids.where(exact_mask, inexact_ids)
    present_ids = set(row_ids.dropna())
    unmatched_ids = table_ids[row_ids.isna()].dropna().drop_duplicates()
    row_numbers = table.row_numbers[unmatched_ids.index]
    return IdMatch(
        id_column,
        row_ids,
        matched_ids=[name for name in cell_ids if name in present_ids],
        missing_ids=[name for name in cell_ids if name not in present_ids],
        extra_ids=[
            f"row {row_number}" if is_possible_person_name(name, id_column) else name
            for name, row_number in zip(unmatched_ids, row_numbers, strict=True)
        ],
    )


def find_id_match(
    table: Table, candidate_names: Iterable[str], cell_ids: Sequence[str]
) -> IdMatch | None:
    """Match `cell_ids` to the first of `candidate_names`, or else to the best-matching column.

    The latter must match at least half of the ids. It is not tried for numeric ids, which an age or
    a row number would match by chance.
    """
    id_column = find_column(filter(None, map(normalise_name, candidate_names)), table.columns)
    named_match = match_ids(table, id_column, cell_ids) if id_column else None
    if named_match and named_match.matched_ids:
        return named_match
    if all(name.isdigit() for name in cell_ids):
        return named_match or _match_row_names(table, cell_ids)
    best_match = max(
        (match_ids(table, name, cell_ids) for name in table.columns),
        key=lambda id_match: len(id_match.matched_ids),
    )
    max_match_count = min(len(cell_ids), len(table))
    is_convincing = 0 < max_match_count <= 2 * len(best_match.matched_ids)
    return best_match if is_convincing else named_match


def _match_row_names(table: Table, cell_ids: Sequence[str]) -> IdMatch | None:
    """Match the unnamed column that R and pandas write, unless it may only number the rows."""
    if UNNAMED_COLUMN not in table.columns:
        return None
    matches = {name: match_ids(table, name, cell_ids) for name in table.columns}
    min_count = min(len(cell_ids), len(table)) / 2
    candidates = [name for name, match in matches.items() if len(match.matched_ids) > min_count]
    if candidates != [UNNAMED_COLUMN]:
        return None
    id_match = matches[UNNAMED_COLUMN]
    numbers = pd.Series(ColumnParser(table).parse_numbers(UNNAMED_COLUMN).values)
    # Row numbers can have gaps after filtering, but hardly the same gaps as the ids.
    is_same_set = not (id_match.missing_ids or id_match.extra_ids) and numbers.max() > len(table)
    return id_match if is_same_set or numbers.min() > 2 * len(table) else None


def _normalise_id(name: str) -> str:
    """Return `name` without differences of case, image extension, a ".0" suffix or R's dots."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return restore_hyphens(IMAGE_EXTENSION_PATTERN.sub("", re.sub(r"^(\d+)\.0$", r"\1", text)))


def _strip_leading_zeros(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", _normalise_id(name))
