"""The panel on the neighbourhoods' names and classes."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.results.context import AnalysisContext

from ..cluster_tables import build_neighbourhood_table
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """List each neighbourhood's name, suggested name, class and proportion of all cells."""
    neighbourhoods = context.neighbourhoods
    table = build_neighbourhood_table(context)
    proportions = table["cells"].to_numpy() / len(context.study.cohort)
    percentages = pd.Series(100 * proportions, neighbourhoods.names)
    class_names = neighbourhoods.custom_names.classes
    renamed_count = np.count_nonzero(neighbourhoods.custom_names.names)
    class_text = "none in a class"
    if any(class_names):
        classes = neighbourhoods.classes
        class_text = f"{classes.notna().sum()} in {format_count(len(classes.categories), 'class')}"
    return Panel(
        f"Of these {neighbourhoods.k} neighbourhoods, {renamed_count or 'none'} "
        f"{'have' if renamed_count > 1 else 'has'} been renamed, with {class_text}.",
        table.assign(share=proportions, suggested_name=neighbourhoods.suggested_names),
        lambda: plot_neighbourhood_bars(percentages, class_names, "Percentage of all cells"),
        caveats=["Names and classes belong to this run, level, unit and k."],
    )


NAMES_SPEC: Final = PanelSpec(
    "names",
    build=build_panel,
    title="The neighbourhoods as they are now called",
    help="Suggested names come from the most frequent cell types, or from markers. Your names "
    "replace them on every page and in every table. A class combines several neighbourhoods, so "
    "that they can be coloured and tested as one.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
