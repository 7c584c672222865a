"""Estimate the time that a running job still needs."""

from .state import JobState

# Until a stage reaches one of these, its start-up time would dominate the estimate.
_MIN_PROGRESS = 0.05
_MIN_ELAPSED_SECONDS = 10


def estimate_remaining_seconds(state: JobState) -> float | None:
    """Extrapolate the time left in the current stage from its elapsed time and its progress.

    Returns None unless the job is running and the stage has made measurable progress.
    """
    if state.status != "running" or not 0 < state.progress < 1:
        return None
    elapsed_seconds = state.stage_seconds.get(state.stage, 0)
    if state.progress < _MIN_PROGRESS and elapsed_seconds < _MIN_ELAPSED_SECONDS:
        return None
    return elapsed_seconds * (1 - state.progress) / state.progress


def format_duration(seconds: float) -> str:
    """Round an estimate to text such as "40 seconds", "3 minutes" or "2.5 hours"."""
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    if seconds < 7_200:
        return f"{round(seconds / 60)} minutes"
    return f"{seconds / 3_600:.1f} hours"
