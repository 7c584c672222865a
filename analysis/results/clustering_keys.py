"""Identify the neighbourhood clusterings of a run by unit, level and k."""

from typing import NamedTuple, cast

from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.storage.run import Run


class ClusteringKey(NamedTuple):
    """The parameters that select one neighbourhood clustering of a run."""

    unit: Unit
    level: int
    k: int


def parse_clustering_key(text: str) -> ClusteringKey:
    """Parse a stored key such as "cell.50.8". This is the inverse of `format_clustering_key`."""
    unit, level, k = text.split(".")
    return ClusteringKey(cast(Unit, unit), int(level), int(k))


def list_candidate_clusterings(run: Run) -> list[ClusteringKey]:
    """Return the clusterings that the k sweep of `run` shortlisted, for every unit and level."""
    return [
        ClusteringKey(unit, level, k)
        for unit, levels in run.manifest.levels.items()
        for level, level_summary in levels.items()
        for k in level_summary.candidate_ks
    ]
