"""Figures of runs: their training loss, and how well a frozen run fits another cohort."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import ACCENT_COLOUR, HIGHLIGHT_COLOUR, MUTED_COLOUR

from .style import TOP_RIGHT_LEGEND, create_figure, format_label

_MAX_CURVE_POINTS = 250
_MAX_LABELLED_SLIDES = 40


def plot_losses(curves: Mapping[str, pd.DataFrame], height: int = 320) -> go.Figure:
    """Plot `loss` against `step` for one or two named `curves`. A long one is averaged in bins."""
    figure = create_figure(
        height,
        xaxis={
            "title": "Training step",
            "showgrid": False,
            "showline": True,
            "rangemode": "tozero",
        },
        yaxis={"title": "Loss", "rangemode": "tozero"},
        legend=TOP_RIGHT_LEGEND,
        dragmode=False,
    )
    for (name, curve), colour in zip(
        curves.items(), (ACCENT_COLOUR, HIGHLIGHT_COLOUR), strict=False
    ):
        bin_indices = np.arange(len(curve)) * _MAX_CURVE_POINTS // max(1, len(curve))
        points = curve[["step", "loss"]].groupby(bin_indices).mean()
        figure.add_scatter(
            x=list(points["step"]),
            y=list(points["loss"]),
            name=format_label(name),
            mode="lines",
            line={"color": colour, "width": 2},
            hovertemplate="Step %{x:,.0f}: %{y:.3f}<extra></extra>",
        )
    return figure


def plot_unfamiliar_proportions(
    slides: pd.DataFrame, expected_proportion: float, colouring: str
) -> go.Figure:
    """Plot each `slide`'s `share` in descending order. A click shows the slide in `colouring`."""
    slides = slides.sort_values("share", ascending=False, kind="stable")
    labels = [format_label(slide, 24) for slide in slides["slide"]]
    x_axis: dict[str, object] = {"title": "Slides", "showgrid": False}
    if len(labels) <= _MAX_LABELLED_SLIDES:
        x_axis |= {"tickvals": list(range(len(labels))), "ticktext": labels}
    else:
        x_axis["showticklabels"] = False
    figure = create_figure(
        340,
        xaxis=x_axis,
        yaxis={"title": "Unfamiliar cells", "tickformat": ".1~%", "rangemode": "tozero"},
        dragmode=False,
    )
    figure.add_hline(expected_proportion, line={"color": MUTED_COLOUR, "width": 1, "dash": "dash"})
    return figure.add_bar(
        y=slides["share"].to_numpy(),
        marker_color=ACCENT_COLOUR,
        hovertext=labels,
        customdata=[
            encode_click_action(slide=slide, colour=colouring) for slide in slides["slide"]
        ],
        hovertemplate="Slide %{hovertext}: %{y:.1%}<extra></extra>",
    )
