"""Decide from their values which numeric columns are positions, ids, labels or binary calls."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GENE_PANEL_SIZE
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray, sample_evenly, to_dense
from nicheboard.analysis.data.cohort import Cohort

from ..marker_names import ExclusionReason, is_marker_name
from .patches import find_neighbours, sample_patches

_MAX_SAMPLE_CELLS = 5_000
_MAX_SAMPLE_SLIDES = 3
_MAX_PATCH_CELLS = 1_000
# On a slide with fewer cells, noise could correlate with the positions by chance.
_MIN_SLIDE_CELLS = 30
# This neighbour is further away than a nucleus is from its cell's centre, but usually in one tile.
_NEIGHBOUR_RANK = 15
_MIN_AGREEMENT = 0.9
_MAX_CODES = 100
# The proportion of the integers between the lowest and the highest code that must occur.
_MIN_CODE_COVERAGE = 0.9
# Gene counts with at least five distinct values have a rare maximum. Label codes need not.
_MIN_FLAT_CODES = 5
_MIN_TOP_CELLS = 30
_MIN_TOP_PROPORTION = 0.01
_MIN_CELLS_PER_CODE = 10
# With cell types, up to this many columns are all excluded if none is named like a marker.
_MAX_DOUBTFUL_COLUMNS = 5


def find_exclusions_by_value(
    cohort: Cohort, names: Sequence[str], undeclared_markers: Collection[str]
) -> dict[str, ExclusionReason]:
    """Return the reason for each marker in `names` that is excluded because of its values.

    `undeclared_markers` are plain numeric columns, which no format declares to be channels. The
    other markers are excluded only if they are binary calls.
    """
    is_gene_panel = len(names) >= MIN_GENE_PANEL_SIZE
    # In a gene panel, any columns that are not genes come first or last.
    half_size = MIN_GENE_PANEL_SIZE // 2
    names = [*names[:half_size], *names[half_size:][-half_size:]]
    if not names or (is_gene_panel and not undeclared_markers):
        return {}
    index_by_name = {name: index for index, name in enumerate(cohort.marker_names)}
    columns = np.array([index_by_name[name] for name in names])
    rows = sample_evenly(len(cohort), _MAX_SAMPLE_CELLS)
    sample = pd.DataFrame(_take_values(cohort, rows, columns), columns=names)
    integer_names = [name for name in names if not (sample[name] % 1 > 0).any()]
    code_names = _find_codes(cohort, rows, sample, integer_names)
    position_mask, id_mask = _detect_positions_and_ids(cohort, columns)
    exclusions = {
        **dict.fromkeys(code_names, ExclusionReason.LABEL),
        **dict.fromkeys(compress(names, position_mask), ExclusionReason.POSITION),
        **dict.fromkeys(compress(names, id_mask), ExclusionReason.ID),
    }
    exclusions = {name: reason for name, reason in exclusions.items() if name in undeclared_markers}
    if len(integer_names) < len(names) and not is_gene_panel:
        for name in integer_names:
            if _is_binary_call(cohort, index_by_name[name], sample[name]):
                exclusions[name] = ExclusionReason.CALL
    remaining = [name for name in names if name not in exclusions]
    are_doubtful = all(
        name in undeclared_markers and not is_marker_name(name) for name in remaining
    )
    if are_doubtful and len(remaining) <= _MAX_DOUBTFUL_COLUMNS and len(cohort.cell_type_names) > 1:
        exclusions |= dict.fromkeys(remaining, ExclusionReason.DOUBTFUL)
    return exclusions


def _find_codes(
    cohort: Cohort, rows: IntArray, sample: pd.DataFrame, integer_names: Sequence[str]
) -> list[str]:
    """Return the `integer_names` that are label codes. `sample` holds the cohort's `rows`."""
    fractional_count = len(sample.columns) - len(integer_names)
    is_among_intensities = fractional_count >= len(integer_names) or (
        fractional_count > 0 and not any(map(is_marker_name, integer_names))
    )
    cell_types = None if cohort.cell_types is None else cohort.cell_types[rows]
    # A number that is constant on each slide describes the slide, and is filtered out later.
    slide_deviations = sample[integer_names].groupby(cohort.slide_of_cell[rows]).std()
    varies_within_slide = (slide_deviations > 0).any()
    codes = [
        name
        for name in integer_names
        if varies_within_slide[name]
        and _is_code(
            sample[name].to_numpy(), cell_types, is_marker_name(name), is_among_intensities
        )
    ]
    # If most columns have few distinct values, they are grades or low counts, not labels.
    return codes if is_among_intensities or 2 * len(codes) < len(sample.columns) else []


