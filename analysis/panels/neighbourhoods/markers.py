"""The panel on the mean marker levels in each neighbourhood."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_CELL_TYPE_PROPORTION
from nicheboard.analysis.core.arrays import BoolArray, FloatArray
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.figures.profiles import plot_marker_heatmap
from nicheboard.analysis.preprocessing.standardisation import standardise_columns
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import (
    describe_marker_scale,
    find_cell_type,
    require_cell_types,
    require_markers,
)
from nicheboard.analysis.stats.profiles import compute_marker_means

from ..cluster_tables import build_long_table, format_truncation_caveats, select_top_columns
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give each marker's mean and z-score by neighbourhood, over all cells or one cell type."""
    markers, neighbourhoods = require_markers(context), context.neighbourhoods
    caveats = [
        f"Means are of the values {describe_marker_scale(context)}. They describe the "
        "neighbourhoods; no statistical test is made."
    ]
    cell_type = find_cell_type(context)
    if cell_type is None:
        means = neighbourhoods.marker_means
        row_mask: BoolArray = np.ones(neighbourhoods.k, bool)
        sample_text = format_count(len(neighbourhoods.cell_labels), "cell")
    else:
        means, row_mask, sample_text = _compute_cell_type_means(context, cell_type)
        caveats.append(
            f"A row is empty if this type is at most {MIN_CELL_TYPE_PROPORTION:.0%} of the "
            "neighbourhood."
        )
    z_scores = np.where(row_mask[:, None], standardise_columns(means), np.nan)
    mean_table = pd.DataFrame(means, neighbourhoods.names, markers)
    z_table = pd.DataFrame(z_scores, neighbourhoods.names, markers)
    plotted_table = select_top_columns(z_table, mean_table.std().fillna(0))
    return Panel(
        f"Red marks where each of {format_count(len(markers), 'marker')} is higher than in the "
        f"other neighbourhoods, over {sample_text}.",
        build_long_table(context, "marker", mean=mean_table, z=z_table),
        lambda: plot_marker_heatmap(plotted_table),
        caveats=[*caveats, *format_truncation_caveats(plotted_table, z_table, "marker")],
    )


def _compute_cell_type_means(
    context: AnalysisContext, cell_type: int
) -> tuple[FloatArray, BoolArray, str]:
    """Return the (neighbourhoods, markers) means over the cells of `cell_type`.

    Also return a mask of the neighbourhoods with enough such cells, and a description of the cells.
    """
    cell_types, neighbourhoods = require_cell_types(context), context.neighbourhoods
    type_name, k = context.typed_cohort.cell_type_names[cell_type], neighbourhoods.k
    # Cells of other types get the extra label k, which is then dropped.
    labels = np.where(cell_types == cell_type, neighbourhoods.cell_labels, k)
    counts = np.bincount(labels, minlength=k)[:k]
    row_mask = counts > MIN_CELL_TYPE_PROPORTION * neighbourhoods.slide_counts.sum(axis=0)
    if not row_mask.any():
        raise MissingDataError(
            f'"{type_name}" does not exceed {MIN_CELL_TYPE_PROPORTION:.0%} of any neighbourhood. '
            "Choose another type."
        )
    means = compute_marker_means(context.run.expression, labels, k + 1)[:-1]
    return means, row_mask, f"the {format_count(int(counts.sum()), 'cell')} of type {type_name}"


MARKERS_SPEC: Final = PanelSpec(
    "markers",
    build=build_panel,
    title="Markers in each neighbourhood",
    help="Each row is a neighbourhood. Red means that a marker is higher there than in the other "
    "neighbourhoods, and blue lower. Compare down a column, not along a row.",
    click_help="Click a row to see it in tissue.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    in_default_report=True,
)
