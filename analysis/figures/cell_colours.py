"""Coloured cells and their legend, for any figure that shows single cells."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
import plotly.graph_objects as go

from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .style import build_colour_bar, format_label

FADED_COLOUR: Final = "#dfe3e8"

_LEGEND_ENTRY_HEIGHT = 19
_LEGEND_TITLE_HEIGHT = 34
_COLOUR_BAR_HEIGHT = 70
# A trace without points, which only contributes a legend entry or a colour bar.
_EMPTY_TRACE = {"x": [None], "y": [None], "mode": "markers", "hoverinfo": "skip"}


@dataclass(frozen=True)
class LegendEntry:
    """A category in the legend. Unless `is_highlighted`, its swatch has `FADED_COLOUR`.

    `name` must already be escaped.
    """

    name: str
    colour: str
    click_action: str
    is_highlighted: bool


@dataclass(frozen=True)
class CellColours:
    """The colours of a set of cells.

    Attributes:
        palette_indices: each cell's index into `palette`. 0 is for missing values and faded cells.
        format_hover_text: returns the escaped hover texts of the cells at some indices.
        legend_entries: the categories, if the colouring is categorical.
        value_range: the ends of the colour bar, if the colouring is numeric.
    """

    title: str
    palette: Sequence[str]
    palette_indices: IntArray
    format_hover_text: Callable[[IntArray], list[str]]
    legend_entries: Sequence[LegendEntry] = ()
    value_range: tuple[float, float] | None = None

    def compute_legend_height(self, column_count: int = 1) -> int:
        """Return the height of the colour bar, or of a legend in `column_count` columns."""
        if self.value_range:
            return _COLOUR_BAR_HEIGHT
        row_count = math.ceil(len(self.legend_entries) / column_count)
        return _LEGEND_TITLE_HEIGHT + _LEGEND_ENTRY_HEIGHT * row_count


def add_cells(
    figure: go.Figure,
    positions: FloatArray,
    colours: CellColours,
    cells: IntArray,
    marker_size: float,
    **trace: Any,
) -> None:
    """Add a scatter trace of `cells`, which index `positions` and `colours`.

    With `mode="none"` in `trace`, the cells are invisible but still have hover text.
    """
    # Faded cells come first, so that they lie underneath.
    cells = cells[np.argsort(colours.palette_indices[cells] > 0, kind="stable")]
    x, y = positions[cells].T
    figure.add_scatter(
        x=x,
        y=y,
        marker={
            "color": colours.palette_indices[cells],
            "size": marker_size,
            "colorscale": list(colours.palette),
            "cmin": 0,
            "cmax": len(colours.palette) - 1,
        },
        hovertext=np.array(colours.format_hover_text(cells), object),
        hoverinfo="text",
        showlegend=False,
        **{"mode": "markers", **trace},
    )


def add_legend(
    figure: go.Figure,
    colours: CellColours,
    axis_suffix: str = "",
    is_horizontal: bool = False,
    **layout: Any,
) -> None:
    """Add the legend or the colour bar of `colours` to `figure`.

    `layout` has legend attributes, including `x` and `y`. `is_horizontal` is for a colour bar.
    """
    if colours.value_range:
        colour_bar = build_colour_bar(
            format_label(colours.title), x=layout["x"], y=layout["y"], xanchor="left"
        )
        if is_horizontal:
            title = {**colour_bar["title"], "side": "top"}
            colour_bar |= {"orientation": "h", "len": 240, "title": title}
        low, high = colours.value_range
        marker = {
            "color": [low],
            "cmin": low,
            "cmax": high,
            "colorscale": list(colours.palette[1:]),
            "showscale": True,
            "colorbar": colour_bar,
        }
        figure.add_scatter(marker=marker, showlegend=False, **_EMPTY_TRACE)
        return

    figure.layout[f"legend{axis_suffix}"] = {
        "title": {
            "text": format_label(colours.title),
            "font": {"size": 13, "weight": 600},
            "side": "top",
        },
        "font": {"size": 12},
        "itemsizing": "constant",
        "itemclick": False,
        "itemdoubleclick": False,
        "maxheight": colours.compute_legend_height() + _LEGEND_ENTRY_HEIGHT,
        "xanchor": "left",
        "yanchor": "top",
        **layout,
    }
    figure.add_traces(
        [
            {
                "name": entry.name,
                "meta": {"click_action": entry.click_action},
                "marker": {"color": entry.colour if entry.is_highlighted else FADED_COLOUR},
                "legend": f"legend{axis_suffix}",
                "showlegend": True,
                **_EMPTY_TRACE,
            }
            for entry in colours.legend_entries
        ]
    )