def _take_values(cohort: Cohort, rows: IntArray, columns: IntArray) -> FloatArray:
    return to_dense(cohort.markers[np.ix_(rows, columns)])


def _detect_positions_and_ids(cohort: Cohort, columns: IntArray) -> tuple[BoolArray, BoolArray]:
    """Return two masks over `columns`: those that are coordinates, and those that number the cells.

    A column is flagged only if it passes the test on each of the largest slides.
    """
    cell_counts = cohort.slides["cells"].to_numpy()
    slides = np.argsort(-cell_counts, kind="stable")[:_MAX_SAMPLE_SLIDES]
    position_masks, id_masks = [], []
    for slide in slides[cell_counts[slides] >= _MIN_SLIDE_CELLS]:
        cells = cohort.get_slide_slice(slide)
        rows = cells.start + sample_patches(cohort.positions[cells], _MAX_PATCH_CELLS)
        values = _take_values(cohort, rows, columns)
        position_masks.append(_compute_agreement(cohort.positions[rows], values) >= _MIN_AGREEMENT)
        # Ids are distinct integers, in a range of less than twice the number of cells.
        steps = np.diff(np.sort(values, axis=0), axis=0)
        is_dense_range = steps.sum(axis=0) < 2 * cell_counts[slide]
        id_masks.append(((steps >= 1) & (steps % 1 == 0)).all(axis=0) & is_dense_range)
    if not id_masks:
        return np.zeros(len(columns), bool), np.zeros(len(columns), bool)
    return np.all(position_masks, axis=0), np.all(id_masks, axis=0)


def _compute_agreement(positions: FloatArray, values: FloatArray) -> FloatArray:
    """Return, per column, the proportion of neighbour steps along its gradient on which it rises.

    The gradient is fitted by least squares. The result is near 1 for a coordinate in any unit,
    rotation or tile, and near 0.5 for a stain.
    """
    neighbours = find_neighbours(positions, _NEIGHBOUR_RANK)[1]
    steps = positions[neighbours] - positions
    changes = np.nan_to_num(np.sign(values[neighbours] - values))
    gradients = np.linalg.lstsq(steps, changes)[0]
    projections = steps @ gradients
    # Steps perpendicular to the gradient are uninformative, and a grid has many of them.
    weights = np.abs(projections)
    total_weights = weights.sum(axis=0).clip(np.finfo(float).tiny)
    agreement: FloatArray = (weights * (projections * changes > 0)).sum(axis=0) / total_weights
    return agreement


def _is_binary_call(cohort: Cohort, column: int, sample: pd.Series) -> bool:
    """Return whether marker `column` has exactly the values 0 and 1. `sample` is checked first."""
    if not sample.dropna().isin((0, 1)).all():
        return False
    values = to_dense(cohort.markers[:, [column]])
    return np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1])


def _is_code(
    values: FloatArray,
    cell_types: IntArray | None,
    has_marker_name: bool,
    is_among_intensities: bool,
) -> bool:
    """Return whether the integer `values` are consecutive label codes, rather than gene counts.

    Two of three signs must agree: the name, the other columns, and the distribution.
    """
    is_present = ~np.isnan(values)
    codes, counts = np.unique(values[is_present], return_counts=True)
    if not (1 < len(codes) <= _MAX_CODES and codes[0] <= 1):
        return False
    if len(codes) < _MIN_CODE_COVERAGE * (codes[-1] - codes[0] + 1):
        return False
    min_top_count = max(_MIN_TOP_CELLS, _MIN_TOP_PROPORTION * counts.sum())
    has_no_tail = len(codes) >= _MIN_FLAT_CODES and counts[-1] >= min_top_count
    # Cluster numbers within cell types: each code occurs in exactly one cell type.
    refines_cell_types = (
        cell_types is not None
        and len(np.unique(cell_types)) > 1
        and 2 < len(codes) <= counts.sum() / _MIN_CELLS_PER_CODE
        and len(np.unique(np.c_[values, cell_types][is_present], axis=0)) == len(codes)
    )
    evidence = (not has_marker_name, is_among_intensities, bool(has_no_tail or refines_cell_types))
    return sum(evidence) >= 2
