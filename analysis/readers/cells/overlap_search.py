"""Detect cells that overlap on a slide, and find the column that separates them.

Overlap arises when several tissues or fields of view share one coordinate system, or when each cell
has several rows, such as one for its nucleus. `overlap_evidence` holds the statistical tests.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress

import numpy as np
import pandas as pd
import pyarrow as pa

from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    compute_group_means,
    sample_evenly,
    to_dense,
)
from nicheboard.analysis.core.column_names import filter_by_pattern, normalise_name
from nicheboard.analysis.core.errors import AmbiguousInputError, format_list, quote_name
from nicheboard.analysis.core.parallel import map_in_threads

from ..marker_names import is_marker_name
from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .measurements import Measurements
from .overlap_evidence import MIN_GROUP_CELLS, RowGrouping, SlideSample
from .overlap_resolution import KEEP_OVERLAP, OverlapResolution
from .patches import sample_patches

_FIELD_OF_VIEW_NAMES = (
    r"(fov|field|(unique.?)?region|batch|point)(.?(id|name|num(ber)?))?|tile.?(nr|num).*"
)
# In order of preference, as normalised by `normalise_name`.
_OBJECT_NUMBER_NAMES = (
    r".*(object|cell|mask|instance|nucleus)(number|num|no|nr|id|index|label)",
    r"object|label|cell|id|index|unnamed",
)
_WHOLE_CELL = re.compile(r"(whole|entire)?cells?(mask)?")
_CELL_PART = re.compile(r"(nuc|cyto|membrane).{0,10}")
_MAX_SAMPLE_CELLS = 60_000
_MIN_SLIDE_SAMPLE = 10_000
_MAX_SAMPLE_SLIDES = 8
# The number of columns at each end of the marker matrix that are candidates for a tissue id.
_MAX_MARKER_COLUMNS = 10
_MAX_COMPARED_MARKERS = 50
_ROWS_PER_BLOCK = 60
# Cell types explain more of a marker's variance than this, and staining differences rarely do.
_MAX_EXPLAINED_VARIANCE = 0.3
_MIN_REPEATED_PROPORTION = 0.1


@dataclass(frozen=True, eq=False)
class OverlapSearch:
    """The search for overlapping cells in one table.

    Attributes:
        table: the columns that are not markers.
        slides, positions, markers: the slide, position and markers of each row of `table`.
        excluded_columns: the columns that have a role or that the user ignores.
    """

    table: Table
    slides: pd.Categorical
    positions: FloatArray
    markers: Measurements
    excluded_columns: Collection[str]

    @cached_property
    def overlapping_slide(self) -> str | None:
        """The name of a slide whose cells overlap, or None."""
        samples = chain(
            (groupings[0].sample for groupings in self._overlapping_groupings.values()),
            self._iter_unexplained_overlaps(),
        )
        return next((self._get_slide_name(sample) for sample in samples), None)

    def find_repeated_cells(self) -> OverlapResolution | None:
        """Return a filter for the rows of whole cells, if other rows are parts such as nuclei."""
        for name in self._overlapping_groupings:
            if value := _find_whole_cell_value(self._list_values(name)):
                return OverlapResolution((name,), value)
        return None

    def find_tissues(self) -> OverlapResolution | None:
        """Return the coarsest column that separates all overlapping tissues, if there are any.

        Raises:
            AmbiguousInputError: cells overlap or may overlap, and no single column explains it.
        """
        if not self.overlapping_slide:
            return None
        candidates = self._overlapping_groupings
        for name in sorted(candidates, key=self._count_groups):
            if all(self._is_refinement(name, other_name) for other_name in candidates):
                self._validate_split(name, candidates[name])
                return OverlapResolution((name,), values=self._restart_columns.get(name))
        if names := [name for name in candidates if name not in self._restart_columns]:
            combined_names = ",".join(names)
            raise self._build_error(
                f"no single one of {format_list(map(quote_name, names))} separates them",
                f'Set the overlap option to the columns that do, such as "{combined_names}"',
                [combined_names, *names],
            )
        raise self._build_error(
            "no column separates them", "Export the table again with a column of image names"
        )

    @cached_property
    def _overlapping_groupings(self) -> dict[str, list[RowGrouping]]:
        """For each column whose groups overlap, its groupings of the slides on which they do."""
        groupings_by_column = {}
        for name, groupings in self._groupings.items():
            overlapping = [grouping for grouping in groupings if self._has_overlap(name, grouping)]
            if overlapping:
                groupings_by_column[name] = overlapping
        return groupings_by_column

    @cached_property
    def _slide_rows(self) -> list[IntArray]:
        """The row indices of each slide."""
        order = np.argsort(self.slides.codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.slides.codes))[:-1])

    @cached_property
    def _samples(self) -> list[SlideSample]:
        """Samples of the largest slides, evenly spaced slides and slides whose numbers restart."""
        cell_counts = np.array([len(rows) for rows in self._slide_rows])
        slide_indices = set(np.argsort(-cell_counts, kind="stable")[:_MAX_SAMPLE_SLIDES])
        slide_indices.update(sample_evenly(len(cell_counts), _MAX_SAMPLE_SLIDES))
        for run_numbers in self._restart_columns.values():
            slide_indices.update(pd.unique(self.slides.codes[run_numbers > 1])[:_MAX_SAMPLE_SLIDES])
        # A very large slide may be hundreds of tissues, each of which needs cells in the sample.
        target_count = max(_MIN_SLIDE_SAMPLE, int(cell_counts.max()) // 5)
        max_count = min(target_count, _MAX_SAMPLE_CELLS // len(slide_indices))
        samples = []
        for index in sorted(slide_indices):
            rows = self._slide_rows[index]
            if len(rows) > MIN_GROUP_CELLS:
                rows = rows[sample_patches(self.positions[rows], max_count)]
                samples.append(SlideSample(rows, self.positions[rows]))
        return samples

    @cached_property
    def _sampled_rows(self) -> IntArray:
        return np.concatenate([np.empty(0, int), *(sample.rows for sample in self._samples)])

    @cached_property
    def _object_numbers(self) -> tuple[str, FloatArray] | None:
        """The name and values of the column that numbers the cells, if there is a complete one."""
        parser = ColumnParser(self.table)
        names = (
            name
            for pattern in _OBJECT_NUMBER_NAMES
            for name in self.table.columns
            if re.fullmatch(pattern, normalise_name(name))
            and not parser.has_text_in_first_rows(name)
        )
        if not (name := next(names, None)):
            return None
        numbers = parser.parse_numbers(name).values
        return None if np.isnan(numbers).any() else (name, numbers)

    @cached_property
    def _restart_columns(self) -> dict[str, IntArray]:
        """At most one derived column, which numbers each slide's runs of rising object numbers."""
        if not self._object_numbers:
            return {}
        name, numbers = self._object_numbers
        run_numbers = np.ones(len(numbers), np.int32)
        for rows in self._slide_rows:
            run_numbers[rows[1:]] += np.cumsum(np.diff(numbers[rows]) < 0, dtype=np.int32)
        return {f"Restart of {name}": run_numbers} if run_numbers.max() > 1 else {}

    @cached_property
    def _sampled_codes(self) -> dict[str, IntArray]:
        """For each column that could identify tissues, its group codes in the sampled rows."""
        rows = self._sampled_rows
        if not len(rows):
            return {}
        max_group_count = len(rows) / MIN_GROUP_CELLS
        codes_by_column: dict[str, IntArray] = {}
        for name, column in self._iter_sampled_columns(rows):
            if pa.types.is_nested(column.type) or len(column.unique()) > max_group_count:
                continue
            codes = ColumnParser(Table("", {name: column}, rows)).parse_ids(name).codes
            if codes.min() >= 0 and codes.max() > 0:  # No missing value, and at least two groups.
                codes_by_column[name] = codes
        for name, run_numbers in self._restart_columns.items():
            codes_by_column[name] = run_numbers[rows]
        return codes_by_column

    def _iter_sampled_columns(self, rows: IntArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
        """Yield the name and the `rows` of each candidate column.

        A numeric id column with an unknown name has been read as a marker, so the first and last
        markers are candidates too.
        """
        for name, column in self.table.drop_columns(self.excluded_columns).columns.items():
            yield name, column.take(rows)
        names = self.markers.names
        outer_names = dict.fromkeys([*names[:_MAX_MARKER_COLUMNS], *names[-_MAX_MARKER_COLUMNS:]])
        for name in outer_names:
            if name not in self.excluded_columns and not is_marker_name(name):
                values = to_dense(self.markers.values[np.ix_(rows, [names.index(name)])])
                yield name, pa.chunked_array([values[:, 0]])

    @cached_property
    def _groupings(self) -> dict[str, list[RowGrouping]]:
        """For each candidate column, its grouping of each slide's sample."""
        sample_ends = np.cumsum([len(sample.rows) for sample in self._samples])[:-1]
        return {
            name: list(
                map(
                    RowGrouping.from_codes, self._samples, np.split(codes, sample_ends), strict=True
                )
            )
            for name, codes in self._sampled_codes.items()
        }

    def _has_overlap(self, name: str, grouping: RowGrouping) -> bool:
        """Return whether the groups of column `name` may be overlapping tissues."""
        if self._is_overlap_proven(name, grouping) or grouping.has_possible_collisions:
            return True
        # Restarts without repeated numbers only show that the table is sorted by another column.
        is_block = name not in self._restart_columns and grouping.is_contiguous
        return is_block and grouping.is_mixed and not self._is_cell_label(name, grouping)

    def _is_cell_label(self, name: str, grouping: RowGrouping) -> bool:
        """Return whether the groups of `name` are mixed in a single layer of cells on any slide."""
        return any(
            candidate.is_mixed and candidate.sample.is_one_layer
            for candidate in (grouping, *self._groupings[name])
        )

    def _is_overlap_proven(self, name: str, grouping: RowGrouping) -> bool:
        """Return whether the groups cannot be cell types by which the table was sorted."""
        if grouping.has_collisions:
            return True
        return grouping.is_mixed and (
            _is_field_of_view(name)
            or self._has_restarting_numbers(grouping)
            or grouping.has_coincident_rows
        )

    def _count_repeated_numbers(self, sample: SlideSample, labels: IntArray | int = 0) -> int:
        """Count the rows of `sample` whose object number repeats within a group of `labels`."""
        if not self._object_numbers:
            return 0
        keys = pd.DataFrame({"number": self._object_numbers[1][sample.rows], "label": labels})
        return int(keys.duplicated().sum())

    def _has_restarting_numbers(self, grouping: RowGrouping) -> bool:
        """Return whether object numbers repeat between the groups, but never within one."""
        repeat_count = self._count_repeated_numbers(grouping.sample)
        is_frequent = repeat_count >= MIN_GROUP_CELLS * (len(grouping.sizes) - 1) / 2
        return is_frequent and not self._count_repeated_numbers(grouping.sample, grouping.labels)

    def _count_groups(self, name: str) -> int:
        return sum(len(grouping.sizes) for grouping in self._groupings[name])

    def _is_refinement(self, name: str, other_name: str) -> bool:
        """Return whether the groups of `other_name` stop overlapping within those of `name`."""
        for outer, inner in zip(self._groupings[name], self._groupings[other_name], strict=True):
            for label in np.argsort(-outer.sizes)[:_MAX_SAMPLE_SLIDES]:
                mask = outer.labels == label
                sample = SlideSample(outer.sample.rows[mask], outer.sample.positions[mask])
                subgroups = RowGrouping.from_codes(sample, inner.labels[mask])
                if self._has_overlap(other_name, subgroups):
                    return False
        return True

    def _list_values(self, name: str) -> list[str]:
        if name not in self.table.columns:
            return []
        return list(ColumnParser(self.table).parse_ids(name).categories)

    def _validate_split(self, name: str, groupings: Sequence[RowGrouping]) -> None:
        """Raise if the groups of column `name` could be cell parts or cell types, not tissues."""
        answers = [] if name in self._restart_columns else [name]
        split_advice = f'If they are separate tissues, set the overlap option to "{name}"'
        has_coincident_rows = not _is_field_of_view(name) and any(
            grouping.has_coincident_rows for grouping in groupings
        )
        if has_coincident_rows:
            filters = [f"{name}={value}" for value in self._list_values(name)]
            remedy = "Keep one row for each cell"
            if filters:
                remedy = (
                    "If those are the same cells, keep one kind: set the overlap option to "
                    f'"{filters[0]}". {split_advice}'
                )
            evidence = f'most have a row with another "{name}" at almost the same position'
            raise self._build_error(evidence, remedy, [*filters, *answers])
        if any(self._is_overlap_proven(name, grouping) for grouping in groupings):
            return
        if any(
            not grouping.is_contiguous or self._is_like_cell_types(name, grouping)
            for grouping in groupings
        ):
            evidence = f'differ in "{name}", whose values could be tissues or kinds of cell'
            raise self._build_error(evidence, split_advice, answers)

    def _is_like_cell_types(self, name: str, grouping: RowGrouping) -> bool:
        """Return whether the groups differ in some marker as much as cell types do."""
        columns = [index for index, marker in enumerate(self.markers.names) if marker != name]
        if not columns:
            return False
        indices = np.ix_(grouping.sample.rows, columns[:_MAX_COMPARED_MARKERS])
        ranks = pd.DataFrame(to_dense(self.markers.values[indices])).rank().fillna(0).to_numpy()
        means = compute_group_means(ranks, grouping.labels)[grouping.labels]
        differs_between_groups = means.var(axis=0) > _MAX_EXPLAINED_VARIANCE * ranks.var(axis=0)
        # A column that is constant in each group describes the tissue, not the cells.
        varies_within_groups = (ranks - means).var(axis=0) > 0
        return bool((differs_between_groups & varies_within_groups).any())

    def _iter_unexplained_overlaps(self) -> Iterator[SlideSample]:
        yield from compress(
            self._samples, map_in_threads(self._has_unexplained_overlap, self._samples)
        )

    def _has_unexplained_overlap(self, sample: SlideSample) -> bool:
        """Return whether `sample` shows overlap, without relying on any column to group it.

        The signs are collisions between blocks of consecutive rows, and repeated object numbers
        that no candidate column accounts for.
        """
        row_count = len(sample.rows)
        for block_count in {2, 4, 8, 16, 32, 128, row_count // _ROWS_PER_BLOCK} - {0, 1}:
            blocks = RowGrouping.from_codes(sample, np.arange(row_count) * block_count // row_count)
            if blocks.has_collisions or blocks.has_possible_collisions:
                return True
        if self._count_repeated_numbers(sample) < _MIN_REPEATED_PROPORTION * row_count:
            return False
        index = self._samples.index(sample)
        is_explained = any(
            not self._count_repeated_numbers(sample, groupings[index].labels)
            for groupings in self._groupings.values()
        )
        return not (is_explained or sample.is_one_layer)

    def _get_slide_name(self, sample: SlideSample) -> str:
        return str(self.slides[int(sample.rows[0])])

    def _build_error(
        self, evidence: str, remedy: str, answers: Sequence[str] = ()
    ) -> AmbiguousInputError:
        return AmbiguousInputError(
            f'{self.table.source}: cells of the slide "{self.overlapping_slide}" lie on top of '
            f"each other, and {evidence}. {remedy}. If they are one tissue, set the overlap "
            f'option to "{KEEP_OVERLAP}".',
            "overlap",
            answers,
        )


def _is_field_of_view(column_name: str) -> bool:
    return bool(filter_by_pattern(_FIELD_OF_VIEW_NAMES, [column_name]))


def _find_whole_cell_value(values: Sequence[str]) -> str | None:
    """Return the value that means "whole cell", if there are others and all of them name parts."""
    non_parts = [value for value in values if not _CELL_PART.fullmatch(normalise_name(value))]
    if len(values) < 2 or len(non_parts) != 1:
        return None
    return non_parts[0] if _WHOLE_CELL.fullmatch(normalise_name(non_parts[0])) else None
