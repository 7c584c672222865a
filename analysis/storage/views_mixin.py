"""The part of `Study` that stores saved views."""

from collections.abc import Callable
from functools import cached_property

from nicheboard.analysis.config.limits import MAX_VIEWS
from nicheboard.analysis.core.errors import InputError, format_list, quote_name

from .notes_mixin import NotesMixin
from .views import VIEWS_FORMAT, SavedView, get_views_path


class ViewsMixin(NotesMixin):
    """The saved views of all runs, which are stored as one notes file for each run."""

    @cached_property
    def views(self) -> list[SavedView]:
        """The saved views of all runs, oldest first."""
        views = [
            view
            for run_id in self.run_ids
            for view in self._read_notes(VIEWS_FORMAT, get_views_path(run_id))
        ]
        return sorted(views, key=lambda view: view.created)

    def get_view(self, name: str) -> SavedView:
        """Return the saved view whose id or title is `name`."""
        for view in self.views:
            if name in (view.id, view.title):
                return view
        titles = format_list(quote_name(view.title) for view in self.views) or "none"
        raise InputError(f'The study {self.name} has no saved view "{name}". It has {titles}.')

    def add_view(self, view: SavedView) -> None:
        """Store `view` with the run that its selection names."""
        if len(self.views) >= MAX_VIEWS:
            raise InputError(f"A study holds {MAX_VIEWS} saved views. Delete some first.")
        self._validate_title(view.title, view.id)
        self._update_views(view.selection.run, lambda views: [*views, view])

    def describe_view(
        self, view_id: str, title: str | None = None, note: str | None = None
    ) -> None:
        """Set a saved view's `title` or `note`. None leaves a value unchanged."""
        if title is not None:
            self._validate_title(title, view_id)
        texts = {"title": title, "note": note}
        changes = {name: text for name, text in texts.items() if text is not None}
        self._update_view(view_id, lambda view: SavedView.parse(dict(view) | changes))

    def update_view_selection(self, view_id: str, **changes: object) -> None:
        """Replace the fields in `changes` of a saved view's selection."""
        selection = self.get_view(view_id).selection.model_copy(update=changes)
        self._update_view(view_id, lambda view: view.model_copy(update={"selection": selection}))

    def delete_view(self, view_id: str) -> None:
        """Delete a saved view."""
        run_id = self.get_view(view_id).selection.run
        self._update_views(run_id, lambda views: [view for view in views if view.id != view_id])

    def _validate_title(self, title: str, view_id: str) -> None:
        if not title.strip():
            raise InputError("A saved view needs a title. Type one.")
        if any(view.title == title and view.id != view_id for view in self.views):
            raise InputError(f'There is already a saved view "{title}". Give it another title.')

    def _update_view(self, view_id: str, change: Callable[[SavedView], SavedView]) -> None:
        self._update_views(
            self.get_view(view_id).selection.run,
            lambda views: [change(view) if view.id == view_id else view for view in views],
        )

    def _update_views(
        self, run_id: str | None, change: Callable[[list[SavedView]], list[SavedView]]
    ) -> None:
        run_id = self._resolve_run_id(run_id)
        self._update_notes(run_id, VIEWS_FORMAT, get_views_path(run_id), change)
        vars(self).pop("views", None)
