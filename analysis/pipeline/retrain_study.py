"""The `retrain` workflow: add a run to a study, from its stored cells."""

import os

from nicheboard.analysis.config.run_options import RetrainOptions
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import MarkerSelection
from nicheboard.analysis.jobs.retrain_plan import build_retrain_plan
from nicheboard.analysis.jobs.spec import RunPlan
from nicheboard.analysis.models.celllens.patches import ChannelMasks
from nicheboard.analysis.results.slide_columns import SlideColumns
from nicheboard.analysis.storage.run_writer import add_run, validate_writable
from nicheboard.analysis.storage.study import Study, to_study

from .run_scope import open_run_scope


def retrain(
    study: Study | str | os.PathLike[str], *, progress: Progress | None = None, **options: object
) -> str:
    """Fit a new run of `study` with other settings, and return its id. Earlier runs are kept.

    Args:
        study: a study, or its directory.
        progress: replaces the progress bars. `Progress()` is silent.
        **options: fields of `RetrainOptions`, such as `seed=1` or `subset="region=core"`.
    """
    study = to_study(study)
    return execute_plan(study, build_retrain_plan(study, RetrainOptions.parse(options)), progress)


def execute_plan(study: Study, plan: RunPlan, progress: Progress | None) -> str:
    """Fit the run that `plan` specifies, add it to `study`, and return its id."""
    validate_writable(study.directory)
    with open_run_scope(progress, study.directory) as checkpoints:
        from .fit_run import fit_run  # imports torch

        cohort = study.cohort
        channel_masks = None
        if plan.images:
            channel_masks = ChannelMasks.from_imaging(
                cohort, study.imaging, study.read_channel_masks
            )
        run = fit_run(
            cohort,
            MarkerSelection(plan.markers, plan.has_raw_intensities),
            plan.inputs,
            plan.settings,
            checkpoints.with_key(study.uid),
            channel_masks,
            SlideColumns(study).get_batch_indices(plan.settings.batch),
        )
        checkpoints.progress.update(RunStage.SAVING, 0, 1)
        add_run(study.directory, run.with_cell_files(plan.cell_files))
        if plan.name:
            study.describe_run(run.manifest.id, plan.name)
        checkpoints.progress.report_completion(run.manifest.id)
    return run.manifest.id
