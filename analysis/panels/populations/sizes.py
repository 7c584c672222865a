"""The panel on the size of each population."""

from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.populations import set_population_click_actions
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.populations import format_population_id

from ..cluster_tables import build_population_table
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_populations_panel(context: AnalysisContext) -> Panel:
    """Give each population's size, and flag those that come mostly from one patient."""
    populations, cohort = context.populations, context.study.cohort
    slide_counts = pd.DataFrame(populations.slide_counts)
    patient_counts = slide_counts.groupby(cohort.slides["patient"]).sum().to_numpy()
    sizes = patient_counts.sum(axis=0)
    # A patient dominates beyond the midpoint between their proportion of all cells and 1.
    expected_proportions = patient_counts.sum(axis=1, keepdims=True) / len(cohort)
    dominated_mask = np.any(patient_counts / sizes > (1 + expected_proportions) / 2, axis=0)
    table = build_population_table(context).assign(
        share=sizes / len(cohort),
        patients=(patient_counts > 0).sum(axis=0),
        largest_patient_share=patient_counts.max(axis=0) / sizes,
        mostly_one_patient=dominated_mask,
    )

    sentence = (
        f"At resolution {populations.resolution:g}, {format_count(len(cohort), 'cell')} fall into "
        f"{format_count(populations.population_count, 'population')}."
    )
    if dominated_mask.any():
        population_ids = format_list(
            map(format_population_id, np.flatnonzero(dominated_mask).tolist())
        )
        sentence += f" Mostly from one patient, so they may not recur: {population_ids}."
    elif len(patient_counts) > 1:
        sentence += " None is mostly from one patient."

    def build_figure() -> go.Figure:
        notes = [
            f"{size:,} cells" + (" · mostly one patient" if is_dominated else "")
            for size, is_dominated in zip(sizes, dominated_mask, strict=True)
        ]
        percentages = pd.Series(100 * sizes / len(cohort), populations.names)
        figure = plot_neighbourhood_bars(percentages, notes, "Percentage of all cells")
        return set_population_click_actions(figure, populations.population_count)

    return Panel(
        sentence, table, build_figure, caveats=["Names belong to this run and resolution."]
    )


POPULATIONS_SPEC: Final = PanelSpec(
    "populations",
    build=build_populations_panel,
    title="The populations",
    help="A population is a kind of cell, defined by its markers and its surroundings. A higher "
    "resolution gives more of them. One that comes mostly from a single patient may be specific to "
    "that tumour, or a staining artefact.",
    click_target="differential",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    dependencies=Dependency.POPULATIONS,
    in_default_report=True,
)
