"""Heatmaps and bar charts with a row for each neighbourhood, population or dimension."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import (
    DIVERGING_SCALE,
    SEQUENTIAL_SCALE,
    get_neighbourhood_colour,
)

from .style import (
    build_category_axis,
    build_colour_bar,
    build_column_axis,
    create_figure,
    escape_text,
    format_label,
)

_MIN_LABELLED_PROPORTION = 0.1
# With more columns, a square has no room for a two-digit number.
_MAX_LABELLED_COLUMNS = 32
# A heatmap's minimum width is that of its row labels and colour bar, plus that of its columns.
_MARGIN_WIDTH = 420
_MIN_COLUMN_WIDTH = 12


def plot_composition_heatmap(proportions: pd.DataFrame) -> go.Figure:
    """Plot (neighbourhoods, categories) `proportions`, with the larger ones as percentages."""
    labels = proportions.map(
        lambda value: f"{100 * value:.0f}" if value >= _MIN_LABELLED_PROPORTION else ""
    )
    return _plot_heatmap(
        proportions,
        colorscale=SEQUENTIAL_SCALE,
        zmin=0,
        zmax=1,
        text=labels.to_numpy().tolist(),
        texttemplate="%{text}" if proportions.shape[1] <= _MAX_LABELLED_COLUMNS else None,
        textfont={"size": 11},
        colorbar=build_colour_bar("Proportion", tickformat=".0%"),
        hovertemplate="%{y}<br>%{x}: %{z:.1%} of its cells<extra></extra>",
    )


def plot_marker_heatmap(z_scores: pd.DataFrame) -> go.Figure:
    """Plot (neighbourhoods, markers) `z_scores`."""
    # Sorting markers by the row of their maximum puts the high values along a diagonal.
    values = np.nan_to_num(z_scores.to_numpy())
    column_order = np.lexsort((-values.max(axis=0), values.argmax(axis=0)))
    return _plot_heatmap(
        z_scores.iloc[:, column_order],
        colorscale=DIVERGING_SCALE,
        zmin=-2.5,
        zmax=2.5,
        colorbar=build_colour_bar("z-score"),
        hovertemplate="%{y}<br>%{x}: z = %{z:.2f}<extra></extra>",
    )


def plot_dimension_heatmap(correlations: pd.DataFrame) -> go.Figure:
    """Plot (dimensions, features) `correlations`, with the columns sorted by the first row."""
    column_order = np.argsort(-correlations.iloc[0].fillna(0), kind="stable")
    return _plot_heatmap(
        correlations.iloc[:, column_order],
        has_neighbourhood_rows=False,
        colorscale=DIVERGING_SCALE,
        zmin=-1,
        zmax=1,
        colorbar=build_colour_bar("Correlation"),
        hovertemplate="%{y}<br>%{x}: %{z:.2f}<extra></extra>",
    )


def plot_weight_heatmap(weights: pd.DataFrame, title: str, d3_format: str) -> go.Figure:
    """Plot non-negative `weights`, with a colour bar named `title`. The rows are not clickable."""
    return _plot_heatmap(
        weights,
        has_neighbourhood_rows=False,
        colorscale=SEQUENTIAL_SCALE,
        zmin=0,
        colorbar=build_colour_bar(title, tickformat=d3_format),
        hovertemplate=f"%{{y}}<br>%{{x}}: %{{z:{d3_format}}}<extra></extra>",
    )


def plot_correlation_heatmap(correlations: pd.DataFrame, notes: Sequence[str]) -> go.Figure:
    """Plot (neighbourhoods, neighbourhoods) `correlations`, with one of `notes` beside each row."""
    figure = plot_similarity_heatmap(correlations, "Correlation")
    _add_row_notes(figure, correlations.index, notes, plot_width=0.85)
    return figure


def plot_similarity_heatmap(values: pd.DataFrame, title: str = "Similarity") -> go.Figure:
    """Plot `values` between -1 and 1, with a colour bar named `title`."""
    return _plot_heatmap(
        values,
        colorscale=DIVERGING_SCALE,
        zmin=-1,
        zmax=1,
        texttemplate="%{z:.2f}" if values.shape[1] <= _MAX_LABELLED_COLUMNS // 2 else None,
        textfont={"size": 11},
        colorbar=build_colour_bar(title),
        hovertemplate="%{y}<br>%{x}: %{z:.2f}<extra></extra>",
    )


def plot_neighbourhood_bars(values: pd.Series, notes: Sequence[str], axis_title: str) -> go.Figure:
    """Plot `values`, indexed by neighbourhood name, as bars with one of `notes` beside each."""
    figure = create_figure(
        max(len(values) * compute_row_height(len(values)), 120) + 80,
        xaxis={"title": axis_title, "zeroline": True, "showline": True},
        yaxis=build_neighbourhood_axis(list(values.index)),
        dragmode=False,
    )
    figure.add_bar(
        x=values.to_numpy(),
        y=[escape_text(name) for name in values.index],
        orientation="h",
        marker_color=[get_neighbourhood_colour(index) for index in range(len(values))],
        customdata=_build_click_actions(len(values)),
        hovertemplate="%{y}: %{x:.3~g}<extra></extra>",
    )
    _add_row_notes(figure, values.index, notes, plot_width=0.74)
    return figure


def build_neighbourhood_axis(names: Sequence[str]) -> dict[str, Any]:
    """Return a y axis that lists all neighbourhoods from the top, each with a colour swatch."""
    labels = []
    for index, name in enumerate(names):
        style = f"color:{get_neighbourhood_colour(index)};font-size:16px"
        labels.append(f'{format_label(name)} <span style="{style}">■</span>')
    return build_category_axis(names) | {"ticktext": labels, "range": [len(names) - 0.5, -0.5]}


def compute_row_height(row_count: int) -> int:
    """Return the height of each row in a heatmap or bar chart of `row_count` rows."""
    return int(np.clip(480 / row_count, 19, 34))


def _add_row_notes(
    figure: go.Figure, row_names: pd.Index, notes: Sequence[str], plot_width: float
) -> None:
    """Shrink the plot to the proportion `plot_width`, and write `notes` to its right."""
    notes_axis = {
        "domain": [plot_width + 0.01, 1],
        "range": [0, 1],
        "visible": False,
        "fixedrange": True,
    }
    figure.update_layout(xaxis_domain=[0, plot_width], xaxis2=notes_axis, showlegend=False)
    figure.add_scatter(
        x=[0] * len(row_names),
        y=[escape_text(name) for name in row_names],
        xaxis="x2",
        mode="text",
        text=[escape_text(note) for note in notes],
        textposition="middle right",
        cliponaxis=False,
        hoverinfo="skip",
    )


def _build_click_actions(neighbourhood_count: int) -> list[str]:
    return [encode_click_action(neighbourhood=index + 1) for index in range(neighbourhood_count)]


def _plot_heatmap(
    table: pd.DataFrame, *, has_neighbourhood_rows: bool = True, **trace: Any
) -> go.Figure:
    """Plot `table`. Neighbourhood rows have colour swatches, and a click selects one."""
    x_axis, label_height = build_column_axis(list(table.columns))
    if has_neighbourhood_rows:
        y_axis = build_neighbourhood_axis(list(table.index))
        trace["meta"] = {"rows": _build_click_actions(len(table))}
    else:
        y_axis = build_category_axis(table.index) | {"autorange": "reversed"}
    figure = create_figure(
        max(len(table) * compute_row_height(len(table)), 170) + 60 + label_height,
        meta={"min_width": _MARGIN_WIDTH + _MIN_COLUMN_WIDTH * table.shape[1]},
        xaxis=x_axis,
        yaxis=y_axis,
    )
    x, y = list(map(escape_text, table.columns)), list(map(escape_text, table.index))
    return figure.add_heatmap(z=table.to_numpy(np.float32), x=x, y=y, xgap=1, ygap=1, **trace)
