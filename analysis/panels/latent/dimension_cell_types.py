"""The panel on the cell types that vary along each latent dimension."""

from typing import Final

import numpy as np

from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import get_latent_sample
from nicheboard.analysis.results.measures import require_cell_types

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .correlations import build_correlation_panel


def build_panel(context: AnalysisContext) -> Panel:
    """Give the rank correlation of each dimension with the indicator of each cell type."""
    cell_types = require_cell_types(context)[get_latent_sample(context).cells]
    type_names = list(context.typed_cohort.cell_type_names)
    indicators = cell_types[:, None] == np.arange(len(type_names))
    return build_correlation_panel(context, "cell type", type_names, indicators.astype(np.float32))


DIMENSION_CELL_TYPES_SPEC: Final = PanelSpec(
    "dimension-cell-types",
    build=build_panel,
    title="Cell types along each dimension",
    help="Each row is a latent dimension. Red cell types lie at its high end and blue ones at its "
    "low end. A rare type cannot reach a strong correlation.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
