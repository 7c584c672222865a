"""The cards on the Studies page."""

from contextlib import suppress

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.errors import InputError, format_count
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.auth.roles import MemberRole, StudyKey
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import PageUrl

from .alerts import build_icon, build_message, format_error
from .lifecycle.study_dialogs import build_study_actions
from .navbar import build_simulated_badge

_ROLE_DESCRIPTIONS: dict[MemberRole | None, str] = {
    "owner": "Yours",
    "editor": "Shared with you, to edit",
    "viewer": "Shared with you, to view",
    None: "Open to you by a read-only link",
}


def build_study_cards(service: StudyService, principal: Principal) -> list[Component]:
    """Return a card for each study that `principal` may read, or a message if there is none."""
    if study_ids := service.list_study_ids(principal):
        return [_build_study_item(service, principal, study_id) for study_id in study_ids]
    if principal.is_local:
        return [build_message("There is no study here yet.")]
    message = "You have no study yet. Add one, or ask a colleague to share theirs with you."
    return [build_message(message)]


def _build_study_item(service: StudyService, principal: Principal, study_id: str) -> Component:
    """Return a study's card, with Rename and Delete buttons for its owner."""
    is_owner = principal.is_local  # who can also delete a study that is too damaged to open
    with suppress(InputError):
        uid = service.open_study(principal, study_id, Permission.READ).uid
        is_owner = Permission.MANAGE in principal.get_permissions(StudyKey(study_id, uid))
    card = _build_study_card(service, principal, study_id)
    actions = build_study_actions(study_id) if is_owner else None
    return html.Div([card, actions], className="study-item", key=study_id)


def _build_study_card(service: StudyService, principal: Principal, study_id: str) -> Component:
    try:
        study = service.open_study(principal, study_id, Permission.READ)
        run_ids = study.run_ids
        cohort = study.cohort
        manifest = study.read_manifest(run_ids[-1] if run_ids else None)
    except InputError as error:
        message = build_message(format_error(error))
        return html.Div([html.H2(study_id), message], className="card study-card")

    counts = {"patient": len(cohort.patients), "slide": len(cohort.slides), "cell": len(cohort)}
    lines: list[Component] = [
        html.H2([study_id, build_simulated_badge() if cohort.simulated else None]),
        html.P(" · ".join(format_count(count, noun) for noun, count in counts.items())),
        html.P(f"{format_count(len(run_ids), 'run')}, the newest on {manifest.created:%d %b %Y}"),
    ]
    href = PageUrl(study_id).path
    if damaged_count := len(study.stored_run_ids) - len(run_ids):
        lines.append(html.P(format_count(damaged_count, "damaged run"), className="damaged"))
        # The default is the newest run, which may be a damaged one.
        href = PageUrl(study_id, selection=Selection(run=manifest.id)).href
    if not principal.is_local:
        role = principal.roles.get(StudyKey(study_id, study.uid))
        lines.append(html.P(_ROLE_DESCRIPTIONS[role]))
    lines.append(html.Span(["Explore", build_icon("arrow-right")], className="explore"))
    return dcc.Link(lines, href=href, className="card study-card")
