"""Survival or cumulative incidence curves that are published only on a time grid."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import to_rgba

from .kaplan_meier import MAX_BANDS, add_at_risk_row, build_curve_axes, compute_round_ticks
from .style import escape_text, format_label


def plot_grid_curves(
    table: pd.DataFrame,
    estimate: Literal["survival", "incidence"],
    colours: Sequence[str],
    legend_lines: Mapping[str, Sequence[str]],
    titles: tuple[str, str],
) -> go.Figure:
    """Join each group's values of the column `estimate` by straight lines.

    `table` also has `set` (the group), `time`, `ci_low`, `ci_high` and `at_risk`. `legend_lines`
    maps each group to its text, and `titles` holds the titles of the time axis and the legend.
    """
    max_time = float(table["time"].max()) or 1
    names = list(legend_lines)
    ticks = compute_round_ticks(max_time)
    figure = build_curve_axes(
        names, list(legend_lines.values()), (*titles, ""), estimate, max_time, ticks
    )
    for row_index, (name, colour) in enumerate(zip(names, colours, strict=True)):
        rows = table[table["set"] == name]
        points = rows.dropna(subset=estimate)
        if len(names) <= MAX_BANDS:
            band = points.dropna(subset=["ci_low", "ci_high"])
            figure.add_scatter(
                x=[*band["time"], *band["time"][::-1]],
                y=[*band["ci_high"], *band["ci_low"][::-1]],
                mode="none",
                fill="toself",
                fillcolor=to_rgba(colour, 0.12),
                legendgroup=escape_text(name),
                showlegend=False,
                hoverinfo="skip",
            )
        legend_entry = [f"<b>{format_label(name, 32)}</b>", *map(escape_text, legend_lines[name])]
        hover_text = f"{format_label(name)}<br>about %{{y:.0%}} at %{{x:,.5~g}}<extra></extra>"
        figure.add_scatter(
            x=list(points["time"]),
            y=list(points[estimate]),
            mode="lines+markers",
            line={"color": colour, "width": 2.2},
            marker={"size": 5},
            name="<br>".join(legend_entry),
            legendgroup=escape_text(name),
            hovertemplate=hover_text,
        )
        at_risk_rows = rows.dropna(subset="at_risk")
        times, counts = at_risk_rows["time"].to_numpy(), list(at_risk_rows["at_risk"])
        add_at_risk_row(figure, row_index, times, counts, colour)
    return figure
