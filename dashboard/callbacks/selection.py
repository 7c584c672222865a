"""Write the changes that the user makes in a page's controls to the URL.

A change takes three steps: `sendControls` in assets/nicheboard.js stores the controls' values,
`change_selection` computes the new query string, and `applyQuery` writes it to the URL.
"""

from dataclasses import replace
from typing import Any, TypedDict

from dash import ALL, MATCH, ClientsideFunction, Dash, Input, Output, State, no_update
from dash.development.base_component import Component

from nicheboard.analysis.config.selection import Selection, get_field_spec
from nicheboard.analysis.core.errors import InputError
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.controls import (
    UNSET,
    ControlValue,
    build_control_id,
    register_free_text_options,
)
from nicheboard.dashboard.components.notices import build_invalid_value_notice
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import to_query

from .page_state import PageState, build_changed_query, build_page_request


class _ControlEvent(TypedDict):
    """The controls' `values` by field after a change, and the page state at that moment."""

    page_state: PageState
    values: dict[str, ControlValue]


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks that lead from a control to the URL."""
    register_free_text_options(app, build_control_id(MATCH, "typed"))

    # These have no outputs, so a redraw of the controls neither triggers them nor cancels a change.
    for function_name, *dependencies in (
        ("sendControls", Input(build_control_id(ALL, ALL), "value"), State("page-state", "data")),
        ("applyQuery", Input("changed-query", "data")),
        ("clearInvalidValueNotice", Input("page-state", "data")),
    ):
        function = ClientsideFunction("nicheboard", function_name)
        app.clientside_callback(function, *dependencies, prevent_initial_call=True)

    @app.callback(
        Output("changed-query", "data"),
        Output("refused-value", "children"),
        Input("changed-controls", "data"),
        prevent_initial_call=True,
    )
    @AccessPolicy.GUESTS
    def change_selection(event: _ControlEvent) -> tuple[Any, Component | None]:
        changes = _find_changes(event)
        if not changes:
            return no_update, None
        request = build_page_request(service, event["page_state"])
        try:
            context = request.context
        except InputError:  # the study was deleted or access was revoked; the page reports it
            return to_query(Selection()), None

        # An invalid value stays in its control, and must not block the changes that follow it.
        errors = _find_invalid_values(changes)
        valid_changes = {field: value for field, value in changes.items() if field not in errors}
        if not valid_changes:
            return no_update, build_invalid_value_notice(next(iter(errors.values())))

        pinned_values = {
            pinned_field: event["values"][pinned_field]
            for field in valid_changes
            for pinned_field in get_field_spec(field).pins
            if pinned_field in event["values"]
        }
        try:
            selection = Selection.parse(context.selection.model_dump() | pinned_values)
            return build_changed_query(replace(context, selection=selection), valid_changes), None
        except InputError as error:  # such as a run that was deleted since the page was rendered
            return no_update, build_invalid_value_notice(error)


def _find_changes(event: _ControlEvent) -> dict[str, object]:
    """Return the values that differ from the rendered ones. A cleared control gives None."""
    rendered_values = event["page_state"]["values"]
    return {
        field: None if value in (UNSET, "") else value
        for field, value in event["values"].items()
        if field in rendered_values and value != rendered_values[field]
    }


def _find_invalid_values(changes: dict[str, object]) -> dict[str, InputError]:
    """Validate each change separately, and return the errors by field."""
    errors = {}
    for field, value in changes.items():
        try:
            Selection.parse({field: value})
        except InputError as error:
            errors[field] = error
    return errors
