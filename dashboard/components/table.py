"""Render a table as a sortable grid."""

from collections.abc import Sequence
from typing import Literal

import dash_ag_grid as dag
import pandas as pd
from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.panels.panel import Panel

_MAX_ROWS = 2_000
_MAX_VALUES = 30_000
_ROW_HEIGHT = 32
# The header, the borders and a horizontal scrollbar, in pixels.
_FRAME_HEIGHT = 58
# JavaScript that formats a float with four significant digits.
_FLOAT_FORMATTER = "params.value == null ? '' : d3.format('.4~g')(params.value)"


def build_panel_table(panel: Panel) -> list[Component]:
    """Return a grid of the panel's table, with a note if only its first rows fit."""
    table = panel.table
    row_count = min(len(table), _MAX_ROWS, _MAX_VALUES // table.shape[1])
    click_actions = panel.list_click_actions()[:row_count] if panel.list_click_actions else None
    grid = build_grid(table.head(row_count), click_actions)
    if row_count == len(table):
        return [grid]
    note = f"These are the first {row_count:,} of {len(table):,} rows. The CSV file has all."
    return [grid, html.P(note, className="caveats")]


def build_grid(
    table: pd.DataFrame,
    row_queries: Sequence[str] | None = None,
    max_height: int = 420,
    column_size: Literal["autoSize", "responsiveSizeToFit"] = "autoSize",
) -> Component:
    """Return a grid of all rows of `table`, at most `max_height` pixels high.

    `row_queries` are the rows' click actions. They become the row ids that assets/figures.js reads.
    """
    # The grid reads a dot in a field name as a path, so the fields are numbered instead.
    rows = table.set_axis([f"c{index}" for index in range(table.shape[1])], axis=1)
    column_definitions = []
    for field, column_name in zip(rows.columns, table.columns, strict=True):
        definition: dict[str, object] = {"field": field, "headerName": str(column_name)}
        if rows[field].dtype.kind == "f":
            definition["valueFormatter"] = {"function": _FLOAT_FORMATTER}
        column_definitions.append(definition)

    row_ids = list(row_queries or map(str, range(len(rows))))
    grid: Component = dag.AgGrid(
        rowData=rows.assign(row_id=row_ids).to_dict("records"),
        getRowId="params.data.row_id",
        rowClass="clickable" if row_queries else "",
        columnDefs=column_definitions,
        columnSize=column_size,
        columnSizeOptions={"scaleUpToFitGridWidth": True},
        dashGridOptions={
            "rowHeight": _ROW_HEIGHT,
            "headerHeight": 36,
            "enableCellTextSelection": True,
            # A grid below the viewport would otherwise be blank when the page is printed.
            "suppressContentVisibilityAuto": True,
        },
        style={"height": min(max_height, _FRAME_HEIGHT + _ROW_HEIGHT * len(rows)), "marginTop": 12},
    )
    return grid
