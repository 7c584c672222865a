"""The cells, slides and patients of a cohort."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import FloatArray, IntArray, Matrix, compute_contingency_table
from nicheboard.analysis.core.errors import InputError, format_list


@dataclass(frozen=True)
class MarkerSelection:
    """The markers that a model receives as input.

    `is_raw` is True if the input format guarantees that their values are untransformed.
    """

    names: tuple[str, ...]
    is_raw: bool = False


@dataclass(frozen=True, eq=False)
class Cohort:
    """All cells of a study, sorted by slide and then by position.

    The cells of a slide are therefore a contiguous slice, and results do not depend on the order
    of the input rows.

    Attributes:
        slides: one row per slide, with the columns `slide`, `patient` and `cells` (a count).
        positions: (cells, 2) x and y, in the unit of the input.
        input_rows: (cells,) the index of each cell in the input.
        marker_names: the names of the columns of `markers`.
        markers: (cells, markers) float32 as measured, dense or sparse; may have no columns.
        cell_type_names: the distinct cell types.
        cell_types: (cells,) indices into `cell_type_names`, or None if there are no cell types.
        simulated: whether the cells come from the simulator.
    """

    slides: pd.DataFrame
    positions: FloatArray
    input_rows: IntArray
    marker_names: tuple[str, ...]
    markers: Matrix
    cell_type_names: tuple[str, ...]
    cell_types: IntArray | None
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def slide_of_cell(self) -> IntArray:
        """(cells,) the row index in `slides` of each cell."""
        return np.repeat(np.arange(len(self.slides), dtype=np.int32), self.slides["cells"])

    @cached_property
    def patients(self) -> list[str]:
        """The patient ids, in order of first appearance in `slides`."""
        return list(self.slides["patient"].unique())

    @cached_property
    def cell_type_counts_by_slide(self) -> IntArray:
        """(slides, cell types) cell counts. There are no columns if there are no cell types."""
        shape = len(self.slides), len(self.cell_type_names)
        if self.cell_types is None:
            return np.zeros(shape, int)
        return compute_contingency_table(self.slide_of_cell, self.cell_types, shape)

    @cached_property
    def relative_areas(self) -> FloatArray:
        """(slides,) bounding box areas divided by their median, so that the unit cancels."""
        areas = np.array(
            [np.ptp(self.positions[cells], axis=0).prod() for cells in self.iter_slide_slices()]
        )
        median_area = np.median(areas[areas > 0]) if areas.any() else 1
        return np.where(areas > 0, areas / median_area, 1)

    @cached_property
    def _slide_starts(self) -> IntArray:
        return np.concatenate([[0], np.cumsum(self.slides["cells"].to_numpy())])

    def get_slide_slice(self, slide_index: int) -> slice:
        """Return the slice of the cells that belong to row `slide_index` of `slides`."""
        return slice(int(self._slide_starts[slide_index]), int(self._slide_starts[slide_index + 1]))

    def get_cell_indices(self, slide_names: Collection[str]) -> IntArray:
        """Return the indices of the cells on `slide_names`, or of all cells if it is empty."""
        if not slide_names:
            return np.arange(len(self))
        if unknown_names := sorted(set(slide_names) - set(self.slides["slide"])):
            raise InputError(f"There is no slide {format_list(unknown_names)}. Check the names.")
        return np.flatnonzero(self.slides["slide"].isin(slide_names).to_numpy()[self.slide_of_cell])

    def select_slides(self, slide_names: Collection[str]) -> Cohort:
        """Return a cohort of only `slide_names`, or this cohort if it is empty."""
        if not slide_names:
            return self
        cell_indices = self.get_cell_indices(slide_names)
        return replace(
            self,
            slides=self.slides[self.slides["slide"].isin(slide_names)].reset_index(drop=True),
            positions=self.positions[cell_indices],
            input_rows=np.argsort(np.argsort(self.input_rows[cell_indices])),
            markers=self.markers[cell_indices],
            cell_types=None if self.cell_types is None else self.cell_types[cell_indices],
        )

    def iter_slide_slices(self) -> Iterator[slice]:
        """Yield the slice of each slide's cells, in the order of `slides`."""
        return map(self.get_slide_slice, range(len(self.slides)))

    def get_cell_owners(self, cell_indices: IntArray) -> pd.DataFrame:
        """Return the categorical columns `slide` and `patient` for `cell_indices`."""
        slides = self.slides[["slide", "patient"]].astype("category")
        return slides.iloc[self.slide_of_cell[cell_indices]].reset_index(drop=True)

    def restore_input_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """Reorder `table`, which has one row per cell, from cohort order to input order."""
        return table.iloc[np.argsort(self.input_rows)].reset_index(drop=True)
