"""The panel on the variance that each latent dimension explains."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.latent import plot_explained_variance
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give each dimension's proportion of the variance, and the first level that includes it."""
    unit, level, manifest = context.selection.unit, context.selection.level, context.run.manifest
    proportions = np.array(manifest.explained[unit])
    dimension_counts = {
        number: summary.dimensions for number, summary in manifest.levels[unit].items()
    }
    dimension_numbers = np.arange(1, len(proportions) + 1)
    level_indices = np.searchsorted(list(dimension_counts.values()), dimension_numbers)
    table = pd.DataFrame(
        {
            "dimension": dimension_numbers,
            "variance": proportions,
            "cumulative": proportions.cumsum(),
            "level": np.array(list(dimension_counts))[level_indices],
        }
    )
    retained_count = dimension_counts[level]
    return Panel(
        f"The {LEVELS[level]} level keeps {retained_count} of "
        f"{format_count(len(proportions), 'dimension')} of the {unit} embeddings, with "
        f"{proportions[:retained_count].sum():.0%} of their variance.",
        table,
        lambda: plot_explained_variance(proportions, dimension_counts, level),
        click_hint="A click on a level chooses it.",
    )


VARIANCE_SPEC: Final = PanelSpec(
    "variance",
    build=build_panel,
    title="Variance explained",
    help="The model describes each cell and its surroundings by a set of numbers, the latent "
    "dimensions, sorted by their variance. A level keeps the leading ones: few for the broad "
    "regions, and all for the finest distinctions.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
