"""Tell members that a study is being shown without some of its notes."""

from dash import html
from dash.development.base_component import Component

from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest

from ..alerts import build_error_message


def build_damage_notice(request: StudyRequest) -> Component | None:
    """Return an alert for each damaged notes file. Damaged runs are listed on the Runs page."""
    if not request.has_permission(Permission.APPLY):  # which members have and link holders lack
        return None
    alerts = [
        build_error_message(error)
        for error in request.context.study.find_damaged_parts()
        if error.part.startswith("notes/")
    ]
    return html.Div(alerts, className="damage-notice") if alerts else None
