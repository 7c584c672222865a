"""The interface of a source of cells that has been opened but not yet read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final, Protocol

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.progress import Progress

from ..tables.table import ProgressCallback
from .cell_table import CellTable

# The annotation column that preserves the `obs_names` of an AnnData.
OBS_NAME: Final = "obs_name"


class SourceContents(FrozenModel):
    """The columns, layers and `obsm` keys of a source, from which the user can select."""

    columns: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()
    embeddings: tuple[str, ...] = ()


class CellSource(Protocol):
    """A table, a pair of files or an AnnData, from which cells can be read."""

    def list_contents(self) -> SourceContents:
        """Return the selectable columns, layers and embeddings, without reading the markers."""

    def read_cells(
        self,
        default_slide_name: str,
        columns: ColumnOptions,
        report_progress: ProgressCallback,
        progress: Progress,
    ) -> CellTable:
        """Read all cells.

        Args:
            default_slide_name: the slide of all cells if there is no slide or patient column.
            columns: the user's column options.
            report_progress: called with the proportion of the source that has been read.
            progress: receives notices.
        """


@dataclass(frozen=True)
class DiscoveredSource:
    """A source of cells, with its location.

    Attributes:
        path_parts: its directories and its own name, which together identify it.
        slide_name: the default name of its slide.
        files: the files that it is read from; empty for an object in memory.
    """

    source: CellSource
    path_parts: tuple[str, ...]
    slide_name: str
    files: tuple[Path, ...] = ()
