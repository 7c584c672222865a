"""The state of the displayed page, which callbacks read from the store "page-state"."""

from contextlib import suppress
from typing import TypedDict

from dash.exceptions import PreventUpdate

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.transitions import apply_selection_changes
from nicheboard.dashboard.components.controls import ControlValue
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import parse_url, to_query


class PageState(TypedDict):
    """The resolved URL of the displayed page, its title, and its controls' `values` by field.

    It comes back from the browser, so it is untrusted and is validated like any URL.
    """

    pathname: str
    search: str
    title: str
    values: dict[str, ControlValue]


def build_page_request(service: StudyService, page_state: PageState | None) -> StudyRequest:
    """Return the request for the displayed page. Stop the callback if no study is displayed."""
    if not page_state:
        raise PreventUpdate
    url = parse_url(page_state["pathname"], page_state["search"])
    return StudyRequest(service, service.get_principal(), url)


def build_changed_query(context: AnalysisContext, changes: dict[str, object]) -> str:
    """Apply `changes` to the selection of `context`, and return the resolved query string."""
    changed_context = apply_selection_changes(context, **changes)
    with suppress(InputError):  # the page that the query opens reports the error
        return to_query(changed_context.resolve_selection())
    return to_query(changed_context.selection)
