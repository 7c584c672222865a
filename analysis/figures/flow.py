"""A Sankey diagram of cells between the neighbourhoods of consecutive levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import get_neighbourhood_colour, to_rgba
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .style import create_figure, escape_text, format_label

# A flow is omitted unless it exceeds this proportion of its source or of its target.
MIN_FLOW_PROPORTION: Final = 0.05

_LABEL_HEIGHT = 17
_TOTAL_BAR_HEIGHT = 300
# As a proportion of the distance between two levels.
_BAR_WIDTH = 0.045
# A ribbon's edge is a smoothstep curve.
_CURVE_X = np.linspace(0, 1, 14)
_CURVE_Y = _CURVE_X**2 * (3 - 2 * _CURVE_X)


@dataclass(frozen=True)
class FlowLevel:
    """A column of the diagram, with a name, cell count and click action for each neighbourhood."""

    title: str
    names: Sequence[str]
    cell_counts: IntArray
    click_actions: Sequence[str]


def plot_level_flow(levels: Sequence[FlowLevel], flows: Sequence[IntArray]) -> go.Figure:
    """Plot `levels` from left to right. `flows[i]` cross-tabulates the levels i and i + 1."""
    height = _TOTAL_BAR_HEIGHT + _LABEL_HEIGHT * max(len(level.names) for level in levels)
    pixels_per_cell = _TOTAL_BAR_HEIGHT / levels[0].cell_counts.sum()
    first_order = np.arange(len(levels[0].names))
    bar_tops = [_stack_bars(levels[0].cell_counts * pixels_per_cell, first_order, height)]
    for level, counts in zip(levels[1:], flows, strict=True):
        # Ordering bars by the weighted position of their sources reduces crossings.
        source_positions = bar_tops[-1] @ counts**2.0 / (counts**2.0).sum(axis=0).clip(1)
        order = np.argsort(source_positions)
        bar_tops.append(_stack_bars(level.cell_counts * pixels_per_cell, order, height))

    figure = create_figure(
        height + 70,
        margin={"t": 54},
        meta={"min_width": 1_080},
        xaxis={
            "range": [-0.03, len(levels) - 0.12],
            "side": "top",
            "ticklabelstandoff": 18,
            "tickvals": [index + 0.3 for index in range(len(levels))],
            "ticktext": [f"<b>{escape_text(level.title)}</b>" for level in levels],
            "showgrid": False,
            "fixedrange": True,
        },
        yaxis={"visible": False, "range": [height, 0], "fixedrange": True},
        showlegend=False,
        barmode="overlay",
    )
    for index, counts in enumerate(flows):
        widths = counts * pixels_per_cell
        figure.add_traces(_build_ribbons(widths, bar_tops[index], bar_tops[index + 1], index))
    for index, (level, tops) in enumerate(zip(levels, bar_tops, strict=True)):
        _add_level(figure, level, tops, pixels_per_cell, index)
    return figure


def _stack_bars(bar_heights: FloatArray, order: IntArray, total_height: float) -> FloatArray:
    """Return the top of each bar when the bars fill `total_height` in `order`, with equal gaps."""
    slot_heights = bar_heights[order] + (total_height - bar_heights.sum()) / len(bar_heights)
    tops = np.empty(len(bar_heights))
    tops[order] = np.cumsum(slot_heights) - (slot_heights + bar_heights[order]) / 2
    return tops


def _build_ribbons(
    widths: FloatArray, source_tops: FloatArray, target_tops: FloatArray, level_index: int
) -> list[dict[str, object]]:
    """Return one filled trace for each source, from the (sources, targets) ribbon `widths`."""
    start_tops = source_tops[:, None] + _compute_offsets(widths, target_tops)
    end_tops = target_tops + _compute_offsets(widths.T, source_tops).T
    smaller_bar_heights = np.minimum(widths.sum(axis=1)[:, None], widths.sum(axis=0))
    visible_mask = widths > MIN_FLOW_PROPORTION * smaller_bar_heights
    x = level_index + _BAR_WIDTH + (1 - _BAR_WIDTH) * _CURVE_X
    traces: list[dict[str, object]] = []
    for source in np.flatnonzero(visible_mask.any(axis=1)):
        start, end, width = (
            values[source, visible_mask[source], None] for values in (start_tops, end_tops, widths)
        )
        upper_edge = start + (end - start) * _CURVE_Y
        # Each polygon follows its upper edge, returns along its lower edge, and ends with NaN.
        y = np.hstack([upper_edge, upper_edge[:, ::-1] + width, np.full_like(width, np.nan)])
        traces.append(
            {
                "x": np.tile(np.r_[x, x[::-1], np.nan], len(y)).astype(np.float32),
                "y": y.ravel().astype(np.float32),
                "fillcolor": to_rgba(get_neighbourhood_colour(int(source)), 0.3),
                "mode": "none",
                "fill": "toself",
                "hoverinfo": "skip",
            }
        )
    return traces


def _compute_offsets(widths: FloatArray, column_tops: FloatArray) -> FloatArray:
    """Return each ribbon's offset within its row's bar, stacking in the order of `column_tops`."""
    order = np.argsort(column_tops)
    return (np.cumsum(widths[:, order], axis=1) - widths[:, order])[:, np.argsort(order)]


def _add_level(
    figure: go.Figure, level: FlowLevel, tops: FloatArray, pixels_per_cell: float, level_index: int
) -> None:
    bar_heights = np.maximum(level.cell_counts * pixels_per_cell, 2)
    interaction = {
        "customdata": list(level.click_actions),
        "hovertext": [
            f"{escape_text(name)}<br>{count / level.cell_counts.sum():.1%} of cells"
            for name, count in zip(level.names, level.cell_counts, strict=True)
        ],
        "hoverinfo": "text",
    }
    colours = [get_neighbourhood_colour(index) for index in range(len(level.names))]
    x = np.full(len(level.names), level_index + _BAR_WIDTH / 2)
    figure.add_bar(
        x=x, base=tops, y=bar_heights, width=_BAR_WIDTH, marker_color=colours, **interaction
    )
    figure.add_scatter(
        x=x + _BAR_WIDTH,
        y=tops + bar_heights / 2,
        mode="text",
        text=[format_label(name, 42) for name in level.names],
        textposition="middle right",
        textfont={"size": 11.5, "shadow": "0 0 2px white, 0 0 3px white, 0 0 4px white"},
        **interaction,
    )
