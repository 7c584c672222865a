"""Save a view: some panels and their selection, stored in the study under a title."""

import os
from collections.abc import Sequence

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.errors import InputError, MissingDataError
from nicheboard.analysis.panels.catalogue import build_named_panel, get_panel_spec
from nicheboard.analysis.panels.spec import Dependency
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import (
    get_other_populations_context,
    get_other_run_context,
)
from nicheboard.analysis.storage.study import Study
from nicheboard.analysis.storage.views import SavedView


def save_view(
    study: Study | str | os.PathLike[str],
    title: str,
    panels: Sequence[str],
    note: str = "",
    **selection: object,
) -> SavedView:
    """Save the named `panels` in `study`. The keywords are fields of `Selection`, such as `k=8`."""
    return store_view(AnalysisContext.from_fields(study, selection), title, panels, note)


def store_view(
    context: AnalysisContext, title: str, panels: Sequence[str], note: str = "", author: str = ""
) -> SavedView:
    """Save the named `panels` with the selection of `context`, if at least one can be built."""
    panel_names = [panels] if isinstance(panels, str) else panels
    saved_view = SavedView.parse(
        {
            "title": title.strip(),
            "note": note.strip(),
            "author": author,
            "panels": panel_names,
            "selection": pin_runs(context, panel_names),
        }
    )
    _require_buildable_panel(context, panel_names)
    context.study.add_view(saved_view)
    return saved_view


def pin_runs(context: AnalysisContext, panel_names: Sequence[str]) -> Selection:
    """Return the selection with an explicit id for every run that the named panels read.

    The default, the newest run, would change as the study gains runs.
    """
    dependencies = {name: get_panel_spec(name).dependencies for name in panel_names}
    selection = context.resolve_selection()

    def find_dependents(dependency: Dependency) -> list[str]:
        return [name for name in panel_names if dependency in dependencies[name]]

    if matching_panels := find_dependents(Dependency.OTHER_POPULATIONS):
        try:
            other_run_id = get_other_populations_context(context).run.manifest.id
        except MissingDataError:  # nothing to match, but other panels may read a second run
            return pin_runs(context, [name for name in panel_names if name not in matching_panels])
    elif selection.versus_study and find_dependents(Dependency.OTHER_STUDY):
        other_study = context.open_study(selection.versus_study)
        other_run_id = other_study.read_manifest(selection.versus_run).id
    elif len(context.study.run_ids) > 1 and find_dependents(Dependency.OTHER_RUNS):
        other_run_id = get_other_run_context(context).run.manifest.id
        selection = selection.model_copy(update={"versus_study": None})
    else:
        return selection
    return selection.model_copy(update={"versus_run": other_run_id})


def _require_buildable_panel(context: AnalysisContext, panel_names: Sequence[str]) -> None:
    """Raise an `InputError` with the first panel's error if every panel fails."""
    errors = []
    for name in panel_names:
        try:
            build_named_panel(context, name)
        except InputError as error:
            errors.append(error)
        else:
            return
    raise InputError(
        f"Not saved, as it shows nothing. {errors[0].message}", options=errors[0].options
    )
