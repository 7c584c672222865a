"""The panel on each marker's signal and slide effect."""

from typing import Final

from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.quality import plot_marker_quality
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.data_quality import MIN_SIGNAL_PROPORTION, compute_marker_quality
from nicheboard.analysis.results.measures import require_markers

from ..cluster_tables import MAX_HEATMAP_COLUMNS
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec

# The description of each problem, by the column that flags it.
_PROBLEM_LABELS = {
    "dead": "Dead",
    "failed_slides": "Without signal on some slide",
    "slide_bound": "Mostly due to the slide",
}


def build_panel(context: AnalysisContext) -> Panel:
    """Give each marker's proportion of cells with signal, and of variance between slides."""
    require_markers(context)
    table = compute_marker_quality(context)
    is_doubtful = table["dead"] | table["slide_bound"] | (table["failed_slides"] > 0)
    ranked_markers = table.assign(doubtful=is_doubtful).sort_values(
        ["doubtful", "slide_effect"], ascending=False
    )
    problems = "".join(
        f" {label}: {format_list(table['marker'][table[column] > 0], 6)}."
        for column, label in _PROBLEM_LABELS.items()
        if table[column].any()
    )
    doubtful_count = is_doubtful.sum()
    qualifier = " among cells of one type" if context.study.cohort.cell_type_names else ""
    caveats = [
        "Doubtful markers are orange. A cell has signal if its value exceeds the marker's minimum "
        f"on its slide. A marker is dead if under {MIN_SIGNAL_PROPORTION:.1%} of cells have "
        "signal.",
        f"The lower bars are the proportion of a marker's variance{qualifier} that lies between "
        "slides. This can reflect staining, or real differences between patients.",
    ]
    if len(table) > MAX_HEATMAP_COLUMNS:
        caveats.append(f"The figure shows the {MAX_HEATMAP_COLUMNS} most affected markers.")
    return Panel(
        f"Of {format_count(len(table), 'marker')}, {doubtful_count or 'none'} "
        f"{'are' if doubtful_count > 1 else 'is'} doubtful.{problems}",
        table,
        lambda: plot_marker_quality(ranked_markers[:MAX_HEATMAP_COLUMNS]),
        caveats=caveats,
        click_hint="A click on a bar shows the slides coloured by that marker.",
    )


MARKER_QUALITY_SPEC: Final = PanelSpec(
    "marker-quality",
    build=build_panel,
    title="Signal and slide effects of each marker",
    help="The upper bars show how many cells have any signal. The lower bars show how much a "
    "marker's level depends on which slide a cell is on. A tall lower bar can mean uneven "
    "staining.",
    click_target="gallery",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
