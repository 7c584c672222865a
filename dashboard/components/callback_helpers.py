"""Helpers for callbacks that respond to clicks: identify the trigger, and navigate."""

from collections.abc import Callable
from typing import Any

from dash import Dash, Input, State, ctx, set_props
from dash.exceptions import PreventUpdate

from .alerts import build_error_message


def navigate_to(href: str) -> None:
    """Navigate to `href` from a callback. Setting only the location's href would not render it."""
    path, separator, query = href.partition("?")
    set_props("url", {"pathname": path, "search": separator + query})


def require_click() -> Any:
    """Return the id of the clicked button. Stop the callback if buttons were merely rendered.

    A click during a redraw triggers all the buttons, and `ctx.triggered_id` is then just the first.
    """
    for trigger in ctx.triggered:
        if trigger["value"]:
            return ctx.triggered_prop_ids[trigger["prop_id"]]
    raise PreventUpdate


def get_trigger_id() -> Any:
    """Return the id of the triggering input, whose value a redraw may have reset.

    Stop the callback if there is none.
    """
    if ctx.triggered_id is None:
        raise PreventUpdate
    return ctx.triggered_id


def register_action(app: Dash, *dependencies: Input | State, error_id: str) -> Callable[..., Any]:
    """Return a decorator for the callback of buttons or controls that another callback redraws.

    Dash calls a callback with outputs whenever its inputs are rendered, and that call cancels a
    pending one. This callback has no outputs, so only the user triggers it. It updates the page
    with `set_props`, and its errors are shown in the component `error_id`.
    """

    def show_error(error: Exception) -> None:
        set_props(error_id, {"children": build_error_message(error)})

    return app.callback(*dependencies, prevent_initial_call=True, on_error=show_error)
