"""The specification of a job, which is stored in its directory."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
)

from nicheboard.analysis.config.frozen_model import FrozenModel, define_key
from nicheboard.analysis.config.input_options import ColumnOptions, ImageOptions
from nicheboard.analysis.config.option_types import DeviceName
from nicheboard.analysis.config.run_options import FindingOptions, TransferOptions
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.data.provenance import CellFiles
from nicheboard.analysis.storage.study import generate_study_uid


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path)


def _serialise_path(path: Path, info: SerializationInfo) -> str:
    root = info.context
    return (path.relative_to(root) if root and path.is_relative_to(root) else path).as_posix()


# A path that is stored relative to the directory of studies, which a worker may have mounted
# elsewhere. That directory is passed as pydantic's `context`.
RelativePath = Annotated[Path, AfterValidator(_resolve_path), PlainSerializer(_serialise_path)]


class JobImageOptions(ImageOptions):
    """`ImageOptions` whose directory is stored as a `RelativePath`."""

    images: RelativePath | None = None


class JobInputFiles(FrozenModel):
    """The files of a cohort, and the `draft` directory to delete once the run is saved."""

    cells: tuple[RelativePath, ...]
    clinical: RelativePath | None = None
    slide_sheet: RelativePath | None = None
    columns: ColumnOptions = ColumnOptions()
    images: JobImageOptions = JobImageOptions()
    draft: RelativePath | None = None


class RunPlan(FrozenModel):
    """A run's settings. The other fields apply to a run on the cells of an existing study.

    Attributes:
        markers: the model's input; empty if that is the cell types.
        images: whether CellLENS uses the study's images.
        has_raw_intensities: whether the markers are known to be untransformed intensities.
        inputs: the hashes of the files that the cells came from.
        cell_files: how those files were read.
    """

    settings: RunSettings = RunSettings()
    name: str = ""
    markers: tuple[str, ...] = ()
    images: bool = False
    has_raw_intensities: Annotated[bool, define_key("raw")] = False
    inputs: dict[str, str] = Field(default_factory=dict)
    cell_files: Annotated[CellFiles, define_key("given")] = CellFiles()


class TransferSpec(FrozenModel):
    """The frozen run of `study` to apply, and the finding to test."""

    study: RelativePath
    transfer: TransferOptions
    finding: FindingOptions


class JobSpec(FrozenModel):
    """One run to compute and to store in the study `output_directory`.

    Attributes:
        uid: that study's uid. A new study is assigned one on submission, so that its owner's role
            exists before its files do.
        files: the cohort to read, or None to retrain on the study's own cells.
        frozen: the run to apply, or None to train a model.
    """

    # A job that another version queued may have further keys, and must still run and expire.
    model_config = ConfigDict(extra="ignore")

    title: str
    output_directory: Annotated[RelativePath, define_key("out")]
    uid: str = Field(default_factory=generate_study_uid)
    files: JobInputFiles | None = None
    plan: RunPlan = RunPlan()
    frozen: TransferSpec | None = None

    @property
    def device(self) -> DeviceName:
        """The requested device."""
        return self.frozen.transfer.device if self.frozen else self.plan.settings.device
