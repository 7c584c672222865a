"""Forest plots: estimates with confidence intervals, beside a table of text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from textwrap import wrap
from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import MUTED_COLOUR
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .style import build_corner_annotation, create_figure, escape_text

PATIENTS_COLUMN: Final = "n"
EVENTS_COLUMN: Final = "Events"

# In pixels, for labels of one and of two lines.
_ROW_HEIGHTS = (30, 38)
_MAX_PLOTTED_RATIO = 30
# Ticks of a ratio axis, by the maximum range of the axis in powers of ten.
_RATIO_TICKS = (
    (0.6, (0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4)),
    (1.9, (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20)),
    (np.inf, (0.1, 1, 10)),
)
# Approximate widths in characters, which divide the figure between labels, plot and table.
_FIGURE_WIDTH = 130
_LABEL_WIDTH = 27
_COLUMN_GAP = 2
_MIN_PLOT_PROPORTION = 0.26
_BAR_STYLE = {"orientation": "h", "marker_line_width": 0}


@dataclass(frozen=True)
class ForestAxis:
    """The effect axis. `null_value` means no effect, and a ratio axis is logarithmic."""

    title: str
    null_value: float
    is_ratio: bool = False


@dataclass(frozen=True)
class ForestPlot:
    """The arguments of `plot_forest`, and a `note` for the corner. A call builds the figure.

    Unlike a closure, it lets a public panel remove rows and counts before the figure is built.
    """

    rows: pd.DataFrame
    columns: Mapping[str, Sequence[str]]
    axis: ForestAxis
    note: str = ""

    def __call__(self) -> go.Figure:
        figure = plot_forest(self.rows, self.columns, self.axis)
        return figure.add_annotation(build_corner_annotation(self.note)) if self.note else figure

    def select_rows(self, row_mask: Sequence[bool]) -> ForestPlot:
        """Return the plot with only the rows in `row_mask`."""
        columns = {name: list(compress(texts, row_mask)) for name, texts in self.columns.items()}
        return replace(self, rows=self.rows[list(row_mask)], columns=columns)

    def drop_counts(self) -> ForestPlot:
        """Return the plot without its columns of patient and event counts."""
        names = (name for name in self.columns if name not in (PATIENTS_COLUMN, EVENTS_COLUMN))
        return replace(self, columns={name: self.columns[name] for name in names})


def plot_forest(
    rows: pd.DataFrame, columns: Mapping[str, Sequence[str]], axis: ForestAxis
) -> go.Figure:
    """Plot each row's estimate and interval beside its entries in the text `columns`.

    `rows` has `label`, `estimate`, `low`, `high`, `colour` and, optionally, `click_action`. A row
    without an interval is shown as a reference level.
    """
    values = rows[["estimate", "low", "high"]].to_numpy(float)
    clipped = values.clip(1 / _MAX_PLOTTED_RATIO, _MAX_PLOTTED_RATIO) if axis.is_ratio else values
    axis_range = np.nanquantile([*clipped.ravel(), axis.null_value], [0, 1])
    if axis.is_ratio:
        axis_range = np.log10(axis_range)
    axis_range += np.array([-0.08, 0.08]) * (np.ptp(axis_range) or 1)
    column_widths = np.array(
        [max(map(len, [name + " ", *texts])) + _COLUMN_GAP for name, texts in columns.items()]
    )
    table_width = int(column_widths.sum())

    figure = _build_axes(rows["label"], axis, axis_range, table_width)
    _add_estimates(figure, values, clipped, rows["colour"].to_numpy())
    _add_text_columns(figure, columns, column_widths, len(rows))
    if "click_action" in rows and rows["click_action"].notna().any():
        plot_start, plot_end = 10**axis_range if axis.is_ratio else axis_range
        _add_click_targets(figure, rows["click_action"], "x", plot_start, plot_end)
        _add_click_targets(figure, rows["click_action"], "x2", 0, table_width)
    return figure


def _build_axes(
    labels: pd.Series, axis: ForestAxis, axis_range: FloatArray, table_width: int
) -> go.Figure:
    """Return the empty figure, with the effect on axis `x` and the text columns on `x2`."""
    wrapped_labels = [wrap(label, _LABEL_WIDTH, max_lines=2, placeholder="…") for label in labels]
    label_width = max(len(line) for lines in wrapped_labels for line in lines)
    plot_proportion = max(1 - table_width / (_FIGURE_WIDTH - label_width), _MIN_PLOT_PROPORTION)
    row_height = _ROW_HEIGHTS[max(map(len, wrapped_labels)) - 1]
    null_line = {
        "type": "line",
        "x0": axis.null_value,
        "x1": axis.null_value,
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "line": {"color": MUTED_COLOUR, "width": 1, "dash": "dash"},
    }
    return create_figure(
        row_height * (len(labels) + 1) + 84,
        xaxis={
            "range": axis_range,
            "domain": [0, plot_proportion - 0.02],
            "showline": True,
            "tickangle": 0,
            "title": escape_text(axis.title),
            **(_build_ratio_ticks(axis_range) if axis.is_ratio else {}),
        },
        xaxis2={"domain": [plot_proportion, 1], "range": [0, table_width], "visible": False},
        yaxis={
            "range": [len(labels) - 0.5, -1.5],
            "showgrid": False,
            "tickvals": np.arange(len(labels)),
            "ticktext": ["<br>".join(map(escape_text, lines)) for lines in wrapped_labels],
            "tickfont": {"size": 12},
        },
        shapes=[null_line],
        showlegend=False,
        dragmode=False,
        barmode="overlay",
    )


def _add_estimates(
    figure: go.Figure, values: FloatArray, clipped: FloatArray, colours: np.ndarray
) -> None:
    """Add the (rows, 3) estimates and limits. An arrowhead marks a limit that was clipped."""
    estimate, low, high = clipped.T
    row_indices = np.arange(len(values))
    figure.add_bar(
        base=low,
        x=high - low,
        y=row_indices,
        width=0.07,
        marker_color=colours,
        hoverinfo="skip",
        **_BAR_STYLE,
    )
    has_interval = ~np.isnan(low)
    is_clipped = (clipped != values)[:, 1:] & has_interval[:, None]
    arrow_rows, arrow_sides = is_clipped.nonzero()
    symbols = [
        *np.where(has_interval, "square", "square-open"),
        *np.array(["triangle-left", "triangle-right"])[arrow_sides],
    ]
    marker_rows = np.r_[row_indices, arrow_rows]
    figure.add_scatter(
        x=np.r_[estimate, clipped[:, 1:][is_clipped]],
        y=marker_rows,
        mode="markers",
        marker={"color": colours[marker_rows], "size": 10, "symbol": symbols},
        hoverinfo="skip",
    )


def _add_text_columns(
    figure: go.Figure, columns: Mapping[str, Sequence[str]], widths: IntArray, row_count: int
) -> None:
    entries = []
    for name, texts in columns.items():
        entries += [f"<b>{escape_text(name)}</b>", *map(escape_text, texts)]
    figure.add_scatter(
        x=np.repeat(widths.cumsum() - widths, row_count + 1),
        y=np.tile(np.arange(-1, row_count), len(columns)),
        xaxis="x2",
        mode="text",
        text=entries,
        textposition="middle right",
        textfont={"size": 12.5},
        cliponaxis=False,
        hoverinfo="skip",
    )


def _add_click_targets(
    figure: go.Figure, click_actions: pd.Series, axis_name: str, start: float, end: float
) -> None:
    """Cover each row that has a click action with a transparent bar from `start` to `end`."""
    is_clickable = click_actions.notna().to_numpy()
    figure.add_bar(
        base=start,
        x=[end - start] * is_clickable.sum(),
        y=np.flatnonzero(is_clickable),
        xaxis=axis_name,
        width=1,
        marker_color="rgba(0,0,0,0)",
        customdata=list(click_actions[is_clickable]),
        hoverinfo="none",
        **_BAR_STYLE,
    )


def _build_ratio_ticks(log_range: FloatArray) -> dict[str, object]:
    """Return the settings of a logarithmic axis whose range is `log_range`, in powers of ten."""
    span = np.ptp(log_range)
    ticks = next(ticks for max_span, ticks in _RATIO_TICKS if span < max_span)
    if span < 0.25:
        ticks = tuple(np.unique(np.round(10 ** np.linspace(log_range[0], log_range[1], 5), 2)))
    return {"type": "log", "tickvals": ticks, "tickformat": "~g"}
