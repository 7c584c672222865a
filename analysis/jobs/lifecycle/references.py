"""Find and update what refers to a study or a run: saved views, applied runs and old URLs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from nicheboard.analysis.config.required_runs import get_required_runs
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.storage.json_files import JsonFormat
from nicheboard.analysis.storage.study import Study, is_study
from nicheboard.analysis.storage.views import SavedView

_FORMER_NAMES_PATH = "former_names.json"
_FORMER_NAMES_FORMAT = JsonFormat(list[str])
# Plain JSON, because `RunManifest` would add the current defaults to the settings of an old run.
_RAW_MANIFEST_FORMAT = JsonFormat(dict[str, Any])


class ViewReference(NamedTuple):
    """A saved view, and the name of the study that holds it."""

    study_name: str
    view: SavedView


def iter_studies(root: Path) -> Iterator[Study]:
    """Yield the studies in `root` that can be opened."""
    for directory in sorted(filter(is_study, root.glob("[!.]*"))):
        with suppress(InputError):
            yield Study(directory)


def find_dependent_views(
    directory: Path, studies: Iterable[Study], run_id: str | None = None
) -> list[ViewReference]:
    """Return the saved views in `studies` that need the study `directory`, or its run `run_id`."""
    return [
        ViewReference(study.name, view)
        for study in studies
        for view in study.views
        if (study.directory == directory and run_id in {None, *get_required_runs(view.selection)})
        or (
            _is_compared_with(view, study, directory)
            and run_id in (None, view.selection.versus_run)
        )
    ]


def rename_in_study(study: Study, old_directory: Path, new_directory: Path) -> None:
    """Point the views and applied runs of `study` that name `old_directory` at `new_directory`."""
    for view in study.views:
        if _is_compared_with(view, study, old_directory):
            study.update_view_selection(view.id, versus_study=new_directory.name)
    for run_id in study.run_ids:
        origin = study.read_manifest(run_id).origin
        # An unpacked study can come from an unrelated study of the same name.
        is_related = origin and origin.run in Study(new_directory).stored_run_ids
        if origin and is_related and origin.study == old_directory.name:
            study.update_json(
                _RAW_MANIFEST_FORMAT,
                f"runs/{run_id}/manifest.json",
                lambda manifest: (
                    manifest | {"origin": manifest["origin"] | {"study": new_directory.name}}
                ),
            )


def read_former_names(directory: Path) -> list[str]:
    """Return the names that the study `directory` has had. They only serve to redirect URLs."""
    with suppress(OSError, ValueError):
        return _FORMER_NAMES_FORMAT.read_file(directory / _FORMER_NAMES_PATH)
    return []


def add_former_name(study: Study, name: str) -> None:
    """Record that `study` was called `name`. A damaged record is replaced."""
    with study.acquire_lock():
        names = [*read_former_names(study.directory), name]
        _FORMER_NAMES_FORMAT.write_file(study.directory / _FORMER_NAMES_PATH, names)


def _is_compared_with(view: SavedView, study: Study, directory: Path) -> bool:
    """Return whether `view`, which `study` holds, is a comparison with the study `directory`."""
    versus_study = view.selection.versus_study  # the name of a sibling of `study`, or a path
    return bool(versus_study and (study.directory.parent / versus_study).resolve() == directory)
