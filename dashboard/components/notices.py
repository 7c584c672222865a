"""Floating notices that a choice was dropped or invalid. Scrolling cannot hide them."""

import uuid

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.field_spec import Partition
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.transitions import find_changed_partitions, find_dropped_choices

from .alerts import format_error
from .field_labels import format_choice


def build_dropped_notice(
    before: AnalysisContext, after: AnalysisContext, undo_href: str
) -> Component | None:
    """Return a notice of the choices that the change from `before` to `after` dropped, if any."""
    dropped_choices = find_dropped_choices(before, after)
    if not dropped_choices:
        return None
    changed_partitions = find_changed_partitions(before, after)
    # The first partition causes the later ones to change: new neighbourhoods give new slide groups.
    cause = next((partition for partition in Partition if partition in changed_partitions), None)
    opening = f"The {cause.value} changed, and" if cause else "With this change,"
    subject = "this choice was" if len(dropped_choices) == 1 else "these choices were"
    return _build_notice(
        "dropped",
        html.P(f"{opening} {subject} removed:"),
        html.Ul([html.Li(format_choice(before, choice)) for choice in dropped_choices]),
        dcc.Link("Undo", href=undo_href),
    )


def build_invalid_value_notice(error: InputError) -> Component:
    """Return a notice that a control's value was not applied because of `error`."""
    return _build_notice("refused", html.P(f"This value was not applied: {format_error(error)}"))


def _build_notice(class_name: str, *children: Component) -> Component:
    # A new key remounts the alert, so that it appears even if an earlier one was dismissed.
    key = uuid.uuid4().hex
    alert: Component = dbc.Alert(
        children, className=class_name, dismissable=True, is_open=True, key=key
    )
    return alert
