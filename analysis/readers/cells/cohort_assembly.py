"""Merge cell tables into one cohort, with the cells in a canonical order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from natsort import natsorted
from pandas.api.types import union_categoricals
from scipy.sparse import csr_array

from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    Matrix,
    iter_chunks,
    split_at_label_boundaries,
    to_dense,
)
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.data.cohort import Cohort

from .cell_table import UNLABELLED, CellTable
from .measurements import concat_row_blocks

# The size of the pieces in which a dense marker matrix is permuted in place.
_SEGMENT_ROW_COUNT = 10_000
_MIN_CHUNK_COLUMNS = 16
_CHUNK_VALUE_COUNT = 2**22


def validate_units(tables: Sequence[CellTable]) -> None:
    """Raise if the positions of `tables` are in different units."""
    first = tables[0]
    for table in tables:
        if table.unit != first.unit:
            raise InputError(
                f"The positions are in {first.unit} in {first.source}, and in {table.unit} in "
                f"{table.source}. Export all slides in one unit."
            )


def collect_pixel_sizes(tables: Sequence[CellTable], cohort: Cohort) -> FloatArray:
    """Return (slides,) µm per position unit, from each slide's first cell; NaN if unknown."""
    table_starts = np.cumsum([0, *(len(table.labels) for table in tables)])
    input_rows = cohort.input_rows[[cells.start for cells in cohort.iter_slide_slices()]]
    table_indices = np.searchsorted(table_starts, input_rows, side="right") - 1
    return np.array(
        [
            tables[index].pixel_sizes[row - table_starts[index]]
            for index, row in zip(table_indices, input_rows, strict=True)
        ]
    )


def merge_cell_tables(tables: list[CellTable]) -> tuple[Cohort, pd.DataFrame]:
    """Return the cohort of all `tables`, and the cell annotations in cohort order.

    The items of `tables` are replaced by copies without markers, so that the marker values are
    never in memory twice.
    """
    marker_names = _find_common_markers(tables)
    blocks = [table.markers.select_columns(marker_names).values for table in tables]
    tables[:] = [
        replace(table, markers=table.markers.select_columns(()))
        for table in _make_slide_names_unique(tables)
    ]
    markers = blocks[0] if len(blocks) == 1 else concat_row_blocks(blocks.pop(0) for _ in tables)
    _validate_same_roles(tables)
    labels = {
        role: _concat_categoricals([table.labels[role] for table in tables])
        for role in tables[0].labels.columns
    }
    positions = np.concatenate([table.positions for table in tables])
    cell_types = labels.get("cell_type")
    if cell_types is not None and set(cell_types.categories) == {UNLABELLED}:
        cell_types = None
    marker_totals = np.asarray(markers.sum(axis=1), np.float32)
    order = _compute_canonical_order(labels["slide"].codes, positions, marker_totals, cell_types)
    cohort = Cohort(
        slides=_build_slide_table(labels["slide"], labels["patient"]),
        positions=positions[order],
        input_rows=order,
        marker_names=marker_names,
        markers=_permute_rows(markers, order),
        cell_type_names=() if cell_types is None else tuple(cell_types.categories),
        cell_types=None if cell_types is None else cell_types.codes[order].astype(np.int32),
        simulated=any(table.simulated for table in tables),
    )
    annotations = pd.concat([table.annotations for table in tables], ignore_index=True)
    return cohort, annotations.iloc[order].reset_index(drop=True)


def _compute_canonical_order(
    slide_codes: IntArray,
    positions: FloatArray,
    marker_totals: FloatArray,
    cell_types: pd.Categorical | None,
) -> IntArray:
    """Return the indices that sort cells by slide, x, y, cell type, marker total and input row."""
    order = np.argsort(slide_codes, kind="stable")

    def sort_slide(cells: IntArray) -> None:
        """Sort the view `cells` of `order` in place."""
        # Sorting by one key is many times faster than by five, so later keys only sort the ties.
        cells[:] = cells[np.argsort(positions[cells, 0])]
        x, y = positions[cells].T
        ties = _find_ties(x)
        ties_by_y = ties[np.lexsort((y[ties], x[ties]))]
        cells[ties], y[ties] = cells[ties_by_y], y[ties_by_y]
        ties = _find_ties(x + 1j * y)
        tied = cells[ties]
        type_codes = np.zeros(len(tied), np.int8) if cell_types is None else cell_types.codes[tied]
        cells[ties] = tied[np.lexsort((tied, marker_totals[tied], type_codes, y[ties], x[ties]))]

    slide_ends = np.cumsum(np.bincount(slide_codes))
    list(map_in_threads(sort_slide, np.split(order, slide_ends[:-1])))
    return order


def _find_ties(sorted_values: np.ndarray) -> IntArray:
    """Return the indices of the `sorted_values` that equal an adjacent value."""
    equals_next = sorted_values[1:] == sorted_values[:-1]
    return np.flatnonzero(np.r_[equals_next, False] | np.r_[False, equals_next])


