"""The `run` workflow: read a cohort, fit a run, and store both in a study."""

import os
from collections.abc import Sequence
from pathlib import Path

from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.models.celllens.patches import ChannelMasks
from nicheboard.analysis.readers.cells.discovery import CellInput
from nicheboard.analysis.readers.clinical.raw_table import TableSource
from nicheboard.analysis.results.slide_columns import encode_batches
from nicheboard.analysis.storage.study import Study

from .cohort_sources import CohortSources
from .pending_study import read_pending_study
from .run_scope import open_run_scope


def run(
    cells: CellInput | Sequence[CellInput],
    out: str | os.PathLike[str],
    clinical: TableSource | None = None,
    *,
    slide_sheet: TableSource | None = None,
    progress: Progress | None = None,
    uid: str | None = None,
    **options: object,
) -> Study:
    """Find the neighbourhoods of a cohort, and store them in the study directory `out`.

    Args:
        cells: a file, directory or archive, a DataFrame or an AnnData, or a list of those.
        out: a new directory, or a study of the same cells, to which the run is added.
        clinical: a file or a DataFrame with one row per patient. It is merged into the table that
            `out` already has.
        slide_sheet: a file or a DataFrame with one row per slide: its patient and annotations.
        progress: replaces the progress bars. `Progress()` is silent.
        uid: distinguishes a new study from others that had its path. By default it is random.
        **options: fields of `ColumnOptions`, `ImageOptions` and `RunSettings`, such as `time="OS"`.

    Raises:
        InputError: the input cannot be used, and nothing has been written. Or other cells were
            saved in `out` during the training, and the message names the study that holds the run.
    """
    sources = CohortSources.from_options(cells, clinical, slide_sheet, options)
    return create_run(sources, Path(out), RunSettings.from_preset(**options), progress, uid)


def create_run(
    sources: CohortSources,
    study_directory: Path,
    settings: RunSettings,
    progress: Progress | None = None,
    uid: str | None = None,
) -> Study:
    """Read a cohort, fit a run and store both. This is `run` with validated options."""
    with open_run_scope(progress, study_directory) as checkpoints:
        progress = checkpoints.progress
        uses_images = settings.method_spec.uses_images
        pending_study = read_pending_study(study_directory, sources, progress, uses_images)
        input_data = pending_study.input_data
        channel_masks = None
        # Images that are already in the study are used only if they are specified again.
        if uses_images and sources.images.images:
            channel_masks = ChannelMasks.from_imaging(
                input_data.cohort, pending_study.imaging, pending_study.read_channel_masks
            )
        batch_of_slide: Sequence[int] = ()
        if settings.batch:
            batch_of_slide = encode_batches(pending_study.build_slide_table(), settings.batch)

        # Imported late, so that input errors are reported without waiting for torch.
        from .fit_run import fit_run

        fitted_run = fit_run(
            input_data.cohort,
            input_data.marker_selection,
            input_data.compute_file_hashes(),
            settings,
            pending_study.select_checkpoints(checkpoints),
            channel_masks,
            batch_of_slide,
        )
        return pending_study.save_with_run(fitted_run, progress, {}, uid)
