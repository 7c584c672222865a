"""A panel's card: its title, help, sentence, figure, caveats, table and download buttons."""

from collections.abc import Callable, Iterable
from typing import Any

from dash import dcc, html
from dash.development.base_component import Component
from plotly.graph_objects import Figure

from nicheboard.analysis.export.tables import MAX_EXCEL_ROWS
from nicheboard.analysis.figures.style import MIN_FIGURE_WIDTH, build_plot_config
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.panel import STATUS_DESCRIPTIONS, Panel, PanelItem, PanelLink
from nicheboard.dashboard.urls import PageUrl

from .alerts import build_aria_attributes, build_icon

_STATUS_ICONS = {
    "sound": "check-circle-fill",
    "doubtful": "exclamation-triangle-fill",
    "holds": "star-fill",
}
_DEFAULT_STATUS_ICON = "dash-circle"
_IMAGE_TOOLTIPS = {"svg": "The figure, as an editable image", "png": "The figure, at 300 dpi"}
# The panel with one row per cell, which can also be downloaded as AnnData.
_CELL_TABLE_PANEL = "cells"


def build_panel_part_id(part: str, panel_name: object) -> dict[str, object]:
    """Return the id of a part of a panel's card. `panel_name` may be a wildcard."""
    return {"part": part, "panel": panel_name}


def build_panel_card(panel_name: str, is_table_open: bool) -> Component:
    """Return a panel's empty card, which callbacks/panels.py fills in."""
    spec = PANELS[panel_name]
    help_button = html.Summary([build_icon("question-circle"), "Help"], className="action")
    help_text = html.P(f"{spec.help} {spec.click_help}".strip())
    actions = [
        html.Details([help_button, help_text], className="help"),
        html.Button(
            [build_icon("table"), "Table"],
            id=build_panel_part_id("toggle", panel_name),
            n_clicks=int(is_table_open),  # the table is open after an odd number of clicks
            className="action needs-result",
        ),
        html.Div(
            id=build_panel_part_id("downloads", panel_name), className="downloads needs-result"
        ),
    ]
    placeholder = html.Div("Loading…", className="loading-placeholder", role="status")
    return html.Section(
        [
            html.Header([html.H2(spec.title), html.Div(actions, className="actions")]),
            html.Div(
                placeholder, id=build_panel_part_id("body", panel_name), className="panel-body"
            ),
            html.Div(id=build_panel_part_id("table", panel_name), className="panel-table"),
            html.Div(id=build_panel_part_id("notes", panel_name), className="panel-notes"),
            # Holds the page state while the table is open, which requests the table.
            dcc.Store(id=build_panel_part_id("table-request", panel_name)),
        ],
        id=f"panel-{panel_name}",
        className="card panel",
    )


def build_panel_body(
    panel: Panel, panel_name: str, get_href: Callable[[PanelLink], str]
) -> list[Component]:
    """Return the panel's sentence, items, figure and links. `get_href` resolves each link."""
    body: list[Component] = [html.P(panel.sentence, className="sentence")]
    if panel.items:
        body.append(build_item_list(panel.items, get_href))
    if panel.figure:
        graph_id = build_panel_part_id("figure", panel_name)
        body.append(build_graph(panel.figure, graph_id, panel.title))
    if panel.links:
        links = [_build_link(link, get_href) for link in panel.links]
        body.append(html.P(links, className="links"))
    return body


def build_panel_downloads(
    panel: Panel, panel_name: str, url: PageUrl, file_stem: str
) -> list[Component]:
    """Return the download buttons. assets/export.js renders the images in the browser."""

    def build_table_link(label: str, extension: str, tooltip: str = "The table") -> Component:
        href = url.build_table_href(panel_name, extension)
        return html.A(label, href=href, className="action", title=tooltip)

    buttons = [build_icon("download")]
    if panel.figure:
        buttons += [
            html.Button(
                extension.upper(),
                className="action",
                value=f"{file_stem}.{extension}",
                title=tooltip,
            )
            for extension, tooltip in _IMAGE_TOOLTIPS.items()
        ]
    buttons.append(build_table_link("CSV", "csv"))
    if len(panel.table_source) <= MAX_EXCEL_ROWS:
        buttons.append(build_table_link("Excel", "xlsx"))
    if panel_name == _CELL_TABLE_PANEL:
        tooltip = "The cells with their markers, labels and embedding, for scanpy"
        buttons.append(build_table_link("AnnData", "h5ad", tooltip))
    return buttons


def build_panel_notes(panel: Panel) -> Component:
    """Return the exclusions, caveats and click hint, as small print below a figure or items."""
    notes = [html.Li(note) for note in (*panel.left_out, *panel.caveats, panel.click_hint) if note]
    return html.Ul(notes, className="caveats" if panel.figure or panel.items else "notices")


def build_item_list(
    items: Iterable[PanelItem], get_href: Callable[[PanelLink], str] = str
) -> Component:
    """Return a list of counts, checks or findings. `get_href` resolves the items' links."""
    return html.Ul([_build_item(item, get_href) for item in items], className="items")


def build_graph(
    figure: Figure, graph_id: Any, title: str, min_width: int = MIN_FIGURE_WIDTH
) -> Component:
    """Return `figure` in a container that scrolls horizontally below `min_width` pixels."""
    figure_data = figure.to_dict()
    layout = figure_data["layout"]
    meta = layout.get("meta", {})
    config: Any = build_plot_config(meta)
    style = {
        "height": layout["height"],
        "--height": f"{layout['height']}px",
        "minWidth": max(min_width, meta.get("min_width", 0)),
    }
    return html.Div(
        dcc.Graph(graph_id, figure=figure_data, config=config, style=style),
        className="figure",
        role="figure",
        tabIndex=0,
        **build_aria_attributes(label=title),
    )


def _build_link(link: PanelLink, get_href: Callable[[PanelLink], str]) -> Component:
    return dcc.Link(
        [link.text, build_icon("arrow-right")], href=get_href(link), className="arrow-link"
    )


def _build_item(item: PanelItem, get_href: Callable[[PanelLink], str]) -> Component:
    text: list[Component | str] = [item.text]
    if item.link:
        text += [" ", _build_link(item.link, get_href)]
    children: list[Component] = [html.Strong(item.title), html.Span(text)]
    if description := STATUS_DESCRIPTIONS.get(item.status):
        icon_name = _STATUS_ICONS.get(item.status, _DEFAULT_STATUS_ICON)
        icon = html.I(
            className=f"bi bi-{icon_name}",
            role="img",
            title=description,
            **build_aria_attributes(label=description),
        )
        children.insert(0, icon)
    return html.Li(children, className=item.status)
