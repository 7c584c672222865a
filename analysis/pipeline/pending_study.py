"""A cohort that has been read and validated, and is stored once its run has been computed."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.imaging import Imaging
from nicheboard.analysis.readers.images.slide_images import read_imaging
from nicheboard.analysis.readers.input_data import InputData, read_input
from nicheboard.analysis.results.slide_columns import build_slide_table
from nicheboard.analysis.storage.checkpoints import CheckpointStore
from nicheboard.analysis.storage.cohort_files import compute_slide_annotations
from nicheboard.analysis.storage.images import read_image_index
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.run import Run
from nicheboard.analysis.storage.run_writer import save_run, validate_destination
from nicheboard.analysis.storage.study import Study, is_study

from .cohort_sources import CohortSources


@dataclass(frozen=True)
class PendingStudy:
    """The input that will be saved in `study_directory`, which may already be a study.

    Attributes:
        previous_imaging: the study's image settings before the run started.
        imaging: `previous_imaging` with this run's changes.
        image_files: the contents of the new files that `imaging` refers to, by file name.
    """

    study_directory: Path
    input_data: InputData
    previous_imaging: Imaging
    imaging: Imaging
    image_files: Mapping[str, bytes]

    def select_checkpoints(self, checkpoints: CheckpointStore) -> CheckpointStore:
        """Key `checkpoints` by a checksum of the cells, as not every input has a file hash."""
        cohort = self.input_data.cohort
        return checkpoints.with_key(len(cohort), cohort.positions.sum(), cohort.markers.sum())

    def build_slide_table(self) -> pd.DataFrame:
        """Return one row per slide, with its annotations and its patient's clinical variables."""
        cohort = self.input_data.cohort
        annotations = compute_slide_annotations(self.input_data.annotations, cohort)
        return build_slide_table(cohort, annotations, self.input_data.clinical)

    def read_channel_masks(self, file_name: str) -> IntArray:
        """Return the masks in a file that `imaging` refers to, whether it is new or stored."""
        if file_name not in self.image_files:
            return Study(self.study_directory).read_channel_masks(file_name)
        return cast(IntArray, np.load(io.BytesIO(self.image_files[file_name])))

    def save_with_run(
        self,
        run: Run,
        progress: Progress,
        cluster_names: Mapping[str, ClusterNames],
        uid: str | None,
    ) -> Study:
        """Store the cohort, its images, `run` and the run's `cluster_names`, by clustering key.

        If another process has stored other cells in the directory meanwhile, the run is saved in
        a new study, and an `InputError` names that study.
        """
        progress.update(RunStage.SAVING, 0, 1)
        input_data = self.input_data
        run = run.with_cell_files(input_data.cell_files)
        study = save_run(
            self.study_directory,
            input_data.cohort,
            input_data.annotations,
            input_data.clinical,
            run,
            uid,
            input_data.patients.build_clinical_table,
        )
        with study.acquire_lock():
            if (imaging := self._merge_imaging(study)) != study.imaging:
                study.save_imaging(imaging, self.image_files)
        for key, names in cluster_names.items():
            study.update_cluster_names(run.manifest.id, key, partial(_replace_names, names))
        if study.directory != self.study_directory.resolve():
            raise InputError(
                f"Other cells or files were saved in {self.study_directory} during the training. "
                f"This run is in the new study {study.directory} instead."
            )
        progress.report_completion(run.manifest.id)
        return study

    def _merge_imaging(self, study: Study) -> Imaging:
        """Apply only this run's changes, as another process may have attached images meanwhile."""
        previous = self.previous_imaging
        stored = read_image_index(study.directory / "images")
        if not stored:
            stored = previous.model_copy(update={"pictures": {}})
        changes = {name: value for name, value in self.imaging if value != getattr(previous, name)}
        new_images = {
            slide: image
            for slide, image in self.imaging.pictures.items()
            if image.file in self.image_files
        }
        return stored.model_copy(update=changes | {"pictures": stored.pictures | new_images})


def read_pending_study(
    study_directory: Path,
    sources: CohortSources,
    progress: Progress,
    needs_channel_masks: bool = False,
) -> PendingStudy:
    """Read a cohort and its images, and check that it can be stored in `study_directory`."""
    stored_clinical = None
    if sources.clinical is not None and is_study(study_directory):
        stored_clinical = Study(study_directory).clinical
    input_data = read_input(
        sources.cells,
        sources.clinical,
        sources.columns,
        progress,
        sources.slide_sheet,
        stored_clinical,
    )
    validate_destination(study_directory, input_data.cohort, input_data.marker_selection.names)
    if is_study(study_directory):
        previous_imaging = Study(study_directory).imaging
    else:
        previous_imaging = Imaging(
            position_unit=input_data.position_unit, pixel_scales=input_data.pixel_scales
        )
    imaging, image_files = read_imaging(
        input_data.cohort, previous_imaging, sources.images, progress, needs_channel_masks
    )
    return PendingStudy(study_directory, input_data, previous_imaging, imaging, image_files)


def _replace_names(new_names: ClusterNames, _stored_names: ClusterNames | None) -> ClusterNames:
    return new_names
