"""Find a study's saved views, and summarise them for display."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nicheboard.analysis.core.errors import format_list
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.results.run_labels import format_clustering_label
from nicheboard.analysis.storage.views import SavedView

from .study_request import StudyRequest


@dataclass(frozen=True)
class SavedViewSummary:
    """A row of the list of saved views. `details` name its panel, selection, author and date."""

    id: str
    title: str
    note: str
    details: tuple[str, ...]


def summarise_saved_views(request: StudyRequest) -> list[SavedViewSummary]:
    """Return a summary of each saved view of the study, newest first."""
    return [_summarise_view(request, view) for view in reversed(request.context.study.views)]


def find_displayed_views(request: StudyRequest, panel_names: Sequence[str]) -> list[SavedView]:
    """Return the saved view that the page was opened from, or else all that match the page.

    A view matches if it has the page's selection and its first panel is in `panel_names`.
    """
    matches = [
        view
        for view in request.context.study.views
        if view.selection == request.resolved_url.selection and view.panels[0] in panel_names
    ]
    return [view for view in matches if view.id == request.url.view_id] or matches


def _summarise_view(request: StudyRequest, view: SavedView) -> SavedViewSummary:
    byline = f" by {view.author}" if view.author else ""
    details = (
        PANELS[view.panels[0]].title,
        *_describe_selection(view),
        format_clustering_label(replace(request.context, selection=view.selection)),
        f"saved{byline} on {view.created:%d %b %Y}",
    )
    return SavedViewSummary(view.id, view.title, view.note, details)


def _describe_selection(view: SavedView) -> list[str]:
    """Return a phrase for each of the main choices that `view` makes, such as "by stage"."""
    selection = view.selection
    values_by_prefix = {
        "by": selection.by,
        "adjusted for": format_list(selection.covariates),
        "with": format_list((*selection.where, *selection.subset)),
        "slide": selection.slide if "tissue" in view.panels else None,
    }
    return [f"{prefix} {value}" for prefix, value in values_by_prefix.items() if value]
