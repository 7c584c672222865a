"""Scaled Schoenfeld residuals, which show how each term's effect changes with time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from statsmodels.nonparametric.smoothers_lowess import lowess

from nicheboard.analysis.config.colours import ACCENT_COLOUR, MUTED_COLOUR

from .style import create_figure, escape_text, format_label

_SUBPLOT_GAP = 0.07
_MIN_TIMES_FOR_TREND = 6


def plot_schoenfeld_residuals(
    residuals: pd.DataFrame, subtitles: Sequence[str], time_title: str
) -> go.Figure:
    """Plot (event times, terms) log hazard ratios, with a subplot and a subtitle for each term."""
    figure = create_figure(300, margin={"t": 62}, showlegend=False, dragmode=False)
    times = residuals.index.to_numpy()
    width = (1 + _SUBPLOT_GAP) / residuals.shape[1]
    for index, (term, subtitle) in enumerate(zip(residuals.columns, subtitles, strict=True)):
        axis_number = index + 1
        start, end = index * width, min(axis_number * width - _SUBPLOT_GAP, 1)
        figure.layout[f"xaxis{axis_number}"] = {
            "domain": [start, end],
            "anchor": f"y{axis_number}",
            "title": format_label(time_title),
            "showline": True,
            "showgrid": False,
        }
        y_title = None if index else "Log hazard ratio"
        figure.layout[f"yaxis{axis_number}"] = {"anchor": f"x{axis_number}", "title": y_title}
        _add_residual_traces(figure, times, residuals[term].to_numpy(), axis_number)
        figure.add_annotation(
            text=f"<b>{format_label(term)}</b><br>{escape_text(subtitle)}",
            x=(start + end) / 2,
            y=1,
            xref="paper",
            yref="paper",
            xanchor="center",
            yanchor="bottom",
            showarrow=False,
        )
    return figure


def _add_residual_traces(
    figure: go.Figure, times: np.ndarray, values: np.ndarray, axis_number: int
) -> None:
    """Add one term's residuals, their mean and their smoothed trend to a subplot."""
    options = {"xaxis": f"x{axis_number}", "yaxis": f"y{axis_number}", "hoverinfo": "skip"}
    marker = {"color": MUTED_COLOUR, "size": 5, "opacity": 0.5}
    figure.add_scatter(x=times, y=values, mode="markers", marker=marker, **options)
    mean_line = {"color": MUTED_COLOUR, "width": 1, "dash": "dash"}
    figure.add_scatter(
        x=times[[0, -1]], y=[values.mean()] * 2, mode="lines", line=mean_line, **options
    )
    if len(np.unique(times)) >= _MIN_TIMES_FOR_TREND:
        # A binary term's residuals form two bands, and a robust smoother would follow only one.
        trend = lowess(values, np.arange(len(times)), it=0, return_sorted=False)
        figure.add_scatter(x=times, y=trend, mode="lines", line={"color": ACCENT_COLOUR}, **options)
