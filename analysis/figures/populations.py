"""Figures of cell populations."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import (
    ACCENT_COLOUR,
    HIGHLIGHT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    get_group_colour,
)
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .cell_colours import CellColours, add_cells, add_legend
from .style import (
    TOP_RIGHT_LEGEND,
    build_category_axis,
    build_corner_annotation,
    create_figure,
    escape_text,
)

_MAP_HEIGHT = 460
_MIN_LABELLED_CELLS = 8
# The subplot title and the x axis title of each clustering score.
_SCORE_TITLES = {
    "silhouette": ("Silhouette ↑", "Clusters"),
    "calinski_harabasz": ("Calinski-Harabasz ↑", "Clusters"),
    "davies_bouldin": ("Davies-Bouldin ↓", "Clusters"),
    "modularity": ("Modularity ↑", "Resolution"),
}


def set_population_click_actions(figure: go.Figure, population_count: int) -> go.Figure:
    """Make a click on a row of a heatmap or bar chart select a population, not a neighbourhood."""
    click_actions = [
        encode_click_action(populations=[f"P {index + 1}"]) for index in range(population_count)
    ]
    figure.update_traces(meta={"rows": click_actions}, selector={"type": "heatmap"})
    return figure.update_traces(customdata=click_actions, selector={"type": "bar"})


def plot_paired_maps(
    maps: FloatArray, titles: Sequence[str], colours: CellColours, labels: IntArray
) -> go.Figure:
    """Plot (2, cells, 2) `maps` of the same cells side by side, with `labels` on the first."""
    bottom_margin = max(10, colours.compute_legend_height() - _MAP_HEIGHT)
    figure = create_figure(
        28 + _MAP_HEIGHT + bottom_margin, margin={"b": bottom_margin}, showlegend=True
    )
    axis_style = {"showgrid": False, "showticklabels": False, "showline": True, "mirror": True}
    cells = np.random.default_rng(0).permutation(maps.shape[1])
    for suffix, coordinates, title, left in zip(("", "2"), maps, titles, (0, 0.51), strict=True):
        right = left + 0.49
        figure.layout[f"xaxis{suffix}"] = axis_style | {
            "domain": [left, right],
            "anchor": f"y{suffix}",
        }
        figure.layout[f"yaxis{suffix}"] = axis_style | {"anchor": f"x{suffix}"}
        add_cells(figure, coordinates, colours, cells, 4.5, xaxis=f"x{suffix}", yaxis=f"y{suffix}")
        _add_subplot_title(figure, title, right)

    clusters = np.flatnonzero(np.bincount(labels) >= _MIN_LABELLED_CELLS)
    medians = [np.median(maps[0][labels == cluster], axis=0) for cluster in clusters]
    x, y = np.array(medians).reshape(-1, 2).T
    figure.add_scatter(
        x=x,
        y=y,
        mode="text",
        text=[str(cluster + 1) for cluster in clusters],
        textfont={
            "color": TEXT_COLOUR,
            "weight": 700,
            "size": 12,
            "shadow": "0 0 3px white, 0 0 3px white",
        },
        hoverinfo="skip",
        showlegend=False,
    )
    add_legend(figure, colours, x=1.01, y=1)
    return figure


def plot_clustering_scores(table: pd.DataFrame) -> go.Figure:
    """Plot a subplot for each `score`, with each `embedding`'s `mean` and `ci_high` against `at`.

    The first embedding of `table` is emphasised.
    """
    figure = create_figure(340, margin={"t": 60}, legend=TOP_RIGHT_LEGEND | {"y": 1.12})
    embeddings = list(table["embedding"].unique())
    for subplot_index, (score, (title, axis_title)) in enumerate(_SCORE_TITLES.items()):
        suffix = str(subplot_index + 1) if subplot_index else ""
        left = subplot_index * 0.262
        right = left + 0.21
        figure.layout[f"xaxis{suffix}"] = {
            "domain": [left, right],
            "anchor": f"y{suffix}",
            "title": axis_title,
            "showgrid": False,
            "showline": True,
        }
        figure.layout[f"yaxis{suffix}"] = {"anchor": f"x{suffix}"}
        _add_subplot_title(figure, title, right)
        for name, rows in table[table["score"] == score].groupby("embedding", sort=False):
            index = embeddings.index(name)
            colour, width = (get_group_colour(index), 1.5) if index else (TEXT_COLOUR, 2.8)
            margins = (rows["ci_high"] - rows["mean"]).to_numpy()
            figure.add_scatter(
                x=rows["at"].to_numpy(),
                y=rows["mean"].to_numpy(),
                error_y={"array": margins, "width": 0, "thickness": 0.8},
                name=str(name),
                mode="lines",
                line={"color": colour, "width": width},
                legendgroup=str(name),
                showlegend=score == "modularity",
                xaxis=f"x{suffix}",
                yaxis=f"y{suffix}",
                hovertemplate=f"{name}<br>%{{y:.3~g}} at %{{x}}<extra></extra>",
            )
    return figure


def plot_paired_bars(table: pd.DataFrame, axis_title: str, d3_format: str) -> go.Figure:
    """Plot the one or two columns of `table` as grouped horizontal bars, labelled with values."""
    figure = create_figure(
        90 + 22 * table.size + 8 * len(table),
        xaxis={
            "title": axis_title,
            "zeroline": True,
            "zerolinecolor": MUTED_COLOUR,
            "tickformat": d3_format,
        },
        yaxis=build_category_axis(table.index) | {"autorange": "reversed"},
        legend=TOP_RIGHT_LEGEND,
        showlegend=True,
        dragmode=False,
    )
    for (name, values), colour in zip(
        table.items(), (ACCENT_COLOUR, HIGHLIGHT_COLOUR), strict=False
    ):
        figure.add_bar(
            x=values.to_numpy(),
            y=list(map(escape_text, table.index)),
            name=escape_text(name),
            orientation="h",
            marker_color=colour,
            texttemplate=f"%{{x:{d3_format}}}",
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
        )
    return figure


def _add_subplot_title(figure: go.Figure, title: str, right: float) -> None:
    """Add a right-aligned title, which leaves the left corner to the simulated-data label."""
    figure.add_annotation(build_corner_annotation(title, right), font={"weight": 600})
