"""Figures of the latent space: its explained variance, and two-dimensional maps."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import (
    ACCENT_COLOUR,
    HIGHLIGHT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
)
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .cell_colours import CellColours, add_cells, add_legend
from .outlines import add_outline, compute_outline
from .raster import Viewport
from .style import TOP_RIGHT_LEGEND, create_figure

_MAP_HEIGHT = 500
_DIMENSION_TICKS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500)


def plot_explained_variance(
    proportions: FloatArray, dimension_counts: Mapping[int, int], selected_level: int
) -> go.Figure:
    """Plot each dimension's proportion of the variance, and the cumulative proportion.

    `dimension_counts` gives the number of dimensions of each level, which is marked on the curve.
    """
    numbers, cumulative = np.arange(1, len(proportions) + 1), np.cumsum(proportions)
    figure = create_figure(
        300,
        xaxis={
            "title": "Latent dimensions",
            "type": "log",
            "tickvals": [tick for tick in _DIMENSION_TICKS if tick <= len(numbers)],
            "showgrid": False,
            "range": np.log10([0.65, 1.1 * len(numbers)]),
        },
        yaxis={
            "title": "Proportion of variance",
            "tickformat": ".0%",
            "range": [0, 1.18],
            "dtick": 0.25,
        },
        legend=TOP_RIGHT_LEGEND,
        dragmode=False,
    )
    for name, values, colour, hover_template in (
        ("Each dimension", proportions, MUTED_COLOUR, "LD %{x}: %{y:.1%}"),
        ("Cumulative", cumulative, ACCENT_COLOUR, "LD 1 to %{x}: %{y:.1%}"),
    ):
        figure.add_scatter(
            name=name,
            x=numbers,
            y=values,
            mode="lines+markers",
            marker={"color": colour, "size": 4},
            line_width=1.5,
            hovertemplate=f"{hover_template}<extra></extra>",
        )
    counts = list(dimension_counts.values())
    colours = [
        HIGHLIGHT_COLOUR if level == selected_level else TEXT_COLOUR for level in dimension_counts
    ]
    return figure.add_scatter(
        x=counts,
        y=cumulative[np.array(counts) - 1],
        mode="markers+text",
        text=[f"{LEVELS[level]} ({count})" for level, count in dimension_counts.items()],
        textposition="top left",
        textfont={"color": colours},
        marker={"color": colours, "size": 12},
        customdata=[encode_click_action(level=level) for level in dimension_counts],
        hovertemplate="%{text}: %{y:.0%} of the variance<extra></extra>",
        cliponaxis=False,
        showlegend=False,
    )


def plot_latent_map(
    coordinates: FloatArray,
    axis_titles: Sequence[str],
    colours: CellColours,
    regions: tuple[IntArray, Sequence[str]] | None,
) -> go.Figure:
    """Plot (cells, 2) `coordinates`. `regions` are an annotation's codes and names, to outline."""
    x_axis, y_axis = (
        {"title": title, "showline": True, "showgrid": False} for title in axis_titles
    )
    bottom_margin = max(60, colours.compute_legend_height() + 20 - _MAP_HEIGHT)
    figure = create_figure(
        28 + _MAP_HEIGHT + bottom_margin,
        margin={"b": bottom_margin},
        xaxis=x_axis,
        yaxis=y_axis,
        showlegend=True,
    )
    # In the cohort's order, the last slides would cover the first.
    cells = np.random.default_rng(0).permutation(len(coordinates))
    marker_size = float(np.clip(300 / np.sqrt(len(coordinates)), 4, 9))
    add_cells(figure, coordinates, colours, cells, marker_size)
    if regions:
        viewport = Viewport.from_positions(coordinates, 1e-9)
        add_outline(figure, compute_outline(coordinates, *regions, viewport, has_square_bins=False))
    add_legend(figure, colours, x=1.01, y=1)
    return figure
