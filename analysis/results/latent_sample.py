"""The sample of embeddings that the latent-space panels share."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Final

import numpy as np

from nicheboard.analysis.config.defaults import LATENT_SAMPLE_SIZE
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_rows
from nicheboard.analysis.core.caching import shared_property
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.stats.latent import compute_diffusion_map
from nicheboard.analysis.storage.run import Run

from .context import AnalysisContext

DIFFUSION_AXIS_NAMES: Final = [f"Diffusion {number}" for number in range(1, 5)]
_MIN_DIFFUSION_POINTS = 8


@dataclass(frozen=True, eq=False)
class LatentSample:
    """A random sample of a run's cells or bags, at a level of `dimension_count` dimensions."""

    run: Run
    unit: Unit
    dimension_count: int
    uses_published_kernel: bool

    @cached_property
    def cells(self) -> IntArray:
        """The indices of the sampled cells. A bag is represented by one of its cells."""
        cells = self.run.samples["cell"]
        if self.unit == "bag":
            cells = np.random.default_rng(0).permutation(cells)
            _, first_in_bag = np.unique(self.run.bag_of_cell[cells], return_index=True)
            cells = np.sort(cells[first_in_bag])
        return cells[sample_rows(len(cells), LATENT_SAMPLE_SIZE, seed=0)]

    @cached_property
    def embedding(self) -> FloatArray:
        """The (cells, dimensions) embedding, including the dimensions beyond the level's."""
        return self.run.get_embedding(self.unit, self.cells, slice(None)).astype(np.float32)

    @property
    def level_embedding(self) -> FloatArray:
        """The first `dimension_count` columns of `embedding`."""
        return self.embedding[:, : self.dimension_count]

    @shared_property
    def diffusion_coordinates(self) -> FloatArray:
        """The diffusion map of `level_embedding`, with a column for each diffusion axis."""
        if len(self.cells) < _MIN_DIFFUSION_POINTS:
            raise MissingDataError(
                f"A diffusion map needs {_MIN_DIFFUSION_POINTS} {self.unit}s or more."
            )
        return compute_diffusion_map(
            self.level_embedding, len(DIFFUSION_AXIS_NAMES), self.uses_published_kernel
        )

    @property
    def size_text(self) -> str:
        """The sample size, as "all 900 cells" or "a random 5,000 bags"."""
        is_complete = len(self.cells) == len(self.run.embeddings[self.unit])
        return f"{'all' if is_complete else 'a random'} {format_count(len(self.cells), self.unit)}"


_get_cached_sample = lru_cache(maxsize=16)(LatentSample)


def get_latent_sample(
    context: AnalysisContext, uses_published_kernel: bool = False
) -> LatentSample:
    """Return the cached sample for the selected run, unit and level."""
    return _get_cached_sample(
        context.run, context.selection.unit, context.level_summary.dimensions, uses_published_kernel
    )


def get_axis_indices(context: AnalysisContext, dimension_count: int) -> list[int]:
    """Return the zero-based dimensions on the x and y axes of a map with `dimension_count` of them.

    The maps share the selection's `across` and `up`, so a value that is out of range is ignored.
    """
    numbers = context.selection.across, context.selection.up
    return [
        number - 1 if number and number <= dimension_count else min(axis, dimension_count - 1)
        for axis, number in enumerate(numbers)
    ]
