"""Elements that the sharing forms have in common."""

import dash_bootstrap_components as dbc
from dash import html
from dash.development.base_component import Component

from nicheboard.dashboard.auth.share_links import ShareLink

from ..alerts import build_aria_attributes, build_icon


def build_card(title: str, description: str, *children: Component | None) -> Component:
    """Return a card with a title and an introductory paragraph above `children`."""
    header = [html.H2(title), html.P(description, className="sentence")]
    return html.Section([*header, *children], className="card panel settings")


def build_labelled_input(label: str, widget: Component) -> Component:
    """Return a text input or menu under its label."""
    return html.Label([html.Span(label, className="control-label"), widget], className="control")


def build_copy_field(url: str, label: str) -> Component:
    """Return a read-only field with `url`, and a Copy button that assets/page.js handles."""
    url_input = dbc.Input(value=url, readonly=True)
    labelled_input = html.Label([html.Span(label, className="visually-hidden"), url_input])
    button = html.Button(
        [build_icon("clipboard"), "Copy"],
        className="button copy",
        **build_aria_attributes(live="polite"),
    )
    return html.Div([labelled_input, button], className="copyable", key=url)


def format_link_status(link: ShareLink) -> str:
    """Describe when a link expires, or why it has ended, and what it shows."""
    descriptions = {
        "live": f"Expires on {link.expires:%d %b %Y}",
        "expired": f"Expired on {link.expires:%d %b %Y}",
        "revoked": "Revoked",
        "broken": "Ended, because its run was deleted",
    }
    return f"{descriptions[link.status]}; shows {link.description}"


def build_id_confirmation(id_prefix: str) -> Component:
    """Return the list of text excerpts that may contain ids, with a checkbox to confirm them.

    A callback fills the list with `build_excerpt_items`. Both are hidden while it is empty.
    """
    checkbox = dbc.Checkbox(
        id=f"{id_prefix}-ids-checked", label="None of them is an id", value=False
    )
    return html.Div(
        [
            html.P("These numbers may be ids of patients or slides. Reword any that is one."),
            html.Ul(id=f"{id_prefix}-possible-ids"),
            checkbox,
        ],
        className="possible-ids",
    )


def build_excerpt_items(excerpts: list[str]) -> list[Component]:
    """Return the items of the list in `build_id_confirmation`."""
    return [html.Li(excerpt) for excerpt in excerpts]
