"""The cards that show a study's members and its audit log."""

from collections.abc import Mapping
from typing import Final

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.panels.panel import Panel
from nicheboard.dashboard.auth.roles import MemberRole
from nicheboard.dashboard.services.sharing_service import SharingService
from nicheboard.dashboard.services.study_request import StudyRequest

from ..alerts import build_aria_attributes
from ..table import build_panel_table
from .form_elements import build_card, build_labelled_input

# The options of the role menu. Only the operator can make someone an owner.
ASSIGNABLE_ROLES: Final[dict[str, MemberRole]] = {"Viewer": "viewer", "Editor": "editor"}
_MAX_LOG_ENTRIES = 2_000


def build_remove_button_id(account_name: object) -> dict[str, object]:
    """Return the id of the button that removes a member. `account_name` may be a wildcard."""
    return {"remove-member": account_name}


def build_members_card(request: StudyRequest) -> Component:
    """Return the list of members, and the form that adds one or changes a role."""
    members = SharingService.from_request(request).list_members()
    name_input = dbc.Input(id="member-name", placeholder="Their account", autoComplete="off")
    role_menu = dbc.Select(id="member-role", options=list(ASSIGNABLE_ROLES), value="Viewer")
    form = [
        build_labelled_input("Name", name_input),
        build_labelled_input("Role", role_menu),
        html.Button("Add or change", id="add-member", className="button primary"),
    ]
    return build_card(
        "People",
        "A viewer can see and download everything except the archive, including patient-level "
        "data. An editor can also name clusters, save views, train and delete runs, and replace "
        "the clinical table.",
        html.Ul(build_member_rows(members), id="members", className="rows"),
        html.Div(form, className="controls submit-row"),
        html.Div(id="member-refused"),
        dcc.Store(id="members-of", data=request.resolved_url.href),
    )


def build_member_rows(roles_by_name: Mapping[str, MemberRole]) -> list[Component]:
    """Return a list item for each member, with a Remove button for all but owners."""
    return [_build_member_row(name, role) for name, role in roles_by_name.items()]


def build_audit_log_card(request: StudyRequest) -> Component:
    """Return the latest entries of the study's audit log."""
    sharing = SharingService.from_request(request)
    entries = sharing.read_audit_log(_MAX_LOG_ENTRIES).drop(columns="study")
    description = (
        f"Who opened, changed or exported what: the latest {len(entries):,} entries, with times "
        "in UTC. Repeated views of a page are logged once in ten minutes."
    )
    table = html.Div(build_panel_table(Panel("", entries)), className="panel-table")
    return build_card("Activity", description, table)


def _build_member_row(account_name: str, role: MemberRole) -> Component:
    remove_button = None
    if role != "owner":
        remove_button = html.Button(
            "Remove",
            id=build_remove_button_id(account_name),
            className="button",
            **build_aria_attributes(label=f"Remove {account_name}"),
        )
    children = [html.Strong(account_name), html.Span(role.title()), remove_button]
    return html.Li(children, key=account_name)
