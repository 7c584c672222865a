"""Save the cluster names and classes that the user enters in the name form."""

import time
from typing import Any

from dash import ALL, Dash, Input, Output, State, ctx, no_update
from dash.exceptions import PreventUpdate

from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.cluster_names import (
    save_neighbourhood_names,
    save_population_names,
)
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import (
    build_message,
    build_success_message,
    format_error,
    report_internal_error,
)
from nicheboard.dashboard.components.name_form import (
    NameFormState,
    build_class_options,
    build_name_input_id,
)
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the form's callback. It saves only changed inputs, to keep other users' edits."""

    @app.callback(
        Output("saved", "children"),
        Output("classes", "children"),
        Output("name-form-state", "data"),
        Output("renamed", "data"),
        Input(build_name_input_id(ALL, ALL), "value"),
        State("name-form-state", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (report_internal_error(error), no_update, no_update, no_update),
    )
    @AccessPolicy.MEMBERS
    def save_names(_: list[str | None], form_state: NameFormState) -> tuple[Any, ...]:
        saved_values = form_state["values"]
        current_values: dict[str, list[str]] = {kind: [] for kind in saved_values}
        for name_input in ctx.inputs_list[0]:
            current_values[name_input["id"]["entry"]].append(name_input.get("value") or "")
        # Inputs also trigger this callback when they are rendered, so compare their values.
        changes = {
            kind: _find_changed_values(saved_values[kind], values)
            for kind, values in current_values.items()
        }
        # An edit that is reverted before it was sent equals the saved value, but must be saved too.
        if len(ctx.triggered) == 1 and (input_id := ctx.triggered_id):
            changes[input_id["entry"]][input_id["number"]] = ctx.triggered[0]["value"] or ""
        if not any(changes.values()):
            raise PreventUpdate

        try:
            request = StudyRequest.from_href(service, form_state["link"])
            _save_changes(request, changes)
        except InputError as error:
            alert = build_message(f"Not saved. {format_error(error)}", is_error=True)
            return alert, no_update, no_update, no_update
        class_options = build_class_options(request.context.neighbourhoods.classes.categories)
        new_state = form_state | {"values": current_values}
        return build_success_message("Saved"), class_options, new_state, time.time()


def _find_changed_values(saved_values: list[str], current_values: list[str]) -> dict[int, str]:
    """Return the current values that differ from the saved ones, by 1-based cluster number."""
    pairs = enumerate(zip(saved_values, current_values, strict=True), start=1)
    return {number: current for number, (saved, current) in pairs if current != saved}


def _save_changes(request: StudyRequest, changes: dict[str, dict[int, str]]) -> None:
    context = request.require_permission(Permission.EDIT)
    if POPULATION in changes:
        save_population_names(context, changes[POPULATION])
    else:
        save_neighbourhood_names(context, changes["name"], changes["class"])
    request.log_action("changed", f"names: {changes}. {context.describe_clustering()}")
