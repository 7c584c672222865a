"""The runs without which a saved view or a link cannot be shown."""

from .selection import Selection


def get_required_runs(selection: Selection) -> set[str]:
    """Return the ids of the runs that `selection` names in its own study."""
    versus_run = None if selection.versus_study else selection.versus_run
    return {run_id for run_id in (selection.run, selection.types, versus_run) if run_id}
