"""The panel that compares UMAPs of the CellLENS embedding and of the markers alone."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.populations import plot_paired_maps
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec
from ..tissue.colour_mapper import ColourMapper


def build_panel(context: AnalysisContext) -> Panel:
    """Plot the same sample of cells in both stored UMAPs."""
    populations, colouring = context.populations, context.selection.colour or POPULATION
    cells, maps = populations.arrays.umap_indices, populations.arrays.umap_coordinates
    colour_mapper, labels = ColourMapper(context, cells), populations.cell_labels[cells]
    table = context.study.cohort.get_cell_owners(cells).astype(str)
    table = table.join(populations.build_label_table(labels))
    coordinates = pd.DataFrame(
        np.hstack(list(maps)), columns=["umap_1", "umap_2", "markers_umap_1", "markers_umap_2"]
    )
    return Panel(
        f"The same {format_count(len(cells), 'cell')}, placed by CellLENS and by their markers "
        "alone. Populations that lie together only on the right differ in their surroundings.",
        join_columns(table, coordinates),
        lambda: plot_paired_maps(
            maps, ["CellLENS", "Markers alone"], colour_mapper.map_colours(colouring), labels
        ),
        caveats=[
            "The maps are for display. Their distances have no unit.",
            *colour_mapper.list_caveats(colouring),
        ],
    )


POPULATION_MAP_SPEC: Final = PanelSpec(
    "population-map",
    build=build_panel,
    title="Cells by CellLENS and by markers",
    help="Each point is a cell, and similar cells lie close together. On the left, similarity is "
    "in markers and in surroundings. On the right it is in markers only. The numbers identify the "
    "populations.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
    dependencies=Dependency.POPULATIONS,
)
