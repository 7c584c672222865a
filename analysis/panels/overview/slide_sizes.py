"""The panel on the number of cells on each slide."""

from typing import Final

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.quality import plot_slide_sizes
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """List each slide's cell count, and flag the slides with under `MIN_SLIDE_CELLS` cells."""
    slides = context.study.cohort.slides
    sizes = slides["cells"]
    is_small = sizes < MIN_SLIDE_CELLS
    return Panel(
        f"A slide holds {sizes.min():,} to {format_count(sizes.max(), 'cell')}, with a median of "
        f"{sizes.median():,.0f}. Slides with too few cells to analyse: {is_small.sum() or 'none'}.",
        slides.assign(thin=is_small),
        lambda: plot_slide_sizes(slides, MIN_SLIDE_CELLS),
        caveats=[
            f"A slide with under {MIN_SLIDE_CELLS} cells is orange, and is excluded from slide "
            "groups and clinical tests."
        ],
        list_click_actions=lambda: [encode_click_action(slide=slide) for slide in slides["slide"]],
        click_hint="A click opens a slide.",
    )


SLIDE_SIZES_SPEC: Final = PanelSpec(
    "slide-sizes",
    build=build_panel,
    title="Cells on each slide",
    help="Each point is a slide. A neighbourhood's proportion cannot be estimated reliably from a "
    "few cells, so the smallest slides are excluded from tests.",
    click_target="tissue",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
