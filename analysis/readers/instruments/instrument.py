"""The classes that describe an export format.

All patterns are regular expressions that must match a whole column name, ignoring case.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Final

from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.column_names import filter_by_pattern

from ..marker_names import is_marker_candidate
from ..tables.table import Table, TableFile

# Maps the name of a column to the name of the marker that it holds.
type MarkerColumns = dict[str, str]


@dataclass(frozen=True)
class FilePairSpec:
    """The two files of an export that stores positions and measurements separately.

    Attributes:
        positions_templates, measurements_templates: the relative paths of the two files, in order
            of preference. {prefix} and {suffix} match part of a file name, and {path} matches a
            name in any subdirectory.
        key_columns: the columns on which the files are joined; by default the first of each.
        default_header: the column names for a positions file that has no header.
        are_counts: whether the measurements are counts, which are stored as a sparse matrix.
        is_named_by_file: whether the slide is named after its file, rather than its directory.
        ignored_path_pattern: matches the path components that do not identify the slide.
        preferred_directory: the directory to read if a slide has several variants.
        read_positions: reads the positions file, if that is not a table.
    """

    positions_templates: tuple[str, ...]
    measurements_templates: tuple[str, ...]
    key_columns: tuple[str, ...] = ()
    default_header: tuple[str, ...] = ()
    are_counts: bool = True
    is_named_by_file: bool = False
    ignored_path_pattern: str = "outs"
    preferred_directory: str = ""
    read_positions: Callable[[Path], TableFile] | None = None

    @staticmethod
    def format_template(template: str) -> str:
        """Format a path `template` as an example for a message."""
        return template.format(prefix="", suffix="", path="NAME")


@dataclass(frozen=True)
class Instrument:
    """How an instrument's cell table differs from a plain table.

    Attributes:
        name: the name to use in messages.
        signature: patterns that identify the format. Each must match at least one column.
        roles: for each role, column names that take precedence over the conventional names.
        fallback_roles: for each role, column names to try after the conventional names.
        no_role_pattern: matches columns that must not get a role despite a conventional name.
        marker_patterns: patterns with a group `marker`, in order of preference. If there are none,
            every numeric column is a candidate marker.
        detail_pattern: matches further statistics of markers, which are read only on request.
        refine_markers: corrects the detected markers, given the first rows of the table.
        prepare_table: adds derived columns, and drops rows that are not cells.
        find_rejection_reason: given the first rows, explains why this file has no cells, if so.
        detect_unit: returns the unit of the positions, given the column names.
        detect_pixel_size: returns µm per position unit, for formats in which it varies by slide.
        parse_slide_name: extracts the slide name from the stem of a file name.
        preferred_file_patterns: the stems of files with the same cells, in order of preference.
        has_per_file_slide_ids: whether slide ids are unique only within a file.
        has_raw_intensities: whether marker values are always untransformed, however small.
        pairing: the two files, if positions and measurements are stored separately.
    """

    name: str
    signature: tuple[str, ...] = ()
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    fallback_roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    no_role_pattern: str = ""
    marker_patterns: tuple[str, ...] = ()
    detail_pattern: str = ""
    refine_markers: Callable[[MarkerColumns, Table], MarkerColumns] = lambda markers, head: markers
    prepare_table: Callable[[Table], Table] = lambda table: table
    find_rejection_reason: Callable[[Table], str | None] = lambda head: None
    detect_unit: Callable[[Collection[str]], PositionUnit | None] = lambda column_names: None
    detect_pixel_size: Callable[[Table], float | None] = lambda table: None
    parse_slide_name: Callable[[str], str] = lambda stem: stem
    preferred_file_patterns: tuple[str, ...] = ()
    has_per_file_slide_ids: bool = False
    has_raw_intensities: bool = False
    pairing: FilePairSpec | None = None

    def match_signature(self, column_names: Collection[str]) -> bool:
        """Return whether a table with `column_names` is in this format."""
        return all(
            filter_by_pattern(_extend_to_r_names(pattern), column_names)
            for pattern in self.signature
        )

    def find_detail_columns(self, names: Iterable[str]) -> set[str]:
        """Return the `names` that are further statistics of a marker."""
        return set(filter_by_pattern(_extend_to_r_names(self.detail_pattern), names))

    def find_markers(self, head: Table) -> MarkerColumns:
        """Return the preferred column of each marker in `head`, in the order of the table."""
        column_by_marker: dict[str, str] = {}
        for pattern in map(_extend_to_r_names, self.marker_patterns):
            for column in head.columns:
                if match := re.fullmatch(pattern, column, re.IGNORECASE):
                    column_by_marker.setdefault(match["marker"].strip(), column)
        if self.marker_patterns:
            # Reversed, so that the first pattern wins if several match one column.
            candidates = {column: marker for marker, column in reversed(column_by_marker.items())}
        else:
            candidates = {column: column for column in head.columns}
        details = self.find_detail_columns(column_by_marker or head.columns)
        markers = {
            column: marker
            for column in head.columns
            if (marker := candidates.get(column)) is not None
            and marker not in details
            and is_marker_candidate(marker)
        }
        return self.refine_markers(markers, head)


@cache
def _extend_to_r_names(pattern: str) -> str:
    """Make `pattern` also match names in which R has replaced spaces and punctuation by dots."""

    def add_alternative(match: re.Match[str]) -> str:
        dots = "[.][.]" if match[0] == ": " else "[.]"
        return f"(?:{match[0]}|{dots})"

    return re.sub(r": |\\[()]| ", add_alternative, pattern)


PLAIN_TABLE: Final = Instrument("a plain table")
