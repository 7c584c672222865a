"""The inputs of a cohort, with the options for reading them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from nicheboard.analysis.config.input_options import ColumnOptions, ImageOptions
from nicheboard.analysis.readers.cells.discovery import CellInput
from nicheboard.analysis.readers.clinical.raw_table import TableSource


@dataclass(frozen=True, eq=False)
class CohortSources:
    """The files or in-memory tables of a cohort that has not been read yet."""

    cells: CellInput | Sequence[CellInput]
    clinical: TableSource | None
    slide_sheet: TableSource | None
    columns: ColumnOptions
    images: ImageOptions

    @classmethod
    def from_options(
        cls,
        cells: CellInput | Sequence[CellInput],
        clinical: TableSource | None,
        slide_sheet: TableSource | None,
        options: dict[str, object],
    ) -> Self:
        """Pop and validate the fields of `ColumnOptions` and `ImageOptions` in `options`."""
        return cls(
            cells,
            clinical,
            slide_sheet,
            ColumnOptions.pop_from_options(options),
            ImageOptions.pop_from_options(options),
        )
