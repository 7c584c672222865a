"""Survival or cumulative incidence curves, above their table of numbers at risk."""

from collections.abc import Sequence
from typing import Final, Literal

import numpy as np
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import MUTED_COLOUR, TEXT_COLOUR, to_rgba
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.stats.survival.kaplan_meier import SurvivalCurve

from .style import build_corner_annotation, create_figure, escape_text, format_label

# "bare" is a survival plot without confidence bands, censoring marks and numbers at risk.
type CurveStyle = Literal["survival", "incidence", "bare"]

# With more curves, the confidence bands overlap too much to be read.
MAX_BANDS: Final = 4

_PLOT_HEIGHT = 320
_AXIS_HEIGHT = 78
_ROW_HEIGHT = 22
_LEGEND_LINE_HEIGHT = 21


def plot_survival_curves(
    curves: Sequence[SurvivalCurve],
    colours: Sequence[str],
    legend_lines: Sequence[Sequence[str]],
    titles: tuple[str, str, str],
    style: CurveStyle = "survival",
) -> go.Figure:
    """Plot step curves, each with its `legend_lines` below its name in the legend.

    `titles` holds the time axis title, the legend title and the test result above the plot.
    """
    max_time = max(float(curve.times.max()) for curve in curves) or 1
    ticks = compute_round_ticks(max_time)
    names = [curve.name for curve in curves]
    figure = build_curve_axes(names, legend_lines, titles, style, max_time, ticks)
    initial_value = float(style != "incidence")
    for index, (curve, colour) in enumerate(zip(curves, colours, strict=True)):
        # The initial point is separate from the step for any events at time zero. The band is
        # undefined once a curve is 0, so `ffill` extends it up to that time.
        steps = {
            column: np.r_[initial_value, curve.steps[column].ffill()]
            for column in ("estimate", "ci_low", "ci_high")
        }
        steps["time"] = np.r_[0, curve.steps["time"]]
        if style != "bare" and len(curves) <= MAX_BANDS:
            _add_band(figure, curve, steps, colour)
        _add_line(figure, curve, steps, colour, legend_lines[index])
        if style != "bare":
            _add_censor_marks(figure, curve, colour)
            add_at_risk_row(figure, index, ticks, curve.count_at_risk(ticks).tolist(), colour)
    return figure


def build_curve_axes(
    names: Sequence[str],
    legend_lines: Sequence[Sequence[str]],
    titles: tuple[str, str, str],
    style: CurveStyle,
    max_time: float,
    ticks: FloatArray,
) -> go.Figure:
    """Return the empty figure for the named curves, with a time axis from 0 to `max_time`."""
    time_title, legend_title, test_text = titles
    table_height = 1 if style == "bare" else _ROW_HEIGHT * len(names) + 1
    legend_height = _LEGEND_LINE_HEIGHT * sum(2 + max(len(lines), 2) for lines in legend_lines)
    height = max(_PLOT_HEIGHT + _AXIS_HEIGHT + table_height, legend_height)
    figure = create_figure(
        height + 40,
        xaxis={
            "title": escape_text(time_title),
            "range": [-0.03 * max_time, 1.03 * max_time],
            "tickvals": ticks,
            "showgrid": False,
            "showline": True,
            "ticks": "outside",
            "automargin": False,
        },
        yaxis={
            "title": "Cumulative incidence" if style == "incidence" else "Survival probability",
            "range": [-0.02, 1.03],
            "tickformat": ".0%",
            "domain": [(_AXIS_HEIGHT + table_height) / height, 1],
            "fixedrange": True,
        },
        yaxis2={
            "domain": [0, table_height / height],
            "range": [len(names) - 0.5, -0.5],
            "showgrid": False,
            "tickvals": list(range(len(names))),
            "ticktext": [format_label(name.partition(" (")[0], 18) for name in names],
            "fixedrange": True,
        },
        legend={
            "y": 1,
            "yanchor": "top",
            "valign": "top",
            "font": {"size": 12.5},
            "title": {"text": format_label(legend_title, 28)},
        },
        annotations=[build_corner_annotation(test_text)],
    )
    if style == "bare":
        return figure
    return figure.add_annotation(
        text="Number at risk",
        x=0,
        y=table_height / height,
        xref="paper",
        yref="paper",
        yanchor="bottom",
        showarrow=False,
        font={"color": MUTED_COLOUR, "size": 12},
    )


def add_at_risk_row(
    figure: go.Figure, row_index: int, times: FloatArray, counts: Sequence[int], colour: str
) -> None:
    """Add one curve's numbers at risk to the table below the plot."""
    figure.add_scatter(
        x=times,
        y=[row_index] * len(times),
        yaxis="y2",
        mode="text",
        text=[str(count) for count in counts],
        textfont={"color": colour, "weight": 600},
        hoverinfo="skip",
        showlegend=False,
    )


def compute_round_ticks(max_time: float) -> FloatArray:
    """Return up to nine evenly spaced round times from 0 to `max_time`."""
    min_step = max_time / 8
    candidate_steps = 10 ** np.floor(np.log10(min_step)) * np.array([1, 2, 5, 10])
    step = candidate_steps[candidate_steps >= min_step][0]
    return np.asarray(step * np.arange(max_time // step + 1))


def _add_band(
    figure: go.Figure, curve: SurvivalCurve, steps: dict[str, FloatArray], colour: str
) -> None:
    for column, fill in (("ci_low", "none"), ("ci_high", "tonexty")):
        figure.add_scatter(
            x=steps["time"],
            y=steps[column],
            mode="lines",
            line={"width": 0, "shape": "hv"},
            fill=fill,
            fillcolor=to_rgba(colour, 0.12),
            **_build_linked_trace_options(curve),
        )


def _add_line(
    figure: go.Figure,
    curve: SurvivalCurve,
    steps: dict[str, FloatArray],
    colour: str,
    legend_lines: Sequence[str],
) -> None:
    legend_entry = [
        f"<b>{format_label(curve.name, 32)}</b>",
        f"n {len(curve.times):,}, events {curve.event_count:,}",
        *map(escape_text, legend_lines),
    ]
    dash = "5px,2px" if colour == TEXT_COLOUR else None
    figure.add_scatter(
        x=steps["time"],
        y=steps["estimate"],
        mode="lines",
        line={"color": colour, "width": 2.2, "shape": "hv", "dash": dash},
        name="<br>".join(legend_entry),
        legendgroup=escape_text(curve.name),
        hovertemplate=f"{format_label(curve.name)}<br>%{{y:.0%}} at %{{x:,.5~g}}<extra></extra>",
    )


def _add_censor_marks(figure: go.Figure, curve: SurvivalCurve, colour: str) -> None:
    censored_steps = curve.steps[curve.steps["censored"] > 0]
    figure.add_scatter(
        x=censored_steps["time"],
        y=censored_steps["estimate"],
        mode="markers",
        marker={"symbol": "line-ns", "size": 8, "line": {"color": colour, "width": 1.5}},
        **_build_linked_trace_options(curve),
    )


def _build_linked_trace_options(curve: SurvivalCurve) -> dict[str, object]:
    """Return the options of a trace that the legend shows and hides together with `curve`."""
    return {"legendgroup": escape_text(curve.name), "showlegend": False, "hoverinfo": "skip"}
