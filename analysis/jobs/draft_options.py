"""The options that a user has set for a draft, which are stored in its directory."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel, define_key
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.method_specs import Method
from nicheboard.analysis.config.option_types import PixelSize, TransformName
from nicheboard.analysis.config.run_options import FindingOptions

# The kinds of input that a draft holds, each in a subdirectory of that name.
UploadSlot = Literal["cells", "clinical", "slides", "images", "archive"]


class AppliedRun(FrozenModel):
    """The frozen run that will label a draft's cells, and the finding to test on them."""

    study_id: str
    run: str | None
    finding: FindingOptions


class DraftOptions(FrozenModel):
    """The values of the form for a new study, or for an update of an existing one.

    Attributes:
        batch: the column whose batches the markers are corrected for.
        scale: the factor that converts positions to the units of `applied_run`.
        restored_version: the earlier clinical table to restore.
        study_id: the existing study that the files are for, whose deletion also deletes them.
        server_paths: the inputs selected from the server's data directory.
    """

    columns: ColumnOptions = ColumnOptions()
    transform: TransformName = "auto"
    method: Method = "cellohood"
    batch: str | None = None
    nuclear: str | None = None
    membrane: str | None = None
    pixel_size: PixelSize | None = None
    preview_slide: Annotated[str | None, define_key("shown_slide")] = None
    applied_run: Annotated[AppliedRun | None, define_key("applying")] = None
    scale: PixelSize | None = None
    clinical_mode: Literal["merge", "replace"] = "merge"
    restored_version: int | None = None
    study_id: str | None = None
    server_paths: Annotated[dict[UploadSlot, tuple[Path, ...]], define_key("picked")] = Field(
        default_factory=dict
    )
