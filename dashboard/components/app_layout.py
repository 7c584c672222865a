"""The static layout of the app: the empty regions and the stores that callbacks fill."""

from dash import dcc, html
from dash.development.base_component import Component

from .alerts import build_aria_attributes
from .navbar import build_brand_link

_OFFLINE_MESSAGE = (
    "The server does not answer, so this page is out of date. Keep it open: what you type is not "
    "saved yet, and will be as soon as the server is back."
)
_STORE_IDS = (
    "page-state",  # the PageState of the displayed page
    "click-event",  # the latest ClickEvent in a figure or table
    "scroll-target",  # the panel to scroll to after that click
    "renamed",  # changes when names or gene lists are edited, which refreshes the panels
    "changed-controls",  # the controls' values after the user changed one
    "changed-query",  # the query string that results from that change
    # The stores of the background callback that follows jobs; see callbacks/job_progress.py.
    "jobs-follow",
    "jobs-progress",
    "jobs-report",
)


def build_app_layout() -> Component:
    """Return the layout that every page is rendered into. It contains no study data."""
    main = html.Main([html.Div(id="form"), html.Div(id="content")], id="main", tabIndex=-1)
    return html.Div(
        [
            dcc.Location(id="url", refresh=False),
            *(dcc.Store(id=store_id) for store_id in _STORE_IDS),
            html.Button("Skip to the results", className="skip visually-hidden-focusable"),
            html.Div(_OFFLINE_MESSAGE, id="offline", role="alert", hidden=True),
            html.Div([html.Div(id="dropped"), html.Div(id="refused-value")], id="notices"),
            html.Header(build_brand_link(), id="top-bar"),
            html.Section(id="head", **build_aria_attributes(label="Selection")),
            html.Div([html.Aside(id="side"), main], id="body"),
        ]
    )
