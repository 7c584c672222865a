"""Preview, create and revoke share links."""

from typing import Any

from dash import ALL, Dash, Input, Output, State, ctx, no_update
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.export.report.sections import list_possible_ids
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.alerts import build_error_message
from nicheboard.dashboard.components.callback_helpers import require_click
from nicheboard.dashboard.components.sharing.form_elements import build_excerpt_items
from nicheboard.dashboard.components.sharing.link_form import (
    LinkTarget,
    build_created_link,
    build_link_contents,
    build_preview_href,
)
from nicheboard.dashboard.components.sharing.link_list import (
    build_link_rows,
    build_revoke_button_id,
)
from nicheboard.dashboard.services.sharing_service import SharingService
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.settings import ShareLinkOptions


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callbacks of the link form and of the list of links."""

    def open_sharing_service(href: str) -> SharingService:
        return SharingService.from_request(StudyRequest.from_href(service, href))

    @app.callback(
        Output("link-preview", "href"),
        Output("link-digest", "data"),
        Output("make-link", "disabled"),
        Output("link-possible-ids", "children"),
        Output("link-ids-checked", "value"),
        Output("link-refusal", "children"),
        Input("link-preview", "n_clicks"),
        Input("link-views", "value"),
        Input("link-patients", "value"),
        State("link-target", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (no_update, None, True, None, False, build_error_message(error)),
    )
    @AccessPolicy.MEMBERS
    def prepare_link(
        click_count: int | None, selected_ids: list[str], with_patients: bool, target: LinkTarget
    ) -> tuple[Any, ...]:
        """Enable the button that creates the link once the selected views have been previewed."""
        sharing = open_sharing_service(target["link"])
        contents = build_link_contents(target, selected_ids)
        preview_href = build_preview_href(sharing.request.url, contents)
        is_previewed = bool(click_count) and ctx.triggered_id == "link-preview"
        if with_patients or not is_previewed:
            # A link to the whole study has no snapshot, so it needs no preview.
            return preview_href, None, not with_patients, None, False, None
        snapshot = sharing.build_snapshot(contents.model_copy(update={"ids_checked": True}))
        excerpts = build_excerpt_items(list_possible_ids(sharing.request.context, contents))
        return preview_href, snapshot.digest, False, excerpts, False, None

    @app.callback(
        Output("link-made", "children"),
        Input("make-link", "n_clicks"),
        State("link-label", "value"),
        State("link-days", "value"),
        State("link-patients", "value"),
        State("link-views", "value"),
        State("link-ids-checked", "value"),
        State("link-digest", "data"),
        State("link-target", "data"),
        prevent_initial_call=True,
        on_error=build_error_message,
    )
    @AccessPolicy.MEMBERS
    def create_link(
        _: int,
        label: str | None,
        days: int,
        with_patients: bool,
        selected_ids: list[str],
        ids_checked: bool,
        previewed_digest: str | None,
        target: LinkTarget,
    ) -> list[Component]:
        require_click()
        sharing = open_sharing_service(target["link"])
        options = ShareLinkOptions.parse({"label": label, "days": days, "patients": with_patients})
        snapshot = None
        if not options.patients:
            contents = build_link_contents(target, selected_ids, ids_checked)
            snapshot = sharing.build_snapshot(contents)
            if snapshot.digest != previewed_digest:
                raise InputError("These views differ from their preview. Press Preview again.")
        link, secret = sharing.create_link(options, snapshot)
        return build_created_link(link, secret)

    @app.callback(
        Output("link-list", "children"),
        Output("link-refused", "children"),
        Input(build_revoke_button_id(ALL), "n_clicks"),
        Input("link-made", "children"),
        State("links-of", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (no_update, build_error_message(error)),
    )
    @AccessPolicy.MEMBERS
    def update_link_list(
        _click_counts: object, _created_link: object, href: str
    ) -> tuple[list[Component], None]:
        """Refresh the list after a link was created, or revoke the clicked link first."""
        sharing = open_sharing_service(href)
        trigger_id = require_click()
        if isinstance(trigger_id, dict):
            sharing.revoke_link(trigger_id["revoke"])
        return build_link_rows(sharing.list_links()), None
