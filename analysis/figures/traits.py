"""Small bar charts of the patients' clinical traits, in a grid."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import MUTED_COLOUR, SEQUENTIAL_SCALE

from .style import create_figure, escape_text, format_label

_COLUMN_COUNT = 3
_ROW_HEIGHT = 22
# The length of a bar at 100%, as a proportion of a column.
_FULL_BAR_LENGTH = 0.92


def plot_traits(charts: Mapping[tuple[str, str], pd.DataFrame]) -> go.Figure:
    """Plot a bar chart for each (trait, note) key of `charts`.

    Each table has a row for each bar: its `level`, `share`, `count_text` and any `click_action`.
    """
    # All charts share one pair of axes, in units of columns and rows. Each is appended to the
    # shortest column.
    column_heights = np.zeros(_COLUMN_COUNT)
    tables, titles = [], []
    for (trait, note), bars in charts.items():
        column = int(column_heights.argmin())
        top = column_heights[column]
        note_html = f'<span style="color:{MUTED_COLOUR}">{escape_text(note)}</span>'
        titles.append((column, top, f"<b>{format_label(trait, 30)}</b> {note_html}"))
        tables.append(bars.assign(x=column, y=top + 1 + np.arange(len(bars))))
        column_heights[column] += len(bars) + 1.8
    table = pd.concat(tables)

    figure = create_figure(
        _ROW_HEIGHT * column_heights.max() + 30,
        xaxis={
            "visible": False,
            "range": [0, _COLUMN_COUNT - 1 + _FULL_BAR_LENGTH],
            "fixedrange": True,
        },
        yaxis={"visible": False, "range": [column_heights.max() - 1, -0.6], "fixedrange": True},
        showlegend=False,
        barmode="overlay",
    )
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    bar_style = {"base": x, "y": y, "orientation": "h", "width": 0.86, "marker_line_width": 0}
    # A pale full-length bar lies under each bar and receives its clicks.
    figure.add_bar(
        x=np.full(len(x), _FULL_BAR_LENGTH),
        marker_color="#f1f4f7",
        customdata=list(table["click_action"]) if "click_action" in table else None,
        hoverinfo="none",
        **bar_style,
    )
    figure.add_bar(
        x=_FULL_BAR_LENGTH * table["share"],
        marker_color=SEQUENTIAL_SCALE[1],
        hoverinfo="skip",
        **bar_style,
    )
    title_x, title_y, title_texts = zip(*titles, strict=True)
    for text_x, text_y, texts, side in (
        (title_x, title_y, title_texts, "right"),
        (x + 0.015, y, [format_label(level, 26) for level in table["level"]], "right"),
        (x + _FULL_BAR_LENGTH - 0.015, y, list(table["count_text"]), "left"),
    ):
        figure.add_scatter(
            x=text_x,
            y=text_y,
            text=texts,
            mode="text",
            textposition=f"middle {side}",
            textfont={"size": 12},
            hoverinfo="skip",
        )
    return figure
