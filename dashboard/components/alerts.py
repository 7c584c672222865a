"""Status and error messages, and the icon and ARIA helpers that they are built with."""

import time
from collections.abc import Mapping
from typing import Any

import flask
from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import InputError, quote_name
from nicheboard.dashboard.components.control_labels import CONTROL_LABELS

_INTERNAL_ERROR_MESSAGE = (
    "Nicheboard failed here, and your study is unharmed. The server's log has the cause. "
    "Try another selection, and please report it."
)
_ENDPOINT_COLUMNS_HINT = 'Editors can do so with "Update the clinical table" on the Overview page.'


def format_error(error: InputError, labels: Mapping[str, str] = CONTROL_LABELS) -> str:
    """Return the text of `error` for a page, naming its options by their controls' labels.

    `labels` maps an option's Python keyword to a label; a form passes its own. Options without a
    control are omitted. Never show `str(error)` on a page: it names Python keywords.
    """
    if labels is CONTROL_LABELS and "time" in error.options:
        # Only the clinical table's form sets an endpoint's columns. The "Endpoint" control selects
        # among valid endpoints, and is not rendered after such an error.
        return f"{error.message} {_ENDPOINT_COLUMNS_HINT}"
    return error.format_message(
        lambda option: quote_name(labels[option]) if option in labels else None
    )


def build_error_message(error: Exception, labels: Mapping[str, str] = CONTROL_LABELS) -> Component:
    """Return an alert for any exception. Only an `InputError` has its text shown."""
    if isinstance(error, InputError):
        return build_message(format_error(error, labels), is_error=True)
    return report_internal_error(error)


def report_internal_error(error: Exception) -> Component:
    """Log an unexpected exception and return a generic alert, as its text could name a patient."""
    flask.current_app.logger.error("A callback raised an unexpected exception.", exc_info=error)
    return build_message(_INTERNAL_ERROR_MESSAGE, is_error=True)


def build_message(text: str, *links: Component, is_error: bool = False) -> Component:
    """Return a status message, or an alert if `is_error`, followed by `links`."""
    icon_name, role = ("exclamation-octagon", "alert") if is_error else ("info-circle", "status")
    return html.Div([build_icon(icon_name), html.P(text), *links], className="message", role=role)


def build_success_message(text: str) -> Component:
    """Return a confirmation that disappears after a few seconds."""
    # A new key makes React remount the element, which restarts its CSS animation.
    return html.Span(
        [build_icon("check-lg"), text], className="success-message", key=str(time.time())
    )


def build_hidden_panel_body() -> Component:
    """Return the marker element by which style.css hides a panel that does not apply."""
    return html.Div(className="inapplicable")


def build_icon(name: str) -> Component:
    """Return the Bootstrap icon `name`, hidden from screen readers."""
    return html.I(className=f"bi bi-{name}", **build_aria_attributes(hidden="true"))


def build_aria_attributes(**attributes: str) -> dict[str, Any]:
    """Prefix each keyword with `aria-`, which a Python keyword argument cannot contain."""
    return {f"aria-{name}": value for name, value in attributes.items()}
