"""The components of the Runs page that delete a run."""

from collections.abc import Callable

from dash import html
from dash.development.base_component import Component

from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.deletion_impact import describe_run_deletion
from nicheboard.dashboard.services.study_request import StudyRequest

from ..alerts import build_message


def build_deletion_popup(
    request: StudyRequest, run_id: str, run_label: str, button_id: dict[str, object]
) -> Component:
    """Return a Delete button, whose popup lists the consequences above the button `button_id`."""
    study_id = request.url.study_id
    consequences = describe_run_deletion(request.service, request.principal, study_id, run_id)
    content = [
        html.P(f"Deleting {run_label} also deletes its names and notes. This cannot be undone."),
        html.Ul([html.Li(text) for text in consequences or ["No saved view or link needs it."]]),
        html.Button(f"Delete {run_label} for good", id=button_id, className="button danger"),
    ]
    return html.Details(
        [html.Summary("Delete", className="button"), html.Div(content, className="popup-content")],
        className="popup run-deletion",
    )


def build_damaged_run_rows(
    request: StudyRequest, get_button_id: Callable[[str], dict[str, object]]
) -> list[Component]:
    """Return a list item for each run that cannot be opened, newest first."""
    study = request.context.study
    rows: list[Component] = []
    for run_id in sorted(set(study.stored_run_ids) - set(study.run_ids), reverse=True):
        message = build_message(
            f"Run {run_id} is damaged. Restore its directory from a copy, or delete it."
        )
        popup = None
        if request.has_permission(Permission.EDIT):
            popup = build_deletion_popup(request, run_id, "the damaged run", get_button_id(run_id))
        rows.append(html.Li(html.Header([message, popup]), className="damaged", key=run_id))
    return rows
