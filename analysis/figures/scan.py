"""The z statistic of every feature of the outcome scan, against the significance threshold."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import (
    ACCENT_COLOUR,
    HIGHLIGHT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
)
from nicheboard.analysis.config.defaults import ALPHA, LEVELS, UNITS
from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.number_formats import format_p_value

from .style import create_figure, escape_text

_CLUSTER_MARKER = {"color": MUTED_COLOUR, "size": 5, "opacity": 0.45}
_SLIDE_GROUP_MARKER = {"color": ACCENT_COLOUR, "size": 6, "symbol": "diamond"}
_SIGNIFICANT_MARKER = {"color": HIGHLIGHT_COLOUR, "size": 8}


def plot_scan(tests: pd.DataFrame, threshold: float) -> go.Figure:
    """Plot each test's `z` in a band for its unit and level, with k increasing within a band.

    `tests` holds the scan's rows and their `click_action`. Dashed lines mark ±`threshold`.
    """
    band_labels = {
        (str(unit), level): f"{name}<br>{unit}s" for unit in UNITS for level, name in LEVELS.items()
    }
    has_populations = (tests["unit"] == POPULATION).any()
    if has_populations:
        band_labels[POPULATION, 0] = "Cell<br>populations"
    band_keys = pd.MultiIndex.from_tuples(list(band_labels))
    band_indices = band_keys.get_indexer(tests.set_index(["unit", "level"]).index)
    x = band_indices + 0.8 * (tests["k"].to_numpy() / tests["k"].max() - 0.5)
    max_z = 1.15 * max(threshold, tests["z"].abs().max())
    figure = create_figure(
        400,
        xaxis={
            "tickvals": list(range(len(band_labels))),
            "ticktext": list(band_labels.values()),
            "range": [-0.5, len(band_labels) - 0.5],
            "showgrid": False,
            "title": "Level and unit, with k increasing to the right within each",
        },
        yaxis={"title": "← lower risk · z · higher risk →", "range": [-max_z, max_z]},
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    )

    is_slide_group = tests["groups"].notna().to_numpy()
    is_significant = (tests["p_search"] < ALPHA).to_numpy()
    cluster_name = "Neighbourhood or population" if has_populations else "Neighbourhood"
    for name, row_mask, marker in (
        (cluster_name, ~is_slide_group & ~is_significant, _CLUSTER_MARKER),
        ("Slide group", is_slide_group & ~is_significant, _SLIDE_GROUP_MARKER),
        ("Significant after correction", is_significant, _SIGNIFICANT_MARKER),
    ):
        figure.add_scatter(
            x=x[row_mask],
            y=tests["z"].to_numpy()[row_mask],
            name=name,
            mode="markers",
            marker=marker,
            hovertext=_format_hover_texts(tests[row_mask]),
            hoverinfo="text",
            customdata=list(tests["click_action"][row_mask]),
        )

    line = {"color": TEXT_COLOUR, "width": 1, "dash": "dash"}
    figure.layout.shapes = [
        {"type": "line", "x0": 0, "x1": 1, "xref": "paper", "y0": y, "y1": y, "line": line}
        for y in (-threshold, threshold)
    ]
    return figure.add_annotation(
        text=f"p_search = {ALPHA}",
        x=0,
        y=threshold,
        xref="paper",
        xanchor="left",
        yanchor="bottom",
        showarrow=False,
    )


def _format_hover_texts(tests: pd.DataFrame) -> np.ndarray:
    texts = [
        escape_text(f"{feature}, k = {k}") + f"<br>p_search: {escape_text(format_p_value(p))}"
        for feature, k, p in tests[["feature", "k", "p_search"]].to_numpy()
    ]
    return np.array(texts)
