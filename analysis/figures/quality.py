"""Figures of data quality: slide sizes, marker signal and batch effects."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import (
    ACCENT_COLOUR,
    HIGHLIGHT_COLOUR,
    MUTED_COLOUR,
    get_category_colours,
)
from nicheboard.analysis.core.arrays import FloatArray

from .style import build_column_axis, create_figure, escape_text, format_label


def plot_slide_sizes(slides: pd.DataFrame, min_cell_count: int) -> go.Figure:
    """Plot each `slide`'s `cells` in ascending order, highlighting those under `min_cell_count`.

    A click selects the slide.
    """
    slides = slides.sort_values("cells", kind="stable")
    sizes = slides["cells"]
    y_range = 0.7 * min(min_cell_count, sizes.min()), 1.4 * max(min_cell_count, sizes.max())
    figure = create_figure(
        320,
        xaxis={"title": "Slides, from the smallest", "showgrid": False, "showticklabels": False},
        yaxis={
            "title": "Cells",
            "type": "log",
            "dtick": "D2",
            "tickformat": ",d",
            "range": np.log10(y_range),
        },
        dragmode=False,
    )
    figure.add_hline(min_cell_count, line={"color": HIGHLIGHT_COLOUR, "width": 1, "dash": "dash"})
    colours = np.where(sizes < min_cell_count, HIGHLIGHT_COLOUR, ACCENT_COLOUR)
    return figure.add_scatter(
        y=sizes.to_numpy(),
        mode="markers",
        marker={"color": colours, "size": 7},
        text=[format_label(slide) for slide in slides["slide"]],
        customdata=[encode_click_action(slide=slide) for slide in slides["slide"]],
        hovertemplate="Slide %{text}: %{y:,} cells<extra></extra>",
    )


def plot_marker_quality(table: pd.DataFrame) -> go.Figure:
    """Plot each `marker`'s `with_signal` above its `slide_effect`, highlighting `doubtful` rows.

    A click colours the tissue by the marker.
    """
    x_axis, label_height = build_column_axis(list(table["marker"]))
    proportion_axis = {"tickformat": ".0%", "range": [0, 1], "dtick": 0.5, "fixedrange": True}
    figure = create_figure(
        350 + label_height,
        xaxis=x_axis,
        yaxis={"title": "Due to the slide", "domain": [0, 0.45], **proportion_axis},
        yaxis2={"title": "Cells with signal", "domain": [0.55, 1], **proportion_axis},
        showlegend=False,
    )
    for column, axis in (("slide_effect", "y"), ("with_signal", "y2")):
        figure.add_bar(
            x=[escape_text(name) for name in table["marker"]],
            y=table[column].to_numpy(),
            yaxis=axis,
            marker_color=np.where(table["doubtful"], HIGHLIGHT_COLOUR, MUTED_COLOUR),
            customdata=[encode_click_action(colour=name, only=None) for name in table["marker"]],
            hovertemplate="%{x}: %{y:.1%}<extra></extra>",
        )
    return figure


def plot_batches(scores: FloatArray, batches: pd.Series, slides: pd.Series) -> go.Figure:
    """Plot `slides` at their (slides, 2) principal component `scores`, coloured by `batches`.

    A click selects the slide.
    """
    axis_style = {"showgrid": False, "showline": True}
    figure = create_figure(
        440,
        xaxis={"title": "Principal component 1 of the slides", **axis_style},
        yaxis={"title": "Principal component 2 of the slides", **axis_style},
        legend_title=format_label(batches.name),
        dragmode=False,
    )
    batch_names = batches.cat.categories
    for name, colour in zip(batch_names, get_category_colours(len(batch_names)), strict=True):
        batch_mask = (batches == name).to_numpy()
        figure.add_scatter(
            name=format_label(name),
            x=scores[batch_mask, 0],
            y=scores[batch_mask, 1],
            mode="markers",
            marker={"color": colour, "size": 8, "opacity": 0.8},
            text=[format_label(slide) for slide in slides[batch_mask]],
            customdata=[encode_click_action(slide=slide) for slide in slides[batch_mask]],
            hovertemplate="Slide %{text}",
        )
    return figure