def _permute_rows(markers: Matrix, order: IntArray) -> Matrix:
    """Return `markers[order]`. A dense matrix is permuted in place, to avoid a full copy."""
    if isinstance(markers, csr_array):
        return markers[order]
    # If the input is grouped by slide, rows move only within segments that fit in the CPU cache.
    is_segment_start = np.r_[True, np.maximum.accumulate(order)[:-1] < np.arange(1, len(order))]
    for rows in split_at_label_boundaries(np.cumsum(is_segment_start), _SEGMENT_ROW_COUNT):
        segment, segment_order = markers[rows], order[rows] - rows.start
        chunk_width = max(_MIN_CHUNK_COLUMNS, _CHUNK_VALUE_COUNT // len(segment))
        for columns in iter_chunks(markers.shape[1], chunk_width):
            segment[:, columns] = segment[segment_order, columns]
    return markers


def _find_common_markers(tables: Sequence[CellTable]) -> tuple[str, ...]:
    """Return the markers that all `tables` have. Any other must be empty or not selected."""
    table_counts = Counter(name for table in tables for name in table.markers.names)
    for table in tables:
        unmatched_names = [
            name
            for name in table.selected_markers
            if table_counts[name] < len(tables) and not _is_marker_empty(table, name)
        ]
        if unmatched_names:
            other_source = next(
                other.source for other in tables if unmatched_names[0] not in other.markers.names
            )
            raise InputError(
                f"Only one of {table.source} and {other_source} has "
                f"{format_list(unmatched_names)}. Use the same marker names in all tables, or "
                "ignore these columns.",
                options=["ignore"],
            )
    return tuple(name for name in tables[0].markers.names if table_counts[name] == len(tables))


def _is_marker_empty(table: CellTable, name: str) -> bool:
    return bool(np.isnan(to_dense(table.markers.select_columns([name]).values)).all())


def _validate_same_roles(tables: Sequence[CellTable]) -> None:
    """Raise if only some of `tables` have a patient column or a cell type column."""

    def get_patient_column(table: CellTable) -> str | None:
        # Splitting overlapping tissues turns the slide column of a table into its patient column.
        return table.roles.get("patient", table.roles.get("slide"))

    first = tables[0]
    for table in tables:
        unmatched_roles = (table.roles.keys() ^ first.roles.keys()) - {"slide"}
        if get_patient_column(table) == get_patient_column(first):
            unmatched_roles.discard("patient")
        if unmatched_roles:
            raise InputError(
                f"Only one of {first.source} and {table.source} has a column for "
                f"{format_list(sorted(unmatched_roles))}. All cell tables need the same columns."
            )


def _make_slide_names_unique(tables: Sequence[CellTable]) -> Sequence[CellTable]:
    """Prefix all slide names with their file's name, if names that are local to a file repeat.

    Raises:
        InputError: a name that should be unique across files repeats.
    """
    source_by_slide: dict[str, str] = {}
    for table in tables:
        is_named_by_patient = "patient" in table.roles and "slide" not in table.roles
        has_local_names = table.instrument.has_per_file_slide_ids or is_named_by_patient
        for slide in table.labels["slide"].cat.categories:
            if slide not in source_by_slide:
                source_by_slide[slide] = table.source
            elif has_local_names:
                return list(map(_add_slide_prefix, tables))
            else:
                raise InputError(
                    f'The slide "{slide}" is in both {source_by_slide[slide]} and {table.source}. '
                    "Give only one of the files; or if these are two slides, rename one."
                )
    return tables


def _add_slide_prefix(table: CellTable) -> CellTable:
    slides, prefix = table.labels["slide"].cat, table.default_slide_name
    names = [f"{prefix} {slide}" for slide in slides.categories]
    renamed_slides = slides.rename_categories(names if len(names) > 1 else [prefix])
    labels = table.labels.assign(slide=renamed_slides)
    if "patient" not in table.roles:
        labels["patient"] = renamed_slides
    return replace(table, labels=labels)


def _concat_categoricals(columns: Sequence[pd.Series]) -> pd.Categorical:
    """Concatenate `columns`, with the union of their categories in natural order."""
    combined = union_categoricals(list(columns))
    return combined.reorder_categories(natsorted(sorted(combined.categories)))


def _build_slide_table(slides: pd.Categorical, patients: pd.Categorical) -> pd.DataFrame:
    """Return `Cohort.slides`, given the slide and the patient of each cell."""
    patient_codes = np.zeros(len(slides.categories), patients.codes.dtype)
    patient_codes[slides.codes] = patients.codes
    conflict_mask = patient_codes[slides.codes] != patients.codes
    if conflict_mask.any():
        name = slides[int(conflict_mask.argmax())]
        raise InputError(
            f'The slide "{name}" has cells of the patients '
            f"{format_list(patients[slides == name].unique().sort_values())}. A slide must be one "
            "piece of tissue from one patient. Specify a slide column that distinguishes the "
            "pieces.",
            options=["slide"],
        )
    return pd.DataFrame(
        {
            "slide": slides.categories,
            "patient": patients.categories[patient_codes],
            "cells": np.bincount(slides.codes),
        }
    )
