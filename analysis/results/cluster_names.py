"""Save custom names for neighbourhoods and populations, and classes for neighbourhoods."""

import os
from collections.abc import Mapping, Sequence

from nicheboard.analysis.config.limits import MAX_NAME_LENGTH
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.study import Study

from .context import AnalysisContext


def rename(
    study: Study | str | os.PathLike[str],
    names: Mapping[int, str] | None = None,
    classes: Mapping[int, str] | None = None,
    populations: Mapping[int, str] | None = None,
    **selection: object,
) -> None:
    """Save neighbourhood `names` and `classes`, and names of `populations`, in `study`.

    Each mapping is keyed by the 1-based cluster number, and "" removes an entry. The other
    keywords are fields of `Selection` that pick the clustering, such as `k=8`. Every clustering,
    and every resolution of the populations, has its own names.
    """
    context = AnalysisContext.from_fields(study, selection)
    if populations:
        save_population_names(context, populations)
    if names or classes:
        save_neighbourhood_names(context, names or {}, classes or {})


def save_population_names(context: AnalysisContext, names: Mapping[int, str]) -> None:
    """Save `names`, by 1-based number, for the selected populations. Others are unchanged."""
    clustering = context.populations
    indices = clustering.get_indices(names)
    new_names = dict(zip(indices, map(_clean_name, names.values()), strict=True))

    def apply_changes(saved: ClusterNames | None) -> ClusterNames:
        current = saved or ClusterNames.create_empty(clustering.population_count)
        return current.model_copy(update={"names": _merge_names(current.names, new_names)})

    context.study.update_cluster_names(clustering.run.manifest.id, clustering.key, apply_changes)


def save_neighbourhood_names(
    context: AnalysisContext, names: Mapping[int, str], classes: Mapping[int, str]
) -> None:
    """Save `names` and `classes`, by 1-based number, for the selected neighbourhoods.

    Other neighbourhoods are unchanged. If the run does not store the centroids of this k, they
    are saved with the names, so that the names always refer to the same clusters.
    """
    clustering = context.neighbourhoods
    new_names = {clustering.get_index(number): _clean_name(names[number]) for number in names}
    new_classes = {clustering.get_index(number): _clean_name(classes[number]) for number in classes}
    has_stored_centroids = clustering.key in clustering.run.centroids

    def apply_changes(saved: ClusterNames | None) -> ClusterNames:
        current = saved or ClusterNames.create_empty(clustering.k)
        return ClusterNames(
            names=_merge_names(current.names, new_names),
            classes=_merge_classes(current.classes, new_classes),
            centroids=() if has_stored_centroids else clustering.centroids.tolist(),
        )

    context.study.update_cluster_names(clustering.run.manifest.id, clustering.key, apply_changes)


def _merge_names(current: Sequence[str], changes: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(changes.get(index, name) for index, name in enumerate(current))


def _merge_classes(current: Sequence[str], changes: Mapping[int, str]) -> tuple[str, ...]:
    """Apply `changes`. "Stroma" and "stroma" are one class, which keeps its first spelling."""
    spellings = {
        name.casefold(): name for index, name in enumerate(current) if index not in changes
    }
    respelled_changes = {
        index: spellings.setdefault(name.casefold(), name) for index, name in changes.items()
    }
    return _merge_names(current, respelled_changes)


def _clean_name(text: str) -> str:
    """Collapse the whitespace in `text`, and validate its length and characters."""
    name = " ".join(str(text).split())
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"A name or class must be plain text of up to {MAX_NAME_LENGTH} characters. Shorten "
            "or retype it."
        )
    return name
