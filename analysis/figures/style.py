"""The layout template, axes and text escaping that all figures share. Sizes are in pixels."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

import plotly.graph_objects as go

from nicheboard.analysis.config.colours import GRID_COLOUR, MUTED_COLOUR, TEXT_COLOUR

MIN_FIGURE_WIDTH: Final = 860
CHARACTER_WIDTH: Final = 6.5
TOP_RIGHT_LEGEND: Final = {
    "orientation": "h",
    "x": 1,
    "xanchor": "right",
    "y": 1,
    "yanchor": "bottom",
}

_MAX_LABEL_LENGTH = 48
# Tick labels are slanted beyond this many characters in all, and vertical beyond this many columns.
_MAX_HORIZONTAL_CHARACTERS = 60
_MAX_SLANTED_COLUMNS = 30

_AXIS = {
    "automargin": True,
    "gridcolor": GRID_COLOUR,
    "linecolor": "#b8c0ca",
    "ticks": "",
    "zeroline": False,
    "title": {"standoff": 10, "font": {"size": 13}},
}
_TEMPLATE = go.layout.Template(
    layout={
        "font": {
            "family": "Arial, Helvetica, Liberation Sans, sans-serif",
            "size": 13,
            "color": TEXT_COLOUR,
        },
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 10, "r": 10, "t": 28, "b": 10},
        "hoverlabel": {"bgcolor": "white", "font": {"color": TEXT_COLOUR}, "namelength": -1},
        "hovermode": "closest",
        "legend": {"itemsizing": "constant", "title": {"font": {"size": 13}}},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


def create_figure(height: float, **layout: Any) -> go.Figure:
    """Return an empty figure with the shared template.

    `meta={"min_width": ...}` in `layout` sets the figure's minimum width on pages and in reports.
    """
    return go.Figure(layout={"template": _TEMPLATE, "height": round(height), **layout})


def build_plot_config(meta: Mapping[str, object]) -> dict[str, Any]:
    """Return the plotly.js configuration for a figure with the layout metadata `meta`.

    The button that uploads a figure to Plotly's cloud is always disabled.
    """
    config: dict[str, Any] = {"showSendToCloud": False, "displaylogo": False}
    removed_buttons = ["toImage", "select2d", "lasso2d"]
    if "viewport" not in meta:
        return config | {"modeBarButtonsToRemove": [*removed_buttons, "autoScale2d"]}
    config |= {"scrollZoom": True, "doubleClick": "autosize", "displayModeBar": True}
    return config | {"modeBarButtonsToRemove": [*removed_buttons, "resetScale2d"]}


def escape_text(value: object) -> str:
    """Escape user-supplied text, in which Plotly would interpret HTML tags and "%{...}"."""
    return html.escape(str(value), quote=False).replace("%{", "&#37;{")


def format_label(value: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Truncate user-supplied text to `max_length` characters, and escape it.

    The middle is removed, because names often differ only in their suffix.
    """
    text = str(value)
    if len(text) > max_length:
        suffix_length = max_length // 3
        text = f"{text[: max_length - suffix_length - 1]}…{text[-suffix_length:]}"
    return escape_text(text)


def build_category_axis(names: Iterable[object]) -> dict[str, Any]:
    """Return the layout of an axis with one labelled tick for each of `names`."""
    names = list(names)
    return {
        "type": "category",
        "tickvals": [escape_text(name) for name in names],
        "ticktext": [format_label(name) for name in names],
        "showgrid": False,
        "fixedrange": True,
    }


def build_column_axis(names: Sequence[object]) -> tuple[dict[str, Any], float]:
    """Return a category x axis whose labels are rotated to fit, and the labels' extra height."""
    max_length = max(len(format_label(name)) for name in names)
    angle = 0
    if max_length * len(names) > _MAX_HORIZONTAL_CHARACTERS:
        angle = 45 if len(names) <= _MAX_SLANTED_COLUMNS else 90
    tick_style = {"tickangle": -angle, "tickfont": {"size": 12 if angle < 90 else 11}}
    label_height = CHARACTER_WIDTH * max_length * math.sin(math.radians(angle))
    return build_category_axis(names) | tick_style, label_height


def build_colour_bar(title: str, **settings: Any) -> dict[str, Any]:
    """Return a narrow colour bar at the top right. `settings` override its attributes."""
    shape = {"thickness": 12, "len": 170, "lenmode": "pixels", "y": 1, "yanchor": "top", "ypad": 0}
    return {
        "title": {"text": title, "side": "right", "font": {"size": 12}},
        "outlinewidth": 0,
        **shape,
        **settings,
    }


def build_corner_annotation(text: str, x: float = 1) -> dict[str, Any]:
    """Return an annotation above the plot area: left-aligned if `x` is 0, else ending at `x`."""
    position = {"x": x, "y": 1, "xref": "paper", "yref": "paper", "yanchor": "bottom"}
    anchor = "right" if x else "left"
    return {"text": escape_text(text), "showarrow": False, "xanchor": anchor, **position}


def mark_simulated(figure: go.Figure) -> go.Figure:
    """Label `figure` as simulated data. The label is in the figure so that exports keep it."""
    return figure.add_annotation(
        build_corner_annotation("Simulated data", 0), font={"size": 11, "color": MUTED_COLOUR}
    )
