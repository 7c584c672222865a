"""The callbacks of the run list: refresh it, save names and notes, and delete runs."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from dash import ALL, MATCH, Dash, Input, Output, State, ctx, set_props
from dash.development.base_component import Component
from dash.exceptions import PreventUpdate

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.errors import InputError
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import (
    build_message,
    build_success_message,
    format_error,
    report_internal_error,
)
from nicheboard.dashboard.components.callback_helpers import (
    navigate_to,
    register_action,
    require_click,
)
from nicheboard.dashboard.components.runs.run_list import build_run_part_id, build_run_rows
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks. Their `listing` is the data of the store "runs-listed"."""

    @app.callback(
        Output("run-list", "children"),
        Output("runs-listed", "data"),
        Input("jobs-listed", "data"),
        State("runs-listed", "data"),
        prevent_initial_call=True,
    )
    @AccessPolicy.MEMBERS
    def refresh_run_list(
        _job_signature: object, listing: dict[str, Any]
    ) -> tuple[list[Component], dict[str, Any]]:
        with suppress(InputError):  # the selected run was deleted, or access was withdrawn
            request = StudyRequest.from_href(service, listing["link"])
            if (run_ids := request.context.study.stored_run_ids) != listing["runs"]:
                return build_run_rows(request), listing | {"runs": run_ids}
        raise PreventUpdate

    @app.callback(
        Output(build_run_part_id("saved", MATCH), "children"),
        Input(build_run_part_id("name", MATCH), "value"),
        Input(build_run_part_id("note", MATCH), "value"),
        State("runs-listed", "data"),
        prevent_initial_call=True,
        on_error=report_internal_error,
    )
    @AccessPolicy.MEMBERS
    def save_description(name: str | None, note: str | None, listing: dict[str, Any]) -> Component:
        if not ctx.triggered_id:
            raise PreventUpdate
        run_id, field = ctx.triggered_id["run"], ctx.triggered_id["run-part"]
        try:
            request = StudyRequest.from_href(service, listing["link"])
            study = request.require_permission(Permission.EDIT).study
            # Only the changed field is saved, so that another user's edit of the other is kept.
            change = {field: {"name": name, "note": note}[field] or ""}
            study.describe_run(run_id, **change)
            request.log_action("changed", f"the {field} of run {run_id}")
        except InputError as error:
            return build_message(f"Not saved. {format_error(error)}", is_error=True)
        return build_success_message("Saved")

    @register_action(
        app,
        Input(build_run_part_id("delete", ALL), "n_clicks"),
        State("runs-listed", "data"),
        error_id="run-refused",
    )
    @AccessPolicy.MEMBERS
    def delete_run(_click_counts: list[int | None], listing: dict[str, Any]) -> None:
        # Deletion is permanent, so the button's click count must confirm the trigger.
        run_id = require_click()["run"]
        request = StudyRequest.from_href(service, listing["link"])
        request.require_permission(Permission.EDIT).study.delete_run(run_id)
        request.log_action("changed", f"deleted run {run_id}")
        set_props("run-refused", {"children": None})
        set_props("jobs-listed", {"data": run_id})
        url = request.url
        if run_id == url.selection.run:
            url = replace(url, selection=Selection())
        # A URL that differs from the current one makes the browser rebuild the run menu.
        navigate_to(f"{url.href}&deleted={run_id}")
