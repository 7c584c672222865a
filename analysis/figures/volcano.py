"""A volcano plot, and the box plot for one of its features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import HIGHLIGHT_COLOUR, MUTED_COLOUR, TEXT_COLOUR, to_rgba
from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.number_formats import format_p_value
from nicheboard.analysis.stats.differential import is_opposed_to_means

from .style import build_corner_annotation, create_figure, escape_text, format_label

_MAX_LABELS = 14
_MAX_POINTS = 5_000
# The size of a label's characters, as proportions of the plot's width and height.
_CHARACTER_WIDTH = 0.0085
_LINE_HEIGHT = 0.045
_TRIANGLE_NOTE = "A triangle points to the side with the higher ranks, which q tests"


def plot_volcano(
    points: pd.DataFrame, axis_title: str, log_base: int, selected_feature: str | None
) -> go.Figure:
    """Plot minus the logarithm of q against the effect, with a ring around `selected_feature`.

    `points` has the columns `feature`, `label`, `effect`, `p`, `q`, `colour` and `note`, and
    optionally a `click_action` and a `superiority`. A significant point whose superiority
    contradicts the sign of its effect is a triangle. `axis_title` must already be escaped.
    """
    points = points[points["effect"].notna()]
    top_mask = points["p"].rank(method="first", na_option="bottom") <= _MAX_POINTS
    annotations = []
    if not top_mask.all():
        note = f"The most significant {_MAX_POINTS:,} of {len(points):,}"
        annotations.append(build_corner_annotation(note))
    points = points[top_mask | (points["feature"] == selected_feature)]

    x = points["effect"].to_numpy()
    y = -np.log(points["q"].fillna(1).clip(1e-300).to_numpy()) / np.log(log_base)
    threshold = -np.log(ALPHA) / np.log(log_base)
    x_max = 1.25 * (abs(x).max(initial=0) or 1)
    y_max = 1.15 * y.max(initial=1.15 * threshold)
    figure = create_figure(
        440,
        xaxis={
            "title": axis_title,
            "range": [-x_max, x_max],
            "zeroline": True,
            "zerolinecolor": MUTED_COLOUR,
        },
        yaxis={"title": f"Evidence (−log<sub>{log_base}</sub> q)", "range": [-0.04 * y_max, y_max]},
        showlegend=False,
        annotations=annotations,
    )

    significant_mask = (points["q"] < ALPHA).to_numpy()
    superiority = points["superiority"].to_numpy() if "superiority" in points else 0.5
    opposed_mask = is_opposed_to_means(superiority, x) & significant_mask
    triangles = np.where(x > 0, "triangle-left", "triangle-right")
    if opposed_mask.any():
        annotation = build_corner_annotation(_TRIANGLE_NOTE) | {"y": 0}
        figure.add_annotation(annotation, font={"size": 11, "color": MUTED_COLOUR})
    labelled_indices = _select_labels(x / (2 * x_max), y / y_max, list(points["label"]))
    figure.add_scatter(
        x=x,
        y=y,
        mode="markers+text",
        text=[
            format_label(label) if index in labelled_indices else ""
            for index, label in enumerate(points["label"])
        ],
        textposition="top center",
        cliponaxis=False,
        marker={
            "color": list(points["colour"]),
            "symbol": list(np.where(opposed_mask, triangles, "circle")),
            "size": 13 if len(points) <= 100 else 7,
            "line": {"color": TEXT_COLOUR, "width": 1.5 * significant_mask},
        },
        hovertext=[
            f"{escape_text(feature)}<br>{escape_text(note)}<br>q: {escape_text(format_p_value(q))}"
            for feature, note, q in points[["feature", "note", "q"]].to_numpy()
        ],
        hoverinfo="text",
        customdata=list(points["click_action"]) if "click_action" in points else None,
    )
    selected_mask = (points["feature"] == selected_feature).to_numpy()
    ring = {"color": HIGHLIGHT_COLOUR, "size": 22, "symbol": "circle-open", "line": {"width": 2}}
    figure.add_scatter(
        x=x[selected_mask], y=y[selected_mask], mode="markers", marker=ring, hoverinfo="skip"
    )
    return figure.add_hline(
        threshold,
        line={"color": MUTED_COLOUR, "width": 1, "dash": "dash"},
        annotation={"text": f"q = {ALPHA}", "font": {"color": MUTED_COLOUR}},
        annotation_position="top left",
    )


def plot_boxes(groups: dict[str, pd.Series], colours: Sequence[str], axis_title: str) -> go.Figure:
    """Plot a box for each of `groups`, with a point for each value, named by its index label."""
    figure = create_figure(
        90 + 85 * len(groups),
        xaxis={"title": format_label(axis_title), "showline": True},
        yaxis={"type": "category", "autorange": "reversed", "showgrid": False, "fixedrange": True},
        showlegend=False,
    )
    for (name, values), colour in zip(groups.items(), colours, strict=True):
        figure.add_box(
            x=values.to_numpy(),
            name=f"{format_label(name)}<br>n {len(values):,}",
            text=[escape_text(label) for label in values.index],
            boxpoints="all",
            pointpos=0,
            jitter=0.6,
            hoveron="points",
            marker={"color": colour, "size": 8, "opacity": 0.75},
            line={"color": colour, "width": 1.5},
            fillcolor=to_rgba(colour, 0.1),
            hovertemplate="%{text}: %{x:.3~g}<extra></extra>",
        )
    return figure


def _select_labels(x: FloatArray, y: FloatArray, labels: Sequence[str]) -> list[int]:
    """Greedily select the highest points whose labels cover no point and no selected label.

    `x` and `y` are proportions of the plot's width and height.
    """
    half_widths = (
        np.array([len(label) for label in labels]) * _CHARACTER_WIDTH / 2 + _CHARACTER_WIDTH
    )
    selected_indices: list[int] = []
    for index in np.lexsort((-abs(x), -y)):
        x_distances, y_offsets = abs(x - x[index]), y - y[index]
        covers_label = (x_distances < half_widths + half_widths[index]) & (
            abs(y_offsets) < _LINE_HEIGHT
        )
        covers_point = (x_distances < half_widths[index]) & (
            abs(y_offsets - _LINE_HEIGHT) < _LINE_HEIGHT * 0.7
        )
        if not (covers_label[selected_indices].any() or covers_point.any()):
            selected_indices.append(int(index))
        if len(selected_indices) == _MAX_LABELS:
            break
    return selected_indices
