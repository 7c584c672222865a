"""The Runs pages: train again, compare two runs, and validate a run on another cohort."""

from dataclasses import replace

from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.run_comparison import get_other_run_context
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.controls import Control
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.runs.apply_form import build_apply_form
from nicheboard.dashboard.components.runs.job_cards import build_job_area
from nicheboard.dashboard.components.runs.retrain_form import build_retrain_form
from nicheboard.dashboard.components.runs.run_list import build_run_list
from nicheboard.dashboard.components.selection_controls import build_selection_controls
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(
    90, "Runs", "Would other settings, or other patients, give the same answer?"
)
_VERSUS_CONTROL_LABELS = {"versus_run": "Against", "versus_k": "Its neighbourhoods"}


def _build_training_form(request: StudyRequest) -> Component:
    form = build_retrain_form(request) if request.has_permission(Permission.EDIT) else None
    job_area = build_job_area(request.url.study_id) if request.principal.is_member else None
    return html.Div([form, job_area, build_run_list(request)])


def _build_versus_controls(request: StudyRequest) -> list[Control]:
    """Return the controls that select the second run and its k."""
    try:
        controls = build_selection_controls(get_other_run_context(request.context), "versus_")
    except InputError:  # the panels report why there is no second run
        return []
    controls_by_field = {control.field: control for control in controls}
    return [
        replace(controls_by_field[field], label=label)
        for field, label in _VERSUS_CONTROL_LABELS.items()
    ]


PAGES = (
    PageSpec(_SECTION, path="runs", tab="Train", build_form=_build_training_form, keeps_form=True),
    PageSpec(
        _SECTION,
        path="compare-runs",
        tab="Compare runs",
        panels=("runs", "agreement", "losses"),
        build_controls=_build_versus_controls,
    ),
    PageSpec(
        _SECTION,
        path="validation",
        tab="Another cohort",
        panels=("validation", "unfamiliar"),
        build_form=build_apply_form,
    ),
)
