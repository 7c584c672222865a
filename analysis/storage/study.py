"""`Study`, the handle through which a study's directory is read and changed."""

import os
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd
from PIL.Image import Image

from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.atomic_files import delete_directory_atomically
from nicheboard.analysis.core.caching import clear_memory_caches
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.imaging import Imaging

from .cohort_files import (
    read_annotations,
    read_cell_annotations,
    read_clinical,
    read_cohort,
    read_slide_annotations,
    write_clinical,
)
from .damage_mixin import DamageMixin
from .identity import IDENTITY_FILE_NAME
from .images import read_display_image, read_image_index, write_imaging
from .memory_maps import map_array
from .views_mixin import ViewsMixin


def is_study(directory: Path) -> bool:
    """Return whether `directory` holds a study."""
    return (directory / IDENTITY_FILE_NAME).is_file()


def generate_study_uid() -> str:
    """Return a uid, which distinguishes a study from every other, even at the same path."""
    return uuid.uuid4().hex


class Study(ViewsMixin, DamageMixin):
    """A study directory: one cohort, its clinical table and its runs. Parts are read lazily.

    This class gives access to the cohort, the clinical table and the images, and deletes runs.
    Runs, notes, saved views and damage checks each have a mixin.
    """

    is_redacted = False

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        directory = Path(folder).resolve()
        if directory.is_dir() and not os.access(directory, os.X_OK):
            raise InputError(
                f"{folder} is private to another account. Use that account, or ask its owner for "
                "an archive from `nicheboard pack`."
            )
        if not is_study(directory):
            raise InputError(
                f"{folder} is not a study. Give a directory that `nicheboard run` created."
            )
        super().__init__(directory)

    def __repr__(self) -> str:
        return f"Study({str(self.directory)!r})"

    @property
    def cohort(self) -> Cohort:
        """The cells and slides."""
        return self._read_mapped(read_cohort, "cohort")

    @cached_property
    def clinical(self) -> ClinicalTable | None:
        """The clinical table as it was when first read, if there is one."""
        return self.read_cached(read_clinical, "clinical")

    def save_clinical(self, clinical: ClinicalTable) -> None:
        """Replace the clinical table."""
        with self.acquire_lock():
            write_clinical(self.directory / "clinical", clinical)
        vars(self).pop("clinical", None)

    @property
    def annotations(self) -> pd.DataFrame:
        """The cell table's remaining columns, in the order of the input."""
        return self.cohort.restore_input_order(self._read_part(read_annotations, "cohort"))

    @cached_property
    def slide_annotations(self) -> pd.DataFrame:
        """The annotations that have one value on each slide, such as its region or batch."""
        return self.read_cached(read_slide_annotations, "cohort")

    @cached_property
    def cell_annotations(self) -> pd.DataFrame:
        """The annotations that are labels or numbers, in the cohort's order."""
        return self.read_cached(read_cell_annotations, "cohort")

    @property
    def imaging(self) -> Imaging:
        """The slides' scale and images. A simulated cohort is in micrometres by default."""
        imaging = self._read_part(read_image_index, "images")
        return imaging or Imaging(position_unit="um" if self.cohort.simulated else "px")

    def read_display_image(self, file: str) -> Image:
        """Return the image `file`, one of those that `imaging` lists."""
        return self._read_part(read_display_image, f"images/{file}")

    def read_channel_masks(self, file: str) -> IntArray:
        """Return the packed channel masks `file`, one of those that `imaging` lists."""
        return self._read_part(map_array, f"images/{file}")

    def save_imaging(self, imaging: Imaging, files: Mapping[str, bytes]) -> None:
        """Replace the scale and the images. `files` holds the contents of the new files."""
        with self.acquire_lock():
            write_imaging(self.directory / "images", imaging, files)

    def validate_run_deletion(self, run_id: str) -> None:
        """Raise InputError if the run is unknown, or if no usable run would remain without it."""
        if not set(self.run_ids) - {self._resolve_run_id(run_id)}:
            raise InputError(
                f"This is the only run of {self.name}, or the others are damaged. Train another "
                "first, or delete the study."
            )

    def delete_run(self, run_id: str) -> None:
        """Permanently delete a run with its names, notes and views. One usable run must remain."""
        with self.acquire_lock():
            self.validate_run_deletion(run_id)
            run_numbers = self.run_numbers
            run_numbers.pop(run_id, None)
            self._store_run_numbers(run_numbers)
            clear_memory_caches()  # they hold the run's files open
            delete_directory_atomically(self.directory / "runs" / run_id)
            for path in (self.directory / "notes").glob(f"{run_id}.*"):
                path.unlink()
            self._store_run_numbers(run_numbers)  # a disk that was full has space now
        vars(self).pop("views", None)


def to_study(study: Study | str | os.PathLike[str]) -> Study:
    """Open `study` if it is a path, and otherwise return it unchanged."""
    return Study(study) if isinstance(study, str | os.PathLike) else study
