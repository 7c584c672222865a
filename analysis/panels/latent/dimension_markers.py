"""The panel on the markers that vary along each latent dimension."""

from typing import Final

from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import get_latent_sample
from nicheboard.analysis.results.measures import require_markers

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .correlations import build_correlation_panel


def build_panel(context: AnalysisContext) -> Panel:
    """Give the rank correlation of each dimension with each marker."""
    markers = require_markers(context)
    expression = context.run.expression[get_latent_sample(context).cells]
    return build_correlation_panel(context, "marker", markers, expression)


DIMENSION_MARKERS_SPEC: Final = PanelSpec(
    "dimension-markers",
    build=build_panel,
    title="Markers along each dimension",
    help="Each row is a latent dimension. Red markers rise along it and blue ones fall, which "
    "tells you what the dimension measures. Its direction is arbitrary.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
