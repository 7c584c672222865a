"""The panel on the cell types in each neighbourhood."""

from dataclasses import replace
from typing import Final

from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.profiles import plot_composition_heatmap
from nicheboard.analysis.results.abundances import SlideSet
from nicheboard.analysis.results.cell_sources import compute_source_dominance
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import compute_neighbourhood_composition
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.wording import include_if

from ..cluster_tables import build_long_table, format_truncation_caveats, select_top_columns
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give the proportion of each cell type in each neighbourhood."""
    neighbourhoods, cohort = context.neighbourhoods, context.study.cohort
    proportions = compute_neighbourhood_composition(context)
    plotted_proportions = select_top_columns(proportions, proportions.max())
    sizes = neighbourhoods.slide_counts.sum(axis=0)
    uses_populations = context.typed_cohort is not cohort
    return Panel(
        f"{format_count(len(cohort), 'cell')} fall into {neighbourhoods.k} neighbourhoods. The "
        f"largest, {neighbourhoods.names[sizes.argmax()]}, holds {sizes.max() / len(cohort):.0%} "
        "of them.",
        build_long_table(context, "cell_type", share=proportions),
        lambda: plot_composition_heatmap(plotted_proportions),
        caveats=[
            *include_if(uses_populations, "The cell types are CellLENS populations."),
            *_describe_dominant_sources(context),
            *format_truncation_caveats(plotted_proportions, proportions, "cell type"),
        ],
    )


def _describe_dominant_sources(context: AnalysisContext) -> list[str]:
    """Name the neighbourhoods that come mostly from one source, over all slides of the cohort."""
    if not SlideSet.from_cohort(context.study.cohort).indices:
        return []
    unfiltered = context.selection.model_copy(update={"subset": (), "batch": None})
    dominance = compute_source_dominance(replace(context, selection=unfiltered))
    source_kinds = dominance["mostly_one"].dropna()
    return [
        f"One {kind} gives most of the cells of "
        f"{format_list(map(format_neighbourhood_id, rows.index))}: that may not recur in others."
        for kind, rows in source_kinds.groupby(source_kinds, sort=False)
    ]


COMPOSITION_SPEC: Final = PanelSpec(
    "composition",
    build=build_panel,
    title="Cell types in each neighbourhood",
    help="Each row is a neighbourhood, and each column a cell type. A darker square is a larger "
    "proportion of that neighbourhood's cells; the numbers are percentages.",
    click_help="Click a row to see it in tissue.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    in_default_report=True,
)
