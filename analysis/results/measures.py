"""Cell type proportions and marker levels by slide, in all cells or within one neighbourhood."""

from functools import lru_cache

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_MEAN_CELLS
from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_contingency_table
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.profiles import compute_marker_means, compute_row_proportions

from .context import AnalysisContext
from .neighbourhoods import NeighbourhoodClustering

# The labels into which `_compute_slide_means` partitions the cells of a slide.
_OUTSIDE, _INSIDE, _EXCLUDED = 0, 1, 2


def require_cell_types(context: AnalysisContext) -> IntArray:
    """Return the type index of every cell, or raise `MissingDataError` if there are no types."""
    if context.typed_cohort.cell_types is None:
        raise MissingDataError(
            "These cells have no cell types. If the cell table has such a column, create a new "
            "study and select it as the cell type column. Otherwise, a CellLENS run can find "
            "populations that serve as cell types."
        )
    return context.typed_cohort.cell_types


def require_markers(context: AnalysisContext) -> list[str]:
    """Return the markers of the run, or raise `MissingDataError` if it has none."""
    if not context.run.manifest.markers:
        raise MissingDataError(
            "This run used cell types and no markers. To see marker profiles, run a cell table "
            "that has a column for each marker."
        )
    return list(context.run.manifest.markers)


def find_cell_type(context: AnalysisContext) -> int | None:
    """Return the index of the cell type to which the selection restricts markers, if any."""
    if context.selection.cell_type is None:
        return None
    require_cell_types(context)
    names = context.typed_cohort.cell_type_names
    name = resolve_column_name(context.selection.cell_type, names, "The cell types", "cell_type")
    return names.index(name)


def describe_cell_type(context: AnalysisContext) -> str:
    """Return " of type B cell", to follow the word "cells", or "" if no type is selected."""
    index = find_cell_type(context)
    return "" if index is None else f" of type {context.typed_cohort.cell_type_names[index]}"


def describe_marker_scale(context: AnalysisContext) -> str:
    """Return a phrase that names the run's transform, to follow "Marker levels are"."""
    transform = context.run.manifest.transform
    return "as given" if transform == "none" else f"after the {transform} transform"


def compute_neighbourhood_composition(context: AnalysisContext) -> pd.DataFrame:
    """Return the (neighbourhoods, cell types) proportions. Each row sums to 1."""
    require_cell_types(context)
    clustering, cohort = context.neighbourhoods, context.typed_cohort
    proportions = _compute_composition(clustering, cohort)
    return pd.DataFrame(proportions, clustering.names, list(cohort.cell_type_names))


def count_cell_types(context: AnalysisContext, neighbourhood_index: int | None) -> pd.DataFrame:
    """Return (slides, cell types) counts, within one neighbourhood if an index is given."""
    cell_types = require_cell_types(context)
    cohort = context.typed_cohort
    counts = cohort.cell_type_counts_by_slide
    if neighbourhood_index is not None:
        mask = context.neighbourhoods.cell_labels == neighbourhood_index
        counts = compute_contingency_table(
            cohort.slide_of_cell[mask], cell_types[mask], counts.shape
        )
    return pd.DataFrame(counts, columns=cohort.cell_type_names).loc[context.slides.table.index]


def compute_cell_type_proportions(
    context: AnalysisContext, neighbourhood_index: int | None
) -> pd.DataFrame:
    """Return `count_cell_types` as proportions; NaN for slides with under `MIN_MEAN_CELLS`."""
    counts = count_cell_types(context, neighbourhood_index)
    table = pd.DataFrame(compute_row_proportions(counts.to_numpy()), counts.index, counts.columns)
    return table.where(counts.sum(axis=1) >= MIN_MEAN_CELLS, axis=0)


def measure_marker_levels(
    context: AnalysisContext,
    neighbourhood_index: int | None,
    use_outside_cells: bool = False,
    cell_type_index: int | None = None,
) -> pd.DataFrame:
    """Return (slides, markers) means; NaN for slides with under `MIN_MEAN_CELLS` such cells.

    Args:
        context: selects the run, the neighbourhoods and the slides.
        neighbourhood_index: restricts the means to this neighbourhood, unless it is None.
        use_outside_cells: use the cells outside that neighbourhood instead.
        cell_type_index: restricts the means to this cell type, unless it is None.
    """
    markers = require_markers(context)
    typed_cohort = None if cell_type_index is None else context.typed_cohort
    means = _compute_slide_means(
        context.neighbourhoods, neighbourhood_index, typed_cohort, cell_type_index
    )
    region_means = means[:, _OUTSIDE if use_outside_cells else _INSIDE]
    return pd.DataFrame(region_means, columns=markers).loc[context.slides.table.index]


@lru_cache(maxsize=16)
def _compute_composition(clustering: NeighbourhoodClustering, typed_cohort: Cohort) -> FloatArray:
    assert typed_cohort.cell_types is not None
    shape = clustering.k, len(typed_cohort.cell_type_names)
    counts = compute_contingency_table(clustering.cell_labels, typed_cohort.cell_types, shape)
    return compute_row_proportions(counts)


@lru_cache(maxsize=4)
def _compute_slide_means(
    clustering: NeighbourhoodClustering,
    neighbourhood_index: int | None,
    typed_cohort: Cohort | None,
    cell_type_index: int | None,
) -> FloatArray:
    """Return (slides, 2, markers) means, outside and inside the neighbourhood.

    If `typed_cohort` is given, only its cells of type `cell_type_index` are included.
    """
    means = []
    for cells in clustering.cohort.iter_slide_slices():
        labels = np.full(cells.stop - cells.start, _INSIDE, np.uint8)
        if neighbourhood_index is not None:
            labels[clustering.cell_labels[cells] != neighbourhood_index] = _OUTSIDE
        if typed_cohort is not None and typed_cohort.cell_types is not None:
            labels[typed_cohort.cell_types[cells] != cell_type_index] = _EXCLUDED
        cell_counts = np.bincount(labels, minlength=2)[:_EXCLUDED, None]
        slide_means = compute_marker_means(clustering.run.expression[cells], labels, 3)[:_EXCLUDED]
        means.append(np.where(cell_counts >= MIN_MEAN_CELLS, slide_means, np.nan))
    return np.stack(means, dtype=np.float32)
