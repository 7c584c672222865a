"""The panel on the cell density of each neighbourhood."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.preprocessing.standardisation import standardise_columns
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.stats.profiles import compute_mean_bag_sizes

from ..cluster_tables import build_neighbourhood_table
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give each neighbourhood's mean bag size, which measures its cell density."""
    neighbourhoods = context.neighbourhoods
    names, cell_labels = neighbourhoods.names, neighbourhoods.cell_labels
    bag_sizes = compute_mean_bag_sizes(context.run.bag_of_cell, cell_labels, neighbourhoods.k)
    z_scores = pd.Series(standardise_columns(bag_sizes[:, None])[:, 0], names)
    densest, sparsest = np.nanargmax(bag_sizes), np.nanargmin(bag_sizes)
    notes = ["" if np.isnan(size) else f"{size:.1f} cells per bag" for size in bag_sizes]
    return Panel(
        f"Of {format_count(len(cell_labels), 'cell')}, those of {names[densest]} lie closest "
        f"({notes[densest]}) and those of {names[sparsest]} furthest apart "
        f"({bag_sizes[sparsest]:.1f}).",
        build_neighbourhood_table(context).assign(bag_size=bag_sizes, z=z_scores.to_numpy()),
        lambda: plot_neighbourhood_bars(
            z_scores, notes, "Mean bag size, z-scored across neighbourhoods"
        ),
        caveats=["All bags have about the same width, so more cells per bag means denser tissue."],
    )


DENSITY_SPEC: Final = PanelSpec(
    "density",
    build=build_panel,
    title="How dense is each neighbourhood?",
    help="Bars to the right are neighbourhoods whose cells are packed more tightly than in the "
    "others, as in a lymphoid follicle. Bars to the left are sparser, as in stroma.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
