"""The second run, grouping or set of populations that a selection is compared with."""

from dataclasses import replace

from nicheboard.analysis.config.defaults import DEFAULT_LEVEL, LEVELS
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.errors import MissingDataError

from .context import AnalysisContext


def get_other_run_context(context: AnalysisContext) -> AnalysisContext:
    """Return the context of the run to compare with: by default the previous run, at the same k."""
    run_ids, selection = context.study.run_ids, context.selection
    if len(run_ids) < 2:
        raise MissingDataError("This study has one run. Train another, and compare them here.")
    # With `versus_study`, `versus_run` identifies a run of that study, for the cross-counts panel.
    if selection.versus_run and not selection.versus_study:
        run_id = selection.versus_run
    else:
        run_id = run_ids[run_ids.index(context.run.manifest.id) - 1]  # the first wraps to the last
    changes = {"run": run_id, "k": selection.versus_k or context.k}
    return replace(context, selection=selection.model_copy(update=changes))


def get_other_grouping_context(context: AnalysisContext) -> AnalysisContext:
    """Return the context of the second slide grouping, from the selection's `versus_*` fields.

    If none of those fields is set, the second grouping is that of another level.
    """
    selection = context.selection
    overrides = {
        name.removeprefix("versus_"): value
        for name, value in selection.model_dump(exclude={"versus_study"}).items()
        if name.startswith("versus_") and value
    }
    inherited = selection.model_dump(include={"level", "unit", "form", "profile"})
    if selection.versus_study:
        study = context.open_study(selection.versus_study)
        return replace(context, study=study, selection=Selection.parse(inherited | overrides))

    inherited["run"] = context.run.manifest.id
    if not overrides:
        overrides = {"level": DEFAULT_LEVEL if selection.level == min(LEVELS) else min(LEVELS)}
    if all(overrides.get(name, value) == value for name, value in inherited.items()):
        inherited["k"] = context.k
    return replace(context, selection=Selection.parse(inherited | overrides))


def get_other_populations_context(context: AnalysisContext) -> AnalysisContext:
    """Return the context whose populations are matched with those of `context`.

    The default is the latest other CellLENS run of `versus_study`, or else of the same study.
    """
    selection = context.selection
    if selection.versus_study:
        study, excluded_run_id = context.open_study(selection.versus_study), None
    else:
        study, excluded_run_id = context.study, context.run.manifest.id
    run_ids = [
        run_id
        for run_id in study.run_ids
        if run_id != excluded_run_id and study.read_manifest(run_id).celllens
    ]
    if not (selection.versus_run or run_ids):
        raise MissingDataError(
            f"{study.name} has no {'other ' if excluded_run_id else ''}CellLENS run. Train one, or "
            "choose a study of another section.",
            options=["versus_study"],
        )
    run_id = selection.versus_run or run_ids[-1]
    return replace(
        context, study=study, selection=Selection(run=run_id, resolution=selection.resolution)
    )
