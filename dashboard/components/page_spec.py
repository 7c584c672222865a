"""The declaration of a study's page. Each module in pages/ lists its own in `PAGES`."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from dash.development.base_component import Component

from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest

from .controls import Control


@dataclass(frozen=True)
class NavbarSection:
    """An entry in the navbar, whose pages are its tabs.

    Attributes:
        position: sections are sorted by this. Multiples of 10 leave room for new ones.
        question: the question that the section answers, shown beside its title.
    """

    position: int
    title: str
    question: str


@dataclass(frozen=True)
class PageSpec:
    """A page of a study: its panels, and the controls that only this page needs.

    Attributes:
        path: the last segment of the page's URL. It is public, so it must never change.
        tab: the label of the page's tab. Leave it empty if the section has only this page.
        panels: the names of the panels, in display order.
        open_tables: the panels whose tables are open initially.
        build_controls: returns the page's controls.
        build_form: returns the content above the panels.
        keeps_form: whether the form keeps its input when the selection changes within a run.
        build_action: returns the button at the end of the heading.
        required_permission: without it, the page is neither linked nor rendered.
        list_carried_fields: returns the selection fields that the panels read. Those that are set
            but have no control on this page are shown as tags that the user can remove.
    """

    section: NavbarSection
    _: KW_ONLY
    path: str
    tab: str = ""
    panels: tuple[str, ...] = ()
    open_tables: tuple[str, ...] = ()
    build_controls: Callable[[StudyRequest], list[Control]] = lambda request: []
    build_form: Callable[[StudyRequest], Component | None] = lambda request: None
    keeps_form: bool = False
    build_action: Callable[[StudyRequest], Component | None] = lambda request: None
    required_permission: Permission = Permission.READ
    list_carried_fields: Callable[[AnalysisContext], Sequence[str]] = lambda context: ()

    @property
    def display_name(self) -> str:
        """The label of the page's tab, or else the title of its section."""
        return self.tab or self.section.title

    def is_accessible(self, request: StudyRequest) -> bool:
        """Return whether the request's principal has the required permission."""
        return request.has_permission(self.required_permission)
