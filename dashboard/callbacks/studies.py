"""The callbacks of the Studies page: refresh its cards, and rename or delete a study."""

import time
from pathlib import Path

from dash import ALL, Dash, Input, Output, State, set_props
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.jobs.lifecycle.studies import delete_study, rename_study
from nicheboard.analysis.jobs.lifecycle.team_records import Actor
from nicheboard.dashboard.auth.audit_log import NO_STUDY
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.components.alerts import build_error_message, build_message
from nicheboard.dashboard.components.callback_helpers import (
    get_trigger_id,
    navigate_to,
    register_action,
    require_click,
)
from nicheboard.dashboard.components.lifecycle.study_dialogs import (
    STUDIES_CHANGED,
    StudyAction,
    StudyDialogState,
    build_delete_dialog,
    build_rename_dialog,
    build_study_action_id,
)
from nicheboard.dashboard.components.study_cards import build_study_cards
from nicheboard.dashboard.services.deletion_impact import describe_study_deletion
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import PageUrl, parse_followed_study


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks of the study cards and of their dialogs."""

    @app.callback(
        Output("study-cards", "children"),
        Input("jobs-listed", "data"),
        Input(STUDIES_CHANGED, "data"),
        State("studies-listed", "data"),
        State("url", "search"),
        prevent_initial_call=True,
    )
    @AccessPolicy.MEMBERS
    def refresh_study_cards(
        _jobs: object, _change_time: object, initial_study_ids: list[str], search: str | None
    ) -> list[Component]:
        """Refresh the cards, and open the study that the user is waiting for once it exists."""
        principal = service.get_principal()
        study_ids = service.list_study_ids(principal)
        awaited_id = parse_followed_study(search or "")
        if not awaited_id and study_ids and not initial_study_ids:
            awaited_id = study_ids[0]  # the very first study, such as the demo
        if awaited_id and awaited_id in study_ids:
            navigate_to(_get_landing_href(service, principal, awaited_id))
        return build_study_cards(service, principal)

    @register_action(
        app, Input(build_study_action_id(ALL, ALL), "n_clicks"), error_id="study-dialog"
    )
    @AccessPolicy.MEMBERS
    def open_dialog(_: list[int | None]) -> None:
        button_id = get_trigger_id()
        study_id = button_id["study"]
        directory, uid = _authorise_study_action(service, study_id)
        if button_id["study-action"] == StudyAction.RENAME:
            dialog = build_rename_dialog(study_id, uid)
        else:
            impact = describe_study_deletion(service, service.get_principal(), study_id, directory)
            dialog = build_delete_dialog(study_id, uid, impact)
        set_props("study-dialog", {"children": dialog})

    @app.callback(
        Output("study-dialog-error", "children"),
        Input("study-dialog-submit", "n_clicks"),
        Input("study-dialog-text", "n_submit"),
        Input("study-dialog-cancel", "n_clicks"),
        State("study-dialog-text", "value"),
        State("study-dialog-state", "data"),
        prevent_initial_call=True,
        on_error=build_error_message,
    )
    @AccessPolicy.MEMBERS
    def submit_dialog(
        _submit_count: object,
        _enter_count: object,
        _cancel_count: object,
        text: str | None,
        state: StudyDialogState,
    ) -> None:
        outcome = None
        if require_click() != "study-dialog-cancel":
            outcome = build_message(_apply_study_action(service, state, (text or "").strip()))
            set_props(STUDIES_CHANGED, {"data": time.time()})
        set_props("study-dialog", {"children": outcome})


def _get_landing_href(service: StudyService, principal: Principal, study_id: str) -> str:
    """A study created by applying a model opens at its validation, any other at its overview."""
    origin = service.open_study(principal, study_id, Permission.READ).read_manifest().origin
    if origin:
        return PageUrl(study_id, "validation", origin.finding.to_selection()).href
    return PageUrl(study_id).path


def _apply_study_action(service: StudyService, state: StudyDialogState, text: str) -> str:
    """Rename the study to `text`, or delete it if `text` is its name. Return a confirmation."""
    study_id = state["study_id"]
    directory, uid = _authorise_study_action(service, study_id)
    if uid != state["uid"]:
        raise InputError(f"Another study is now called {study_id}. Reload the page.")
    principal = service.get_principal()
    actor_name = principal.account.name if principal.account else principal.get_audit_name(NO_STUDY)
    actor = Actor(actor_name, principal.ip_address)
    if state["action"] == StudyAction.RENAME:
        rename_study(directory, text, actor=actor)
        return f"The study {study_id} is now called {text}."
    delete_study(directory, confirm=text, actor=actor)
    return f"The study {study_id} was deleted."


def _authorise_study_action(service: StudyService, study_id: str) -> tuple[Path, str | None]:
    """Return the directory and uid of a study, if the current principal may rename or delete it."""
    principal = service.get_principal()
    try:
        uid = service.open_study(principal, study_id, Permission.MANAGE).uid
    except InputError:
        # The local user can delete a study that is too damaged to open.
        if not (principal.is_local and study_id in service.list_study_ids(principal)):
            raise
        uid = None
    if not service.can_add_study(principal):
        raise InputError(
            "This server shows one study, and runs in its directory. To rename or delete it here, "
            "serve the parent directory."
        )
    return service.directory.resolve() / study_id, uid
