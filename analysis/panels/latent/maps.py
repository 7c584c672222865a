"""The scatter plot of the latent sample, which the latent map and the diffusion map share."""

import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.figures.latent import plot_latent_map
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import get_latent_sample
from nicheboard.analysis.results.wording import include_if

from ..panel import Panel
from ..tissue.colour_mapper import ColourMapper


def build_map_panel(
    context: AnalysisContext,
    sentence: str,
    coordinates: pd.DataFrame,
    axis_titles: list[str],
    caveats: list[str],
) -> Panel:
    """Plot the latent sample at its (cells, 2) `coordinates`, in the selected colouring."""
    cells, colouring = get_latent_sample(context).cells, context.selection.colour
    colour_mapper, neighbourhoods = ColourMapper(context, cells), context.neighbourhoods
    labels = neighbourhoods.build_label_table(neighbourhoods.get_labels(cells))
    table = context.study.cohort.get_cell_owners(cells).astype(str).join(labels)

    def build_figure() -> go.Figure:
        colours = colour_mapper.map_colours(colouring)
        return plot_latent_map(
            coordinates.to_numpy(), axis_titles, colours, colour_mapper.outline_regions
        )

    return Panel(
        sentence,
        join_columns(table, coordinates),
        build_figure,
        caveats=[
            *caveats,
            *colour_mapper.list_caveats(colouring),
            *include_if(
                context.selection.unit == "bag", "A bag has the colour of one of its cells."
            ),
        ],
    )
