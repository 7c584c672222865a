"""The panel that shows one slide coloured by population."""

from dataclasses import replace
from typing import Final

from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec
from ..tissue.slide import build_tissue_panel


def build_panel(context: AnalysisContext) -> Panel:
    """Return the "tissue" panel, coloured by population and with a sentence on populations."""
    populations = context.populations
    slide = context.study.cohort.slides.iloc[context.slide_index]
    counts = populations.slide_counts[context.slide_index]
    selection = context.selection.model_copy(update={"colour": POPULATION})
    return replace(
        build_tissue_panel(replace(context, selection=selection)),
        sentence=f"Slide {slide['slide']} has {format_count(slide['cells'], 'cell')}. Its "
        f"commonest population is {populations.names[counts.argmax()]} "
        f"({counts.max() / slide['cells']:.0%}).",
    )


POPULATION_TISSUE_SPEC: Final = PanelSpec(
    "population-tissue",
    build=build_panel,
    title="Populations on the slide",
    help="Each point is a cell at its position on the slide, in the colour of its population.",
    click_help="Click a population in the legend to see it alone.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
    dependencies=Dependency.POPULATIONS,
)
