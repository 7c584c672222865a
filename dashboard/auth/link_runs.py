"""Find the runs that a share link without a snapshot depends on."""

from pathlib import Path

from nicheboard.analysis.config.required_runs import get_required_runs
from nicheboard.dashboard.urls import from_query


def parse_required_runs(query: str) -> set[str]:
    """Return the ids of the runs that a link's query string refers to."""
    return get_required_runs(from_query(query))


def has_deleted_run(study_directory: Path, query: str) -> bool:
    """Return whether `query` refers to a run that the study no longer has.

    The result is never stored, so it also covers runs deleted from Python or by an older version.
    """
    run_directories = (study_directory / "runs" / run_id for run_id in parse_required_runs(query))
    return not all(directory.is_dir() for directory in run_directories)
