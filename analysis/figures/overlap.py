"""A heatmap of observed against expected overlaps between two families of groups."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import DIVERGING_SCALE
from nicheboard.analysis.core.number_formats import format_p_value, format_ratio

from .style import build_category_axis, build_colour_bar, create_figure, escape_text

_ROW_HEIGHT = 26
# With more columns, a square has no room for its count.
_MAX_LABELLED_COLUMNS = 16
_HOVER_COLUMNS = ["both", "n_first", "expected", "q", "odds_ratio", "ci_low", "ci_high"]


def plot_overlap_heatmap(tests: pd.DataFrame, row_title: str, column_title: str) -> go.Figure:
    """Plot the result of `run_overlap_tests`, with its first groups as columns.

    Each square shows the count `both` and the text of an additional column, `mark`. A square whose
    count is missing, because it is withheld, shows only its mark.
    """
    columns, rows = tests.index.unique(0), tests.index.unique(1)

    def to_grid(values: pd.Series, fill_value: float | str) -> list[list[object]]:
        grid = values.astype(object).unstack(0).loc[rows, columns]
        return list(grid.where(grid.notna(), fill_value).to_numpy().tolist())

    # A pseudocount of 0.5 keeps the log ratio of an empty square finite.
    log_ratios = np.log2((tests["both"].astype(float) + 0.5) / (tests["expected"] + 0.5))
    hover_texts = [
        _format_hover_text(*test) for test in tests[_HOVER_COLUMNS].itertuples(index=False)
    ]
    labels = tests["mark"]
    if len(columns) <= _MAX_LABELLED_COLUMNS:
        labels = (tests["both"].astype("string").fillna("") + " " + labels).str.strip()

    figure = create_figure(
        max(len(rows) * _ROW_HEIGHT, 200) + 80,
        margin={"t": 70},
        xaxis=build_category_axis(columns) | {"side": "top", "title": escape_text(column_title)},
        yaxis=build_category_axis(rows)
        | {"autorange": "reversed", "title": escape_text(row_title)},
    )
    ticks = {"tickvals": [-2, -1, 0, 1, 2], "ticktext": ["¼", "½", "1", "2", "4"]}
    return figure.add_heatmap(
        z=to_grid(pd.Series(log_ratios).fillna(0), 0),
        x=[escape_text(name) for name in columns],
        y=[escape_text(name) for name in rows],
        text=to_grid(labels, ""),
        texttemplate="%{text}",
        textfont={"size": 13},
        hovertext=to_grid(pd.Series(hover_texts, tests.index), ""),
        colorscale=DIVERGING_SCALE,
        zmin=-2,
        zmax=2,
        xgap=2,
        ygap=2,
        colorbar=build_colour_bar("Observed / expected", **ticks),
        hovertemplate="%{x} and %{y}<br>%{hovertext}<extra></extra>",
    )


def _format_hover_text(
    count: float, group_size: float, expected: float, q: float, *odds_ratio: float
) -> str:
    """Describe one test. `odds_ratio` is the estimate, followed by its confidence limits."""
    if pd.isna(count):
        return "Count withheld"
    lines = [f"{count} of {group_size}, where chance gives {expected:.1f}"]
    if not np.isnan(odds_ratio[0]):
        lines.append(f"Odds ratio {format_ratio(*odds_ratio)}")
    return "<br>".join([*lines, f"q: {escape_text(format_p_value(q))}"])
