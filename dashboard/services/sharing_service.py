"""Manage a study's members and share links, and read its audit log."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import (
    InputError,
    PermissionDeniedError,
    format_list,
    quote_name,
)
from nicheboard.analysis.export.report.document import render_report
from nicheboard.analysis.panels.catalogue import get_panel_spec
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.auth.roles import MemberRole
from nicheboard.dashboard.auth.share_links import LinkSnapshot, ShareLink
from nicheboard.dashboard.auth.team import Team
from nicheboard.dashboard.settings import ShareLinkOptions
from nicheboard.dashboard.urls import to_query

from .study_request import StudyRequest
from .study_service import StudyService, open_team

_MAX_LISTED_TITLES = 5


@dataclass(frozen=True)
class SharingService:
    """An owner's operations on the study of `request`, for pages and the command line.

    Always construct it with `from_request`, which checks the permission.
    """

    request: StudyRequest
    team: Team

    @classmethod
    def from_request(cls, request: StudyRequest) -> Self:
        """Return the service if the principal is an owner of the study or the local user."""
        request.require_permission(Permission.MANAGE)
        if request.service.team is None:
            raise InputError(
                "This server has no accounts. To share a study, restart it with sign-in enabled.",
                options=["sign_in"],
            )
        return cls(request, request.service.team)

    def list_members(self) -> dict[str, MemberRole]:
        """Return the role of each member by account name."""
        return self.team.roles.get_study_roles(self.request.study_key)

    def set_role(self, account_name: str, role: MemberRole | None) -> None:
        """Set an account's role, or remove it if None. Only the local user may change owners."""
        account = self.team.accounts.find_account(account_name)
        current_role = self.list_members().get(account.name)
        if "owner" in (role, current_role) and not self.request.principal.is_local:
            raise PermissionDeniedError(
                "Only whoever runs this server can change a study's owners."
            )
        self.team.roles.set_role(self.request.study_key, account, role)
        detail = f"made {account.name} {role}" if role else f"removed {account.name}"
        self.request.log_action("shared", detail)

    def list_links(self) -> list[ShareLink]:
        """Return the study's share links, newest first."""
        return self.team.links.list_study_links(self.request.study_key)

    def build_snapshot(self, contents: ReportContents) -> LinkSnapshot:
        """Render the panels and saved views in `contents` as the snapshot of a link."""
        if contents.is_default:
            raise InputError("Tick at least one view for the link to show.")
        context = self.request.context
        titles = [get_panel_spec(name).title for name in contents.panels]
        titles += [context.study.get_view(view_id).title for view_id in contents.views]
        title_list = format_list(map(quote_name, titles), _MAX_LISTED_TITLES)
        return LinkSnapshot(title_list, render_report(context, contents))

    def create_link(
        self, options: ShareLinkOptions, snapshot: LinkSnapshot | None
    ) -> tuple[ShareLink, str]:
        """Create a link that starts at the request's URL, and return it with its secret."""
        request, context = self.request, self.request.context
        # Evaluating the filters raises if they are invalid, before a link to them is stored.
        _ = context.patients
        if context.slide_conditions:
            _ = context.slides
        if options.patients and context.selection.versus_study:
            raise InputError("A link opens one study, and this view names two. Choose This study.")

        query = to_query(context.resolve_selection())
        link, secret = self.team.links.create_link(
            request.study_key, request.url.page, query, options, request.principal.account, snapshot
        )
        detail = f"made {link} for {options.days} days, which shows {link.description}"
        request.log_action("shared", detail)
        return link, secret

    def revoke_link(self, link_id: str) -> None:
        """Revoke one of the study's links."""
        self.team.links.revoke_link(self.request.study_key, link_id)
        self.request.log_action("shared", f"revoked link {link_id}")

    def read_audit_log(self, max_rows: int = -1) -> pd.DataFrame:
        """Return the study's audit log, newest first. A negative `max_rows` means no limit."""
        return self.team.audit_log.read_table(self.request.study_key, max_rows)


def report_unowned_studies(directory: Path) -> None:
    """Print the studies in `directory` that have no owner to stderr, if there are any."""
    if study_ids := StudyService(directory, team=open_team(directory)).list_unowned_studies():
        print(
            f"Without an owner: {format_list(study_ids)}. Give each one with: "
            "nicheboard share STUDY NAME --role owner",
            file=sys.stderr,
        )
