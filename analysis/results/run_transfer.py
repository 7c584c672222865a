"""Transfer a run's centroids, names and slide groups to the cohort that it is applied to."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.stats.slide_groups import SlideGroupSweep, assign_slide_groups
from nicheboard.analysis.storage.run import Run
from nicheboard.analysis.storage.summaries import ClusteringSummary

from .abundances import SlideSet
from .clustering_keys import ClusteringKey, list_candidate_clusterings, parse_clustering_key
from .context import AnalysisContext
from .neighbourhoods import NeighbourhoodClustering


def collect_transferred_centroids(source: AnalysisContext) -> dict[str, FloatArray]:
    """Return, by key, the centroids of the k sweep and of every named or selected clustering."""
    clusterings = [context.neighbourhoods for context in _list_transferred_contexts(source)]
    return source.run.centroids | {
        clustering.key: clustering.centroids for clustering in clusterings
    }


def compute_transferred_summaries(
    source: AnalysisContext, cohort: Cohort, applied_run: Run, progress: Progress
) -> dict[str, ClusteringSummary]:
    """Summarise each transferred clustering on the new `cohort`.

    Neighbourhoods keep the suggested names that they have in `source`, and each slide is assigned
    to the nearest slide group of `source`.
    """
    contexts = _list_transferred_contexts(source)
    slide_indices = list(SlideSet.from_cohort(cohort).indices)
    summaries = {}
    for completed_count, context in enumerate(contexts):
        progress.update(RunStage.GROUPING_SLIDES, completed_count, len(contexts))
        original = context.neighbourhoods
        counts = NeighbourhoodClustering(
            cohort, applied_run, original.unit, original.level, original.centroids
        ).slide_counts
        sweep = None
        if slide_indices:
            with suppress(MissingDataError):  # the source study has too few slides for groups
                sweep = _transfer_slide_groups(context, counts[slide_indices])
        summaries[original.key] = ClusteringSummary(counts, original.suggested_names, sweep)
    return summaries


def _list_transferred_contexts(source: AnalysisContext) -> list[AnalysisContext]:
    """Return a context for each candidate or named clustering, and last `source` itself."""
    selection = source.selection
    keys = {*list_candidate_clusterings(source.run), *map(parse_clustering_key, source.saved_names)}
    keys.discard(ClusteringKey(selection.unit, selection.level, source.k))
    contexts = []
    for key in sorted(keys):
        changes = key._asdict() | {"groups": None, "subset": ()}
        contexts.append(replace(source, selection=selection.model_copy(update=changes)))
    return [*contexts, source]


def _transfer_slide_groups(source: AnalysisContext, counts: IntArray) -> SlideGroupSweep:
    """Assign new slides, with (slides, k) `counts`, to the slide groups of `source`."""
    abundances = source.abundances
    labels: dict[int, IntArray] = {}
    for group_count in sorted({*abundances.group_sweep.labels, source.group_count}):
        source_labels = abundances.get_group_labels(group_count)
        new_labels = assign_slide_groups(abundances.counts, source_labels, counts)
        labels[group_count] = new_labels.astype(np.uint8)
    return replace(abundances.group_sweep, labels=labels)
