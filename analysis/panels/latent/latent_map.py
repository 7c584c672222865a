"""The panel that plots a sample of cells on two principal latent dimensions."""

from typing import Final

import pandas as pd

from nicheboard.analysis.results.colourings import (
    count_selectable_dimensions,
    format_dimension_name,
)
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import get_axis_indices, get_latent_sample

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .maps import build_map_panel


def build_panel(context: AnalysisContext) -> Panel:
    """Plot the latent sample on the two selected dimensions."""
    sample = get_latent_sample(context)
    indices = get_axis_indices(context, count_selectable_dimensions(context))
    names = [format_dimension_name(index) for index in indices]
    explained = context.run.manifest.explained[context.selection.unit]
    total_proportion = sum(explained[index] for index in set(indices))
    caveats = []
    if max(indices) >= sample.dimension_count:
        unused_name = format_dimension_name(max(indices))
        caveats.append(f"This level's neighbourhoods make no use of {unused_name}.")
    return build_map_panel(
        context,
        f"{names[0]} and {names[1]} hold {total_proportion:.0%} of the variance. The points are "
        f"{sample.size_text}.",
        pd.DataFrame(sample.embedding[:, indices], columns=names),
        [f"{name} ({explained[index]:.0%})" for name, index in zip(names, indices, strict=True)],
        caveats,
    )


LATENT_MAP_SPEC: Final = PanelSpec(
    "latent-map",
    build=build_panel,
    title="Principal latent dimensions",
    help="Each dot is a cell, positioned by its embedding and not by its location in the tissue. "
    "Colour by cell type or marker to see what a direction means. Colour by slide to see whether "
    "slides separate.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
