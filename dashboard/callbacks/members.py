"""Add a member to a study, change a member's role, or remove a member."""

from dash import ALL, Dash, Input, Output, State, no_update

from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.alerts import build_error_message
from nicheboard.dashboard.components.callback_helpers import require_click
from nicheboard.dashboard.components.sharing.members import (
    ASSIGNABLE_ROLES,
    build_member_rows,
    build_remove_button_id,
)
from nicheboard.dashboard.services.sharing_service import SharingService
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callback of the members card."""

    @app.callback(
        Output("members", "children"),
        Output("member-refused", "children"),
        Output("member-name", "value"),
        Input("add-member", "n_clicks"),
        Input("member-name", "n_submit"),
        Input(build_remove_button_id(ALL), "n_clicks"),
        State("member-name", "value"),
        State("member-role", "value"),
        State("members-of", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (no_update, build_error_message(error), no_update),
    )
    @AccessPolicy.MEMBERS
    def update_members(
        _add_count: object,
        _enter_count: object,
        _remove_counts: object,
        account_name: str | None,
        role_option: str,
        href: str,
    ) -> tuple[object, ...]:
        trigger_id = require_click()
        sharing = SharingService.from_request(StudyRequest.from_href(service, href))
        if isinstance(trigger_id, dict):
            sharing.set_role(trigger_id["remove-member"], None)
        else:
            sharing.set_role(account_name or "", ASSIGNABLE_ROLES[role_option])
        return build_member_rows(sharing.list_members()), None, ""
