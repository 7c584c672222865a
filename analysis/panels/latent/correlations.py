"""Correlations of the latent dimensions with features of cells: markers or cell types."""

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import Matrix
from nicheboard.analysis.figures.profiles import plot_dimension_heatmap
from nicheboard.analysis.results.colourings import format_dimension_name
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import DIFFUSION_AXIS_NAMES, get_latent_sample
from nicheboard.analysis.stats.latent import compute_rank_correlations

from ..cluster_tables import format_truncation_caveats, select_top_columns
from ..panel import Panel


def build_correlation_panel(
    context: AnalysisContext, noun: str, feature_names: list[str], values: Matrix
) -> Panel:
    """Correlate the level's dimensions and the diffusion coordinates with each feature.

    `values` has the shape (cells of the latent sample, features). `noun` says what a feature is.
    """
    sample = get_latent_sample(context)
    coordinates = np.hstack([sample.level_embedding, sample.diffusion_coordinates])
    dimension_names = [
        *map(format_dimension_name, range(sample.dimension_count)),
        *DIFFUSION_AXIS_NAMES,
    ]
    correlations = pd.DataFrame(
        compute_rank_correlations(coordinates, values), dimension_names, feature_names
    )
    plotted_table = select_top_columns(correlations, correlations.abs().max().fillna(0))
    first_row = correlations.iloc[0].fillna(0)
    minimum_text = f"{first_row.min():+.2f}".replace("-", "−")
    pairs = pd.MultiIndex.from_product(
        [dimension_names, feature_names], names=["dimension", noun.replace(" ", "_")]
    )
    return Panel(
        f"{dimension_names[0]} rises most with {first_row.idxmax()} (correlation "
        f"{first_row.max():+.2f}) and falls most with {first_row.idxmin()} ({minimum_text}), over "
        f"{sample.size_text}.",
        pairs.to_frame(index=False).assign(correlation=correlations.to_numpy().ravel()),
        lambda: plot_dimension_heatmap(plotted_table),
        caveats=[
            "These are Spearman correlations. They describe the dimensions; no statistical test is "
            "made.",
            *format_truncation_caveats(plotted_table, correlations, noun),
        ],
    )
